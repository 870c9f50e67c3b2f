/* Batch norm, fused with the residual sum and the ReLU after it. Each direction sums bands of rows,
 * merges the bands column by column, and then maps the rows. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

#define BAND_ROWS 64
#define STRIP_COLUMNS 64

struct plan {
    const struct batch_norm *norm;
    const struct batch_norm_gradients *gradients; /* NULL in the forward pass */
    int64_t bands;                                /* that are summed */
    /* Each is [bands, columns]. Forward they sum d = in - pivot and d^2, and backward g and g c. */
    float *sums;
    float *weighted_sums;
    float *pivots;
    /* Each is [columns]: the trends of the backward pass. */
    float *offsets;
    float *slopes;
};

static bool reserve_sums(struct device *device, struct plan *plan)
{
    int64_t columns = plan->norm->columns;
    int64_t floats = plan->bands * columns;

    plan->sums = cpu_partials(device, 3 * floats + 2 * columns);
    if (plan->sums == NULL)
        return false;

    plan->weighted_sums = plan->sums + floats;
    plan->pivots = plan->weighted_sums + floats;
    plan->offsets = plan->pivots + floats;
    plan->slopes = plan->offsets + columns;
    return true;
}

static void sum_band(const void *arguments, int64_t band, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    int64_t columns = plan->norm->columns;
    struct span rows = span_block(plan->norm->rows, BAND_ROWS, band);
    float *restrict sums = plan->sums + band * columns;
    float *restrict squares = plan->weighted_sums + band * columns;
    float *restrict pivots = plan->pivots + band * columns;

    (void)thread;
    memset(sums, 0, float_bytes(columns));
    memset(squares, 0, float_bytes(columns));
    memcpy(pivots, floats_at(plan->norm->in, rows.first * columns), float_bytes(columns));

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *x = floats_at(plan->norm->in, row * columns);

#pragma omp simd
        for (int64_t i = 0; i < columns; i++) {
            sums[i] += x[i] - pivots[i];
            squares[i] += (x[i] - pivots[i]) * (x[i] - pivots[i]);
        }
    }
}

static void merge_strip(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    const struct batch_norm *norm = plan->norm;
    struct span strip = span_block(norm->columns, STRIP_COLUMNS, index);
    double means[STRIP_COLUMNS] = {0};
    double squares[STRIP_COLUMNS] = {0};

    (void)thread;
    for (int64_t band = 0; band < plan->bands; band++) {
        int64_t rows = span_block(norm->rows, BAND_ROWS, band).count;
        int64_t at = band * norm->columns + strip.first;

        for (int64_t i = 0; i < strip.count; i++)
            means[i] += (double)rows * plan->pivots[at + i] + plan->sums[at + i];
    }
    for (int64_t i = 0; i < strip.count; i++)
        means[i] /= (double)larger(norm->rows, 1);

    for (int64_t band = 0; band < plan->bands; band++) {
        int64_t rows = span_block(norm->rows, BAND_ROWS, band).count;
        int64_t at = band * norm->columns + strip.first;

        for (int64_t i = 0; i < strip.count; i++)
            squares[i] += band_squares(rows, plan->pivots[at + i], plan->sums[at + i],
                                       plan->weighted_sums[at + i], means[i]);
    }
    for (int64_t i = 0; i < strip.count; i++)
        batch_norm_conclude(norm, strip.first + i, means[i], squares[i]);
}

static void normalize_band(const void *arguments, int64_t band, struct cpu_thread *thread)
{
    const struct batch_norm *norm = arguments;
    int64_t columns = norm->columns;
    struct span rows = span_block(norm->rows, BAND_ROWS, band);
    const float *means = norm->means;
    const float *inverses = norm->inverse_deviations;
    const float *gain = norm->gain;
    const float *bias = norm->bias;
    float least = norm->rectifies ? 0.0F : -INFINITY;
    float *zeros = memset(thread->scratch.floats, 0, float_bytes(columns));

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *x = floats_at(norm->in, row * columns);
        const float *residual = norm->residual ? floats_at(norm->residual, row * columns) : zeros;
        float *out = floats_at(norm->out, row * columns);

#pragma omp simd
        for (int64_t i = 0; i < columns; i++) {
            float sum = (x[i] - means[i]) * inverses[i] * gain[i] + bias[i] + residual[i];

            out[i] = sum < least ? least : sum;
        }
    }
}

