/* Linear layers, alone and as the pair around an activation. */
#include <assert.h>

#include "worker/engine/operations.h"

static struct tensor output_like(const struct tensor *x, const struct linear_layer *layer)
{
    return (struct tensor){
        .rows = x->rows,
        .columns = layer->weight->rows,
        .format = x->format,
        .is_constant = x->is_constant,
        .packing = x->packing,
    };
}

static void multiply(struct graph *graph, const struct matmul *product)
{
    graph->kernels->matmul(graph->device, product);
    graph->flops += 2 * (double)product->rows * (double)product->columns * (double)product->depth;
}

static void read_layer(struct graph *graph, const struct linear_layer *layer)
{
    graph_read_parameter(graph, layer->weight);
    graph_read_parameter(graph, layer->bias);
}

static struct matmul forward_product(const struct tensor *x, const struct linear_layer *layer,
                                     void *out)
{
    assert(x->columns == layer->weight->columns && layer->weight->rounded != NULL);

    return (struct matmul){
        .rows = x->rows,
        .columns = layer->weight->rows,
        .depth = x->columns,
        .left = x->values,
        .right = layer->weight->rounded,
        .right_transposed = true,
        .bias = layer->bias != NULL ? layer->bias->rounded : NULL,
        .out = out,
        .format = x->format,
    };
}

static void add_parameter_gradients(struct graph *graph, const struct tensor *x,
                                    const struct linear_layer *layer, const void *out_gradient)
{
    struct matmul product = {
        .rows = layer->weight->rows,
        .columns = x->columns,
        .depth = x->rows,
        .left = out_gradient,
        .left_transposed = true,
        .right = x->values,
        .accumulate = true,
        .out_is_fp32 = true,
        .out = layer->weight->gradient,
        .format = x->format,
    };

    if (tensor_wants_gradient(layer->weight))
        multiply(graph, &product);

    if (tensor_wants_gradient(layer->bias)) {
        struct row_sum sum = {x->rows, layer->weight->rows, out_gradient, layer->bias->gradient,
                              x->format};

        graph->kernels->sum_rows(graph->device, &sum);
        if (layer->fixed_bias.count > 0)
            graph->kernels->clear(graph->device, sum.out + layer->fixed_bias.first,
                                  float_bytes(layer->fixed_bias.count));
    }
}

/* out = the gradient of x */
static struct matmul backward_product(const struct tensor *x, const struct linear_layer *layer,
                                      const void *out_gradient, void *out)
{
    return (struct matmul){
        .rows = x->rows,
        .columns = x->columns,
        .depth = layer->weight->rows,
        .left = out_gradient,
        .right = layer->weight->rounded,
        .out = out,
        .format = x->format,
    };
}

static void run_back(struct graph *graph, struct tensor *x, const struct linear_layer *layer,
                     const void *out_gradient)
{
    bool accumulate = x->gradient != NULL;

    add_parameter_gradients(graph, x, layer, out_gradient);
    if (x->is_constant)
        return;

    if (!accumulate)
        x->gradient = graph_new_gradient(graph, x);
    if (graph->failed)
        return;

    struct matmul product = backward_product(x, layer, out_gradient, x->gradient);

    product.accumulate = accumulate;
    multiply(graph, &product);
}

struct linear_node {
    struct node node;
    struct tensor *x;
    struct linear_layer layer;
};

static void linear_backward(struct graph *graph, struct node *node)
{
    struct linear_node *self = (struct linear_node *)node;

    run_back(graph, self->x, &self->layer, node->out.gradient);
}

struct tensor *linear(struct graph *graph, struct tensor *x, const struct linear_layer *layer)
{
    struct linear_node *self =
        graph_record(graph, sizeof *self, linear_backward, output_like(x, layer));

    read_layer(graph, layer);
    if (graph->failed)
        return graph_nothing(graph);

    struct matmul product = forward_product(x, layer, self->node.out.values);

    self->x = x;
    self->layer = *layer;
    multiply(graph, &product);
    return &self->node.out;
}

/* The activation is never a pass of its own: it rides on the first product, which keeps its slopes,
 * and those ride on the product that runs the second back. */
struct feed_forward_node {
    struct node node;
    struct tensor *x;
    struct linear_layer up;
    struct linear_layer down;
    struct tensor hidden;
    void *slopes;
};

static void feed_forward_backward(struct graph *graph, struct node *node)
{
    struct feed_forward_node *self = (struct feed_forward_node *)node;

    add_parameter_gradients(graph, &self->hidden, &self->down, node->out.gradient);
    if (self->x->is_constant && !tensor_wants_gradient(self->up.weight) &&
        !tensor_wants_gradient(self->up.bias))
        return;

    /* That was the last use of the hidden values, so their gradient takes their room. */
    void *hidden_gradient = self->hidden.values;
    struct matmul product =
        backward_product(&self->hidden, &self->down, node->out.gradient, hidden_gradient);

    product.factors = self->slopes;
    multiply(graph, &product);
    run_back(graph, self->x, &self->up, hidden_gradient);
}

struct tensor *feed_forward(struct graph *graph, struct tensor *x, const struct linear_layer *up,
                            enum activation activation, const struct linear_layer *down)
{
    struct feed_forward_node *self =
        graph_record(graph, sizeof *self, feed_forward_backward, output_like(x, down));
    struct tensor hidden = output_like(x, up);
    bool has_slopes = graph->training && activation != ACTIVATION_NONE;
    void *slopes = has_slopes ? graph_save(graph, tensor_bytes(&hidden)) : NULL;

    hidden.values = graph_save(graph, tensor_bytes(&hidden));
    read_layer(graph, up);
    read_layer(graph, down);
    if (graph->failed)
        return graph_nothing(graph);

    *self = (struct feed_forward_node){self->node, x, *up, *down, hidden, slopes};

    struct matmul first = forward_product(x, up, hidden.values);
    struct matmul second = forward_product(&hidden, down, self->node.out.values);

    first.activation = activation;
    first.slopes = slopes;
    multiply(graph, &first);
    multiply(graph, &second);
    return &self->node.out;
}
