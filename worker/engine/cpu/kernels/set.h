/* worker/engine/cpu/kernels/set.h - what the files of one kernel set call in each other. */
#pragma once

#include "worker/engine/cpu/kernels/sgemm.h"
#include "worker/engine/cpu/runtime.h"
#include "worker/engine/device.h"

void IN_SET(install_activations)(struct kernels *table);
void IN_SET(install_attention)(struct kernels *table);
void IN_SET(install_batch_norm)(struct kernels *table);
void IN_SET(install_classifier)(struct kernels *table);
void IN_SET(install_convert)(struct kernels *table);
void IN_SET(install_convolution)(struct kernels *table);
void IN_SET(install_cosine)(struct kernels *table);
void IN_SET(install_cross_entropy)(struct kernels *table);
void IN_SET(install_matmul)(struct kernels *table);
void IN_SET(install_measures)(struct kernels *table);
void IN_SET(install_norm)(struct kernels *table);
void IN_SET(install_optimizers)(struct kernels *table);
void IN_SET(install_pool)(struct kernels *table);
void IN_SET(install_rows)(struct kernels *table);
void IN_SET(install_sampling)(struct kernels *table);
void IN_SET(install_squared_error)(struct kernels *table);
void IN_SET(install_sums)(struct kernels *table);
void IN_SET(install_window_pool)(struct kernels *table);

/* In place. Unless there is no activation, it writes the slopes too. */
void IN_SET(apply_activation)(enum activation activation, float *out, float *slopes, int64_t count);

/* The sum of some vectors, in their order. */
struct partial_sums {
    int64_t parts;
    int64_t count;
    const float *values; /* [parts, count] */
    bool accumulate;
    float *out; /* [count], or NULL if nobody wants it */
};

void IN_SET(add_partials)(struct device *device, const struct partial_sums *sums);

/* Rows to a task where each row is light work: enough to outweigh the call, and few enough that
 * the threads finish together. */
#define TASK_ROWS 32
#define TASK_ELEMENTS 4096 /* likewise, where rows do not matter */

static inline int64_t row_tasks(int64_t rows)
{
    return divide_up(rows, TASK_ROWS);
}

/* The CPU's kernels take fp32 alone, so behind the table's `void *` are floats. Like strchr, this
 * is as writable as `values` was. */
static inline float *floats_at(const void *values, int64_t index)
{
    return (float *)values + index;
}

static inline void widen(float *restrict out, const uint16_t *restrict in, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] = bf16_widen(in[i]);
}

static inline void add_to(float *restrict out, const float *restrict in, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] += in[i];
}

static inline void add_multiple(float *restrict out, const float *restrict in, float factor,
                                int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] += factor * in[i];
}

static inline void multiply_by(float *restrict out, const float *restrict factors, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] *= factors[i];
}

static inline void scale_row(float *out, const float *in, float factor, int64_t columns)
{
#pragma omp simd
    for (int64_t i = 0; i < columns; i++)
        out[i] = in[i] * factor;
}

/* out and in may be the same. */
static inline void drop_row(float *out, const float *in, struct row_dropout dropout,
                            int64_t columns)
{
#pragma omp simd
    for (int32_t i = 0; i < (int32_t)columns; i++)
        out[i] = in[i] * dropout_factor(dropout, (uint32_t)i);
}

/* The weight after a step with no momentum. */
static inline float plain_sgd(struct sgd_rule rule, float gradient, float weight)
{
    float velocity = 0;

    sgd_apply(rule, gradient, &weight, &velocity);
    return weight;
}
