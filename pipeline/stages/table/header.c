#include "pipeline/stages/table/header.h"

#include <string.h>

#include "base/text.h"
#include "pipeline/stages/table/columns.h"

#define LAST_HEADER_LINE 100
#define USUAL_SEPARATORS ",\t;|"
#define EXCEL_HINT "sep="

struct candidate {
    char separator;
    int64_t line; /* 0 for none */
    bool is_complete;
    size_t matches;
    size_t names;
};

struct search {
    const char *path;
    const struct table_column *columns;
    size_t column_count;
    struct candidate best;
};

static struct candidate assess(const struct search *search, const struct records *records)
{
    struct candidate candidate = {
        .separator = records->dialect.separator,
        .line = records->first_line,
        .names = fields_count_filled(&records->fields),
    };
    size_t missing = 0;

    for (size_t i = 0; i < search->column_count; i++) {
        bool is_found = column_match(&search->columns[i], &records->fields).name != NULL;

        candidate.matches += is_found;
        missing += !is_found && !search->columns[i].is_optional;
    }
    candidate.is_complete = missing == 0 && candidate.matches > 0;
    return candidate;
}

static bool is_better(struct candidate one, struct candidate other)
{
    if (one.names == 0 || other.names == 0)
        return one.names > 0;
    if (one.is_complete != other.is_complete)
        return one.is_complete;
    if (one.matches != other.matches)
        return one.matches > other.matches;
    if ((one.names > 1) != (other.names > 1))
        return one.names > 1;
    return one.line != other.line ? one.line < other.line : one.names > other.names;
}

static int try_separator(struct search *search, char separator, struct pt_error *err)
{
    struct records records;
    int status =
        records_open(&records, search->path, (struct dialect){.separator = separator}, err);
    int64_t last_line = search->best.is_complete ? search->best.line : LAST_HEADER_LINE;

    while (status >= 0 && records.last_line < last_line &&
           (status = records_next(&records, err)) > 0) {
        struct candidate candidate = assess(search, &records);

        if (is_better(candidate, search->best))
            search->best = candidate;
        if (candidate.is_complete)
            break;
    }
    records_close(&records);
    return status;
}

/* Keeps the first line if it is Excel's hint. */
static int read_hint(void *context, const struct line *line, struct pt_error *err)
{
    (void)err;
    if (line->size == strlen(EXCEL_HINT) + 1 && text_starts_with(line->text, EXCEL_HINT))
        *(char *)context = line->text[line->size - 1];
    return 1;
}

static int try_separators(struct search *search, struct pt_error *err)
{
    char hint[2] = "";

    if (lines_visit(search->path, read_hint, hint, err) < 0)
        return -1;

    const char *separators = hint[0] != '\0' ? hint : USUAL_SEPARATORS;

    for (const char *separator = separators; *separator != '\0'; separator++) {
        if (try_separator(search, *separator, err) < 0)
            return -1;
    }
    return 0;
}

/* A title is passed over. What may be a row is not: sorting a file moves its header down. */
static int read_to_header(struct records *records, struct candidate header, struct pt_error *err)
{
    int64_t full_line = 0;
    int status;

    while ((status = records_next(records, err)) > 0 && records->first_line < header.line) {
        size_t filled = fields_count_filled(&records->fields);

        if (filled == 0)
            full_line = 0;
        else if (filled > 1 && filled >= header.names && *fields_text(&records->fields, 0) != '#')
            full_line = records->first_line;
    }

    if (status < 0)
        return -1;
    if (full_line == 0 || !header.is_complete)
        return 0;

    pt_reject(err,
              "line %" PRId64 " looks like a row, but is above this header; move it below, or if "
              "it is a title, leave a blank line under it",
              full_line);
    return records_wrap(records, err);
}

int header_find(struct records *records, const char *path, const struct table_column *columns,
                size_t column_count, struct pt_error *err)
{
    struct search search = {.path = path, .columns = columns, .column_count = column_count};

    *records = (struct records){0};
    if (try_separators(&search, err) < 0)
        return -1;
    if (search.best.line == 0)
        return pt_reject(err,
                         "%s: its first %d lines have no header; start it with the columns' names",
                         path, LAST_HEADER_LINE);

    if (records_open(records, path, (struct dialect){.separator = search.best.separator}, err) < 0)
        return -1;
    return read_to_header(records, search.best, err);
}
