/* A trade is two gathers around an all-to-all. The first sorts a rank's rows by where they go, and
 * the second puts them in their places. Between the two they lie in one room, in this order: those
 * that leave, those that stay, those that arrive. */
#include "worker/models/trade_rows.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"

/* A rank's rows of one sample, sorted by the rank that has them in the other seating, and then
 * by their number. So both ends of a parcel list its rows in the same order. */
struct side {
    int32_t *places; /* in the rank's own seating */
    int32_t *starts; /* [ranks + 1], in places */
    int64_t rows;
};

struct trade_plan {
    struct side from;
    struct side to;
};

/* Where a row is in a seating. */
struct seat {
    int rank;
    int32_t place;
};

static void find_seats(struct seating seating, int ranks, struct seat *seats)
{
    int32_t rows = seating.starts[ranks];

    for (int32_t row = 0; row < rows; row++)
        seats[row].rank = -1;

    for (int rank = 0; rank < ranks; rank++) {
        for (int32_t i = seating.starts[rank]; i < seating.starts[rank + 1]; i++) {
            int32_t row = seating.rows[i];

            assert(row >= 0 && row < rows && seats[row].rank < 0);
            seats[row] = (struct seat){rank, i - seating.starts[rank]};
        }
    }
}

static int sort_side(struct side *side, const struct communicator *group, const struct seat *own,
                     const struct seat *other, int32_t rows, struct pt_error *err)
{
    side->starts = memory_allocate((size_t)group->size + 1, sizeof *side->starts, err);
    if (side->starts == NULL)
        return -1;

    for (int32_t row = 0; row < rows; row++)
        side->starts[other[row].rank] += own[row].rank == group->rank;
    for (int rank = 0; rank < group->size; rank++)
        side->starts[rank + 1] += side->starts[rank];

    side->rows = side->starts[group->size];
    side->places = memory_allocate((size_t)side->rows, sizeof *side->places, err);
    if (side->places == NULL)
        return -1;

    /* Each start is now its run's end, and moves back as the run is filled. */
    for (int32_t row = rows - 1; row >= 0; row--)
        if (own[row].rank == group->rank)
            side->places[--side->starts[other[row].rank]] = own[row].place;
    return 0;
}

struct trade_plan *trade_plan_create(const struct communicator *group, struct seating from,
                                     struct seating to, struct pt_error *err)
{
    int32_t rows = from.starts[group->size];
    struct seat *before = memory_allocate(2 * (size_t)rows, sizeof *before, err);

    assert(to.starts[group->size] == rows);
    if (before == NULL)
        return NULL;

    struct seat *after = before + rows;
    struct trade_plan *plan = memory_allocate(1, sizeof *plan, err);

    find_seats(from, group->size, before);
    find_seats(to, group->size, after);
    if (plan != NULL && (sort_side(&plan->from, group, before, after, rows, err) < 0 ||
                         sort_side(&plan->to, group, after, before, rows, err) < 0)) {
        trade_plan_destroy(plan);
        plan = NULL;
    }

    free(before);
    return plan;
}

void trade_plan_destroy(struct trade_plan *plan)
{
    if (plan == NULL)
        return;

    free(plan->from.places);
    free(plan->from.starts);
    free(plan->to.places);
    free(plan->to.starts);
    free(plan);
}

/* One way, for a whole batch. The backward pass has the sides swapped. */
struct trade {
    struct communicator *group;
    const struct side *from;
    const struct side *to;
    int64_t samples;
    int64_t columns;
    enum format format;
};

static int64_t count_shared(const struct trade *trade, const struct side *side, int peer)
{
    return trade->samples * (side->starts[peer + 1] - side->starts[peer]);
}

static size_t bytes_of(const struct trade *trade, int64_t rows)
{
    return format_bytes(trade->format, rows * trade->columns);
}

/* The side's rows in the whole batch, peer by peer, beginning with first_peer and going round. */
static int32_t *list_rows(struct graph *graph, const struct trade *trade, const struct side *side,
                          int first_peer)
{
    int32_t *list = graph_host_memory(graph, (size_t)(trade->samples * side->rows) * sizeof *list);
    int32_t *next = list;

    for (int turn = 0; list != NULL && turn < trade->group->size; turn++) {
        int peer = (first_peer + turn) % trade->group->size;

        for (int64_t sample = 0; sample < trade->samples; sample++)
            for (int32_t i = side->starts[peer]; i < side->starts[peer + 1]; i++)
                *next++ = (int32_t)(sample * side->rows + side->places[i]);
    }
    return list;
}

