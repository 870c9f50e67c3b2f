#include "pipeline/stages/table/objects.h"

#include <string.h>

#include "pipeline/stages/table/literal.h"
#include "pipeline/stages/text/unicode.h"

/* Not "[Draft] Products", which is a title. */
bool objects_start(const char *text)
{
    return *text == '{' || (*text == '[' && strchr("{[]\"", *skip_white_space(text + 1)) != NULL);
}

size_t objects_find_cut(const char *text, size_t size)
{
    bool is_in_string = false;
    int64_t depth = 0;
    size_t cut = 0;

    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            i += text[i] == '\\';
        else if (text[i] == ',' && depth == 0 && i > 0 && text[i - 1] == '}')
            cut = i;
        else
            depth += (text[i] == '{') - (text[i] == '}');
    }
    return cut;
}

/* pandas writes what is missing as null or NaN here, and as an empty field in CSV. */
static int take_value(struct objects *reader, enum cell_kind *kind, struct pt_error *err)
{
    struct scanner *scanner = &reader->scanner;
    char first = *scanner->next;

    *kind = CELL_TEXT;
    if (first == '"')
        return scanner_take_string(scanner, &reader->values.text, err);
    if (scanner_take(scanner, "null") || scanner_take(scanner, "NaN"))
        return 0;

    *kind = first == '{' ? CELL_OBJECT : first == '[' ? CELL_ARRAY : CELL_WORD;
    return scanner_copy_value(scanner, &reader->values.text, err);
}

static int take_column(struct objects *reader, const char *key, struct pt_error *err)
{
    enum cell_kind kind;

    buffer_append(&reader->keys.text, key, strlen(key));
    if (take_value(reader, &kind, err) < 0)
        return -1;

    if (fields_finish(&reader->keys, CELL_TEXT, err) < 0 ||
        fields_finish(&reader->values, kind, err) < 0)
        return scanner_wrap(&reader->scanner, err);
    return 0;
}

static int take_row(struct objects *reader, struct pt_error *err)
{
    struct scanner *scanner = &reader->scanner;
    const char *key;
    int status;

    fields_clear(&reader->keys);
    fields_clear(&reader->values);
    reader->first_line = scanner->line.number;
    scanner->row_line = reader->first_line;
    scanner->row_size = 0;
    if (scanner_enter(scanner, "{", err) < 0)
        return -1;

    while ((status = scanner_next_member(scanner, &key, err)) > 0)
        if (take_column(reader, key, err) < 0)
            return -1;

    scanner->row_line = 0;
    return status;
}

/* Passes what may stand between rows, also where files were joined. */
static int skip_to_row(struct objects *reader, struct pt_error *err)
{
    struct scanner *scanner = &reader->scanner;

    for (;;) {
        if (scanner_skip_blanks(scanner, err) < 0)
            return -1;

        if (scanner_take(scanner, reader->is_in_array ? "]" : "["))
            reader->is_in_array = !reader->is_in_array;
        else if (!scanner_take(scanner, BYTE_ORDER_MARK) && !scanner_take(scanner, ","))
            return 0;
    }
}

int objects_open(struct objects *reader, const char *path, struct pt_error *err)
{
    *reader = (struct objects){0};
    return scanner_open(&reader->scanner, path, objects_find_cut, err);
}

int objects_next(struct objects *reader, struct pt_error *err)
{
    const struct scanner *scanner = &reader->scanner;

    if (skip_to_row(reader, err) < 0)
        return -1;

    if (*scanner->next == '\0' && !reader->is_in_array)
        return 0;
    if (*scanner->next == '\0')
        return scanner_reject_unexpected(scanner, "']' after the last row", err);
    if (*scanner->next != '{')
        return scanner_reject_unexpected(scanner,
                                         "a row, as an object such as {\"name\": \"value\"}", err);
    return take_row(reader, err) < 0 ? -1 : 1;
}

void objects_close(struct objects *reader)
{
    scanner_close(&reader->scanner);
    fields_free(&reader->keys);
    fields_free(&reader->values);
}
