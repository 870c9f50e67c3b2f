/* pipeline/stages/table/fields.h - the names or the values of one row, in the file's order. */
#pragma once

#include "pipeline/stages/table/table.h"

#define FIELD_LIMIT 65536

struct field {
    enum cell_kind kind;
    size_t offset;
    size_t size;
};

/* Starts as {0}. To add a field, append to text and call fields_finish. */
struct fields {
    struct buffer text;
    size_t finished_size; /* of text */
    struct buffer list;   /* of struct field */
    size_t count;
};

int fields_finish(struct fields *fields, enum cell_kind kind, struct pt_error *err);
void fields_clear(struct fields *fields);
void fields_free(struct fields *fields);

/* How many are not empty. */
size_t fields_count_filled(const struct fields *fields);
/* The count, less the empty fields at the end. */
size_t fields_width(const struct fields *fields);

static inline const struct field *fields_at(const struct fields *fields, size_t index)
{
    return (const struct field *)fields->list.data + index;
}

static inline const char *fields_text(const struct fields *fields, size_t index)
{
    return fields->text.data + fields_at(fields, index)->offset;
}
