/* worker/models/xc/label_names.h - the names of an exported model's labels, in memory. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* A zeroed one has no names. */
struct label_names {
    struct buffer text; /* each name, with its NUL */
    size_t *starts;     /* [count], in text */
    int64_t count;
};

/* Refuses a file that does not have a line for each label. names must be zeroed. */
int label_names_load(struct label_names *names, const char *path, int64_t count,
                     struct pt_error *err);
/* Also after a failed load. */
void label_names_free(struct label_names *names);

/* Appends a JSON string: the label's name, or its id if there are no names. */
void label_names_print(const struct label_names *names, int32_t label, struct buffer *out);
