/* image/decode.h - from the bytes of a file to an image, as a viewer would show it.
 *
 * The content decides the format. JPEG, PNG and BMP give bytes, in one channel for grey and three
 * for all else: upright by their EXIF orientation, with 16 bits rounded to 8, and over white where
 * they are transparent. An .npy array gives bytes for uint8, and otherwise floats.
 *
 * A file that is cut, damaged, too large or of another format is bad input. */
#pragma once

#include <stdbool.h>

#include "image/resize.h"

/* 16,384 x 16,384. */
#define IMAGE_MOST_PIXELS ((int64_t)1 << 28)

enum image_format {
    IMAGE_UNKNOWN,
    IMAGE_JPEG,
    IMAGE_PNG,
    IMAGE_BMP,
    IMAGE_NPY,
};

/* Needs no more than the first 18 bytes. */
enum image_format image_format_of(const void *data, size_t size);
/* "jpg", "png", "bmp" or "npy". */
const char *image_format_extension(enum image_format format);

/* All zero reads a file as it is. */
struct image_reading {
    int64_t most_pixels; /* checked before decoding; 0 for IMAGE_MOST_PIXELS, which is the most */
    int64_t channels;    /* 0 for the file's own; see image_set_channels */
    bool channels_first; /* an array of three dimensions is [channels, height, width] */
};

/* What decoding would give, with the file's own channels. */
struct image_facts {
    enum image_format format;
    int64_t height;
    int64_t width;
    int64_t channels;
    enum image_type type;
    int orientation; /* EXIF's, from 1 (stored upright) to 8; the sizes are those after turning */
};

/* Reads only the header, and checks the pixel limit. reading may be NULL, here and below. */
int image_probe(const void *data, size_t size, const struct image_reading *reading,
                struct image_facts *facts, struct pt_error *err);

int image_decode(const void *data, size_t size, const struct image_reading *reading,
                 struct image *image, struct pt_error *err);

/* As image_decode and then image_resize, but quicker for a JPEG: it decodes little more than the
 * box, at the smallest of its scales (1/8, 1/4, 1/2, 1) that leaves nothing to be enlarged. So
 * values may differ slightly, and damage below the box goes unseen. */
int image_decode_resized(const void *data, size_t size, const struct image_reading *reading,
                         const struct image_resizing *resizing, struct image *image,
                         struct pt_error *err);
