/* The maximum under a sliding window, an image to a task. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

static void compete(const float *restrict values, uint8_t tap, float *restrict maxima,
                    uint8_t *restrict winners, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        bool wins = pool_prefers(values[i], maxima[i]);

        maxima[i] = wins ? values[i] : maxima[i];
        winners[i] = wins ? tap : winners[i];
    }
}

static void pool_window(const struct window_pool *pool, int64_t row)
{
    struct stencil stencil = pool->stencil;
    struct corner corner = stencil_corner(stencil, row);
    int64_t channels = pool->channels;
    float *maxima = floats_at(pool->out, row * channels);
    uint8_t *winners = pool->winners + row * channels;
    int64_t first_tap = larger(-corner.y, 0) * stencil.size + larger(-corner.x, 0);

    for (int64_t i = 0; i < channels; i++)
        maxima[i] = -INFINITY;
    memset(winners, (int)first_tap, (size_t)channels);

    for (int64_t y = 0; y < stencil.size; y++) {
        for (int64_t x = 0; x < stencil.size; x++) {
            int64_t source = stencil_source(stencil, corner, y, x);

            if (source >= 0)
                compete(floats_at(pool->in, source * channels), (uint8_t)(y * stencil.size + x),
                        maxima, winners, channels);
        }
    }
}

static void forward_task(const void *arguments, int64_t image, struct cpu_thread *thread)
{
    const struct window_pool *pool = arguments;
    int64_t pixels = stencil_out_pixels(pool->stencil);

    (void)thread;
    for (int64_t row = image * pixels; row < (image + 1) * pixels; row++)
        pool_window(pool, row);
}

static void forward(struct device *device, const struct window_pool *pool)
{
    cpu_run(device, pool->images, forward_task, pool, 0);
}

static void reward(float *restrict sums, uint8_t tap, const float *restrict gradients,
                   const uint8_t *restrict winners, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float gradient = gradients[i];

        sums[i] += winners[i] == tap ? gradient : 0.0F;
    }
}

static void pass_window_back(const struct window_pool *pool, int64_t row)
{
    struct stencil stencil = pool->stencil;
    struct corner corner = stencil_corner(stencil, row);
    int64_t channels = pool->channels;

    for (int64_t y = 0; y < stencil.size; y++) {
        for (int64_t x = 0; x < stencil.size; x++) {
            int64_t source = stencil_source(stencil, corner, y, x);

            if (source >= 0)
                reward(floats_at(pool->out, source * channels), (uint8_t)(y * stencil.size + x),
                       floats_at(pool->in, row * channels), pool->winners + row * channels,
                       channels);
        }
    }
}

static void backward_task(const void *arguments, int64_t image, struct cpu_thread *thread)
{
    const struct window_pool *pool = arguments;
    int64_t pixels = stencil_out_pixels(pool->stencil);
    int64_t floats = stencil_in_pixels(pool->stencil) * pool->channels;

    (void)thread;
    memset(floats_at(pool->out, image * floats), 0, float_bytes(floats));
    for (int64_t row = image * pixels; row < (image + 1) * pixels; row++)
        pass_window_back(pool, row);
}

static void backward(struct device *device, const struct window_pool *pool)
{
    cpu_run(device, pool->images, backward_task, pool, 0);
}

void IN_SET(install_window_pool)(struct kernels *table)
{
    table->window_pool = forward;
    table->window_pool_backward = backward;
}
