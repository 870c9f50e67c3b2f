/* trade_rows, on rows whose values tell which they are. Their gradients are the negatives. */
#include "base/memory.h"
#include "base/number.h"
#include "tests/worker/comm/probe/probe.h"
#include "worker/engine/device.h"
#include "worker/models/trade_rows.h"

#define ROWS 11
#define COLUMNS 5
#define MOST_SAMPLES 3
#define MOST_ELEMENTS (MOST_SAMPLES * ROWS * COLUMNS) /* few enough to be exact in bf16 */

/* Place i has row (factor i + shift) mod ROWS, and the first `holders` ranks share the places. */
struct pattern {
    int factor;
    int shift;
    int holders;
};

static const struct scenario {
    struct pattern from;
    struct pattern to;
    int64_t samples;
    enum format format;
} scenarios[] = {
    {{1, 0, 6}, {1, 1, 6}, 3, FORMAT_FP32}, /* a roll, where most rows stay */
    {{3, 2, 6}, {7, 5, 2}, 2, FORMAT_BF16}, {{4, 1, 1}, {1, 0, 6}, 1, FORMAT_FP32},
    {{1, 0, 1}, {5, 3, 1}, 3, FORMAT_BF16}, /* nothing travels */
    {{1, 0, 6}, {2, 0, 6}, 0, FORMAT_FP32},
};

struct holding {
    int32_t rows[ROWS];
    int32_t starts[PROBE_RANKS + 1];
    struct span own;
};

struct trial {
    struct graph graph;
    struct communicator *group;
    const struct scenario *scenario;
    struct holding from;
    struct holding to;
    struct pt_error *err;
};

/* Stands between a group and its library, to count what is sent. */
static struct {
    const struct collectives *real;
    struct collectives counting;
    size_t sent_bytes;
} tap;

static int count_parcels(struct communicator *group, const struct parcel *parcels,
                         struct pt_error *err)
{
    for (int peer = 0; peer < group->size; peer++)
        tap.sent_bytes += parcels[peer].sent_bytes;
    return tap.real->all_to_all(group, parcels, err);
}

static struct holding arrange(struct pattern pattern, const struct communicator *group)
{
    int64_t holders = smaller(pattern.holders, group->size);
    struct holding holding = {0};

    for (int i = 0; i < ROWS; i++)
        holding.rows[i] = (pattern.factor * i + pattern.shift) % ROWS;
    for (int rank = 0; rank <= group->size; rank++)
        holding.starts[rank] = (int32_t)span_share(ROWS, holders, smaller(rank, holders)).first;

    holding.own.first = holding.starts[group->rank];
    holding.own.count = holding.starts[group->rank + 1] - holding.own.first;
    return holding;
}

/* Returns how many there are. */
static int64_t list_values(const struct trial *trial, const struct holding *holding, float sign,
                           float values[MOST_ELEMENTS])
{
    const int32_t *rows = holding->rows + holding->own.first;
    int64_t count = 0;

    for (int64_t sample = 0; sample < trial->scenario->samples; sample++)
        for (int64_t i = 0; i < holding->own.count; i++)
            for (int column = 0; column < COLUMNS; column++)
                values[count++] = sign * (float)((sample * ROWS + rows[i]) * COLUMNS + column);
    return count;
}

static const float *upload_values(struct trial *trial, const struct holding *holding, float sign)
{
    float values[MOST_ELEMENTS];
    int64_t count = list_values(trial, holding, sign, values);

    return graph_upload(&trial->graph, values, (size_t)count * sizeof(float));
}

static int expect_values(struct trial *trial, const void *data, const struct holding *holding,
                         float sign)
{
    struct graph *graph = &trial->graph;
    float expected[MOST_ELEMENTS];
    float actual[MOST_ELEMENTS];
    int64_t count = list_values(trial, holding, sign, expected);
    struct conversion widening = {
        .count = count,
        .in = data,
        .in_format = graph->format,
        .out = graph_device_memory(graph, sizeof actual),
        .out_format = FORMAT_FP32,
    };

    if (graph_check(graph, trial->err) < 0)
        return -1;

    graph->kernels->convert(graph->device, &widening);
    if (device_read(graph->device, actual, widening.out, (size_t)count * sizeof(float),
                    trial->err) < 0)
        return -1;

    for (int64_t i = 0; i < count; i++)
        if (actual[i] != expected[i])
            return pt_fail(trial->err, "[%d] is %g, not %g", (int)i, actual[i], expected[i]);
    return 0;
}

