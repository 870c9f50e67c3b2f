/* Rows looked up in a table. */
#include "worker/engine/operations.h"

#define DIGIT_BITS 8
#define DIGIT_VALUES (1 << DIGIT_BITS)

struct embedding_node {
    struct node node;
    struct tensor *x; /* or NULL */
    struct tensor *table;
    const int32_t *host_ids;
    const int32_t *ids;
};

static int digit_of(int32_t id, int shift)
{
    return (id >> shift) % DIGIT_VALUES;
}

/* One stable pass of a radix sort of rows by their ids. */
static void sort_by_digit(const int32_t *ids, int shift, const int32_t *from, int32_t *to,
                          int64_t count)
{
    int32_t places[DIGIT_VALUES + 1] = {0};

    for (int64_t row = 0; row < count; row++)
        places[digit_of(ids[row], shift) + 1]++;
    for (int digit = 0; digit < DIGIT_VALUES; digit++)
        places[digit + 1] += places[digit];
    for (int64_t i = 0; i < count; i++)
        to[places[digit_of(ids[from[i]], shift)]++] = from[i];
}

/* Uploads the rows in the order of their ids. The host sorts while the device is busy. */
static const int32_t *upload_order(struct graph *graph, const struct embedding_node *self)
{
    int64_t count = self->node.out.rows;
    size_t bytes = (size_t)count * sizeof(int32_t);
    int32_t *order = graph_host_memory(graph, bytes);
    int32_t *spare = graph_host_memory(graph, bytes);

    if (graph->failed)
        return NULL;

    for (int32_t row = 0; row < count; row++)
        order[row] = row;

    for (int shift = 0; (self->table->rows - 1) >> shift > 0; shift += DIGIT_BITS) {
        int32_t *sorted = spare;

        sort_by_digit(self->host_ids, shift, order, sorted, count);
        spare = order;
        order = sorted;
    }
    return graph_upload(graph, order, bytes);
}

static void add_table_gradient(struct graph *graph, const struct embedding_node *self)
{
    const struct tensor *out = &self->node.out;

    if (self->ids == NULL) {
        struct row_sum sum = {out->rows, out->columns, out->gradient, self->table->gradient,
                              out->format};

        graph->kernels->sum_rows(graph->device, &sum);
        return;
    }

    struct scatter scatter = {
        .rows = out->rows,
        .columns = out->columns,
        .in = out->gradient,
        .ids = self->ids,
        .order = upload_order(graph, self),
        .table = self->table->gradient,
        .format = out->format,
    };

    if (!graph->failed)
        graph->kernels->scatter(graph->device, &scatter);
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

    *self = (struct embedding_node){self->node, x, table, ids, uploaded};
    graph->kernels->gather(graph->device, &gather);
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
