/* Rows looked up in a table. */
#include "worker/engine/operations.h"
#include "worker/engine/operations/scatter.h"

struct embedding_node {
    struct node node;
    struct tensor *x; /* or NULL */
    struct tensor *table;
    const int32_t *ids; /* on the host */
};

static void add_table_gradient(struct graph *graph, const struct embedding_node *self)
{
    const struct tensor *out = &self->node.out;
    struct row_sum sum = {out->rows, out->columns, out->gradient, self->table->gradient,
                          out->format};

    if (self->ids == NULL)
        graph->kernels->sum_rows(graph->device, &sum);
    else
        scatter_gradient(graph, out, self->ids, self->table->gradient, self->table->rows);
}

static void embedding_backward(struct graph *graph, struct node *node)
{
    struct embedding_node *self = (struct embedding_node *)node;

    if (tensor_wants_gradient(self->table))
        add_table_gradient(graph, self);
    if (self->x != NULL) {
        graph_pass_gradient(graph, self->x, node->out.gradient);
        node->out.gradient = NULL;
    }
}

static struct tensor *look_up(struct graph *graph, struct tensor like, struct tensor *x,
                              struct tensor *table, const int32_t *ids)
{
    struct embedding_node *self = graph_record(graph, sizeof *self, embedding_backward, like);
    const int32_t *uploaded =
        ids != NULL ? graph_upload(graph, ids, (size_t)like.rows * sizeof *ids) : NULL;

    graph_read_parameter(graph, table);
    if (graph->failed)
        return graph_nothing(graph);

    struct gather gather = {
        .rows = like.rows,
        .columns = like.columns,
        .table = table->values,
        .ids = uploaded,
        .base = x != NULL ? x->values : NULL,
        .out = self->node.out.values,
        .format = like.format,
    };

    *self = (struct embedding_node){self->node, x, table, ids};
    graph->kernels->gather(graph->device, &gather);
    graph_give_back(graph, uploaded);
    if (x != NULL)
        graph_use_up(graph, x);
    return &self->node.out;
}

struct tensor *embed(struct graph *graph, const struct packing *packing, struct tensor *table,
                     const int32_t *ids)
{
    struct tensor like = {
        .rows = packing->sequences.rows,
        .columns = table->columns,
        .format = graph->format,
        .is_constant = true,
        .packing = packing,
    };

    return look_up(graph, like, NULL, table, ids);
}

struct tensor *add_embedding(struct graph *graph, struct tensor *x, struct tensor *table,
                             const int32_t *ids)
{
    return look_up(graph, *x, x, table, ids);
}

struct table_node {
    struct node node;
    struct tensor *table;
};

static void table_backward(struct graph *graph, struct node *node)
{
    struct tensor *table = ((struct table_node *)node)->table;
    struct conversion conversion = {
        .count = tensor_elements(table),
        .in = node->out.gradient,
        .in_format = node->out.format,
        .out = table->gradient,
        .out_format = FORMAT_FP32,
        .accumulate = true,
    };

    graph->kernels->convert(graph->device, &conversion);
}

struct tensor *whole_table(struct graph *graph, struct tensor *table)
{
    struct tensor like = {.rows = table->rows,
                          .columns = table->columns,
                          .format = graph->format,
                          .is_constant = true};
    struct table_node *self = graph_record(graph, sizeof *self, table_backward, like);

    graph_read_parameter(graph, table);
    if (graph->failed)
        return graph_nothing(graph);

    struct conversion conversion = {
        .count = tensor_elements(table),
        .in = table->values,
        .in_format = FORMAT_FP32,
        .out = self->node.out.values,
        .out_format = like.format,
    };

    self->table = table;
    graph->kernels->convert(graph->device, &conversion);
    return &self->node.out;
}
