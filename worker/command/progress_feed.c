#include "worker/command/progress_feed.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define HISTORY_NAME "progress.jsonl"
#define BLOCK_BYTES (1 << 16)
#define LONGEST_LINE_BYTES (1 << 16)
#define LARGEST_STEP ((int64_t)1 << 53)

int progress_feed_open(struct progress_feed *feed, const struct stage_job *job,
                       struct pt_error *err)
{
    int ends[2];

    /* The program opens the pipe anew, so its own writes do block. */
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return pt_fail_errno(err, "cannot create a pipe for progress");

    *feed = (struct progress_feed){.reading = ends[0], .writing = ends[1], .job = job};

    /* A path, since an inherited descriptor does not get past Python's subprocess. */
    snprintf(feed->path, sizeof feed->path, "/proc/%d/fd/%d", getpid(), feed->writing);
    return 0;
}

void progress_feed_close(struct progress_feed *feed)
{
    output_destroy(feed->history);
    buffer_free(&feed->line);
    close(feed->reading);
    close(feed->writing);
}

static bool comes_before(const char *line, size_t size, double step)
{
    struct pt_error unused;
    cJSON *record = line[size - 1] == '\n' ? json_parse(line, size, HISTORY_NAME, &unused) : NULL;
    bool is_before = record != NULL && !(cJSON_GetNumberValue(json_member(record, "step")) >= step);

    cJSON_Delete(record);
    return is_before;
}

/* The bytes of whole lines before the first whose step is this one or later; or -1. */
static int64_t measure_history(const char *path, double step, struct pt_error *err)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    int64_t kept = 0;
    ssize_t size;

    if (file == NULL)
        return errno == ENOENT ? 0 : pt_fail_errno(err, "cannot open %s", path);

    while ((size = getline(&line, &capacity, file)) > 0 && comes_before(line, (size_t)size, step))
        kept += size;
    if (size < 0 && !feof(file))
        kept = pt_fail_errno(err, "cannot read %s", path);

    free(line);
    fclose(file);
    return kept;
}

static int continue_history(struct progress_feed *feed, double step, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" HISTORY_NAME, feed->job->output) < 0)
        return -1;

    output_destroy(feed->history);

    int64_t kept_bytes = measure_history(path, step, err);

    feed->history = kept_bytes < 0 ? NULL : output_take_over(path, kept_bytes, err);
    return feed->history == NULL ? -1 : 0;
}

/* An attempt's first step shows where the program has resumed. What lies beyond is done again. */
static int keep(struct progress_feed *feed, const cJSON *record, struct pt_error *err)
{
    bool resumes = !feed->has_step && cJSON_IsNumber(json_member(record, "step"));
    struct buffer text = {0};

    if ((resumes || feed->history == NULL) &&
        continue_history(feed, resumes ? (double)feed->step : INFINITY, err) < 0)
        return -1;

    feed->has_step |= resumes;
    json_print(&text, record, JSON_ONE_LINE);

    int result = buffer_check(&text, err);

    if (result == 0)
        result = output_print(feed->history, err, "%s\n", text.data);

    buffer_free(&text);
    return result;
}

/* The length of what Python's json prints for a number that is not finite, if text starts so. */
static size_t measure_not_finite(const char *text)
{
    static const char *const spellings[] = {"NaN", "Infinity", "-Infinity"};

    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (text_starts_with(text, spellings[i]))
            return strlen(spellings[i]);
    return 0;
}

/* A loss that diverges is just when its line is wanted, so those become null. */
static cJSON *parse_line(const struct buffer *line, struct pt_error *err)
{
    struct buffer strict = {0};
    bool in_string = false;
    bool escaped = false;

    for (size_t at = 0; at < line->size;) {
        size_t length = in_string ? 0 : measure_not_finite(line->data + at);
        char byte = line->data[at];

        buffer_append(&strict, length > 0 ? "null" : &byte, length > 0 ? strlen("null") : 1);
        at += length > 0 ? length : 1;
        in_string ^= byte == '"' && !escaped;
        escaped = byte == '\\' && !escaped;
    }

    cJSON *record = json_parse(buffer_text(&strict), strict.size, "JSON", err);

    buffer_free(&strict);
    return record;
}

