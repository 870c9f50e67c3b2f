#include "pipeline/stages/table/records.h"

#include <string.h>

#define QUOTE '"'

int records_open(struct records *records, const char *path, struct dialect dialect,
                 struct pt_error *err)
{
    *records = (struct records){.path = path, .dialect = dialect, .lines = lines_open(path, err)};
    if (records->lines == NULL)
        return -1;

    lines_keep_blanks(records->lines);
    return 0;
}

static int read_line(struct records *records, const char **next, struct pt_error *err)
{
    struct line line;
    int status = lines_next(records->lines, &line, err);

    *next = line.text;
    if (status > 0)
        records->last_line = line.number;
    return status;
}

static void note_flaw(struct records *records, const char *flaw)
{
    if (records->flaw == NULL) {
        records->flaw = flaw;
        records->flawed_field = records->fields.count;
    }
}

static const char *skip_padding(const struct records *records, const char *text)
{
    while ((*text == ' ' || *text == '\t') && *text != records->dialect.separator)
        text++;
    return text;
}

/* Takes a line's share of a quoted field, and tells whether that includes the closing quote. */
static bool take_to_closing_quote(const char **next, struct buffer *text)
{
    for (;;) {
        const char *quote = strchrnul(*next, QUOTE);

        buffer_append(text, *next, (size_t)(quote - *next));
        *next = quote + (*quote == QUOTE);
        if (**next != QUOTE)
            return *quote == QUOTE;

        buffer_append(text, (*next)++, 1);
    }
}

static int take_quoted(struct records *records, const char **next, struct pt_error *err)
{
    struct buffer *text = &records->fields.text;

    (*next)++;
    while (!take_to_closing_quote(next, text)) {
        int status = text->size > LINE_LIMIT_BYTES ? 0 : read_line(records, next, err);

        if (status <= 0) {
            note_flaw(records, "opens a quote that is not closed before the end of the file, or "
                               "the limit on a row's length; close it, or remove it");
            return status;
        }
        buffer_append(text, "\n", 1);
    }

    *next = skip_padding(records, *next);
    if (**next != '\0' && **next != records->dialect.separator)
        note_flaw(records, "goes on after its closing quote; put quotes around the whole field, "
                           "and write each quote inside it as \"\"");
    return 0;
}

static int take_field(struct records *records, const char **next, struct pt_error *err)
{
    *next = skip_padding(records, *next);
    if (**next == QUOTE && !records->dialect.has_bare_quotes) {
        records->has_quoted_field = true;
        if (take_quoted(records, next, err) < 0)
            return -1;
    }

    size_t size = (size_t)(strchrnul(*next, records->dialect.separator) - *next);

    records->has_loose_quote |= memchr(*next, QUOTE, size) != NULL;
    buffer_append(&records->fields.text, *next, size);
    *next += size;
    return fields_finish(&records->fields, CELL_TEXT, err) < 0 ? records_wrap(records, err) : 0;
}

int records_next(struct records *records, struct pt_error *err)
{
    const char *next;
    int status = read_line(records, &next, err);

    if (status <= 0)
        return status;

    fields_clear(&records->fields);
    records->first_line = records->last_line;
    records->has_quoted_field = false;
    records->has_loose_quote = false;
    records->flaw = NULL;

    do {
        if (take_field(records, &next, err) < 0)
            return -1;
    } while (*next++ != '\0');
    return 1;
}

void records_close(struct records *records)
{
    lines_close(records->lines);
    fields_free(&records->fields);
    records->lines = NULL;
}

int records_check(const struct records *records, struct pt_error *err)
{
    if (records->flaw != NULL)
        return pt_reject(err, "field %zu %s", records->flawed_field + 1, records->flaw);
    return 0;
}

int records_wrap(const struct records *records, struct pt_error *err)
{
    return line_wrap(&(struct line){.path = records->path, .number = records->first_line}, err);
}
