#include "worker/train/board.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/fence.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/number.h"
#include "base/text.h"
#include "worker/train/tfevents.h"

/* Between these is a stamp of fixed width: the microseconds since 1970. */
#define NAME_START "events.out.tfevents."
#define NAME_END ".ptflow"
#define STAMP_DIGITS 16

#define PICTURE_GROUP "pictures/"
#define FLUSH_INTERVAL_S 1.0
#define FLUSH_BYTES (1 << 20)

/* What a series' tags start with. */
static const char *const groups[BOARD_SERIES_COUNT] = {
    [BOARD_STEPS] = "",
    [BOARD_VALIDATIONS] = "validation/",
    [BOARD_PICTURES] = PICTURE_GROUP,
};

/* ---- Going back ---- */

struct forerunners {
    const char *folder;
    int64_t newest_stamp; /* 0 without a file */
};

/* Zero for a file that is not ours. */
static int64_t stamp_of(const char *name)
{
    if (!text_starts_with(name, NAME_START))
        return 0;

    const char *digits = name + strlen(NAME_START);

    if (strspn(digits, "0123456789") != STAMP_DIGITS ||
        strcmp(digits + STAMP_DIGITS, NAME_END) != 0)
        return 0;
    return strtoll(digits, NULL, 10);
}

static int locate(char path[PATH_MAX], const char *folder, int64_t stamp, struct pt_error *err)
{
    return path_format(path, err, "%s/" NAME_START "%0*" PRId64 NAME_END, folder, STAMP_DIGITS,
                       stamp);
}

static int note_file(void *context, const char *name, struct pt_error *err)
{
    struct forerunners *old = context;

    (void)err;
    old->newest_stamp = larger(old->newest_stamp, stamp_of(name));
    return 0;
}

/* An empty file takes its place, so a rank that still has it open writes to one without a name. */
static int empty_if_old(void *context, const char *name, struct pt_error *err)
{
    const struct forerunners *old = context;
    int64_t stamp = stamp_of(name);
    char path[PATH_MAX];
    struct stat status;

    if (stamp == 0 || stamp > old->newest_stamp)
        return 0;
    if (locate(path, old->folder, stamp, err) < 0)
        return -1;
    return stat(path, &status) == 0 && status.st_size == 0 ? 0 : output_save(path, "", 0, err);
}

struct copying {
    int64_t step;
    int64_t *last_steps;
    struct output *copy;
    struct buffer unread; /* the start of a record that the next block continues */
    bool met_damage;
};

static enum board_series series_of(const struct tfevents_record *record)
{
    for (enum board_series series = BOARD_VALIDATIONS; series < BOARD_SERIES_COUNT; series++) {
        size_t size = strlen(groups[series]);

        if (record->tag_size >= size && memcmp(record->tag, groups[series], size) == 0)
            return series;
    }
    return BOARD_STEPS;
}

static bool keeps(struct copying *copying, const struct tfevents_record *record)
{
    if (record->tag == NULL)
        return false;

    enum board_series series = series_of(record);

    if (record->step > (series == BOARD_STEPS ? copying->step : copying->step - 1))
        return false;

    copying->last_steps[series] = record->step;
    return true;
}

static int copy_block(void *context, const void *data, size_t size, struct pt_error *err)
{
    struct copying *copying = context;
    struct buffer *unread = &copying->unread;
    struct tfevents_record record;
    int64_t record_size;
    size_t done = 0;

    if (copying->met_damage || size == 0)
        return 0;

    buffer_append(unread, data, size);
    if (buffer_check(unread, err) < 0)
        return -1;

    while ((record_size = tfevents_read(unread->data + done, unread->size - done, &record)) > 0) {
        if (keeps(copying, &record) &&
            output_write(copying->copy, unread->data + done, (size_t)record_size, err) < 0)
            return -1;
        done += (size_t)record_size;
    }

    copying->met_damage = record_size < 0;
    memmove(unread->data, unread->data + done, unread->size - done);
    buffer_truncate(unread, unread->size - done);
    return 0;
}

static int copy_newest(const struct forerunners *old, struct copying *copying, struct pt_error *err)
{
    char path[PATH_MAX];

    if (old->newest_stamp == 0)
        return 0;
    if (locate(path, old->folder, old->newest_stamp, err) < 0)
        return -1;
    return file_visit(path, copy_block, copying, err);
}

static int write_header(struct output *file, struct pt_error *err)
{
    struct buffer header = {0};

    tfevents_append_header(&header, machine_date_s());

    int status = buffer_check(&header, err);

    if (status == 0)
        status = output_write(file, header.data, header.size, err);
    buffer_free(&header);
    return status;
}

