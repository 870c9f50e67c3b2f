#include "pipeline/stages/table/fields.h"

#include "pipeline/stages/table/literal.h"

int fields_finish(struct fields *fields, enum cell_kind kind, struct pt_error *err)
{
    struct field field = {.kind = kind, .offset = fields->finished_size};

    if (fields->count == FIELD_LIMIT)
        return pt_reject(err, "the row passes the limit of %d columns; remove some", FIELD_LIMIT);

    field.size = literal_finish(&fields->text, &field.offset);
    buffer_append(&fields->list, &field, sizeof field);
    if (buffer_check(&fields->text, err) < 0 || buffer_check(&fields->list, err) < 0)
        return -1;

    fields->finished_size = fields->text.size;
    fields->count++;
    return 0;
}

void fields_clear(struct fields *fields)
{
    buffer_truncate(&fields->text, 0);
    buffer_truncate(&fields->list, 0);
    fields->finished_size = 0;
    fields->count = 0;
}

void fields_free(struct fields *fields)
{
    buffer_free(&fields->text);
    buffer_free(&fields->list);
    *fields = (struct fields){0};
}

size_t fields_count_filled(const struct fields *fields)
{
    size_t count = 0;

    for (size_t i = 0; i < fields->count; i++)
        count += fields_at(fields, i)->size > 0;
    return count;
}

size_t fields_width(const struct fields *fields)
{
    size_t width = fields->count;

    while (width > 0 && fields_at(fields, width - 1)->size == 0)
        width--;
    return width;
}
