#include <assert.h>

#include "worker/engine/operations.h"

struct add_node {
    struct node node;
    struct tensor *residual;
    struct tensor *x;
};

static void pass_copy(struct graph *graph, struct tensor *tensor, const void *gradient)
{
    void *copy = graph_new_gradient(graph, tensor);

    if (graph->failed)
        return;

    graph->kernels->copy(graph->device, copy, gradient, tensor_bytes(tensor));
    graph_pass_gradient(graph, tensor, copy);
}

static void add_backward(struct graph *graph, struct node *node)
{
    struct add_node *self = (struct add_node *)node;
    struct tensor *heir = tensor_wants_gradient(self->x) ? self->x : self->residual;

    if (tensor_wants_gradient(self->x) && tensor_wants_gradient(self->residual))
        pass_copy(graph, self->residual, node->out.gradient);

    graph_pass_gradient(graph, heir, node->out.gradient);
    node->out.gradient = NULL;
}

struct tensor *add(struct graph *graph, struct tensor *residual, struct tensor *x)
{
    struct add_node *self = graph_record(graph, sizeof *self, add_backward, *residual);

    graph_read_input(graph, x);
    if (graph->failed)
        return graph_nothing(graph);
    assert(x->rows == residual->rows && x->columns == residual->columns);
    assert(x->format == residual->format);

    struct addition addition = {tensor_elements(x), residual->values, x->values,
                                self->node.out.values, x->format};

    self->residual = residual;
    self->x = x;
    graph->kernels->add(graph->device, &addition);
    graph_use_up(graph, x);
    return &self->node.out;
}
