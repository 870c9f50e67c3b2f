#include "orchestrator/report/ranked.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "orchestrator/line_reader.h"
#include "pipeline/stages/outputs.h"
#include "pipeline/stages/text/lines.h"
#include "pipeline/stages/tokenizer/tokenizer.h"
#include "shard/set.h"

static struct ranked_label label_of(int64_t id)
{
    struct ranked_label label = {.id = id};

    snprintf(label.name, sizeof label.name, "%" PRId64, id);
    return label;
}

/* "rows labels". */
static bool parse_header(const char *line, int64_t *rows)
{
    char *end = NULL;

    *rows = strtoll(line, &end, 10);
    return end > line && *end == ' ' && strtoll(end, &end, 10) > 0 && *end == '\n';
}

/* "label:score label:score ...". */
static void parse_row(const char *line, struct ranked_row *row)
{
    char *end = NULL;

    for (; row->predicted_count < RANKED_PREDICTED; line = end) {
        struct ranked_label label = label_of(strtoll(line, &end, 10));

        if (end == line || *end != ':')
            return;
        label.score = strtod(end + 1, &end);
        row->predicted[row->predicted_count++] = label;
    }
}

static int read_rows(struct ranked *ranked, const char *path, struct pt_error *err)
{
    struct line_reader reader;
    int found = line_reader_open(&reader, path, err) < 0 ? -1 : line_reader_next(&reader, err);

    if (found > 0 && parse_header(reader.line, &ranked->total_rows))
        while (ranked->count < RANKED_ROWS && (found = line_reader_next(&reader, err)) > 0)
            parse_row(reader.line, &ranked->rows[ranked->count++]);

    line_reader_close(&reader);
    return found < 0 ? -1 : 0;
}

/* The rest is optional: where an input does not fit or cannot be read, the rows do without. */
static void add_texts(struct ranked *ranked, struct shard_set *set, const char *folder)
{
    char path[PATH_MAX];
    struct pt_error ignored;
    struct buffer ids = {0};
    int field = shard_set_field(set, TOKENS_FIELD, &ignored);

    if (field < 0 || path_format(path, &ignored, "%s/" TOKENS_TOKENIZER_FOLDER, folder) < 0)
        return;

    struct tokenizer *tokenizer = tokenizer_load(path, &ignored);

    for (int i = 0; tokenizer != NULL && i < ranked->count; i++) {
        buffer_truncate(&ids, 0);
        if (shard_set_read(set, i, field, &ids, &ignored) == 0 &&
            tokenizer_decode(tokenizer, (const int32_t *)ids.data,
                             (int64_t)(ids.size / sizeof(int32_t)), &ranked->rows[i].text,
                             &ignored) == 0)
            ranked->has_texts = true;
    }

    tokenizer_destroy(tokenizer);
    buffer_free(&ids);
}

static void add_true_label(struct ranked_row *row, int64_t id)
{
    for (int i = 0; i < row->predicted_count; i++) {
        if (row->predicted[i].id == id) {
            row->predicted[i].is_true = true;
            return;
        }
    }

    if (row->missed_count < RANKED_MISSED)
        row->missed[row->missed_count] = label_of(id);
    row->missed_count++;
}

static void name_labels(struct ranked_label *labels, int64_t count, const struct line *line)
{
    for (int64_t i = 0; i < count; i++)
        if (labels[i].id == line->number - 1 && line->size > 0)
            snprintf(labels[i].name, sizeof labels[i].name, "%s", line->text);
}

static int take_name(void *context, const struct line *line, struct pt_error *err)
{
    struct ranked *ranked = context;

    (void)err;
    for (struct ranked_row *row = ranked->rows; row < ranked->rows + ranked->count; row++) {
        name_labels(row->predicted, row->predicted_count, line);
        name_labels(row->missed, smaller(row->missed_count, RANKED_MISSED), line);
    }
    return 0;
}

static void add_truth(struct ranked *ranked, struct shard_set *set, const char *folder)
{
    char path[PATH_MAX];
    struct pt_error ignored;
    struct buffer ids = {0};
    int field = shard_set_field(set, LABELS_FIELD, &ignored);

    if (field < 0)
        return;

    ranked->has_truth = true;
    for (int i = 0; ranked->has_truth && i < ranked->count; i++) {
        buffer_truncate(&ids, 0);
        ranked->has_truth = shard_set_read(set, i, field, &ids, &ignored) == 0;
        for (size_t j = 0; ranked->has_truth && j < ids.size / sizeof(int32_t); j++)
            add_true_label(&ranked->rows[i], ((const int32_t *)ids.data)[j]);
    }
    buffer_free(&ids);

    if (path_format(path, &ignored, "%s/" LABELS_NAMES_FILE, folder) == 0)
        lines_visit(path, take_name, ranked, &ignored);
}

static void add_input(struct ranked *ranked, const struct run_view *view, const char *input,
                      const char *split)
{
    char folder[PATH_MAX];
    struct pt_error ignored;

    if (input_is_stage(input) ? !view_find(folder, view, input + 1, ".")
                              : path_format(folder, &ignored, "%s", input) < 0)
        return;

    struct shard_set *set = shard_set_open(folder, split, &ignored);

    if (set != NULL && shard_set_samples(set) == ranked->total_rows &&
        ranked->count <= ranked->total_rows) {
        if (!ranked->has_texts)
            add_texts(ranked, set, folder);
        if (!ranked->has_truth)
            add_truth(ranked, set, folder);
    }
    shard_set_close(set);
}

int ranked_read(struct ranked *ranked, const char *path, const struct run_view *view,
                const char *stage, struct pt_error *err)
{
    const cJSON *options = view_options(view, stage);
    const char *split = cJSON_GetStringValue(json_member(options, "split"));
    const cJSON *inputs = json_member(options, "inputs");
    const cJSON *input = NULL;

    if (read_rows(ranked, path, err) < 0)
        return -1;

    cJSON_ArrayForEach(input, inputs)
        if (ranked->count > 0 && split != NULL && cJSON_IsString(input))
            add_input(ranked, view, input->valuestring, split);
    return 0;
}

void ranked_free(struct ranked *ranked)
{
    for (int i = 0; i < RANKED_ROWS; i++)
        buffer_free(&ranked->rows[i].text);
}
