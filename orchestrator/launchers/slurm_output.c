#include "orchestrator/launchers/slurm_output.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

#define ERROR_PREFIX "srun: error: "
#define EXIT_PREFIX "Exited with exit code "

static int open_stream(struct slurm_stream *stream, struct pt_error *err)
{
    if (pipe2(stream->ends, O_CLOEXEC) < 0 || fcntl(stream->ends[0], F_SETFL, O_NONBLOCK) < 0)
        return pt_fail_errno(err, "cannot create a pipe for srun");
    return 0;
}

int slurm_output_open(struct slurm_output *output, int attempt, struct pt_error *err)
{
    output->attempt = attempt;
    return open_stream(&output->reports, err) < 0 ? -1 : open_stream(&output->remarks, err);
}

/* This fails only when the orchestrator is gone, of which the supervisor learns by a signal. */
static void send_report(const struct report *report)
{
    struct pt_error ignored;

    report_send(STDOUT_FILENO, report, &ignored);
}

void slurm_output_tell(const struct slurm_output *output, struct report report)
{
    report.attempt = output->attempt;
    report.rank = REPORT_NO_RANK;
    send_report(&report);
}

/* False when there was nothing to read. */
static bool read_lines(struct slurm_output *output, struct slurm_stream *stream, line_visitor *hear)
{
    size_t capacity;
    char *room = line_cutter_room(&stream->lines, &capacity);
    ssize_t size = read(stream->ends[0], room, capacity);

    if (size > 0)
        line_cutter_take(&stream->lines, (size_t)size, hear, output);
    return size > 0;
}

static void hear_report(void *context, const char *line, size_t size)
{
    struct slurm_output *output = context;
    struct report report;

    dprintf(STDOUT_FILENO, "%s\n", line);
    if (!report_parse(line, size, &report))
        return;

    if (report.kind == REPORT_STARTED)
        output->ranks = report.ranks;
    output->started += report.kind == REPORT_STARTED;
    output->done += report.kind == REPORT_DONE;
    output->left += report.kind == REPORT_LEFT;
}

static void parse_ending(const char *ending, struct report *death)
{
    death->kind = REPORT_EXITED;
    if (text_starts_with(ending, EXIT_PREFIX)) {
        death->status = slurm_leading_count(ending + strlen(EXIT_PREFIX));
        return;
    }

    for (death->signal = 1; death->signal < SIGRTMIN; death->signal++)
        if (text_starts_with(ending, strsignal(death->signal)))
            return;

    death->kind = REPORT_FAILED;
    death->signal = 0;
    snprintf(death->text, sizeof death->text, "Slurm says: %s", ending);
}

/* "n2: task 1: Killed", or "n2: tasks 4-7: Exited with exit code 1". */
static bool parse_death(const char *text, struct report *death)
{
    const char *tasks = strstr(text, ": task");
    const char *ending = tasks != NULL ? strstr(tasks + 1, ": ") : NULL;

    if (ending == NULL || tasks != text + strcspn(text, ": "))
        return false;

    snprintf(death->host, sizeof death->host, "%.*s", (int)(tasks - text), text);
    death->rank = slurm_leading_count(tasks + strcspn(tasks, "0123456789"));
    parse_ending(ending + 2, death);
    return true;
}

static void tell_death(struct slurm_output *output)
{
    if (output->death.host[0] == '\0' || output->death_is_told)
        return;

    output->death.attempt = output->attempt;
    output->death_is_told = true;
    send_report(&output->death);
}

static void hear_remark(void *context, const char *line, size_t size)
{
    struct slurm_output *output = context;
    const char *text = slurm_skip_prefixes(line);

    dprintf(STDERR_FILENO, "%.*s\n", (int)size, line);
    output->has_news = true;

    if (output->death.host[0] == '\0' && text_starts_with(line, ERROR_PREFIX))
        parse_death(text, &output->death);

    if (strstr(text, "execve(): ") != NULL ||
        strstr(text, "while loading shared libraries") != NULL)
        snprintf(output->unstartable, sizeof output->unstartable, "%s", text);

    if (strstr(text, "step creation") != NULL && strstr(text, "retrying") != NULL)
        output->step_waits = true;
    else
        slurm_note_complaint(&output->complaints, line);
}

bool slurm_output_all_are_done(const struct slurm_output *output)
{
    return output->ranks > 0 && output->done == output->ranks;
}

void slurm_output_read_reports(struct slurm_output *output)
{
    read_lines(output, &output->reports, hear_report);
}

void slurm_output_read_remarks(struct slurm_output *output)
{
    read_lines(output, &output->remarks, hear_remark);

    /* A rank that exits with 1 has said why, and that report may still be on its way. */
    if (output->death.status != EXIT_FAILURE)
        tell_death(output);
}

void slurm_output_drain(struct slurm_output *output)
{
    while (read_lines(output, &output->reports, hear_report) ||
           read_lines(output, &output->remarks, hear_remark))
        continue;
    tell_death(output);
}
