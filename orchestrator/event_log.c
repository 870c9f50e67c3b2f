#include "orchestrator/event_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "orchestrator/line_reader.h"

#define LOG_NAME "events.jsonl"
#define LOG_FORMAT "ptflow events"
#define BEATS_NAME ".beats.jsonl"
#define LOGGED_BEAT_S 10.0

/* How the first line of each submit starts. */
#define SUBMIT_MARK "{\"type\":\"submitted\""

/* One for each live attempt that has sent a beat. */
struct held_beat {
    struct event event;
    bool logged;
    double logged_s;
};

struct event_log {
    struct output *output;
    char beats_path[PATH_MAX];
    char draft_path[PATH_MAX]; /* of the beats */
    struct buffer held;        /* of struct held_beat */
    bool held_changed;
};

/* Reads to the end, and gives the place where the latest submit starts. */
static int skim(struct line_reader *reader, struct line_place *latest, struct pt_error *err)
{
    *latest = reader->next;

    for (;;) {
        struct line_place start = reader->next;
        int found = line_reader_next(reader, err);

        if (found <= 0)
            return found;
        if (text_starts_with(reader->line, SUBMIT_MARK))
            *latest = start;
    }
}

static int open_files(struct event_log *log, const char *run, struct pt_error *err)
{
    char path[PATH_MAX];
    struct line_reader reader;
    struct line_place latest;

    if (path_format(path, err, "%s/" LOG_NAME, run) < 0 ||
        path_format(log->beats_path, err, "%s/" BEATS_NAME, run) < 0 ||
        path_format(log->draft_path, err, "%s.new", log->beats_path) < 0)
        return -1;

    /* A submit that was killed may have left either. */
    if (path_remove(log->beats_path, err) < 0 || path_remove(log->draft_path, err) < 0)
        return -1;

    if (line_reader_open(&reader, path, err) == 0 && skim(&reader, &latest, err) == 0)
        log->output = output_continue(path, reader.next.offset, err);

    line_reader_close(&reader);
    return log->output == NULL ? -1 : 0;
}

struct event_log *event_log_create(const char *run, struct pt_error *err)
{
    struct event_log *log = memory_allocate(1, sizeof *log, err);

    if (log != NULL && open_files(log, run, err) < 0) {
        free(log);
        return NULL;
    }
    return log;
}

void event_log_destroy(struct event_log *log)
{
    if (log == NULL)
        return;

    remove(log->beats_path);
    remove(log->draft_path);
    output_destroy(log->output);
    buffer_free(&log->held);
    free(log);
}

static int write_event(struct event_log *log, const struct event *event, struct pt_error *err)
{
    struct buffer line = {0};

    record_print(&line, event_fields, event);

    int result = buffer_check(&line, err);

    if (result == 0)
        result = output_write(log->output, line.data, line.size, err);

    buffer_free(&line);
    return result;
}

static struct held_beat *find_held(const struct event_log *log, const char *stage)
{
    struct held_beat *beats = (struct held_beat *)log->held.data;

    for (size_t i = 0; i < log->held.size / sizeof *beats; i++)
        if (strcmp(beats[i].event.stage, stage) == 0)
            return &beats[i];
    return NULL;
}

static void drop_held(struct event_log *log, struct held_beat *beat)
{
    size_t rest = log->held.size - sizeof *beat;

    memmove(beat, log->held.data + rest, sizeof *beat);
    buffer_truncate(&log->held, rest);
}

static int write_held(struct event_log *log, struct held_beat *beat, struct pt_error *err)
{
    if (beat == NULL || beat->logged)
        return 0;

    beat->logged = true;
    beat->logged_s = beat->event.time_s;
    return write_event(log, &beat->event, err);
}

static int hold_beat(struct event_log *log, const struct event *event, struct pt_error *err)
{
    struct held_beat *beat = find_held(log, event->stage);

    if (beat == NULL) {
        beat = buffer_extend(&log->held, sizeof *beat);
        if (beat == NULL)
            return buffer_check(&log->held, err);
        beat->logged_s = -LOGGED_BEAT_S;
    }

    beat->event = *event;
    beat->logged = false;
    log->held_changed = true;
    return event->time_s - beat->logged_s >= LOGGED_BEAT_S ? write_held(log, beat, err) : 0;
}

int event_log_append(struct event_log *log, const struct event *event, struct pt_error *err)
{
    if (event_is_beat(event))
        return event->report.rank == 0 ? hold_beat(log, event, err) : 0;

    struct held_beat *beat = find_held(log, event->stage);

    if (write_held(log, beat, err) < 0)
        return -1;
    if (beat != NULL && event->type == EVENT_EXITED)
        drop_held(log, beat);
    return write_event(log, event, err);
}

/* In one step, but without output_save's wait for the disk: a crash makes the file worthless. */
static int replace_beats(const struct event_log *log, const struct buffer *content,
                         struct pt_error *err)
{
    if (buffer_check(content, err) < 0 ||
        output_save_unsynced(log->draft_path, content->data, content->size, err) < 0)
        return -1;
    return path_rename_unsynced(log->draft_path, log->beats_path, err);
}

