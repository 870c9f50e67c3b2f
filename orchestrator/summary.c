#include "orchestrator/summary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "orchestrator/describe.h"
#include "orchestrator/run_folder.h"

#define TAIL_BYTES 4096
#define TAIL_LINES 15

static void append_text(struct buffer *out, const char *text)
{
    text_append_printable(out, text, strlen(text));
}

bool summary_split_key(const char *key, struct cutoff *cutoff)
{
    const char *at = strrchr(key, '@');

    if (at == NULL || !text_to_integer(at + 1, 1, INT_MAX, &cutoff->k))
        return false;

    cutoff->name = key;
    cutoff->name_size = (int)(at - key);
    return true;
}

static bool as_cell(const cJSON *metric, struct cutoff *cell)
{
    return cJSON_IsNumber(metric) && summary_split_key(metric->string, cell);
}

/* The first metric of the row that has this k, or any k if that is zero. */
static const cJSON *find_cell(const cJSON *metrics, const struct cutoff *row, int64_t k)
{
    const cJSON *metric = NULL;
    struct cutoff cell;

    cJSON_ArrayForEach(metric, metrics)
        if (as_cell(metric, &cell) && (k == 0 || cell.k == k) && cell.name_size == row->name_size &&
            memcmp(cell.name, row->name, (size_t)cell.name_size) == 0)
            return metric;
    return NULL;
}

/* The least k above the given one, or zero. */
static int64_t next_k(const cJSON *metrics, int64_t k)
{
    const cJSON *metric = NULL;
    struct cutoff cell;
    int64_t next = 0;

    cJSON_ArrayForEach(metric, metrics)
        if (as_cell(metric, &cell) && cell.k > k && (next == 0 || cell.k < next))
            next = cell.k;
    return next;
}

static void print_row(struct buffer *out, const cJSON *metrics, const struct cutoff *row,
                      int name_columns)
{
    buffer_print(out, "  ");
    text_append_printable(out, row->name, (size_t)row->name_size);
    buffer_print(out, "%*s", name_columns - row->name_size, "");

    for (int64_t k = next_k(metrics, 0); k != 0; k = next_k(metrics, k)) {
        const cJSON *metric = find_cell(metrics, row, k);

        if (metric != NULL)
            buffer_print(out, " %7.2f", metric->valuedouble);
        else
            buffer_print(out, " %7s", "-");
    }
    buffer_print(out, "\n");
}

static void print_table(struct buffer *out, const cJSON *metrics)
{
    const cJSON *metric = NULL;
    struct cutoff cell;
    int name_columns = 0;

    cJSON_ArrayForEach(metric, metrics)
        if (as_cell(metric, &cell))
            name_columns = (int)larger(name_columns, cell.name_size);

    buffer_print(out, "  %*s", name_columns, "");
    for (int64_t k = next_k(metrics, 0); k != 0; k = next_k(metrics, k))
        buffer_print(out, " %*s@%" PRId64, (int)larger(5 - (int)log10((double)k), 0), "", k);
    buffer_print(out, "\n");

    cJSON_ArrayForEach(metric, metrics)
        if (as_cell(metric, &cell) && find_cell(metrics, &cell, 0) == metric)
            print_row(out, metrics, &cell, name_columns);
}

static void print_others(struct buffer *out, const cJSON *metrics)
{
    const cJSON *metric = NULL;
    struct cutoff cell;
    int count = 0;

    cJSON_ArrayForEach(metric, metrics) {
        if (as_cell(metric, &cell))
            continue;

        buffer_print(out, count++ == 0 ? "  " : ", ");
        append_text(out, metric->string);
        buffer_print(out, " ");
        if (cJSON_IsNumber(metric) && metric->valuedouble != floor(metric->valuedouble))
            buffer_print(out, "%.5g", metric->valuedouble);
        else
            json_print(out, metric, JSON_ONE_LINE);
    }

    if (count > 0)
        buffer_print(out, "\n");
}

