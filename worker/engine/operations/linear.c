/* Linear layers, alone and in pairs, and products of two activations. */
#include <assert.h>

#include "worker/engine/operations.h"

static int64_t count_outputs(const struct linear_layer *layer)
{
    return layer->is_transposed ? layer->weight->columns : layer->weight->rows;
}

static struct tensor output_like(const struct tensor *x, const struct linear_layer *layer)
{
    return (struct tensor){
        .rows = x->rows,
        .columns = count_outputs(layer),
        .format = x->format,
        .is_constant = x->is_constant,
        .packing = x->packing,
    };
}

static void read_layer(struct graph *graph, const struct linear_layer *layer)
{
    graph_read_parameter(graph, layer->weight);
    graph_read_parameter(graph, layer->bias);
}

static struct matmul forward_product(const struct tensor *x, const struct linear_layer *layer,
                                     void *out)
{
    assert(x->columns == (layer->is_transposed ? layer->weight->rows : layer->weight->columns));
    assert(layer->weight->rounded != NULL);

    return (struct matmul){
        .rows = x->rows,
        .columns = count_outputs(layer),
        .depth = x->columns,
        .left = x->values,
        .right = layer->weight->rounded,
        .right_transposed = !layer->is_transposed,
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
        .columns = layer->weight->columns,
        .depth = x->rows,
        .left = layer->is_transposed ? x->values : out_gradient,
        .left_transposed = true,
        .right = layer->is_transposed ? out_gradient : x->values,
        .accumulate = true,
        .out_is_fp32 = true,
        .out = layer->weight->gradient,
        .format = x->format,
    };

    if (tensor_wants_gradient(layer->weight))
        graph_multiply(graph, &product);

    if (tensor_wants_gradient(layer->bias)) {
        struct row_sum sum = {x->rows, count_outputs(layer), out_gradient, layer->bias->gradient,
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
        .depth = count_outputs(layer),
        .left = out_gradient,
        .right = layer->weight->rounded,
        .right_transposed = layer->is_transposed,
        .out = out,
        .format = x->format,
    };
}

/* Adds the product to an activation's gradient, or starts that with it. */
static void pass_product(struct graph *graph, struct tensor *x, struct matmul product)
{
    if (x->is_constant)
        return;

    product.accumulate = x->gradient != NULL;
    if (!product.accumulate)
        x->gradient = graph_new_gradient(graph, x);

    product.out = x->gradient;
    if (!graph->failed)
        graph_multiply(graph, &product);
}

static void run_back(struct graph *graph, struct tensor *x, const struct linear_layer *layer,
                     const void *out_gradient)
{
    add_parameter_gradients(graph, x, layer, out_gradient);
    pass_product(graph, x, backward_product(x, layer, out_gradient, NULL));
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

    self->node.needs_input = tensor_wants_gradient(layer->weight);
    self->x = x;
    self->layer = *layer;
    graph_multiply(graph, &product);
    return &self->node.out;
}

/* The joint layer's weight is W2 W1, and its bias second(b1). So each is itself the output of a
 * linear layer, whose input is a parameter, and runs back like any other. */
struct pair_node {
    struct node node;
    struct tensor *x;
    struct linear_layer first;
    struct linear_layer second;
    struct tensor weight;
    struct tensor bias;
};

/* The layer that takes W2 to W2 W1. */
static struct linear_layer times_weight_of(const struct linear_layer *layer)
{
    return (struct linear_layer){.weight = layer->weight, .is_transposed = true};
}

/* layer(parameter), kept for the backward pass. */
static struct tensor derive_parameter(struct graph *graph, const struct tensor *parameter,
                                      const struct linear_layer *layer)
{
    struct tensor derived = output_like(parameter, layer);

    derived.is_constant = parameter->is_constant && !tensor_wants_gradient(layer->weight) &&
                          !tensor_wants_gradient(layer->bias);
    derived.values = graph_save(graph, tensor_bytes(&derived));
    derived.rounded = derived.values;

    struct matmul product = forward_product(parameter, layer, derived.values);

    if (!graph->failed)
        graph_multiply(graph, &product);
    return derived;
}

static void start_at_zero(struct graph *graph, struct tensor *derived)
{
    derived->gradient = graph_new_gradient(graph, derived);
    if (!graph->failed)
        graph->kernels->clear(graph->device, derived->gradient, tensor_bytes(derived));
}

static void pair_backward(struct graph *graph, struct node *node)
{
    struct pair_node *self = (struct pair_node *)node;
    struct linear_layer joint = {.weight = &self->weight, .bias = &self->bias};
    struct linear_layer times_first = times_weight_of(&self->first);

    start_at_zero(graph, joint.weight);
    start_at_zero(graph, joint.bias);
    if (graph->failed)
        return;

    run_back(graph, self->x, &joint, node->out.gradient);
    run_back(graph, self->second.weight, &times_first, joint.weight->gradient);
    run_back(graph, self->first.bias, &self->second, joint.bias->gradient);
    graph_give_back(graph, joint.weight->gradient);
    graph_give_back(graph, joint.bias->gradient);
}

/* The rows have no say in whether to join, because all ranks have to record the same nodes. */
struct tensor *linear_pair(struct graph *graph, struct tensor *x, const struct linear_layer *first,
                           const struct linear_layer *second)
{
    assert(first->bias != NULL && first->fixed_bias.count == 0);
    assert(!first->is_transposed && !second->is_transposed);

    /* The joint weight's gradient is a sum over all rows, which 16 bits could not hold. */
    if (graph->format != FORMAT_FP32)
        return linear(graph, linear(graph, x, first), second);

    struct pair_node *self =
        graph_record(graph, sizeof *self, pair_backward, output_like(x, second));
    struct linear_layer times_first = times_weight_of(first);

    read_layer(graph, first);
    read_layer(graph, second);
    if (graph->failed)
        return graph_nothing(graph);

    *self = (struct pair_node){self->node, x, .first = *first, .second = *second};
    self->weight = derive_parameter(graph, second->weight, &times_first);
    self->bias = derive_parameter(graph, first->bias, second);
    self->node.needs_input = !self->weight.is_constant;
    if (graph->failed)
        return graph_nothing(graph);

    struct linear_layer joint = {.weight = &self->weight, .bias = &self->bias};
    struct matmul product = forward_product(x, &joint, self->node.out.values);

    graph_multiply(graph, &product);
    return &self->node.out;
}

/* The activation is never a pass of its own: it rides on the first product, which keeps its slopes,
 * and those ride on the product that runs the second back. */
struct feed_forward_node {
    struct node node;
    struct tensor *x;
    struct linear_layer up;
    struct linear_layer down;
    struct tensor hidden; /* its values are kept only for down's weight */
    void *slopes;
};

static bool hidden_wants_gradient(const struct tensor *x, const struct linear_layer *up)
{
    return !x->is_constant || tensor_wants_gradient(up->weight) || tensor_wants_gradient(up->bias);
}

static void feed_forward_backward(struct graph *graph, struct node *node)
{
    struct feed_forward_node *self = (struct feed_forward_node *)node;
    struct tensor *hidden = &self->hidden;

    add_parameter_gradients(graph, hidden, &self->down, node->out.gradient);
    if (!hidden_wants_gradient(self->x, &self->up))
        return;

    /* That was the last use of the hidden values, so their gradient takes their room. */
    void *spare = hidden->values == NULL ? graph_new_gradient(graph, hidden) : NULL;
    void *hidden_gradient = hidden->values == NULL ? spare : hidden->values;
    struct matmul product =
        backward_product(hidden, &self->down, node->out.gradient, hidden_gradient);

    if (graph->failed)
        return;

    product.factors = self->slopes;
    graph_multiply(graph, &product);
    run_back(graph, self->x, &self->up, hidden_gradient);
    graph_give_back(graph, spare);
}

struct tensor *feed_forward(struct graph *graph, struct tensor *x, const struct linear_layer *up,
                            enum activation activation, const struct linear_layer *down)
{
    struct feed_forward_node *self =
        graph_record(graph, sizeof *self, feed_forward_backward, output_like(x, down));
    struct tensor hidden = output_like(x, up);
    size_t bytes = tensor_bytes(&hidden);
    bool keeps_hidden = graph->training && tensor_wants_gradient(down->weight);
    bool keeps_slopes =
        graph->training && activation != ACTIVATION_NONE && hidden_wants_gradient(x, up);
    void *slopes = keeps_slopes ? graph_save(graph, bytes) : NULL;

    hidden.values = keeps_hidden ? graph_save(graph, bytes) : graph_device_memory(graph, bytes);
    read_layer(graph, up);
    read_layer(graph, down);
    if (graph->failed)
        return graph_nothing(graph);

    struct matmul first = forward_product(x, up, hidden.values);
    struct matmul second = forward_product(&hidden, down, self->node.out.values);

    first.activation = activation;
    first.slopes = slopes;
    graph_multiply(graph, &first);
    graph_multiply(graph, &second);

    if (!keeps_hidden) {
        graph_give_back(graph, hidden.values);
        hidden.values = NULL;
    }
    *self = (struct feed_forward_node){self->node, x, *up, *down, hidden, slopes};
    self->node.needs_input = tensor_wants_gradient(up->weight);
    return &self->node.out;
}

/* The hidden values are not kept: the pass that differentiates the gate makes them again. */
struct swiglu_node {
    struct node node;
    struct tensor *x;
    struct linear_layer up;
    struct linear_layer down;
    struct swiglu swiglu;
};

/* The gate's result, in memory that the caller gives back. */
static struct tensor start_hidden(struct graph *graph, struct swiglu_node *self)
{
    struct tensor hidden = output_like(self->x, &self->up);

    hidden.columns /= 2;
    hidden.values = graph_device_memory(graph, tensor_bytes(&hidden));
    self->swiglu.columns = hidden.columns;
    self->swiglu.out = hidden.values;
    return hidden;
}

static void swiglu_backward(struct graph *graph, struct node *node)
{
    struct swiglu_node *self = (struct swiglu_node *)node;
    struct tensor hidden = start_hidden(graph, self);
    struct matmul product =
        backward_product(&hidden, &self->down, node->out.gradient, hidden.values);

    if (graph->failed)
        return;

    graph_multiply(graph, &product);
    graph->kernels->swiglu_backward(graph->device, &self->swiglu);
    add_parameter_gradients(graph, &hidden, &self->down, node->out.gradient);
    graph_give_back(graph, hidden.values);
    run_back(graph, self->x, &self->up, self->swiglu.halves);
}

struct tensor *swiglu_feed_forward(struct graph *graph, struct tensor *x,
                                   const struct linear_layer *up, const struct linear_layer *down)
{
    struct swiglu_node *self =
        graph_record(graph, sizeof *self, swiglu_backward, output_like(x, down));
    void *halves = graph_save(graph, format_bytes(x->format, x->rows * count_outputs(up)));

    read_layer(graph, up);
    read_layer(graph, down);
    if (graph->failed)
        return graph_nothing(graph);
    assert(count_outputs(up) % 2 == 0);

    struct swiglu swiglu = {.rows = x->rows, .halves = halves, .format = x->format};

    *self = (struct swiglu_node){self->node, x, *up, *down, swiglu};
    self->node.needs_input = tensor_wants_gradient(up->weight);

    struct tensor hidden = start_hidden(graph, self);
    struct matmul first = forward_product(x, up, halves);
    struct matmul second = forward_product(&hidden, down, self->node.out.values);

    if (graph->failed)
        return graph_nothing(graph);

    graph_multiply(graph, &first);
    graph->kernels->swiglu(graph->device, &self->swiglu);
    graph_multiply(graph, &second);
    graph_give_back(graph, hidden.values);
    return &self->node.out;
}

struct dot_node {
    struct node node;
    struct tensor *x;
    struct tensor *y;
};

/* One side's gradient is the products' gradient times the other side. */
static void pass_to_side(struct graph *graph, struct tensor *side, const struct tensor *other,
                         const void *gradient, bool is_transposed)
{
    struct matmul product = {
        .rows = side->rows,
        .columns = side->columns,
        .depth = other->rows,
        .left = gradient,
        .left_transposed = is_transposed,
        .right = other->values,
        .format = side->format,
    };

    pass_product(graph, side, product);
}

static void dot_backward(struct graph *graph, struct node *node)
{
    struct dot_node *self = (struct dot_node *)node;
    struct tensor rounded = {
        .rows = node->out.rows, .columns = node->out.columns, .format = self->x->format};

    graph_seed(graph, &rounded, node->out.gradient);
    pass_to_side(graph, self->x, self->y, rounded.gradient, false);
    pass_to_side(graph, self->y, self->x, rounded.gradient, true);
    graph_give_back(graph, rounded.gradient);
}

struct tensor *dot_products(struct graph *graph, struct tensor *x, struct tensor *y)
{
    struct tensor like = *x;

    like.columns = y->rows;
    like.format = FORMAT_FP32;

    struct dot_node *self = graph_record(graph, sizeof *self, dot_backward, like);

    graph_read_input(graph, y);
    if (graph->failed)
        return graph_nothing(graph);
    assert(x->columns == y->columns && x->format == y->format);

    struct matmul product = {
        .rows = x->rows,
        .columns = y->rows,
        .depth = x->columns,
        .left = x->values,
        .right = y->values,
        .right_transposed = true,
        .out_is_fp32 = true,
        .out = self->node.out.values,
        .format = x->format,
    };

    *self = (struct dot_node){self->node, x, y};
    self->node.needs_input = true;
    graph_multiply(graph, &product);
    return &self->node.out;
}
