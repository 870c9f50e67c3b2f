#include "worker/models/arrangement.h"

int32_t *reserve_ids(struct graph *graph, int64_t count)
{
    return graph_host_memory(graph, (size_t)count * sizeof(int32_t));
}

const struct packing *pack_evenly(struct graph *graph, const uint64_t *keys, int64_t count,
                                  int64_t length)
{
    int32_t *offsets = reserve_ids(graph, count + 1);

    if (keys == NULL)
        keys = graph_host_memory(graph, (size_t)count * sizeof *keys);
    if (graph->failed)
        return graph_nothing(graph)->packing;

    for (int64_t i = 0; i <= count; i++)
        offsets[i] = (int32_t)(i * length);
    return graph_pack(graph, offsets, keys, count);
}

struct arrangement arrangement_start(struct graph *graph, int64_t count, int64_t length)
{
    struct arrangement arrangement = {.packing = pack_evenly(graph, NULL, count, length)};

    arrangement.ids = reserve_ids(graph, count * length);
    return arrangement;
}

void arrangement_add(struct arrangement *arrangement, int64_t first, int64_t count, int64_t stride)
{
    for (int64_t i = 0; arrangement->ids != NULL && i < count; i++)
        arrangement->ids[arrangement->rows++] = (int32_t)(first + i * stride);
}

struct tensor *arrange_rows(struct graph *graph, struct tensor *x,
                            const struct arrangement *arrangement, struct tensor *filler)
{
    return take_rows(graph, x, arrangement->packing, arrangement->rows, arrangement->ids, filler);
}

struct tensor *move_rows(struct graph *graph, struct tensor *x,
                         const struct arrangement *arrangement, struct tensor *filler)
{
    struct tensor *out = arrange_rows(graph, x, arrangement, filler);

    if (!graph->failed)
        graph_use_up(graph, x);
    return out;
}

struct tensor *keep_rows(struct graph *graph, struct tensor *x, const struct arrangement *wanted)
{
    return wanted != NULL ? arrange_rows(graph, x, wanted, NULL) : x;
}

struct narrowing {
    narrowing_function *function;
    const void *block;
    bool wants_all;
    struct arrangement wanted;
};

static struct tensor *narrow(struct graph *graph, const void *context, struct tensor *x)
{
    const struct narrowing *call = context;

    return call->function(graph, call->block, x, call->wants_all ? NULL : &call->wanted);
}

struct tensor *narrowing_block(struct graph *graph, narrowing_function *function, const void *block,
                               struct tensor *x, const struct arrangement *wanted)
{
    struct narrowing *call = graph_host_memory(graph, sizeof *call);

    if (graph->failed)
        return graph_nothing(graph);

    *call = (struct narrowing){function, block, .wants_all = wanted == NULL};
    if (wanted != NULL)
        call->wanted = *wanted;
    return recomputable(graph, narrow, call, x);
}

static struct span sequence_of(const struct tensor *x, int64_t sequence)
{
    const int32_t *offsets = x->packing->host_offsets;

    return (struct span){offsets[sequence], offsets[sequence + 1] - offsets[sequence]};
}

struct tensor *join_sequences(struct graph *graph, struct tensor *first, struct tensor *second)
{
    if (graph->failed)
        return graph_nothing(graph);

    int64_t count = first->packing->sequences.count;
    int32_t *offsets = reserve_ids(graph, count + 1);
    const uint64_t *keys = graph_host_memory(graph, (size_t)count * sizeof *keys);
    struct arrangement joined = {.ids = reserve_ids(graph, first->rows + second->rows)};

    for (int64_t i = 0; !graph->failed && i < count; i++) {
        struct span start = sequence_of(first, i);
        struct span end = sequence_of(second, i);

        arrangement_add(&joined, start.first, start.count, 1);
        arrangement_add(&joined, first->rows + end.first, end.count, 1);
        offsets[i + 1] = (int32_t)joined.rows;
    }

    joined.packing = graph_pack(graph, offsets, keys, count);
    return move_rows(graph, join_rows(graph, first, second, NULL), &joined, NULL);
}

struct tensor *cut_sequences(struct graph *graph, struct tensor *x, struct span rows)
{
    if (graph->failed)
        return graph_nothing(graph);

    int64_t count = x->packing->sequences.count;
    struct arrangement cut = arrangement_start(graph, count, rows.count);

    for (int64_t i = 0; i < count; i++) {
        struct span whole = sequence_of(x, i);
        int64_t present = smaller(rows.count, larger(whole.count - rows.first, 0));

        arrangement_add(&cut, whole.first + rows.first, present, 1);
        arrangement_add(&cut, NO_ROW, rows.count - present, 0);
    }
    return move_rows(graph, x, &cut, NULL);
}

struct tensor *sequence_ends(struct graph *graph, struct tensor *x, const struct packing *packing)
{
    if (x->packing == packing)
        return x;

    struct arrangement ends = {packing, .ids = reserve_ids(graph, packing->sequences.rows)};

    for (int64_t i = 0; !graph->failed && i < packing->sequences.count; i++) {
        int64_t count = packing->host_offsets[i + 1] - packing->host_offsets[i];

        arrangement_add(&ends, x->packing->host_offsets[i + 1] - count, count, 1);
    }
    return arrange_rows(graph, x, &ends, NULL);
}
