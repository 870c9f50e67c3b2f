/* image/image.h - a picture, or a field of numbers on a grid, in memory.
 *
 * Functions that fill an image reuse its memory. So it starts zeroed, may be filled many times, and
 * is freed once by its owner, even after a failure. Errors in this layer name no file; the caller
 * adds it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum image_type {
    IMAGE_BYTES, /* 0 to 255, which stand for 0 to 1 */
    IMAGE_FLOATS,
};

/* Values are [height, width, channels]. Three channels of bytes are red, green and blue. */
struct image {
    int64_t height;
    int64_t width;
    int64_t channels;
    enum image_type type;
    union {
        void *data;
        uint8_t *bytes;
        float *floats;
    };
    size_t capacity;
};

/* Part of an image, in pixels from its top left corner. */
struct image_box {
    double top;
    double left;
    double height;
    double width;
};

/* Gives the image this shape. Its values are then undefined. */
int image_reserve(struct image *image, int64_t height, int64_t width, int64_t channels,
                  enum image_type type, struct pt_error *err);
/* Leaves the image zeroed. */
void image_free(struct image *image);

static inline int64_t image_values(const struct image *image)
{
    return image->height * image->width * image->channels;
}

static inline size_t image_pixel_bytes(const struct image *image)
{
    return (size_t)image->channels * (image->type == IMAGE_BYTES ? 1 : sizeof(float));
}

static inline size_t image_bytes(const struct image *image)
{
    return (size_t)(image->height * image->width) * image_pixel_bytes(image);
}

static inline bool image_is_picture(const struct image *image)
{
    return image->type == IMAGE_BYTES && (image->channels == 1 || image->channels == 3);
}

static inline struct image_box image_whole(int64_t height, int64_t width)
{
    return (struct image_box){0, 0, (double)height, (double)width};
}

/* ITU-R 601, rounded as Pillow does. */
static inline uint8_t image_grey(uint32_t red, uint32_t green, uint32_t blue)
{
    return (uint8_t)((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16);
}

int image_copy(const struct image *from, struct image *to, struct pt_error *err);
void image_swap(struct image *first, struct image *second);

/* Between grey and colour, for bytes. Any other change is bad input. */
int image_set_channels(struct image *image, int64_t channels, struct pt_error *err);

/* Exchanges left and right. */
void image_flip(struct image *image);
