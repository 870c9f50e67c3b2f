/* pipeline/stages/corpus/label_file.h - read a file such as trn_X_Y.txt, a row at a time.
 *
 * After the header "rows labels" comes a line of label:value items for each row. The header decides
 * the shape, and a file that disagrees with it is bad input. */
#pragma once

#include "base/buffer.h"
#include "pipeline/stages/corpus/items.h"

#define XC_MOST_ROWS 2000000000
#define XC_MOST_LABELS 250000000

struct label_shape {
    int64_t rows;
    int64_t labels;
};

struct label_file {
    const char *path;
    struct label_shape shape;
    struct lines *lines;
    int64_t rows_read;
};

/* Reads the header. path must outlive the file. The caller closes it, even after a failure. */
int label_file_open(struct label_file *file, const char *path, struct pt_error *err);
/* Replaces labels by the next row's positives, as int32_t. With NULL, passes over
 * the row without looking into it. */
int label_file_next(struct label_file *file, struct buffer *labels, struct pt_error *err);
/* After the last row: refuses any further one. */
int label_file_check_end(struct label_file *file, struct pt_error *err);
void label_file_close(struct label_file *file);

int label_file_read_shape(const char *path, struct label_shape *shape, struct pt_error *err);

/* Sorts a list of int32_t, and drops its repeats. */
void labels_make_rising(struct buffer *labels);