void summary_metrics(struct buffer *out, const cJSON *metrics)
{
    print_others(out, metrics);
    if (next_k(metrics, 0) != 0)
        print_table(out, metrics);
}

static void print_stage_metrics(struct buffer *out, const char *run, const char *stage)
{
    char path[PATH_MAX];
    struct pt_error err;

    if (path_format(path, &err, "%s/%s/metrics.json", run, stage) < 0 || !path_exists(path))
        return;

    cJSON *metrics = json_load(path, &err);

    buffer_print(out, "%s\n", stage);
    if (cJSON_IsObject(metrics)) {
        summary_metrics(out, metrics);
    } else {
        buffer_print(out, "  ");
        append_text(out, metrics == NULL ? err.text : "its metrics.json is not an object");
        buffer_print(out, "\n");
    }
    buffer_print(out, "\n");
    cJSON_Delete(metrics);
}

void summary_results(struct buffer *out, const struct run_state *state, const char *run)
{
    for (int i = 0; i < state->stage_count; i++)
        if (state->stages[i].phase == PHASE_DONE)
            print_stage_metrics(out, run, state->stages[i].name);

    buffer_print(out, "outputs\n");
    for (int i = 0; i < state->stage_count; i++) {
        if (state->stages[i].phase == PHASE_DONE) {
            buffer_print(out, "  ");
            append_text(out, run);
            buffer_print(out, "/%s/\n", state->stages[i].name);
        }
    }
}

static int read_tail(const char *path, struct buffer *tail, struct pt_error *err)
{
    int64_t size = 0;
    int descriptor = file_open(path, &size, err);

    if (descriptor < 0)
        return -1;

    int64_t count = smaller(size, TAIL_BYTES);
    void *room = buffer_extend(tail, (size_t)count);
    int result = room == NULL
                     ? buffer_check(tail, err)
                     : file_read_at(descriptor, path, room, (size_t)count, size - count, err);

    close(descriptor);
    return result;
}

/* Prints the last lines of text, which has no final newline. */
static void print_last_lines(struct buffer *out, const char *text, size_t size, int lines)
{
    const char *newline = memrchr(text, '\n', size);
    const char *last = newline == NULL ? text : newline + 1;

    if (newline != NULL && lines > 1)
        print_last_lines(out, text, (size_t)(newline - text), lines - 1);

    buffer_print(out, "  | ");
    text_append_printable(out, last, (size_t)(text + size - last));
    buffer_print(out, "\n");
}

/* False when there is nothing in the log. */
static bool print_log(struct buffer *out, const struct stage_state *stage, int rank,
                      const char *run)
{
    char path[PATH_MAX];
    struct buffer tail = {0};
    struct pt_error ignored;
    bool found =
        run_folder_log(path, run, stage->name, stage->attempt.number, rank, &ignored) == 0 &&
        read_tail(path, &tail, &ignored) == 0 && tail.size > 0;

    if (found) {
        buffer_print(out, "The end of ");
        append_text(out, path);
        buffer_print(out, ":\n");
        print_last_lines(out, tail.data, tail.size - (tail.data[tail.size - 1] == '\n'),
                         TAIL_LINES);
    }
    buffer_free(&tail);
    return found;
}

void summary_failure(struct buffer *out, const struct stage_state *stage, const char *run)
{
    const struct fault *fault = &stage->attempt.fault;

    buffer_print(out, "stage '%s'", stage->name);
    if (fault->kind != PT_BAD_INPUT)
        buffer_print(out, " failed");
    if (fault->kind == PT_FAULT && stage->failures > 1)
        buffer_print(out, " %d times in a row", stage->failures);
    buffer_print(out, ": ");
    describe_fault(out, fault);
    buffer_print(out, "\n");

    /* What a rank prints before it knows its number is in the launcher's log. */
    if (fault->kind != PT_BAD_INPUT && fault->rank != BLAME_ORCHESTRATOR &&
        !print_log(out, stage, fault->rank, run))
        print_log(out, stage, BLAME_LAUNCHER, run);
}
