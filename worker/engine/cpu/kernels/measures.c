/* A number for each row, and the total of such numbers. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

static void subtract_row(const struct distances *distances, int64_t row, float *restrict out)
{
    int64_t columns = distances->columns;

    memcpy(out, floats_at(distances->left, row * columns), float_bytes(columns));
    if (distances->right == NULL)
        return;

    const float *right = floats_at(distances->right, row * columns);

#pragma omp simd
    for (int64_t i = 0; i < columns; i++)
        out[i] -= right[i];
}

static void distances_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct distances *distances = arguments;
    struct span rows = span_block(distances->rows, TASK_ROWS, index);
    float *differences = thread->scratch.floats;
    bool is_l1 = distances->metric == METRIC_L1;

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        float sum = 0;

        subtract_row(distances, row, differences);

#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < distances->columns; i++)
            sum += is_l1 ? fabsf(differences[i]) : differences[i] * differences[i];

        distances->out[row] = is_l1 ? sum : sqrtf(sum);
    }
}

static void measure(struct device *device, const struct distances *distances)
{
    cpu_run(device, row_tasks(distances->rows), distances_task, distances, distances->columns);
}

struct backward_arguments {
    const struct distances *distances;
    const struct distance_gradients *gradients;
};

static void distances_backward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct backward_arguments *given = arguments;
    const struct distances *distances = given->distances;
    const struct distance_gradients *gradients = given->gradients;
    struct span rows = span_block(distances->rows, TASK_ROWS, index);
    int64_t columns = distances->columns;
    float *slopes = thread->scratch.floats;

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        float gradient = gradients->out[row];

        subtract_row(distances, row, slopes);

#pragma omp simd
        for (int64_t i = 0; i < columns; i++)
            slopes[i] = distance_slope(distances->metric, slopes[i], distances->out[row]);

        if (gradients->left != NULL)
            scale_row(floats_at(gradients->left, row * columns), slopes, gradient, columns);
        if (gradients->right != NULL)
            scale_row(floats_at(gradients->right, row * columns), slopes, -gradient, columns);
    }
}

static void measure_backward(struct device *device, const struct distances *distances,
                             const struct distance_gradients *gradients)
{
    struct backward_arguments arguments = {distances, gradients};

    cpu_run(device, row_tasks(distances->rows), distances_backward_task, &arguments,
            distances->columns);
}

/* The rest have a few numbers for each sample, so one task does all. */

static void judge_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct judgement *judgement = arguments;

    (void)index;
    (void)thread;
    for (int64_t row = 0; row < judgement->rows; row++)
        judge_row(judgement, row);
}

static void judge(struct device *device, const struct judgement *judgement)
{
    cpu_run(device, 1, judge_task, judgement, 0);
}

static void term_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct term *term = arguments;
    double sum = 0;

    (void)index;
    (void)thread;
    for (int64_t i = 0; i < term->count; i++)
        sum += term->in[i];
    term_conclude(term, sum);
}

static void add_term(struct device *device, const struct term *term)
{
    cpu_run(device, 1, term_task, term, 0);
}

static void spread_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct spreading *spreading = arguments;
    float *out = spreading->out;

    (void)index;
    (void)thread;
    for (int64_t i = 0; i < spreading->rows * spreading->columns; i++)
        out[i] = spread_element(spreading, i);
}

static void spread(struct device *device, const struct spreading *spreading)
{
    cpu_run(device, 1, spread_task, spreading, 0);
}

void IN_SET(install_measures)(struct kernels *table)
{
    table->distances = measure;
    table->distances_backward = measure_backward;
    table->judge = judge;
    table->add_term = add_term;
    table->spread = spread;
}