static void gather(struct graph *graph, const struct trade *trade, const void *in,
                   const int32_t *ids, int64_t rows, void *out)
{
    struct row_choice choice = {
        .rows = rows,
        .columns = trade->columns,
        .in = in,
        .ids = graph_upload(graph, ids, (size_t)rows * sizeof *ids),
        .out = out,
        .format = trade->format,
    };

    if (!graph->failed)
        graph->kernels->take_rows(graph->device, &choice);
    graph_give_back(graph, choice.ids);
}

/* room is NULL if this rank has nothing to send or to receive. */
static void swap_parcels(struct graph *graph, const struct trade *trade, char *room)
{
    struct communicator *group = trade->group;
    struct parcel *parcels = graph_host_memory(graph, (size_t)group->size * sizeof *parcels);
    size_t sent = 0;
    size_t received = bytes_of(trade, trade->samples * trade->from->rows);

    if (graph->failed)
        return;

    for (int turn = 1; room != NULL && turn < group->size; turn++) {
        int peer = (group->rank + turn) % group->size;

        parcels[peer] = (struct parcel){
            .sent = room + sent,
            .sent_bytes = bytes_of(trade, count_shared(trade, trade->from, peer)),
            .received = room + received,
            .received_bytes = bytes_of(trade, count_shared(trade, trade->to, peer)),
        };
        sent += parcels[peer].sent_bytes;
        received += parcels[peer].received_bytes;
    }

    graph->failed = comm_all_to_all(group, parcels, &graph->failure) < 0;
}

static void carry_out(struct graph *graph, const struct trade *trade, const void *in, void *out)
{
    int rank = trade->group->rank;
    int64_t in_rows = trade->samples * trade->from->rows;
    int64_t out_rows = trade->samples * trade->to->rows;
    int64_t staying = count_shared(trade, trade->from, rank);
    bool is_local = in_rows == staying && out_rows == staying;

    const int32_t *sources = list_rows(graph, trade, trade->from, rank + 1);
    const int32_t *targets = list_rows(graph, trade, trade->to, rank);
    int32_t *ids = graph_host_memory(graph, (size_t)out_rows * sizeof *ids);
    char *room =
        is_local ? NULL : graph_device_memory(graph, bytes_of(trade, in_rows + out_rows - staying));

    if (graph->failed)
        return;

    for (int64_t i = 0; i < out_rows; i++)
        ids[targets[i]] = is_local ? sources[i] : (int32_t)(in_rows - staying + i);

    if (!is_local)
        gather(graph, trade, in, sources, in_rows, room);
    swap_parcels(graph, trade, room);
    gather(graph, trade, is_local ? in : room, ids, out_rows, out);
    graph_give_back(graph, room);
}

struct trade_node {
    struct node node;
    struct tensor *x;
    struct trade back;
};

static void trade_backward(struct graph *graph, struct node *node)
{
    struct trade_node *traded = (struct trade_node *)node;
    void *gradient = graph_new_gradient(graph, traded->x);

    carry_out(graph, &traded->back, node->out.gradient, gradient);
    if (!graph->failed)
        graph_pass_gradient(graph, traded->x, gradient);
}

struct tensor *trade_rows(struct graph *graph, struct communicator *group, struct tensor *x,
                          const struct trade_plan *plan, int64_t samples,
                          const struct packing *packing)
{
    struct trade trade = {group, &plan->from, &plan->to, samples, x->columns, x->format};
    struct tensor like = *x;

    like.rows = samples * plan->to.rows;
    like.packing = packing;

    struct trade_node *traded = graph_record(graph, sizeof *traded, trade_backward, like);

    if (traded == NULL)
        return graph_nothing(graph);

    assert(x->rows == samples * plan->from.rows);
    traded->x = x;
    traded->back = trade;
    traded->back.from = trade.to;
    traded->back.to = trade.from;

    carry_out(graph, &trade, x->values, traded->node.out.values);
    graph_use_up(graph, x);
    return &traded->node.out;
}