static size_t count_leaving_bytes(const struct trial *trial)
{
    const struct holding *from = &trial->from;
    const struct holding *to = &trial->to;
    int64_t rows = from->own.count;

    for (int64_t i = 0; i < from->own.count; i++)
        for (int64_t k = 0; k < to->own.count; k++)
            rows -= from->rows[from->own.first + i] == to->rows[to->own.first + k];
    return format_bytes(trial->graph.format, trial->scenario->samples * rows * COLUMNS);
}

static struct tensor *make_input(struct trial *trial)
{
    struct graph *graph = &trial->graph;
    int64_t rows = trial->scenario->samples * trial->from.own.count;
    struct tensor *x = graph_tensor(graph, graph->format, rows, COLUMNS);
    struct conversion narrowing = {
        .count = tensor_elements(x),
        .in = upload_values(trial, &trial->from, 1),
        .in_format = FORMAT_FP32,
        .out = x->values,
        .out_format = graph->format,
    };

    graph->kernels->convert(graph->device, &narrowing);
    return x;
}

static int check_pass(struct trial *trial, const struct trade_plan *plan)
{
    struct graph *graph = &trial->graph;

    graph_begin(graph, true);
    tap.sent_bytes = 0;

    struct tensor *x = make_input(trial);
    struct tensor *y = trade_rows(graph, trial->group, x, plan, trial->scenario->samples, NULL);

    if (expect_values(trial, y->values, &trial->to, 1) < 0)
        return -1;
    if (tap.sent_bytes != count_leaving_bytes(trial))
        return pt_fail(trial->err, "%zu bytes were sent, not %zu", tap.sent_bytes,
                       count_leaving_bytes(trial));

    graph_seed(graph, y, upload_values(trial, &trial->to, -1));
    graph_backward(graph, NULL);
    return expect_values(trial, x->gradient, &trial->from, -1);
}

static int check_scenario(struct device *device, struct communicator *group,
                          const struct scenario *scenario, struct pt_error *err)
{
    struct trial trial = {
        .group = group,
        .scenario = scenario,
        .from = arrange(scenario->from, group),
        .to = arrange(scenario->to, group),
        .err = err,
    };
    struct seating from = {trial.from.rows, trial.from.starts};
    struct seating to = {trial.to.rows, trial.to.starts};
    struct trade_plan *plan = trade_plan_create(group, from, to, err);

    if (plan == NULL)
        return -1;

    graph_init(&trial.graph, device,
               device->has_format[scenario->format] ? scenario->format : FORMAT_FP32);

    int result = check_pass(&trial, plan);

    graph_free(&trial.graph);
    trade_plan_destroy(plan);
    return result;
}

static int check_group(struct device *device, struct communicator *group, struct pt_error *err)
{
    int result = 0;

    tap.real = group->collectives;
    tap.counting.all_to_all = count_parcels;
    group->collectives = &tap.counting;

    for (size_t i = 0; result == 0 && i < COUNT_OF(scenarios); i++)
        if (check_scenario(device, group, &scenarios[i], err) < 0)
            result = pt_wrap(err, "trade %zu among %d", i, group->size);

    group->collectives = tap.real;
    return result;
}

int probe_trades(struct compute *compute, struct pt_error *err)
{
    static const int sizes[] = {1, 2, 3, PROBE_RANKS};

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct communicator *group =
            comm_split(compute->group, sizes[i], PROBE_RANKS / sizes[i], err);

        if (group == NULL || check_group(compute->device, group, err) < 0)
            return -1;
    }
    return 0;
}
