/* Deformable attention. A task has one head of one grid, and its values' gradient to itself. */
#include <string.h>

#include "worker/engine/cpu/kernels/functions.h"
#include "worker/engine/cpu/kernels/set.h"
#include "worker/engine/cpu/kernels/vector_math.h"

/* One cell's head. Each matrix is a list of such, and `index` counts them. */
struct query {
    int32_t cell;
    int64_t index;
    int64_t first_index; /* that of the same head in the grid's first cell */
};

static int32_t count_cells(const struct sampling *sampling)
{
    return (int32_t)(sampling->grid.height * sampling->grid.width);
}

static struct query query_of(const struct sampling *sampling, int64_t task, int32_t cell)
{
    int64_t heads = sampling->grid.heads;
    int64_t first_index = task / heads * count_cells(sampling) * heads + task % heads;

    return (struct query){cell, first_index + cell * heads, first_index};
}

/* In something that is shaped like the values, the query's head of a cell of its grid. */
static float *head_at(const struct sampling *sampling, const void *values, struct query query,
                      int32_t cell)
{
    return floats_at(values,
                     (query.first_index + cell * sampling->grid.heads) * sampling->head_size);
}

static void weigh_points(const struct sampling *sampling, struct query query, float *weights)
{
    int64_t points = sampling->grid.points;
    const float *logits = floats_at(sampling->logits, query.index * points);
    float highest = logits[0];
    float sum = 0;

    for (int64_t i = 1; i < points; i++)
        highest = logits[i] > highest ? logits[i] : highest;
    for (int64_t i = 0; i < points; i++) {
        weights[i] = exp_negative(logits[i] - highest);
        sum += weights[i];
    }
    scale_row(weights, weights, 1.0F / sum, points);
}

static struct sample_point locate(const struct sampling *sampling, struct query query,
                                  int64_t point)
{
    const float *offset =
        floats_at(sampling->offsets, 2 * (query.index * sampling->grid.points + point));

    return sample_locate(sampling->grid, query.cell, offset[0], offset[1]);
}

static void sample_query(const struct sampling *sampling, struct query query, float *weights)
{
    float *out = head_at(sampling, sampling->out, query, query.cell);

    weigh_points(sampling, query, weights);
    memset(out, 0, float_bytes(sampling->head_size));

    for (int64_t i = 0; i < sampling->grid.points; i++) {
        struct sample_point point = locate(sampling, query, i);

        for (int which = 0; which < SAMPLE_CORNERS; which++) {
            struct sample_corner corner = sample_corner_of(sampling->grid, point, which);

            if (corner.cell >= 0)
                add_multiple(out, head_at(sampling, sampling->values, query, corner.cell),
                             weights[i] * corner.share, sampling->head_size);
        }
    }
}

static void forward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct sampling *sampling = arguments;

    for (int32_t cell = 0; cell < count_cells(sampling); cell++)
        sample_query(sampling, query_of(sampling, index, cell), thread->scratch.floats);
}

static void forward(struct device *device, const struct sampling *sampling)
{
    cpu_run(device, sampling->grids * sampling->grid.heads, forward_task, sampling,
            sampling->grid.points);
}

struct backward_arguments {
    const struct sampling *sampling;
    const struct sampling_gradients *gradients;
};

/* Returns the gradient of the point's weight. */
static float run_point_back(const struct backward_arguments *given, struct query query,
                            int64_t index, float weight)
{
    const struct sampling *sampling = given->sampling;
    const float *out = head_at(sampling, given->gradients->out, query, query.cell);
    struct sample_point point = locate(sampling, query, index);
    struct sample_slopes slopes = {0};

    for (int which = 0; which < SAMPLE_CORNERS; which++) {
        struct sample_corner corner = sample_corner_of(sampling->grid, point, which);

        if (corner.cell < 0)
            continue;

        const float *values = head_at(sampling, sampling->values, query, corner.cell);

        sample_add_slopes(&slopes, corner, dot_product(out, values, sampling->head_size));
        add_multiple(head_at(sampling, given->gradients->values, query, corner.cell), out,
                     weight * corner.share, sampling->head_size);
    }

    float *offset =
        floats_at(given->gradients->offsets, 2 * (query.index * sampling->grid.points + index));

    offset[0] = weight * sampling->grid.scale * slopes.x;
    offset[1] = weight * sampling->grid.scale * slopes.y;
    return slopes.weight;
}

static void run_query_back(const struct backward_arguments *given, struct query query,
                           float *weights)
{
    int64_t points = given->sampling->grid.points;
    float *logits = floats_at(given->gradients->logits, query.index * points);
    float mean = 0;

    weigh_points(given->sampling, query, weights);
    for (int64_t i = 0; i < points; i++) {
        logits[i] = run_point_back(given, query, i, weights[i]);
        mean += weights[i] * logits[i];
    }
    for (int64_t i = 0; i < points; i++)
        logits[i] = weights[i] * (logits[i] - mean);
}

static void backward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct backward_arguments *given = arguments;
    const struct sampling *sampling = given->sampling;
    struct query first = query_of(sampling, index, 0);

    for (int32_t cell = 0; cell < count_cells(sampling); cell++)
        memset(head_at(sampling, given->gradients->values, first, cell), 0,
               float_bytes(sampling->head_size));
    for (int32_t cell = 0; cell < count_cells(sampling); cell++)
        run_query_back(given, query_of(sampling, index, cell), thread->scratch.floats);
}

static void backward(struct device *device, const struct sampling *sampling,
                     const struct sampling_gradients *gradients)
{
    struct backward_arguments arguments = {sampling, gradients};

    cpu_run(device, sampling->grids * sampling->grid.heads, backward_task, &arguments,
            sampling->grid.points);
}

void IN_SET(install_sampling)(struct kernels *table)
{
    table->sample = forward;
    table->sample_backward = backward;
}
