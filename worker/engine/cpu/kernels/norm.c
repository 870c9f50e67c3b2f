/* Layer norm and RMSNorm, fused with the dropout and the residual sum before it. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"
#include "worker/engine/cpu/kernels/vector_math.h"

/* out and in may be the same. */
static void shift_and_scale(float *out, const float *in, float mean, float factor, int64_t columns)
{
#pragma omp simd
    for (int64_t i = 0; i < columns; i++)
        out[i] = (in[i] - mean) * factor;
}

/* The row that is normalized: in itself, or what was made of it in the scratch. */
static const float *sum_row(const struct norm *norm, int64_t row, float *scratch)
{
    const float *in = floats_at(norm->in, row * norm->columns);

    if (norm->dropout.rate > 0) {
        drop_row(scratch, in, dropout_of_row(norm->dropout, row), norm->columns);
        in = scratch;
    }
    if (norm->residual == NULL)
        return in;

    const float *residual = floats_at(norm->residual, row * norm->columns);

#pragma omp simd
    for (int64_t i = 0; i < norm->columns; i++)
        scratch[i] = in[i] + residual[i];
    return scratch;
}

static void finish_row(const struct norm *norm, int64_t row, const float *restrict centered,
                       float inverse_deviation)
{
    int64_t columns = norm->columns;
    const float *gain = norm->gain;
    float *out = floats_at(norm->out, row * columns);

#pragma omp simd
    for (int64_t i = 0; i < columns; i++)
        out[i] = centered[i] * inverse_deviation * gain[i];

    if (norm->bias != NULL)
        add_to(out, norm->bias, columns);
    if (norm->normalized != NULL)
        scale_row(floats_at(norm->normalized, row * columns), centered, inverse_deviation, columns);
}

/* Two passes over a row that is in the cache cost little, and cannot cancel as E[x^2] - E[x]^2
 * does. */
static void normalize_row(const struct norm *norm, int64_t row, float *scratch)
{
    int64_t columns = norm->columns;
    const float *x = sum_row(norm, row, scratch);
    float mean = norm->is_rms ? 0 : sum_of(x, columns) / (float)columns;

    if (!norm->is_rms) {
        shift_and_scale(scratch, x, mean, 1, columns);
        x = scratch;
    }

    float mean_square = dot_product(x, x, columns) / (float)columns;
    float inverse_deviation = norm_inverse_deviation(norm->is_rms, mean_square, norm->epsilon);

    finish_row(norm, row, x, inverse_deviation);
    norm->inverse_deviations[row] = inverse_deviation;
    if (norm->means != NULL)
        norm->means[row] = mean;
}

static void forward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct norm *norm = arguments;
    struct span rows = span_block(norm->rows, TASK_ROWS, index);

    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        normalize_row(norm, row, thread->scratch.floats);
}

static void forward(struct device *device, const struct norm *norm)
{
    cpu_run(device, row_tasks(norm->rows), forward_task, norm, norm->columns);
}

struct backward_arguments {
    const struct norm *norm;
    const struct norm_gradients *gradients;
    float *gain_partials; /* [tasks, columns] */
    float *bias_partials; /* [tasks, columns] */
};

/* As the forward pass left it, or made again in the scratch. */
static const float *normalized_row(const struct norm *norm, int64_t row, float *scratch)
{
    if (norm->means == NULL)
        return floats_at(norm->normalized, row * norm->columns);

    shift_and_scale(scratch, floats_at(norm->in, row * norm->columns), norm->means[row],
                    norm->inverse_deviations[row], norm->columns);
    return scratch;
}

/* With g = dy * gain and n the normalized row: dx = (g - mean(g) - n mean(g n)) / deviation.
 * RMSNorm lacks the first mean, and at its floor the second too. */
static void sum_gradient_row(const struct norm *norm, int64_t row, const float *restrict dy,
                             const float *restrict n, float *restrict dx)
{
    int64_t columns = norm->columns;
    const float *gain = norm->gain;

#pragma omp simd
    for (int64_t i = 0; i < columns; i++)
        dx[i] = dy[i] * gain[i];

    float inverse_deviation = norm->inverse_deviations[row];
    bool is_floored = norm_is_floored(norm->is_rms, inverse_deviation, norm->epsilon);
    float mean = norm->is_rms ? 0 : sum_of(dx, columns) / (float)columns;
    float weighted_mean = is_floored ? 0 : dot_product(dx, n, columns) / (float)columns;

#pragma omp simd
    for (int64_t i = 0; i < columns; i++)
        dx[i] = (dx[i] - mean - n[i] * weighted_mean) * inverse_deviation;
}

/* From the sum's gradient, which it may change. */
static void pass_row_back(const struct norm *norm, const struct norm_gradients *gradients,
                          int64_t row, float *dx)
{
    int64_t columns = norm->columns;
    float *in = floats_at(gradients->in, row * columns);

    if (gradients->residual != NULL)
        memcpy(floats_at(gradients->residual, row * columns), dx, float_bytes(columns));
    if (norm->dropout.rate > 0)
        drop_row(dx, dx, dropout_of_row(norm->dropout, row), columns);

    if (gradients->accumulate)
        add_to(in, dx, columns);
    else
        memcpy(in, dx, float_bytes(columns));
}

static void backward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct backward_arguments *given = arguments;
    const struct norm *norm = given->norm;
    const struct norm_gradients *gradients = given->gradients;
    struct span rows = span_block(norm->rows, TASK_ROWS, index);
    int64_t columns = norm->columns;
    int64_t trained = gradients->gain != NULL || gradients->bias != NULL ? columns : 0;
    float *gain_gradient = given->gain_partials + index * columns;
    float *bias_gradient = given->bias_partials + index * columns;
    float *dx = thread->scratch.floats;

    memset(gain_gradient, 0, float_bytes(trained));
    memset(bias_gradient, 0, float_bytes(trained));

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *dy = floats_at(gradients->out, row * columns);
        const float *n = normalized_row(norm, row, dx + round_up(columns, LANES));
        int64_t ahead = smaller(row + ROWS_AHEAD, norm->rows - 1) * columns;

#pragma omp simd
        for (int64_t i = 0; i < trained; i++) {
            gain_gradient[i] += dy[i] * n[i];
            bias_gradient[i] += dy[i];
        }

        fetch_soon(floats_at(norm->means != NULL ? norm->in : norm->normalized, ahead), columns);
        sum_gradient_row(norm, row, dy, n, dx);
        fetch_soon(floats_at(gradients->in, ahead), columns);
        pass_row_back(norm, gradients, row, dx);
    }
}

static void backward(struct device *device, const struct norm *norm,
                     const struct norm_gradients *gradients)
{
    int64_t tasks = row_tasks(norm->rows);
    int64_t columns = norm->columns;
    float *partials = cpu_partials(device, 2 * tasks * columns);

    if (partials == NULL)
        return;

    struct backward_arguments arguments = {norm, gradients, partials, partials + tasks * columns};
    struct partial_sums gain = {tasks, columns, arguments.gain_partials, true, gradients->gain};
    struct partial_sums bias = {tasks, columns, arguments.bias_partials, true, gradients->bias};

    cpu_run(device, tasks, backward_task, &arguments, 2 * round_up(columns, LANES));
    IN_SET(add_partials)(device, &gain);
    IN_SET(add_partials)(device, &bias);
}

void IN_SET(install_norm)(struct kernels *table)
{
    table->norm = forward;
    table->norm_backward = backward;
}
