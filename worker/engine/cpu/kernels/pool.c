/* The mean and the maximum of each sequence's rows, a sequence to a task. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

static void mean_pool_task(const void *arguments, int64_t sequence, struct cpu_thread *thread)
{
    const struct pool *pool = arguments;
    int64_t first = pool->sequences.offsets[sequence];
    int64_t end = pool->sequences.offsets[sequence + 1];
    float *out = floats_at(pool->out, sequence * pool->columns);

    (void)thread;
    memset(out, 0, float_bytes(pool->columns));
    for (int64_t row = first; row < end; row++)
        add_to(out, floats_at(pool->in, row * pool->columns), pool->columns);
    scale_row(out, out, 1.0F / (float)larger(end - first, 1), pool->columns);
}

static void mean_pool(struct device *device, const struct pool *pool)
{
    cpu_run(device, pool->sequences.count, mean_pool_task, pool, 0);
}

static void mean_pool_backward_task(const void *arguments, int64_t sequence,
                                    struct cpu_thread *thread)
{
    const struct pool *pool = arguments;
    int64_t first = pool->sequences.offsets[sequence];
    int64_t end = pool->sequences.offsets[sequence + 1];

    (void)thread;
    for (int64_t row = first; row < end; row++)
        scale_row(floats_at(pool->out, row * pool->columns),
                  floats_at(pool->in, sequence * pool->columns), 1.0F / (float)(end - first),
                  pool->columns);
}

static void mean_pool_backward(struct device *device, const struct pool *pool)
{
    cpu_run(device, pool->sequences.count, mean_pool_backward_task, pool, 0);
}

struct maximum_arguments {
    const struct pool *pool;
    int32_t *winners;
};

static void max_pool_task(const void *arguments, int64_t sequence, struct cpu_thread *thread)
{
    const struct maximum_arguments *given = arguments;
    const struct pool *pool = given->pool;
    int64_t columns = pool->columns;
    int32_t first = pool->sequences.offsets[sequence];
    int32_t end = pool->sequences.offsets[sequence + 1];
    float *out = floats_at(pool->out, sequence * columns);
    int32_t *winners = given->winners + sequence * columns;

    (void)thread;
    for (int64_t i = 0; i < columns; i++) {
        out[i] = end > first ? -INFINITY : 0;
        winners[i] = end > first ? first : -1;
    }

    for (int32_t row = first; row < end; row++) {
        const float *in = floats_at(pool->in, row * columns);

#pragma omp simd
        for (int64_t i = 0; i < columns; i++) {
            bool wins = pool_prefers(in[i], out[i]);

            out[i] = wins ? in[i] : out[i];
            winners[i] = wins ? row : winners[i];
        }
    }
}

static void max_pool(struct device *device, const struct pool *pool, int32_t *winners)
{
    struct maximum_arguments arguments = {pool, winners};

    cpu_run(device, pool->sequences.count, max_pool_task, &arguments, 0);
}

static void max_pool_backward_task(const void *arguments, int64_t sequence,
                                   struct cpu_thread *thread)
{
    const struct maximum_arguments *given = arguments;
    const struct pool *pool = given->pool;
    const int32_t *offsets = pool->sequences.offsets + sequence;
    const float *in = floats_at(pool->in, sequence * pool->columns);
    const int32_t *winners = given->winners + sequence * pool->columns;

    (void)thread;
    for (int32_t row = offsets[0]; row < offsets[1]; row++) {
        float *out = floats_at(pool->out, row * pool->columns);

#pragma omp simd
        for (int64_t i = 0; i < pool->columns; i++)
            out[i] = winners[i] == row ? in[i] : 0;
    }
}

static void max_pool_backward(struct device *device, const struct pool *pool,
                              const int32_t *winners)
{
    struct maximum_arguments arguments = {pool, (int32_t *)winners};

    cpu_run(device, pool->sequences.count, max_pool_backward_task, &arguments, 0);
}

void IN_SET(install_pool)(struct kernels *table)
{
    table->mean_pool = mean_pool;
    table->mean_pool_backward = mean_pool_backward;
    table->max_pool = max_pool;
    table->max_pool_backward = max_pool_backward;
}
