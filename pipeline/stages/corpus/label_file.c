#include "pipeline/stages/corpus/label_file.h"

#include <stdlib.h>
#include <string.h>

#define HEADER_REMEDY "start the file with the counts of its rows and labels, such as '21066 571'"

static int parse_header(const struct line *line, struct label_shape *shape, struct pt_error *err)
{
    struct item whole = {line->text, line->size};
    struct item items[2];
    int64_t counts[2];

    if (!line_to_two_integers(line, items, counts))
        return pt_reject(err, "'%.*s' is not the header 'rows labels'; " HEADER_REMEDY,
                         ITEM_SHOWN(whole));

    *shape = (struct label_shape){counts[0], counts[1]};
    if (shape->rows < 0 || shape->rows > XC_MOST_ROWS || shape->labels < 1 ||
        shape->labels > XC_MOST_LABELS)
        return pt_reject(err,
                         "the header '%.*s' must give 0 to %d rows and 1 to %d labels; "
                         "correct it",
                         ITEM_SHOWN(whole), XC_MOST_ROWS, XC_MOST_LABELS);
    return 0;
}

int label_file_open(struct label_file *file, const char *path, struct pt_error *err)
{
    struct line line;
    int status;

    *file = (struct label_file){.path = path, .lines = lines_open(path, err)};
    if (file->lines == NULL)
        return -1;

    while ((status = lines_next(file->lines, &line, err)) > 0)
        if (line_has_items(&line))
            return parse_header(&line, &file->shape, err) < 0 ? line_wrap(&line, err) : 0;

    return status < 0 ? -1 : pt_reject(err, "%s: has no header; " HEADER_REMEDY, path);
}

static int parse_item(struct item item, int64_t label_count, struct buffer *labels,
                      struct pt_error *err)
{
    const char *colon = memchr(item.text, ':', item.size);
    struct item id = {item.text, colon != NULL ? (size_t)(colon - item.text) : item.size};
    bool is_positive = true;
    int64_t label;

    if (!item_to_integer(id, &label) ||
        (colon != NULL &&
         !item_to_truth((struct item){colon + 1, item.size - id.size - 1}, &is_positive)))
        return pt_reject(err,
                         "'%.*s' is not a label; write items such as 17 or 17:1.0, with blanks "
                         "between them",
                         ITEM_SHOWN(item));

    if (label < 0 || label >= label_count)
        return pt_reject(err,
                         "label %.*s is out of range: the header gives %" PRId64
                         " labels, so ids run from 0 to %" PRId64 "; correct the id or the header",
                         ITEM_SHOWN(id), label_count, label_count - 1);

    if (is_positive)
        buffer_append(labels, &(int32_t){(int32_t)label}, sizeof(int32_t));
    return 0;
}

static int compare_labels(const void *first, const void *second)
{
    int32_t one = *(const int32_t *)first;
    int32_t other = *(const int32_t *)second;

    return (one > other) - (one < other);
}

void labels_make_rising(struct buffer *labels)
{
    int32_t *ids = (int32_t *)labels->data;
    size_t count = labels->size / sizeof *ids;
    size_t rising = 1;

    while (rising < count && ids[rising - 1] < ids[rising])
        rising++;
    if (rising >= count)
        return;

    size_t kept = 1;

    qsort(ids, count, sizeof *ids, compare_labels);
    for (size_t i = 1; i < count; i++)
        if (ids[i] != ids[kept - 1])
            ids[kept++] = ids[i];
    buffer_truncate(labels, kept * sizeof *ids);
}

static int parse_row(const struct line *line, int64_t label_count, struct buffer *labels,
                     struct pt_error *err)
{
    const char *text = line->text;
    struct item item;

    buffer_truncate(labels, 0);
    while (item_next(&text, &item))
        if (parse_item(item, label_count, labels, err) < 0)
            return line_wrap(line, err);

    return buffer_check(labels, err);
}

static int refuse_row_count(const struct label_file *file, int64_t rows, struct pt_error *err)
{
    return pt_reject(err,
                     "%s: has %" PRId64 " rows, but its header gives %" PRId64
                     "; give each row one line (an empty one if it has no labels), or correct the "
                     "header",
                     file->path, rows, file->shape.rows);
}

/* An empty line is a row without labels, but a line that is only a comment is no row. */
static int next_row_line(struct label_file *file, struct line *line, struct pt_error *err)
{
    int status;

    do {
        status = lines_next(file->lines, line, err);
    } while (status > 0 && line_is_comment(line));

    file->rows_read += status > 0;
    return status;
}

int label_file_next(struct label_file *file, struct buffer *labels, struct pt_error *err)
{
    struct line line;
    int status = next_row_line(file, &line, err);

    if (status <= 0)
        return status < 0 ? -1 : refuse_row_count(file, file->rows_read, err);
    return labels != NULL ? parse_row(&line, file->shape.labels, labels, err) : 0;
}

int label_file_check_end(struct label_file *file, struct pt_error *err)
{
    int64_t rows = file->rows_read;
    struct line line;
    int status;

    while ((status = next_row_line(file, &line, err)) > 0)
        if (line.size > 0)
            rows = file->rows_read;

    if (status < 0)
        return -1;
    return rows == file->shape.rows ? 0 : refuse_row_count(file, rows, err);
}

void label_file_close(struct label_file *file)
{
    lines_close(file->lines);
    file->lines = NULL;
}

int label_file_read_shape(const char *path, struct label_shape *shape, struct pt_error *err)
{
    struct label_file file;
    int result = label_file_open(&file, path, err);

    *shape = file.shape;
    label_file_close(&file);
    return result;
}