/* The file appears whole, so the newest one always has all that its forerunners had. */
static int open_successor(struct board *board, const struct forerunners *old, const char *path,
                          int64_t step, struct pt_error *err)
{
    struct copying copying = {step, board->last_steps, .copy = output_create(path, err)};

    if (copying.copy != NULL && write_header(copying.copy, err) == 0 &&
        copy_newest(old, &copying, err) == 0 && output_finish(copying.copy, err) == 0)
        board->file = output_continue(path, output_size(copying.copy), err);

    output_destroy(copying.copy);
    buffer_free(&copying.unread);
    return board->file != NULL ? 0 : -1;
}

int board_rewind(struct board *board, const char *folder, int64_t step, struct pt_error *err)
{
    struct forerunners old = {.folder = folder};
    char path[PATH_MAX];

    board_close(board);
    if (folder_visit(folder, note_file, &old, err) < 0)
        return -1;

    /* Readers go by the order of names, and this machine's clock may be behind the last one's. */
    int64_t stamp = larger((int64_t)(1e6 * machine_date_s()), old.newest_stamp + 1);

    if (locate(path, folder, stamp, err) < 0 || open_successor(board, &old, path, step, err) < 0)
        return -1;
    return folder_visit(folder, empty_if_old, &old, err);
}

/* ---- Going on ---- */

/* False for a string. */
static bool read_value(const char *text, float *value)
{
    switch (text[0]) {
    case '"':
        return false;
    case 'n':
        *value = NAN;
        return true;
    case 't':
    case 'f':
        *value = text[0] == 't' ? 1.0F : 0.0F;
        return true;
    default:
        *value = (float)strtod(text, NULL);
        return true;
    }
}

/* The values come from the text, so they are rounded as the journal's are. A tree of JSON would
 * cost a tiny model some percent of its step. */
static void add_members(struct buffer *summary, const char *group, const char *members)
{
    while ((members = strstr(members, ",\"")) != NULL) {
        const char *name = members + 2;
        float value;

        members = strstr(name, "\":");
        if (members == NULL)
            return;
        if (read_value(members + 2, &value))
            tfevents_add_scalar(summary, group, name, (size_t)(members - name), value);
    }
}

static int record_summary(struct board *board, enum board_series series, int64_t step,
                          struct pt_error *err)
{
    if (buffer_check(&board->summary, err) < 0)
        return -1;

    tfevents_append_summary(&board->pending, machine_date_s(), step, &board->summary);
    buffer_truncate(&board->summary, 0);
    board->last_steps[series] = step;
    return buffer_check(&board->pending, err);
}

int board_add_line(struct board *board, enum board_series series, const char *line,
                   struct pt_error *err)
{
    int64_t step = strtoll(strchr(line, ':') + 1, NULL, 10);

    if (step <= board->last_steps[series])
        return 0;

    add_members(&board->summary, groups[series], line);
    if (record_summary(board, series, step, err) < 0)
        return -1;

    bool is_due = board->pending.size >= FLUSH_BYTES ||
                  machine_time_s() - board->flushed_s >= FLUSH_INTERVAL_S;

    return is_due ? board_flush(board, err) : 0;
}

int board_add_picture(struct board *board, int64_t step, const struct image *picture,
                      const struct buffer *png, struct pt_error *err)
{
    tfevents_add_picture(&board->summary, PICTURE_GROUP "samples", picture, png);
    if (record_summary(board, BOARD_PICTURES, step, err) < 0 || board_flush(board, err) < 0)
        return -1;
    return output_sync(board->file, err);
}

/* A watching TensorBoard may still have a replaced rank's file open, and would drop the
 * successor's steps on finding older ones there. Hence the look at the fence. */
int board_flush(struct board *board, struct pt_error *err)
{
    struct buffer *pending = &board->pending;

    if (pending->size == 0)
        return 0;
    if (buffer_check(pending, err) < 0 || fence_check(err) < 0 ||
        output_write(board->file, pending->data, pending->size, err) < 0)
        return -1;

    buffer_truncate(pending, 0);
    board->flushed_s = machine_time_s();
    return output_flush(board->file, err);
}

int board_finish(struct board *board, struct pt_error *err)
{
    return board_flush(board, err) < 0 ? -1 : output_finish(board->file, err);
}

void board_close(struct board *board)
{
    struct pt_error ignored;

    board_flush(board, &ignored);
    output_destroy(board->file);
    buffer_free(&board->summary);
    buffer_free(&board->pending);
    *board = (struct board){0};
}
