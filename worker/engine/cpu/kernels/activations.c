/* Activations, for products and by themselves, and SwiGLU. */
#include <string.h>

#include "worker/engine/cpu/kernels/functions.h"
#include "worker/engine/cpu/kernels/set.h"
#include "worker/engine/cpu/kernels/vector_math.h"

#define PIECE_COLUMNS 128

typedef struct value_and_slope element_function(float x);

/* It is inlined, and the function with it. */
static inline void apply(element_function *function, float *restrict out, float *restrict slopes,
                         int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        struct value_and_slope result = function(out[i]);

        out[i] = result.value;
        slopes[i] = result.slope;
    }
}

static void apply_gate(struct gate gate, float *restrict out, float *restrict slopes, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        struct value_and_slope result = gated(gate, out[i]);

        out[i] = result.value;
        slopes[i] = result.slope;
    }
}

void IN_SET(apply_activation)(enum activation activation, float *out, float *slopes, int64_t count)
{
    switch (activation) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_GELU:
        apply(gelu, out, slopes, count);
        break;
    case ACTIVATION_TANH_GELU:
    case ACTIVATION_QUICK_GELU:
        apply_gate(gate_of(activation), out, slopes, count);
        break;
    case ACTIVATION_RELU:
        apply(relu_apply, out, slopes, count);
        break;
    case ACTIVATION_SIGMOID:
        apply(sigmoid, out, slopes, count);
        break;
    }
}

static void activate_span(const struct activation_map *map, struct span span, float *out,
                          float *slopes)
{
    memcpy(out, floats_at(map->in, span.first), float_bytes(span.count));
    IN_SET(apply_activation)(map->activation, out, slopes, span.count);
}

static void activate_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct activation_map *map = arguments;
    struct span span = span_block(map->count, TASK_ELEMENTS, index);

    activate_span(map, span, floats_at(map->out, span.first), thread->scratch.floats);
}

static void activate(struct device *device, const struct activation_map *map)
{
    cpu_run(device, divide_up(map->count, TASK_ELEMENTS), activate_task, map, TASK_ELEMENTS);
}

static void activate_backward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct activation_map *map = arguments;
    struct span span = span_block(map->count, TASK_ELEMENTS, index);
    float *slopes = thread->scratch.floats;

    activate_span(map, span, slopes + TASK_ELEMENTS, slopes);
    multiply_by(floats_at(map->out, span.first), slopes, span.count);
}

static void activate_backward(struct device *device, const struct activation_map *map)
{
    cpu_run(device, divide_up(map->count, TASK_ELEMENTS), activate_backward_task, map,
            (int64_t)2 * TASK_ELEMENTS);
}

typedef void gate_function(float *restrict out, float *restrict u, float *restrict v,
                           int64_t count);

/* The halves are as a rule too large to be in a cache. So rows go a piece at a time, with a request
 * for the same piece of a later row between them. */
INLINED void gate_rows(gate_function *function, const struct swiglu *swiglu, int64_t task)
{
    struct span rows = span_block(swiglu->rows, TASK_ROWS, task);
    int64_t columns = swiglu->columns;

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        int64_t ahead = smaller(ROWS_AHEAD, swiglu->rows - 1 - row) * columns;

        for (int64_t first = 0; first < columns; first += PIECE_COLUMNS) {
            int64_t count = smaller(columns - first, PIECE_COLUMNS);
            float *out = floats_at(swiglu->out, row * columns + first);
            float *u = floats_at(swiglu->halves, 2 * row * columns + first);
            float *v = u + columns;

            fetch_soon(u + 2 * ahead, count);
            fetch_soon(v + 2 * ahead, count);
            fetch_soon(out + ahead, count);
            function(out, u, v, count);
        }
    }
}

static void gate_piece(float *restrict out, float *restrict u, float *restrict v, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] = u[i] * gated(silu_gate(), v[i]).value;
}

static void swiglu_task(const void *swiglu, int64_t index, struct cpu_thread *thread)
{
    (void)thread;
    gate_rows(gate_piece, swiglu, index);
}

static void swiglu_forward(struct device *device, const struct swiglu *swiglu)
{
    cpu_run(device, row_tasks(swiglu->rows), swiglu_task, swiglu, 0);
}

static void gate_piece_back(float *restrict out, float *restrict u, float *restrict v,
                            int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        struct value_and_slope gate = gated(silu_gate(), v[i]);
        float gradient = out[i];

        out[i] = u[i] * gate.value;
        v[i] = gradient * u[i] * gate.slope;
        u[i] = gradient * gate.value;
    }
}

static void swiglu_backward_task(const void *swiglu, int64_t index, struct cpu_thread *thread)
{
    (void)thread;
    gate_rows(gate_piece_back, swiglu, index);
}

static void swiglu_backward(struct device *device, const struct swiglu *swiglu)
{
    cpu_run(device, row_tasks(swiglu->rows), swiglu_backward_task, swiglu, 0);
}

void IN_SET(install_activations)(struct kernels *table)
{
    table->activate = activate;
    table->activate_backward = activate_backward;
    table->swiglu = swiglu_forward;
    table->swiglu_backward = swiglu_backward;
}