static void forward(struct device *device, const struct batch_norm *norm)
{
    int64_t bands = divide_up(norm->rows, BAND_ROWS);
    struct plan plan = {norm, .bands = norm->given.means != NULL ? 0 : bands};

    if (!reserve_sums(device, &plan))
        return;

    cpu_run(device, plan.bands, sum_band, &plan, 0);
    cpu_run(device, divide_up(norm->columns, STRIP_COLUMNS), merge_strip, &plan, 0);
    cpu_run(device, bands, normalize_band, norm, norm->columns);
}

static void pass_through_relu(float *restrict gradient, const float *restrict out, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        gradient[i] = out[i] <= 0 ? 0.0F : gradient[i];
}

static void sum_band_back(const void *arguments, int64_t band, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    const struct batch_norm *norm = plan->norm;
    int64_t columns = norm->columns;
    struct span rows = span_block(norm->rows, BAND_ROWS, band);
    const float *means = norm->means;
    float *restrict sums = plan->sums + band * columns;
    float *restrict weighted_sums = plan->weighted_sums + band * columns;

    (void)thread;
    memset(sums, 0, float_bytes(columns));
    memset(weighted_sums, 0, float_bytes(columns));

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *x = floats_at(norm->in, row * columns);
        float *g = floats_at(plan->gradients->sum, row * columns);

        if (norm->rectifies)
            pass_through_relu(g, floats_at(norm->out, row * columns), columns);

#pragma omp simd
        for (int64_t i = 0; i < columns; i++) {
            sums[i] += g[i];
            weighted_sums[i] += g[i] * (x[i] - means[i]);
        }
    }
}

static void merge_strip_back(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    struct span strip = span_block(plan->norm->columns, STRIP_COLUMNS, index);
    double sums[STRIP_COLUMNS] = {0};
    double weighted_sums[STRIP_COLUMNS] = {0};

    (void)thread;
    for (int64_t band = 0; band < plan->bands; band++) {
        int64_t at = band * plan->norm->columns + strip.first;

        for (int64_t i = 0; i < strip.count; i++) {
            sums[i] += plan->sums[at + i];
            weighted_sums[i] += plan->weighted_sums[at + i];
        }
    }

    for (int64_t i = 0; i < strip.count; i++) {
        int64_t column = strip.first + i;
        struct batch_norm_trend trend = batch_norm_conclude_back(plan->norm, plan->gradients,
                                                                 column, sums[i], weighted_sums[i]);

        plan->offsets[column] = trend.offset;
        plan->slopes[column] = trend.slope;
    }
}

static void pass_band_back(const void *arguments, int64_t band, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    const struct batch_norm *norm = plan->norm;
    int64_t columns = norm->columns;
    struct span rows = span_block(norm->rows, BAND_ROWS, band);
    const float *means = norm->means;
    const float *inverses = norm->inverse_deviations;
    const float *gain = norm->gain;
    const float *offsets = plan->offsets;
    const float *slopes = plan->slopes;

    (void)thread;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *x = floats_at(norm->in, row * columns);
        const float *g = floats_at(plan->gradients->sum, row * columns);
        float *dx = floats_at(plan->gradients->in, row * columns);

#pragma omp simd
        for (int64_t i = 0; i < columns; i++)
            dx[i] = (g[i] - offsets[i] - (x[i] - means[i]) * slopes[i]) * inverses[i] * gain[i];
    }
}

static void backward(struct device *device, const struct batch_norm *norm,
                     const struct batch_norm_gradients *gradients)
{
    struct plan plan = {norm, gradients, .bands = divide_up(norm->rows, BAND_ROWS)};

    if (norm->rows == 0 || !reserve_sums(device, &plan))
        return;

    cpu_run(device, plan.bands, sum_band_back, &plan, 0);
    cpu_run(device, divide_up(norm->columns, STRIP_COLUMNS), merge_strip_back, &plan, 0);
    cpu_run(device, plan.bands, pass_band_back, &plan, 0);
}

void IN_SET(install_batch_norm)(struct kernels *table)
{
    table->batch_norm = forward;
    table->batch_norm_backward = backward;
}
