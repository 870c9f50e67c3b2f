#include "base/report.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TAG "@ptflow/1 "
#define GAP " [...] "

static const char *const kind_names[] = {
    [REPORT_STARTED] = "started",
    [REPORT_BEAT] = "beat",
    [REPORT_RESUMED] = "resumed",
    [REPORT_SAVED] = "saved",
    [REPORT_NOTICE] = "notice",
    [REPORT_WARNING] = "warning",
    [REPORT_DONE] = "done",
    [REPORT_LEFT] = "left",
    [REPORT_FAILED] = "failed",
    [REPORT_REJECTED] = "rejected",
    [REPORT_GAVE_UP] = "gave_up",
    [REPORT_EXITED] = "exited",
    [REPORT_QUEUED] = "queued",
    [REPORT_GRANTED] = "granted",
    [REPORT_OFFERED] = "offered",
    [REPORT_RELEASED] = "released",
    NULL,
};

static const char *const cause_names[] = {
    [RELEASE_NONE] = "none",
    [RELEASE_PREEMPTED] = "preempted",
    [RELEASE_TIMED_OUT] = "timed_out",
    [RELEASE_NODE_LOST] = "node_lost",
    [RELEASE_CANCELLED] = "cancelled",
    [RELEASE_REFUSED] = "refused",
    NULL,
};

static const struct record_field progress_fields[] = {
    {RECORD_FIELD(struct progress, phase, RECORD_TEXT)},
    {RECORD_FIELD(struct progress, done, RECORD_INT64)},
    {RECORD_FIELD(struct progress, total, RECORD_INT64)},
    {RECORD_FIELD(struct progress, unit, RECORD_TEXT)},
    {RECORD_FIELD(struct progress, loss, RECORD_REAL)},
    {RECORD_FIELD(struct progress, bytes, RECORD_INT64)},
    {RECORD_FIELD(struct progress, collectives, RECORD_INT64)},
    {RECORD_FIELD(struct progress, subgroup_collectives, RECORD_INT64)},
    {0},
};

const struct record_field report_fields[] = {
    {RECORD_FIELD(struct report, kind, RECORD_NAME), .names = kind_names, .required = true},
    {RECORD_FIELD(struct report, attempt, RECORD_INT), .required = true},
    {RECORD_FIELD(struct report, rank, RECORD_INT), .required = true},
    {RECORD_FIELD(struct report, host, RECORD_TEXT)},
    {RECORD_FIELD(struct report, pid, RECORD_INT)},
    {RECORD_FIELD(struct report, ranks, RECORD_INT)},
    {RECORD_FIELD(struct report, progress, RECORD_NESTED), .fields = progress_fields},
    {RECORD_FIELD(struct report, step, RECORD_INT64)},
    {RECORD_FIELD(struct report, discarded, RECORD_INT64)},
    {RECORD_FIELD(struct report, text, RECORD_TEXT)},
    {RECORD_FIELD(struct report, status, RECORD_INT)},
    {RECORD_FIELD(struct report, signal, RECORD_INT)},
    {RECORD_FIELD(struct report, job, RECORD_TEXT)},
    {RECORD_FIELD(struct report, cause, RECORD_NAME), .names = cause_names},
    {0},
};

static bool is_inside_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* Keeps up to `keep` bytes at each end of text. */
static void drop_middle(struct report *shortened, const char *text, size_t keep)
{
    const char *tail = text + strlen(text) - keep;
    size_t head = keep;

    while (head > 0 && is_inside_character(text[head]))
        head--;
    while (is_inside_character(*tail))
        tail++;
    snprintf(shortened->text, sizeof shortened->text, "%.*s" GAP "%s", (int)head, text, tail);
}

void report_format(struct buffer *out, const struct report *report)
{
    struct report shortened = *report;
    size_t start = out->size;
    size_t keep = strlen(report->text) / 2;

    /* Escapes make the printed length hard to foresee, so try until it fits. */
    for (;;) {
        buffer_print(out, TAG);
        record_print(out, report_fields, &shortened);
        if (out->size - start < REPORT_LINE_BYTES || keep == 0)
            return;

        keep = keep * 15 / 16;
        drop_middle(&shortened, report->text, keep);
        buffer_truncate(out, start);
    }
}

int report_send(int descriptor, const struct report *report, struct pt_error *err)
{
    struct buffer line = {0};

    report_format(&line, report);

    int result = buffer_check(&line, err);

    if (result == 0 &&
        TEMP_FAILURE_RETRY(write(descriptor, line.data, line.size)) != (ssize_t)line.size)
        result = pt_fail_errno(err, "cannot report to the orchestrator");

    buffer_free(&line);
    return result;
}

bool report_parse(const char *line, size_t size, struct report *report)
{
    const size_t tag_size = strlen(TAG);
    struct pt_error ignored;

    *report = (struct report){0};
    if (size < tag_size || memcmp(line, TAG, tag_size) != 0)
        return false;
    return record_parse(report_fields, line + tag_size, size - tag_size, "report", report,
                        &ignored) == 0;
}

bool progress_advanced(const struct progress *before, const struct progress *after)
{
    return before->done != after->done || before->total != after->total ||
           before->bytes != after->bytes || before->collectives != after->collectives ||
           before->subgroup_collectives != after->subgroup_collectives ||
           strcmp(before->phase, after->phase) != 0;
}
