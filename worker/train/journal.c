#include "worker/train/journal.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

#define LINE_OPENING "{\"step\":"
#define LONGEST_LINE_BYTES 1024 /* of metrics.jsonl */

/* Where the lines up to some step end, and how many follow. */
struct cut {
    int64_t last_step;
    int64_t bytes;
    int64_t step; /* of the last line that stays, or 0 */
    int64_t dropped_lines;
};

/* Zero for a line that is not ours. */
static int64_t step_of(const char *line)
{
    return text_starts_with(line, LINE_OPENING) ? strtoll(line + strlen(LINE_OPENING), NULL, 10)
                                                : 0;
}

/* end is where the line ends in its file. */
typedef void line_visitor(void *context, const char *line, int64_t end);

/* Visits our whole lines that start at or after offset. A missing file has none. */
static int visit_lines(const char *path, int64_t offset, line_visitor *visit, void *context,
                       struct pt_error *err)
{
    char *line = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "re");

    if (file == NULL)
        return path_exists(path) ? pt_fail_errno(err, "cannot open %s", path) : 0;

    bool failed = fseeko(file, offset, SEEK_SET) < 0;

    while (!failed && getline(&line, &capacity, file) >= 0)
        if (strchr(line, '\n') != NULL && step_of(line) > 0)
            visit(context, line, ftello(file));

    int status = failed || !feof(file) ? pt_fail_errno(err, "cannot read %s", path) : 0;

    free(line);
    fclose(file);
    return status;
}

static void move_cut(void *context, const char *line, int64_t end)
{
    struct cut *cut = context;
    int64_t step = step_of(line);

    if (step > cut->last_step)
        cut->dropped_lines++;
    else if (cut->dropped_lines == 0)
        *cut = (struct cut){.last_step = cut->last_step, .bytes = end, .step = step};
}

static int find_cut(const char *path, int64_t offset, int64_t last_step, struct cut *cut,
                    struct pt_error *err)
{
    *cut = (struct cut){.last_step = last_step};
    return visit_lines(path, offset, move_cut, cut, err);
}

struct replay {
    const struct journal *journal;
    struct pt_error *err;
    int status;
};

static void replay_line(void *context, const char *line, int64_t end)
{
    struct replay *replay = context;
    const struct journal *journal = replay->journal;

    (void)end;
    if (replay->status == 0)
        replay->status = board_add_line(journal->board, journal->series, line, replay->err);
}

static int open_at_cut(struct journal *journal, const struct cut *cut, struct pt_error *err)
{
    struct replay replay = {.journal = journal, .err = err};

    journal->file = output_take_over(journal->path, cut->bytes, err);
    if (journal->file == NULL)
        return -1;

    if (journal->board == NULL || journal->board->last_steps[journal->series] >= cut->step)
        return 0;
    if (visit_lines(journal->path, 0, replay_line, &replay, err) < 0 || replay.status < 0)
        return -1;
    return board_flush(journal->board, err);
}

int64_t journal_rewind(struct journal *journal, const struct stage_job *job, int64_t step,
                       int64_t expected_bytes, struct pt_error *err)
{
    int64_t near_end = larger(expected_bytes - LONGEST_LINE_BYTES, 0);
    struct cut cut;

    journal_close(journal);
    if (path_format(journal->path, err, "%s/metrics.jsonl", job->output) < 0 ||
        find_cut(journal->path, near_end, step, &cut, err) < 0)
        return -1;

    /* The length is of no use once the file has lost lines, even if it has grown again. */
    if (cut.step != step && find_cut(journal->path, 0, step, &cut, err) < 0)
        return -1;
    if (cut.step != step)
        reporter_warn(job->reporter,
                      "%s has lost its lines for steps %" PRId64 " to %" PRId64
                      "; training goes on without them",
                      journal->path, cut.step + 1, step);

    return open_at_cut(journal, &cut, err) < 0 ? -1 : cut.dropped_lines;
}

int journal_reopen(struct journal *journal, const char *folder, const char *name, int64_t last_step,
                   struct pt_error *err)
{
    struct cut cut;

    journal_close(journal);
    if (path_format(journal->path, err, "%s/%s", folder, name) < 0 ||
        find_cut(journal->path, 0, last_step, &cut, err) < 0)
        return -1;
    return open_at_cut(journal, &cut, err);
}

/* Frees the text. */
static int write_line(struct journal *journal, struct buffer *text, struct pt_error *err)
{
    int status = buffer_check(text, err);

    if (status == 0)
        status = output_write(journal->file, text->data, text->size, err);
    if (status == 0)
        status = output_flush(journal->file, err);
    if (status == 0 && journal->board != NULL)
        status = board_add_line(journal->board, journal->series, text->data, err);
    buffer_free(text);
    return status;
}

