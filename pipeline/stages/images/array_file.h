/* pipeline/stages/images/array_file.h - the samples of an .npy file, which may dwarf memory. */
#pragma once

#include "image/npy.h"

struct array_shape {
    struct npy_header row; /* of one sample, with the whole file's data_offset */
    int64_t rows;
    int64_t row_bytes;
    bool channels_first;
    struct image sample; /* only its sizes and type */
};

/* Whether a file that starts so is an array of one sample whose channels come first, unless the
 * recipe says otherwise. */
bool array_starts_channels_first(const struct buffer *start);

/* axes may be NULL. may_be_sample settles what three dimensions mean then: one sample with
 * channels, or many without. Errors name the file. */
int array_shape_load(struct array_shape *shape, const char *path, const char *axes,
                     bool may_be_sample, struct pt_error *err);

/* Holds the rows that were read last. Starts zeroed. */
struct array_reader {
    const struct array_shape *shape;
    int64_t first_row;
    int64_t rows;
    struct buffer values;
    struct buffer run;
};

/* Is quickest for rows in rising order. */
int array_read(struct array_reader *reader, const struct array_shape *shape, const char *path,
               int64_t row, struct image *image, struct pt_error *err);
void array_reader_free(struct array_reader *reader);
