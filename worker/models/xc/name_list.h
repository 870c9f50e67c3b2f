/* worker/models/xc/name_list.h - the names of an exported model's labels, in memory. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* A zeroed one has no names. */
struct name_list {
    struct buffer text; /* each name, with its NUL */
    size_t *starts;     /* [count], in text */
    int64_t count;
};

/* Refuses a file that does not have a line for each label. names must be zeroed. */
int name_list_load(struct name_list *names, const char *path, int64_t count, struct pt_error *err);
/* Also after a failed load. */
void name_list_free(struct name_list *names);

/* Appends a JSON string: the label's name, or its id if there are no names. */
void name_list_print(const struct name_list *names, int32_t label, struct buffer *out);
