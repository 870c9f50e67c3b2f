#include "pipeline/stages/corpus/filter.h"

#include <stdlib.h>

struct filter_pair {
    int32_t row;
    int32_t label;
};

static int check_range(const char *what, struct item item, int64_t value, int64_t count,
                       struct pt_error *err)
{
    if (value >= 0 && value < count)
        return 0;

    return pt_reject(err,
                     "%s %.*s is out of range: the split has %" PRId64
                     " %ss, which count from 0; correct the pair, or use this split's own filter",
                     what, ITEM_SHOWN(item), count, what);
}

static int parse_pair(struct filter *filter, const struct line *line, struct pt_error *err)
{
    struct item whole = {line->text, line->size};
    struct item items[2];
    int64_t values[2];

    if (!line_to_two_integers(line, items, values))
        return pt_reject(err,
                         "'%.*s' is not a pair 'row label'; write two whole numbers on each line, "
                         "with a blank between them",
                         ITEM_SHOWN(whole));
    if (check_range("row", items[0], values[0], filter->shape.rows, err) < 0 ||
        check_range("label", items[1], values[1], filter->shape.labels, err) < 0)
        return -1;

    struct filter_pair pair = {(int32_t)values[0], (int32_t)values[1]};

    buffer_append(&filter->pairs, &pair, sizeof pair);
    return buffer_check(&filter->pairs, err);
}

static int add_line(void *context, const struct line *line, struct pt_error *err)
{
    if (line_has_items(line) && parse_pair(context, line, err) < 0)
        return line_wrap(line, err);
    return 0;
}

static int compare_rows(const void *first, const void *second)
{
    const struct filter_pair *one = first;
    const struct filter_pair *other = second;

    return (one->row > other->row) - (one->row < other->row);
}

static size_t pair_count(const struct filter *filter)
{
    return filter->pairs.size / sizeof(struct filter_pair);
}

int filter_load(struct filter *filter, const char *path, struct label_shape shape,
                struct pt_error *err)
{
    *filter = (struct filter){.shape = shape};
    if (lines_visit(path, add_line, filter, err) < 0)
        return -1;

    if (pair_count(filter) > 0)
        qsort(filter->pairs.data, pair_count(filter), sizeof(struct filter_pair), compare_rows);
    return 0;
}

int filter_take_row(struct filter *filter, int64_t row, struct buffer *labels, struct pt_error *err)
{
    const struct filter_pair *pairs = (const struct filter_pair *)filter->pairs.data;

    buffer_truncate(labels, 0);
    for (; filter->next < pair_count(filter) && pairs[filter->next].row == row; filter->next++)
        buffer_append(labels, &pairs[filter->next].label, sizeof(int32_t));

    labels_make_rising(labels);
    return buffer_check(labels, err);
}

void filter_rewind(struct filter *filter)
{
    filter->next = 0;
}

void filter_free(struct filter *filter)
{
    buffer_free(&filter->pairs);
}
