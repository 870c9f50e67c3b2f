/* pipeline/stages/corpus/filter.h - the "row label" pairs to strike from a split's predictions.
 *
 * They may come in any order, so they are held in memory, at 8 bytes each. A zeroed filter has
 * none. */
#pragma once

#include "pipeline/stages/corpus/label_file.h"

struct filter {
    struct label_shape shape;
    struct buffer pairs; /* in the order of their rows */
    size_t next;
};

/* A pair outside shape is bad input. The caller frees the filter, even after a failure. */
int filter_load(struct filter *filter, const char *path, struct label_shape shape,
                struct pt_error *err);
/* Replaces labels by those of the row, as strictly rising int32_t. Call for every row, in order. */
int filter_take_row(struct filter *filter, int64_t row, struct buffer *labels,
                    struct pt_error *err);
/* Goes back to before the first row. */
void filter_rewind(struct filter *filter);
void filter_free(struct filter *filter);
