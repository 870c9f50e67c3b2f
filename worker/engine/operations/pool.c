#include "worker/engine/operations.h"

struct pool_node {
    struct node node;
    struct tensor *x;
};

static void mean_pool_backward(struct graph *graph, struct node *node)
{
    struct tensor *x = ((struct pool_node *)node)->x;
    struct pool pool = {x->packing->sequences, x->columns, node->out.gradient,
                        graph_new_gradient(graph, x), x->format};

    if (graph->failed)
        return;

    graph->kernels->mean_pool_backward(graph->device, &pool);
    graph_pass_gradient(graph, x, pool.out);
}

struct tensor *mean_pool(struct graph *graph, struct tensor *x)
{
    const struct packing *packing = x->packing;
    struct tensor like = {
        .rows = packing->sequences.count,
        .columns = x->columns,
        .format = x->format,
        .is_constant = x->is_constant,
        .packing = packing->pooled,
    };
    struct pool_node *self = graph_record(graph, sizeof *self, mean_pool_backward, like);

    if (graph->failed)
        return graph_nothing(graph);

    struct pool pool = {packing->sequences, x->columns, x->values, self->node.out.values,
                        x->format};

    self->x = x;
    graph->kernels->mean_pool(graph->device, &pool);
    return &self->node.out;
}
