#include "image/resize.h"

#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "image/vectors.h"

/* Channels are summed four at a time. Spare lanes spill into the next pixel, which then overwrites
 * them, or into the room that follows each row. */
#define LANES 4
typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* Each new pixel along one axis is a weighted sum of `taps` old ones in a row. */
struct axis {
    struct span old; /* the pixels that the box touches */
    int64_t count;
    int64_t taps;
    int64_t *firsts; /* [count], from old.first; they never fall */
    float *weights;  /* [count, taps] */
};

/* Rows are narrowed one by one, and only the latest down.taps of them are kept. */
struct resizer {
    struct axis across;
    struct axis down;
    int64_t row_values; /* of a new row */
    float *old_row;
    float *narrowed; /* [down.taps, row_values + LANES] */
    float *sums;     /* [row_values] */
};

const char *const image_filter_names[] = {
    [IMAGE_BILINEAR] = "bilinear",
    [IMAGE_BICUBIC] = "bicubic",
    NULL,
};

/* The cubic is Keys', with a = -0.5. */
static double filter_weight(enum image_filter filter, double distance)
{
    double x = fabs(distance);

    if (filter == IMAGE_BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

static void weigh_taps(float *weights, int64_t taps, enum image_filter filter, double centre,
                       double stretch)
{
    double total = 0;

    for (int64_t tap = 0; tap < taps; tap++) {
        weights[tap] = (float)filter_weight(filter, ((double)tap + 0.5 - centre) / stretch);
        total += weights[tap];
    }

    for (int64_t tap = 0; tap < taps; tap++)
        weights[tap] = (float)(weights[tap] / total);
}

static int plan_axis(struct axis *axis, double start, double length, int64_t limit, int64_t count,
                     enum image_filter filter, struct pt_error *err)
{
    double scale = length / (double)count;
    double stretch = fmax(scale, 1);
    double reach = stretch * (filter == IMAGE_BILINEAR ? 1 : 2);

    axis->old.first = (int64_t)start;
    axis->old.count = smaller((int64_t)ceil(start + length), limit) - axis->old.first;
    assert(start >= 0 && length > 0 && axis->old.count > 0);

    axis->count = count;
    axis->taps = smaller((int64_t)ceil(2 * reach), axis->old.count);
    axis->firsts = memory_allocate((size_t)count, sizeof *axis->firsts, err);
    axis->weights = memory_allocate((size_t)(count * axis->taps), sizeof *axis->weights, err);
    if (axis->firsts == NULL || axis->weights == NULL)
        return -1;

    for (int64_t i = 0; i < count; i++) {
        double centre = start - (double)axis->old.first + ((double)i + 0.5) * scale;
        int64_t first = (int64_t)floor(centre - reach + 0.5);

        axis->firsts[i] = smaller(larger(first, 0), axis->old.count - axis->taps);
        weigh_taps(axis->weights + i * axis->taps, axis->taps, filter,
                   centre - (double)axis->firsts[i], stretch);
    }
    return 0;
}

static int resizer_open(struct resizer *resizer, const struct image *from,
                        const struct image_resizing *resizing, struct pt_error *err)
{
    const struct image_box *box = &resizing->box;

    if (plan_axis(&resizer->across, box->left, box->width, from->width, resizing->width,
                  resizing->filter, err) < 0 ||
        plan_axis(&resizer->down, box->top, box->height, from->height, resizing->height,
                  resizing->filter, err) < 0)
        return -1;

    size_t old_values = (size_t)(resizer->across.old.count * from->channels);
    size_t new_values = (size_t)(resizing->width * from->channels);

    resizer->row_values = (int64_t)new_values;
    resizer->old_row = memory_allocate(old_values + LANES, sizeof(float), err);
    resizer->narrowed =
        memory_allocate((size_t)resizer->down.taps * (new_values + LANES), sizeof(float), err);
    resizer->sums = memory_allocate(new_values, sizeof(float), err);
    return resizer->old_row != NULL && resizer->narrowed != NULL && resizer->sums != NULL ? 0 : -1;
}

static void resizer_close(struct resizer *resizer)
{
    free(resizer->across.firsts);
    free(resizer->across.weights);
    free(resizer->down.firsts);
    free(resizer->down.weights);
    free(resizer->old_row);
    free(resizer->narrowed);
    free(resizer->sums);
}

static inline int32_t nearest_byte(float value)
{
    int32_t whole = (int32_t)(value + 0.5F); /* NOLINT(bugprone-incorrect-roundings): clamped */

    whole = whole < 0 ? 0 : whole;
    return whole > 255 ? 255 : whole;
}

WIDE_VECTORS static void widen_bytes(float *restrict to, const uint8_t *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i];
}

WIDE_VECTORS static void round_values(float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)nearest_byte(values[i]);
}

