/* image/npy.h - NumPy's .npy files: booleans, integers and floats of either byte order. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "image/image.h"

#define NPY_MOST_DIMENSIONS 8
/* So much of a file's start, or all of a shorter file, holds any header that is accepted. */
#define NPY_MOST_HEADER_BYTES 16384

struct npy_header {
    char kind; /* 'b' for booleans, 'u', 'i' or 'f' */
    int item_bytes;
    bool big_endian;
    bool fortran_order; /* the first index runs fastest */
    int dimensions;
    int64_t shape[NPY_MOST_DIMENSIONS];
    int64_t data_offset;
    int64_t data_bytes; /* what the shape calls for, which may be 0; the caller checks the file */
};

/* Anything but a plain array of numbers is bad input. */
int npy_parse_header(const void *data, size_t size, struct npy_header *header,
                     struct pt_error *err);

/* Appends the header of an array in C's order, of uint8 or float32. */
void npy_print_header(struct buffer *out, enum image_type type, const int64_t *shape,
                      int dimensions);

/* Sets the sizes and type of an array that is one image, and touches nothing else. The array is
 * [height, width], or has channels too. Another shape, or an empty one, is bad input. */
int npy_image_shape(const struct npy_header *header, bool channels_first, struct image *shape,
                    struct pt_error *err);

/* Converts the values of such an array, which need no alignment. One that is not finite as a float
 * is bad input. For a row of a larger array, pass a copy of its header without the first dimension;
 * data_offset and data_bytes are not looked at. */
int npy_to_image(const struct npy_header *header, const void *values, bool channels_first,
                 struct image *image, struct pt_error *err);