static int read_count(const cJSON *record, const char *key, int64_t *count, struct pt_error *err)
{
    const cJSON *member = json_member(record, key);

    if (member == NULL || cJSON_IsNull(member))
        return 0;
    return json_to_integer(member, 0, LARGEST_STEP, count, err) < 0 ? pt_wrap(err, "%s", key) : 0;
}

/* Returns the line's object, or NULL with what is wrong with it. */
static cJSON *understand_line(struct progress_feed *feed, struct pt_error *mistake)
{
    if (feed->line.size > LONGEST_LINE_BYTES) {
        pt_reject(mistake, "it is longer than %d bytes", LONGEST_LINE_BYTES);
        return NULL;
    }

    cJSON *record = parse_line(&feed->line, mistake);

    if (cJSON_IsObject(record) && read_count(record, "step", &feed->step, mistake) == 0 &&
        read_count(record, "steps", &feed->steps, mistake) == 0)
        return record;

    if (record != NULL && !cJSON_IsObject(record))
        pt_reject(mistake, "it is not an object");
    cJSON_Delete(record);
    return NULL;
}

static void warn_once(struct progress_feed *feed, const struct pt_error *mistake)
{
    if (!feed->has_warned)
        reporter_warn(feed->job->reporter,
                      "line %" PRId64 " of $PTFLOW_PROGRESS is passed over, as others like it will "
                      "be: %s; write one object to a line, such as {\"step\": 1, \"loss\": 0.5}",
                      feed->line_number, mistake->text);
    feed->has_warned = true;
}

static int hear_line(struct progress_feed *feed, struct pt_error *err)
{
    struct reporter *reporter = feed->job->reporter;
    struct pt_error mistake;
    cJSON *record = understand_line(feed, &mistake);
    const cJSON *loss = json_member(record, "loss");

    if (record == NULL) {
        warn_once(feed, &mistake);
        return 0;
    }

    reporter_progress(reporter, feed->step, feed->steps, "steps");
    if (loss != NULL)
        reporter_loss(reporter, cJSON_GetNumberValue(loss));

    int result = feed->job->rank == 0 ? keep(feed, record, err) : 0;

    cJSON_Delete(record);
    return result;
}

static int end_line(struct progress_feed *feed, struct pt_error *err)
{
    bool is_blank = strspn(buffer_text(&feed->line), " \t\r") == feed->line.size;
    int result = buffer_check(&feed->line, err);

    feed->line_number++;
    if (result == 0 && !is_blank)
        result = hear_line(feed, err);

    buffer_truncate(&feed->line, 0);
    return result;
}

int progress_feed_read(struct progress_feed *feed, struct pt_error *err)
{
    char block[BLOCK_BYTES];
    ssize_t size = read(feed->reading, block, sizeof block);

    if (size <= 0)
        return 0;

    reporter_bytes_moved(feed->job->reporter, size);
    for (ssize_t at = 0; at < size; at++) {
        if (block[at] == '\n' && end_line(feed, err) < 0)
            return -1;
        if (block[at] != '\n' && feed->line.size <= LONGEST_LINE_BYTES)
            buffer_append(&feed->line, &block[at], 1);
    }

    if (feed->history != NULL && output_flush(feed->history, err) < 0)
        return -1;
    return 1;
}

int progress_feed_finish(struct progress_feed *feed, struct pt_error *err)
{
    int result = 1;

    while (result > 0)
        result = progress_feed_read(feed, err);

    if (result < 0 || end_line(feed, err) < 0)
        return -1;
    return feed->history == NULL ? 0 : output_finish(feed->history, err);
}