WIDE_VECTORS static void store_bytes(uint8_t *restrict to, const float *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = (uint8_t)nearest_byte(from[i]);
}

WIDE_VECTORS static void add_row(float *restrict sums, const float *row, float weight,
                                 int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += weight * row[i];
}

static inline void sum_across(float *to, const float *from, struct axis axis, int64_t taps,
                              int64_t channels)
{
    for (int64_t x = 0; x < axis.count; x++) {
        const float *weights = axis.weights + x * taps;
        const float *first = from + axis.firsts[x] * channels;

        for (int64_t channel = 0; channel < channels; channel += LANES) {
            lanes sum = weights[0] * *(const lanes *)(first + channel);

            for (int64_t tap = 1; tap < taps; tap++)
                sum += weights[tap] * *(const lanes *)(first + tap * channels + channel);
            *(lanes *)(to + x * channels + channel) = sum;
        }
    }
}

/* Constants let the compiler unroll the common cases. */
WIDE_VECTORS static void narrow(float *to, const float *from, const struct axis *axis,
                                int64_t channels)
{
    if (channels != 3)
        sum_across(to, from, *axis, axis->taps, channels);
    else if (axis->taps == 2)
        sum_across(to, from, *axis, 2, 3);
    else if (axis->taps == 3)
        sum_across(to, from, *axis, 3, 3);
    else if (axis->taps == 4)
        sum_across(to, from, *axis, 4, 3);
    else
        sum_across(to, from, *axis, axis->taps, 3);
}

static float *narrowed_row(const struct resizer *resizer, int64_t row)
{
    return resizer->narrowed + row % resizer->down.taps * (resizer->row_values + LANES);
}

/* Pillow rounds bytes between the two passes, which also cuts off a cubic's overshoot. */
static void narrow_row(const struct resizer *resizer, const struct image *from, int64_t row)
{
    int64_t y = resizer->down.old.first + row;
    int64_t first = (y * from->width + resizer->across.old.first) * from->channels;
    int64_t count = resizer->across.old.count * from->channels;
    float *to = narrowed_row(resizer, row);

    if (from->type == IMAGE_BYTES)
        widen_bytes(resizer->old_row, from->bytes + first, count);
    else
        memcpy(resizer->old_row, from->floats + first, (size_t)count * sizeof(float));

    narrow(to, resizer->old_row, &resizer->across, from->channels);
    if (from->type == IMAGE_BYTES)
        round_values(to, resizer->row_values);
}

static void sum_down(const struct resizer *resizer, int64_t y, struct image *to)
{
    const struct axis *down = &resizer->down;
    int64_t count = resizer->row_values;
    float *sums = to->type == IMAGE_BYTES ? resizer->sums : to->floats + y * count;

    memset(sums, 0, (size_t)count * sizeof *sums);
    for (int64_t tap = 0; tap < down->taps; tap++)
        add_row(sums, narrowed_row(resizer, down->firsts[y] + tap),
                down->weights[y * down->taps + tap], count);

    if (to->type == IMAGE_BYTES)
        store_bytes(to->bytes + y * count, sums, count);
}

static void resample(const struct resizer *resizer, const struct image *from, struct image *to)
{
    int64_t next_row = 0;

    for (int64_t y = 0; y < to->height; y++) {
        for (; next_row < resizer->down.firsts[y] + resizer->down.taps; next_row++)
            narrow_row(resizer, from, next_row);
        sum_down(resizer, y, to);
    }
}

static bool only_crops(const struct image_resizing *resizing)
{
    const struct image_box *box = &resizing->box;

    return box->height == (double)resizing->height && box->width == (double)resizing->width &&
           box->top == floor(box->top) && box->left == floor(box->left);
}

static void crop(const struct image *from, int64_t top, int64_t left, struct image *to)
{
    size_t pixel_bytes = image_pixel_bytes(from);
    size_t row_bytes = (size_t)to->width * pixel_bytes;

    assert(top + to->height <= from->height && left + to->width <= from->width);
    for (int64_t y = 0; y < to->height; y++)
        memcpy(to->bytes + (size_t)y * row_bytes,
               from->bytes + (size_t)((top + y) * from->width + left) * pixel_bytes, row_bytes);
}

int image_resize(const struct image *from, const struct image_resizing *resizing, struct image *to,
                 struct pt_error *err)
{
    if (image_reserve(to, resizing->height, resizing->width, from->channels, from->type, err) < 0)
        return -1;

    if (only_crops(resizing)) {
        crop(from, (int64_t)resizing->box.top, (int64_t)resizing->box.left, to);
        return 0;
    }

    struct resizer resizer = {0};
    int result = resizer_open(&resizer, from, resizing, err);

    if (result == 0)
        resample(&resizer, from, to);
    resizer_close(&resizer);
    return result;
}