int journal_record(struct journal *journal, const cJSON *line, struct pt_error *err)
{
    struct buffer text = {0};

    json_print(&text, line, JSON_ONE_LINE);
    buffer_print(&text, "\n");
    if (write_line(journal, &text, err) < 0 || output_sync(journal->file, err) < 0)
        return -1;
    return journal->board != NULL ? board_flush(journal->board, err) : 0;
}

static void format_figures(struct buffer *text, const struct journal_line *line)
{
    for (size_t i = 0; line->model != NULL && i < model_figure_count(line->model); i++) {
        const struct metric *figure = &line->model->figures[i];
        double value = metric_value(figure, line->figures[i]);

        buffer_print(text, ",\"%s\":", figure->name);
        if (line->skipped || !isfinite(value))
            buffer_print(text, "null");
        else
            buffer_print(text, "%.9g", value);
    }
}

static void format_settings(struct buffer *text, const struct optimizer_settings *settings)
{
    buffer_print(text, ",\"lr\":%.9g,\"weight_decay\":%.9g", settings->rate,
                 settings->weight_decay);
    if (settings->beta2 > 0)
        buffer_print(text, ",\"beta2\":%.9g", settings->beta2);
}

/* Nine digits give back the bits of a loss. */
static void format_line(struct buffer *text, const struct journal_line *line)
{
    buffer_print(text, LINE_OPENING "%" PRId64 ",\"epoch\":%" PRId64, line->step, line->epoch);
    if (line->skipped)
        buffer_print(text, ",\"loss\":null,\"skipped\":true");
    else if (line->overflowed)
        buffer_print(text, ",\"loss\":%.9g,\"gradient_norm\":null", line->loss);
    else
        buffer_print(text, ",\"loss\":%.9g,\"gradient_norm\":%.6g", line->loss,
                     line->gradient_norm);

    format_figures(text, line);
    if (line->loss_scale > 0)
        buffer_print(text, ",\"loss_scale\":%.10g,\"overflow\":%s", line->loss_scale,
                     line->overflowed ? "true" : "false");

    format_settings(text, &line->settings);
    buffer_print(text, ",\"batch\":\"%016" PRIx64 "\",\"step_s\":%.6f", line->batch, line->step_s);
    if (!line->skipped && line->step_s > 0)
        buffer_print(text, ",\"samples_per_s\":%.6g,\"flops_per_s\":%.6g",
                     (double)line->samples / line->step_s, line->flops / line->step_s);
    if (line->step_s > 0)
        buffer_print(text, ",\"data_wait_s\":%.6f,\"data_wait_share\":%.4f", line->data_wait_s,
                     fmin(line->data_wait_s / line->step_s, 1));
    if (line->save_s > 0)
        buffer_print(text, ",\"save_s\":%.6f", line->save_s);
    buffer_print(text, "}\n");
}

int journal_append(struct journal *journal, const struct journal_line *line, struct pt_error *err)
{
    struct buffer text = {0};

    format_line(&text, line);
    return write_line(journal, &text, err);
}

struct times {
    int64_t steps;
    double step_s;
    double data_wait_s;
};

/* key has its quotes and colon. Zero if the line lacks it. */
static double number_in(const char *line, const char *key)
{
    const char *found = strstr(line, key);

    return found != NULL ? strtod(found + strlen(key), NULL) : 0;
}

static void add_times(void *context, const char *line, int64_t end)
{
    struct times *times = context;

    (void)end;
    times->steps++;
    times->step_s += number_in(line, "\"step_s\":");
    times->data_wait_s += number_in(line, "\"data_wait_s\":");
}

int journal_summarize(const struct journal *journal, const char *folder, struct pt_error *err)
{
    struct times times = {0};
    char path[PATH_MAX];

    if (visit_lines(journal->path, 0, add_times, &times, err) < 0 ||
        path_format(path, err, "%s/metrics.json", folder) < 0)
        return -1;

    cJSON *summary = cJSON_CreateObject();
    double wait_percent = times.step_s > 0 ? 100 * times.data_wait_s / times.step_s : 0;

    cJSON_AddNumberToObject(summary, "steps", (double)times.steps);
    cJSON_AddNumberToObject(summary, "step_s", times.step_s / (double)larger(times.steps, 1));
    cJSON_AddNumberToObject(summary, "data_wait_percent", round(1000 * wait_percent) / 1000);

    int status = json_save(path, summary, err);

    cJSON_Delete(summary);
    return status;
}

void journal_close(struct journal *journal)
{
    output_destroy(journal->file);
    journal->file = NULL;
}
