/* Copies and sums, element by element, in fp32 and bf16. */
#include <assert.h>
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

static void store_fp32(float *restrict out, const float *restrict in, int64_t count,
                       bool accumulate)
{
    if (accumulate)
        add_to(out, in, count);
    else
        memcpy(out, in, (size_t)count * sizeof *out);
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

void IN_SET(install_convert)(struct kernels *table)
{
    table->convert = convert;
    table->add = add;
}