int event_log_publish(struct event_log *log, struct pt_error *err)
{
    const struct held_beat *beats = (const struct held_beat *)log->held.data;
    struct buffer lines = {0};

    if (output_publish(log->output, err) < 0)
        return -1;
    if (!log->held_changed)
        return 0;

    for (size_t i = 0; i < log->held.size / sizeof *beats; i++)
        if (!beats[i].logged)
            record_print(&lines, event_fields, &beats[i].event);

    /* Those in the file may stay, as a reader passes over a beat that the log has overtaken. */
    int result = lines.size > 0 || lines.failed ? replace_beats(log, &lines, err) : 0;

    log->held_changed = false;
    buffer_free(&lines);
    return result;
}

bool event_log_exists(const char *run, double *written_s)
{
    char path[PATH_MAX];
    struct pt_error ignored;
    struct stat status;

    if (path_format(path, &ignored, "%s/" LOG_NAME, run) < 0 || !path_exists(path) ||
        stat(path, &status) < 0)
        return false;

    *written_s = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
    return status.st_size > 0;
}

/* Looks at nothing else, since what a newer version has added would look like damage. */
static int check_version(const struct line_reader *reader, struct pt_error *err)
{
    if (!text_starts_with(reader->line, SUBMIT_MARK))
        return 0;

    struct pt_error damage;
    cJSON *event = json_parse(reader->line, reader->size - 1, "event", &damage);
    int64_t version = 0;

    json_get_integer(json_member(event, "run"), "version", 1, INT_MAX, &version, &damage);
    cJSON_Delete(event);

    if (pt_check_version(LOG_FORMAT, version, EVENT_LOG_VERSION, err) < 0)
        return pt_wrap(err, "%s", reader->path);
    return 0;
}

/* Leaves the reader before the first line of the latest submit. */
static int open_latest_submit(struct line_reader *reader, const char *path, struct pt_error *err)
{
    struct line_place latest;

    if (line_reader_open(reader, path, err) < 0 || skim(reader, &latest, err) < 0 ||
        line_reader_go_back(reader, latest, err) < 0)
        return -1;

    int found = line_reader_next(reader, err);

    if (found < 0 || (found > 0 && check_version(reader, err) < 0))
        return -1;
    return line_reader_go_back(reader, latest, err);
}

int event_log_check_version(const char *run, struct pt_error *err)
{
    char path[PATH_MAX];
    struct line_reader reader;

    if (path_format(path, err, "%s/" LOG_NAME, run) < 0)
        return -1;

    bool is_too_new = open_latest_submit(&reader, path, err) < 0 && err->kind == PT_TOO_NEW;

    line_reader_close(&reader);
    return is_too_new ? -1 : 0;
}

static int replay_line(const char *line, size_t size, struct run_state *state, struct pt_error *err)
{
    struct event event = {0};
    struct buffer actions = {0};

    if (record_parse(event_fields, line, size, "event", &event, err) < 0)
        return -1;

    const struct stage_state *stage = state_find(state, event.stage);

    /* The log may have overtaken the file of beats. */
    if (event_is_beat(&event) && stage != NULL && stage->attempt.rank_count > 0 &&
        event.time_s < stage->attempt.ranks[0].heard_s)
        return 0;

    int result = state_apply(state, &event, &actions, err);

    buffer_free(&actions);
    return result;
}

static int replay_rest(struct line_reader *reader, struct run_state *state, struct pt_error *err)
{
    int found;

    while ((found = line_reader_next(reader, err)) > 0)
        if (replay_line(reader->line, reader->size - 1, state, err) < 0)
            return pt_reject(err, "%s:%ld: %s; submit the run again to start a fresh record",
                             reader->path, reader->next.lines, err->text);
    return found;
}

static int replay_file(const char *run, const char *name, struct run_state *state,
                       struct pt_error *err)
{
    char path[PATH_MAX];
    struct line_reader reader;

    if (path_format(path, err, "%s/%s", run, name) < 0)
        return -1;

    int result = open_latest_submit(&reader, path, err) < 0 ? -1 : replay_rest(&reader, state, err);

    line_reader_close(&reader);
    return result;
}

int event_log_replay(const char *run, struct run_state *state, struct pt_error *err)
{
    if (replay_file(run, LOG_NAME, state, err) < 0)
        return -1;

    struct pt_error ignored;

    /* The beats only freshen the progress, so damage there costs nothing else. */
    replay_file(run, BEATS_NAME, state, &ignored);
    return 0;
}

int event_log_visit(const char *run, event_visitor *visit, void *context, struct pt_error *err)
{
    char path[PATH_MAX];
    struct line_reader reader;

    if (path_format(path, err, "%s/" LOG_NAME, run) < 0)
        return -1;

    int result = line_reader_open(&reader, path, err);

    while (result == 0 && (result = line_reader_next(&reader, err)) > 0) {
        struct event event = {0};
        struct pt_error ignored;
        int parsed = record_parse(event_fields, reader.line, reader.size, path, &event, &ignored);

        result = parsed < 0 ? 0 : visit(context, &event, err);
    }

    line_reader_close(&reader);
    return result;
}
