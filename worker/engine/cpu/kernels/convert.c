/* Copies and sums, element by element, in fp32 and bf16. */
#include <assert.h>
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

#define TASK_BYTES (1 << 16)

/* All threads share a copy, since one core cannot move as much as the memory can. */
struct move {
    char *to;
    const char *from; /* NULL for zeros */
    int64_t bytes;
};

static void move_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct move *move = arguments;
    struct span span = span_block(move->bytes, TASK_BYTES, index);

    (void)thread;
    if (move->from != NULL)
        memcpy(move->to + span.first, move->from + span.first, (size_t)span.count);
    else
        memset(move->to + span.first, 0, (size_t)span.count);
}

static void copy_bytes(struct device *device, void *to, const void *from, size_t bytes)
{
    struct move move = {to, from, (int64_t)bytes};

    cpu_run(device, divide_up(move.bytes, TASK_BYTES), move_task, &move, 0);
}

static void clear(struct device *device, void *memory, size_t bytes)
{
    copy_bytes(device, memory, NULL, bytes);
}

static void store_fp32(float *restrict out, const float *restrict in, int64_t count,
                       bool accumulate)
{
    if (accumulate)
        add_to(out, in, count);
    else
        memcpy(out, in, float_bytes(count));
}

static void store_bf16(uint16_t *restrict out, const float *restrict in, int64_t count,
                       bool accumulate)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = bf16_round(accumulate ? bf16_widen(out[i]) + in[i] : in[i]);
}

static void convert_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct conversion *conversion = arguments;
    struct span span = span_block(conversion->count, TASK_ELEMENTS, index);
    const void *in = format_at(conversion->in_format, conversion->in, span.first);
    void *out = format_at(conversion->out_format, conversion->out, span.first);

    if (conversion->in_format == FORMAT_BF16) {
        widen(thread->scratch.floats, in, span.count);
        in = thread->scratch.floats;
    }

    if (conversion->out_format == FORMAT_BF16)
        store_bf16(out, in, span.count, conversion->accumulate);
    else
        store_fp32(out, in, span.count, conversion->accumulate);
}

static void convert(struct device *device, const struct conversion *conversion)
{
    assert(conversion->in_format != FORMAT_FP16 && conversion->out_format != FORMAT_FP16);

    cpu_run(device, divide_up(conversion->count, TASK_ELEMENTS), convert_task, conversion,
            TASK_ELEMENTS);
}

static void add_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct addition *addition = arguments;
    struct span span = span_block(addition->count, TASK_ELEMENTS, index);
    const float *left = floats_at(addition->left, span.first);
    const float *right = floats_at(addition->right, span.first);
    float *out = floats_at(addition->out, span.first);

    (void)thread;
#pragma omp simd
    for (int64_t i = 0; i < span.count; i++)
        out[i] = left[i] + right[i];
}

static void add(struct device *device, const struct addition *addition)
{
    cpu_run(device, divide_up(addition->count, TASK_ELEMENTS), add_task, addition, 0);
}

static void add_scaled_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct scaled_addition *addition = arguments;
    struct span rows = span_block(addition->rows, TASK_ROWS, index);
    int64_t columns = addition->columns;
    const float *scales = addition->scales;

    (void)thread;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *residual = floats_at(addition->residual, row * columns);
        const float *in = floats_at(addition->in, row * columns);
        float *out = floats_at(addition->out, row * columns);

#pragma omp simd
        for (int64_t i = 0; i < columns; i++)
            out[i] = residual[i] + scales[i] * in[i];
    }
}

static void add_scaled(struct device *device, const struct scaled_addition *addition)
{
    cpu_run(device, row_tasks(addition->rows), add_scaled_task, addition, 0);
}

struct scaled_arguments {
    const struct scaled_addition *addition;
    const struct scaled_addition_gradients *gradients;
    float *partials; /* [tasks, columns] */
};

static void add_products_to(float *restrict out, const float *restrict left,
                            const float *restrict right, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        out[i] += left[i] * right[i];
}

static void add_scaled_backward_task(const void *arguments, int64_t index,
                                     struct cpu_thread *thread)
{
    const struct scaled_arguments *given = arguments;
    struct span rows = span_block(given->addition->rows, TASK_ROWS, index);
    int64_t columns = given->addition->columns;
    const float *scales = given->addition->scales;
    float *sums = given->partials + index * columns;

    (void)thread;
    memset(sums, 0, float_bytes(columns));
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *out = floats_at(given->gradients->out, row * columns);
        float *in = floats_at(given->gradients->in, row * columns);

        if (given->gradients->scales != NULL)
            add_products_to(sums, out, floats_at(given->addition->in, row * columns), columns);

#pragma omp simd
        for (int64_t i = 0; i < columns; i++)
            in[i] = scales[i] * out[i];
    }
}

static void add_scaled_backward(struct device *device, const struct scaled_addition *addition,
                                const struct scaled_addition_gradients *gradients)
{
    int64_t tasks = row_tasks(addition->rows);
    float *partials = cpu_partials(device, tasks * addition->columns);
    struct scaled_arguments arguments = {addition, gradients, partials};
    struct partial_sums sums = {tasks, addition->columns, partials, true, gradients->scales};

    cpu_run(device, tasks, add_scaled_backward_task, &arguments, 0);
    IN_SET(add_partials)(device, &sums);
}

static void copy_columns_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct column_copy *copy = arguments;
    struct span rows = span_block(copy->rows, TASK_ROWS, index);

    (void)thread;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        store_fp32(floats_at(copy->out, row * copy->out_stride),
                   floats_at(copy->in, row * copy->in_stride), copy->columns, false);
}

static void copy_columns(struct device *device, const struct column_copy *copy)
{
    cpu_run(device, row_tasks(copy->rows), copy_columns_task, copy, 0);
}

void IN_SET(install_convert)(struct kernels *table)
{
    table->upload = copy_bytes;
    table->copy = copy_bytes;
    table->clear = clear;
    table->convert = convert;
    table->add = add;
    table->add_scaled = add_scaled;
    table->add_scaled_backward = add_scaled_backward;
    table->copy_columns = copy_columns;
}
