#include "pipeline/stages/table/delimited.h"

#include <string.h>

#include "pipeline/stages/table/columns.h"
#include "pipeline/stages/table/header.h"

#define NO_LINE INT64_MAX

int delimited_open(struct delimited *reader, const char *path, const struct table_column *columns,
                   size_t column_count, struct pt_error *err)
{
    struct records *records = &reader->records;

    *reader = (struct delimited){0};
    if (header_find(records, path, columns, column_count, err) < 0)
        return -1;
    if (records_check(records, err) < 0)
        return records_wrap(records, err);

    reader->header = records->fields;
    reader->header_line = records->first_line;
    records->fields = (struct fields){0};
    return 0;
}

/* Starts at the field where the name is likeliest to be. */
static bool holds_name(const struct fields *row, const char *name, size_t likeliest)
{
    for (size_t i = 0; i < row->count; i++) {
        if (names_agree(name, fields_text(row, (likeliest + i) % row->count)))
            return true;
    }
    return false;
}

/* In any order, since the rows under a header with another would have their columns swapped. */
static bool repeats_header(const struct fields *header, const struct fields *row)
{
    for (size_t i = 0; i < header->count; i++) {
        if (fields_at(header, i)->size > 0 && !holds_name(row, fields_text(header, i), i))
            return false;
    }
    return true;
}

/* As Markdown and database clients draw under a header: |---|:--:| */
static bool is_rule(const struct fields *row)
{
    for (size_t i = 0; i < row->count; i++) {
        if (strspn(fields_text(row, i), "-=:") != fields_at(row, i)->size)
            return false;
    }
    return fields_count_filled(row) > 1;
}

/* Empty fields past the header's are welcome only if every row has them. In one row alone, they
 * are what a separator in its text leaves when its last column is empty. */
static int check_width(const struct delimited *reader, const struct fields *row,
                       struct pt_error *err)
{
    size_t width = fields_width(&reader->header);
    bool has_surplus = reader->first_row_size > reader->header.count;
    size_t least = has_surplus ? reader->first_row_size : width;
    size_t most = has_surplus ? reader->first_row_size : reader->header.count;
    bool spills = fields_width(row) > width;
    const char *model = has_surplus && !spills ? "the first row" : "the header";

    if (spills || row->count > most)
        return pt_reject(err,
                         "the row has %zu fields, but %s has %zu; put quotes around a field that "
                         "holds the separator, or name every column",
                         row->count, model, spills ? width : most);
    if (row->count < least)
        return pt_reject(err,
                         "the row has %zu field%s, but %s has %zu; fill it up or remove it, and "
                         "put quotes around a field that holds a separator or line break",
                         row->count, row->count == 1 ? "" : "s", model, least);
    return 0;
}

/* Returns 1 for a row, 0 for a record with nothing in it, or -1 with an error that has no place. */
static int judge_record(struct delimited *reader, struct pt_error *err)
{
    const struct fields *row = &reader->records.fields;

    if (records_check(&reader->records, err) < 0)
        return -1;
    if (fields_width(row) == 0)
        return 0;
    if (reader->records.first_line == reader->header_line + 1 && is_rule(row))
        return 0;
    if (repeats_header(&reader->header, row))
        return pt_reject(err, "the header comes again, as in files that were joined; remove it");

    if (reader->first_row_size == 0)
        reader->first_row_size = row->count;
    return check_width(reader, row, err) < 0 ? -1 : 1;
}

int delimited_next(struct delimited *reader, struct pt_error *err)
{
    int status;

    while ((status = records_next(&reader->records, err)) > 0) {
        status = judge_record(reader, err);
        if (status != 0)
            return status < 0 ? records_wrap(&reader->records, err) : 1;
    }
    return status;
}

void delimited_close(struct delimited *reader)
{
    records_close(&reader->records);
    fields_free(&reader->header);
}

/* What came of reading the whole file in one dialect. */
struct trial {
    int64_t bad_line;
    int64_t joined_line; /* of the first row that takes several */
    bool has_quoted_field;
    bool has_loose_quote;
};

static int try_rows(struct delimited *reader, struct trial *trial, struct pt_error *err)
{
    struct records *records = &reader->records;
    int status = 0;

    *trial = (struct trial){.bad_line = NO_LINE, .joined_line = NO_LINE};
    while (trial->bad_line == NO_LINE && (status = records_next(records, err)) > 0) {
        if (judge_record(reader, err) < 0)
            trial->bad_line = records->first_line;
        if (records->last_line > records->first_line && trial->joined_line == NO_LINE)
            trial->joined_line = records->first_line;

        trial->has_quoted_field |= records->has_quoted_field;
        trial->has_loose_quote |= records->has_loose_quote;
    }
    return status;
}

static int try_dialect(const struct delimited *original, bool has_bare_quotes, struct trial *trial,
                       struct pt_error *err)
{
    const struct records *model = &original->records;
    struct delimited reader = {.header = original->header, .header_line = original->header_line};
    int status = records_open(&reader.records, model->path, model->dialect, err) < 0 ? -1 : 1;

    while (status > 0 && reader.records.last_line < model->last_line)
        status = records_next(&reader.records, err);

    reader.records.dialect.has_bare_quotes = has_bare_quotes;
    if (status >= 0)
        status = try_rows(&reader, trial, err);

    records_close(&reader.records);
    return status;
}

/* Spreadsheets and pandas quote TSV as they do CSV, while other programs write quotes as they come.
 * No one row tells which, and the wrong guess can merge rows, so the whole file decides. When
 * neither way reads it, the one that gets further will meet the true fault. */
int delimited_start(struct delimited *reader, struct pt_error *err)
{
    struct dialect *dialect = &reader->records.dialect;
    bool header_is_quoted = reader->records.has_quoted_field;
    struct trial quoted;
    struct trial bare;

    if (dialect->separator != '\t' || header_is_quoted)
        return 0;
    if (try_dialect(reader, false, &quoted, err) < 0)
        return -1;
    if (!quoted.has_quoted_field)
        return 0;
    if (try_dialect(reader, true, &bare, err) < 0)
        return -1;

    dialect->has_bare_quotes =
        bare.bad_line != quoted.bad_line ? bare.bad_line > quoted.bad_line : quoted.has_loose_quote;
    if (dialect->has_bare_quotes || bare.bad_line != NO_LINE || quoted.joined_line == NO_LINE)
        return 0;

    pt_reject(err, "a quote here may be text, or may open a field of several lines, and the file "
                   "reads both ways; save it as CSV or JSON Lines");
    return line_wrap(&(struct line){.path = reader->records.path, .number = quoted.joined_line},
                     err);
}
