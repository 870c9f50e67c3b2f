#include <assert.h>

#include "worker/engine/operations.h"

struct attention_node {
    struct node node;
    struct tensor *qkv;
    struct attention attention;
};

/* Two products for each pair of rows, forward. */
static double count_flops(const struct tensor *out)
{
    return 4 * (double)out->packing->pairs * (double)out->columns;
}

static void attention_backward(struct graph *graph, struct node *node)
{
    struct attention_node *self = (struct attention_node *)node;
    struct attention_gradients gradients = {node->out.gradient,
                                            graph_new_gradient(graph, self->qkv)};

    if (graph->failed)
        return;

    graph->kernels->attention_backward(graph->device, &self->attention, &gradients);
    graph->flops += 2 * count_flops(&node->out);
    graph_pass_gradient(graph, self->qkv, gradients.qkv);
}

struct tensor *attention(struct graph *graph, struct tensor *qkv, int64_t heads,
                         struct attention_mask mask, double dropout_rate)
{
    struct tensor like = {
        .rows = qkv->rows,
        .columns = qkv->columns / 3,
        .format = qkv->format,
        .is_constant = qkv->is_constant,
        .packing = qkv->packing,
    };
    struct attention_node *self = graph_record(graph, sizeof *self, attention_backward, like);
    float *log_sums = graph_save(graph, float_bytes(qkv->rows * heads));

    if (graph->failed)
        return graph_nothing(graph);
    assert(qkv->columns % (3 * heads) == 0);

    self->node.needs_out = true;
    self->qkv = qkv;
    self->attention = (struct attention){
        .sequences = qkv->packing->sequences,
        .heads = heads,
        .head_size = like.columns / heads,
        .qkv = qkv->values,
        .dropout = graph_dropout(graph, qkv, dropout_rate),
        .out = self->node.out.values,
        .log_sums = log_sums,
        .mask = mask,
        .format = qkv->format,
    };

    graph->kernels->attention(graph->device, &self->attention);
    graph->flops += count_flops(&like);
    return &self->node.out;
}
