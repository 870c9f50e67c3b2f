/* Sums over many rows or elements. Each task leaves a partial sum, and those are added in order. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

static void add_partials_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct partial_sums *sums = arguments;
    struct span span = span_block(sums->count, TASK_ELEMENTS, index);
    float *out = sums->out + span.first;

    (void)thread;
    if (!sums->accumulate)
        memset(out, 0, float_bytes(span.count));
    for (int64_t part = 0; part < sums->parts; part++)
        add_to(out, sums->values + part * sums->count + span.first, span.count);
}

void IN_SET(add_partials)(struct device *device, const struct partial_sums *sums)
{
    if (sums->out != NULL)
        cpu_run(device, divide_up(sums->count, TASK_ELEMENTS), add_partials_task, sums, 0);
}

/* out is [tasks, columns]. */
static void sum_rows_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct row_sum *blocks = arguments;
    struct span rows = span_block(blocks->rows, TASK_ROWS, index);
    float *sum = blocks->out + index * blocks->columns;

    (void)thread;
    memset(sum, 0, float_bytes(blocks->columns));
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        add_to(sum, floats_at(blocks->in, row * blocks->columns), blocks->columns);
}

static void sum_rows(struct device *device, const struct row_sum *sum)
{
    int64_t tasks = row_tasks(sum->rows);
    struct row_sum blocks = *sum;

    blocks.out = cpu_partials(device, tasks * sum->columns);
    cpu_run(device, tasks, sum_rows_task, &blocks, 0);

    struct partial_sums sums = {tasks, sum->columns, blocks.out, true, sum->out};

    IN_SET(add_partials)(device, &sums);
}

struct squares {
    int64_t count;
    const float *in;
    float *sums; /* [tasks] */
};

static void sum_squares_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct squares *squares = arguments;
    struct span span = span_block(squares->count, TASK_ELEMENTS, index);
    const float *in = squares->in + span.first;
    float sum = 0;

    (void)thread;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < span.count; i++)
        sum += in[i] * in[i];
    squares->sums[index] = sum;
}

static void sum_squares(struct device *device, const float *in, int64_t count, float *out)
{
    int64_t tasks = divide_up(count, TASK_ELEMENTS);
    struct squares squares = {count, in, cpu_partials(device, tasks)};
    struct partial_sums sums = {tasks, 1, squares.sums, true, out};

    cpu_run(device, tasks, sum_squares_task, &squares, 0);
    IN_SET(add_partials)(device, &sums);
}

void IN_SET(install_sums)(struct kernels *table)
{
    table->sum_rows = sum_rows;
    table->sum_squares = sum_squares;
}
