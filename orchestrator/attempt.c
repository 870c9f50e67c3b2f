#include "orchestrator/attempt.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

int attempt_reserve(struct attempt *attempt, int ranks, struct pt_error *err)
{
    if (attempt->ranks != NULL && ranks <= attempt->rank_capacity)
        return 0;

    struct rank_state *room = memory_allocate((size_t)ranks, sizeof *room, err);

    if (room == NULL)
        return -1;

    if (attempt->ranks != NULL)
        memcpy(room, attempt->ranks, (size_t)attempt->rank_capacity * sizeof *room);
    free(attempt->ranks);
    attempt->ranks = room;
    attempt->rank_capacity = ranks;
    return 0;
}

void attempt_begin(struct attempt *attempt, bool scheduled, double now_s)
{
    *attempt = (struct attempt){
        .number = attempt->number + 1,
        .cores = attempt->cores,
        .gpus = attempt->gpus,
        .machine_gpus = attempt->machine_gpus,
        .ranks = attempt->ranks,
        .least_ranks = attempt->least_ranks,
        .most_ranks = attempt->most_ranks,
        .rank_count = attempt->most_ranks,
        .rank_capacity = attempt->rank_capacity,
        .booking = {.exists = scheduled, .queued = scheduled},
        .advanced_s = now_s,
        .saved_step = -1,
    };
    for (int i = 0; i < attempt->rank_count; i++)
        attempt->ranks[i] = (struct rank_state){.heard_s = now_s, .saved_step = -1};
}

/* Once we or a scheduler have ended the ranks, their deaths are no news. What rules out a retry
 * always is. */
static bool is_news(const struct attempt *attempt, enum pt_error_kind kind)
{
    if (kind == PT_LASTING)
        return attempt->fault.kind == PT_FAULT;
    if (kind == PT_FAULT && attempt->booking.cause != RELEASE_NONE)
        return false;
    return !attempt->fault.happened && !attempt->killed;
}

void attempt_blame(struct attempt *attempt, int rank, enum pt_error_kind kind, const char *format,
                   ...)
{
    struct fault *fault = &attempt->fault;
    va_list arguments;

    if (!is_news(attempt, kind))
        return;

    *fault = (struct fault){.happened = true, .kind = kind, .rank = rank};
    va_start(arguments, format);
    vsnprintf(fault->text, sizeof fault->text, format, arguments);
    va_end(arguments);
}

static void blame_exit(struct attempt *attempt, int rank, int status, int signal)
{
    if (signal != 0)
        attempt_blame(attempt, rank, PT_FAULT, "killed by signal %d (%s)", signal,
                      strsignal(signal));
    else if (status != 0)
        attempt_blame(attempt, rank, PT_FAULT, "exited with status %d", status);
    else
        attempt_blame(attempt, rank, PT_FAULT, "exited without a final report");
}

/* Ranks save the same steps in order, but one may be a whole save ahead of another. */
static void hear_saved(struct attempt *attempt, struct rank_state *rank, int64_t step)
{
    rank->saved_step = step;
    for (int i = 0; i < attempt->rank_count; i++)
        if (attempt->ranks[i].saved_step < step)
            return;
    attempt->saved_step = step;
}

/* Cuts off what does not fit. */
#define COPY_TEXT(to, from) snprintf(to, sizeof(to), "%.*s", (int)sizeof(to) - 1, from)

static void leave_queue(struct attempt *attempt, double now_s)
{
    if (!attempt->booking.queued)
        return;

    attempt->booking.queued = false;
    if (attempt->booking.granted_s == 0)
        attempt->booking.granted_s = now_s;

    /* Neither the hang time-out nor the grace period runs in a queue. */
    attempt->advanced_s = now_s;
    attempt->asked_s = now_s;
}

/* The ranks feel the end of their job before anybody can name its cause, and may die of it. */
static void hear_released(struct attempt *attempt, const struct report *report)
{
    struct booking *booking = &attempt->booking;

    booking->cause = report->cause;
    COPY_TEXT(booking->culprit, report->host);
    COPY_TEXT(booking->last_words, report->text);
    if (report->cause != RELEASE_NONE && attempt->fault.kind == PT_FAULT)
        attempt->fault = (struct fault){0};
}

static bool hear_scheduler(struct attempt *attempt, const struct report *report, double now_s)
{
    struct booking *booking = &attempt->booking;

    if (report->job[0] != '\0')
        COPY_TEXT(booking->job, report->job);

    switch (report->kind) {
    case REPORT_QUEUED:
        COPY_TEXT(booking->reason, report->text);
        booking->queued = true;
        return true;
    case REPORT_GRANTED:
        COPY_TEXT(booking->nodes, report->text);
        leave_queue(attempt, now_s);
        return true;
    case REPORT_OFFERED:
        booking->offered = report->ranks;
        return true;
    case REPORT_RELEASED:
        hear_released(attempt, report);
        return true;
    default:
        return false;
    }
}

/* The first rank to start says how many a scheduler has granted. */
static void hear_rank_count(struct attempt *attempt, int ranks)
{
    if (ranks < attempt->least_ranks || ranks > attempt->most_ranks)
        attempt_blame(attempt, BLAME_LAUNCHER, PT_LASTING,
                      "it started %d ranks when asked for %d to %d; check the flags in the stage's "
                      "resources",
                      ranks, attempt->least_ranks, attempt->most_ranks);
    else if (ranks != attempt->rank_count && attempt_count_started(attempt) == 0)
        attempt->rank_count = ranks;
}

static bool hear_rank(struct attempt *attempt, const struct report *report, double now_s)
{
    struct rank_state *rank = &attempt->ranks[report->rank];
    bool advanced = true;

    switch (report->kind) {
    case REPORT_STARTED:
        memcpy(rank->host, report->host, sizeof rank->host);
        rank->pid = report->pid;
        break;
    case REPORT_BEAT:
        advanced = progress_advanced(&rank->progress, &report->progress);
        rank->progress = report->progress;
        if (attempt->counted_s == 0 && report->progress.unit[0] != '\0') {
            attempt->counted_s = now_s;
            advanced = true;
        }
        break;
    case REPORT_SAVED:
        hear_saved(attempt, rank, report->step);
        break;
    case REPORT_RESUMED:
        break;
    case REPORT_NOTICE:
    case REPORT_WARNING:
        advanced = false;
        break;
    case REPORT_DONE:
        rank->outcome = RANK_DONE;
        break;
    case REPORT_LEFT:
        rank->outcome = RANK_LEFT;
        break;
    case REPORT_FAILED:
        attempt_blame(attempt, report->rank, PT_FAULT, "%s", report->text);
        break;
    case REPORT_REJECTED:
        attempt_blame(attempt, report->rank, PT_BAD_INPUT, "%s", report->text);
        break;
    case REPORT_GAVE_UP:
        attempt_blame(attempt, report->rank, PT_LASTING, "%s", report->text);
        break;
    case REPORT_EXITED:
        rank->exited = true;
        if (report->status != 0 || report->signal != 0 || rank->outcome == RANK_WORKING)
            blame_exit(attempt, report->rank, report->status, report->signal);
        break;
    default:
        return false;
    }

    rank->heard_s = now_s;
    if (advanced)
        attempt->advanced_s = now_s;
    return true;
}

bool attempt_hear(struct attempt *attempt, const struct report *report, double now_s)
{
    if (report->attempt != attempt->number)
        return false;
    if (report->rank == REPORT_NO_RANK)
        return attempt->booking.exists && hear_scheduler(attempt, report, now_s);

    /* Ranks may be quicker than the news of their grant. */
    if (report->kind == REPORT_STARTED && attempt->booking.exists) {
        leave_queue(attempt, now_s);
        hear_rank_count(attempt, report->ranks);
    }
    return report->rank >= 0 && report->rank < attempt->rank_count &&
           hear_rank(attempt, report, now_s);
}

int attempt_count_started(const struct attempt *attempt)
{
    int count = 0;

    for (int i = 0; i < attempt->rank_count; i++)
        count += attempt->ranks[i].pid != 0;
    return count;
}

int attempt_count(const struct attempt *attempt, enum rank_outcome outcome)
{
    int count = 0;

    for (int i = 0; i < attempt->rank_count; i++)
        count += attempt->ranks[i].outcome == outcome;
    return count;
}

void attempt_end(struct attempt *attempt, int status, int signal)
{
    /* The request to leave kills a launcher that is just starting, and nothing is lost by that. */
    if (attempt->asked_to_leave && attempt_count_started(attempt) == 0)
        return;

    if (attempt_count(attempt, RANK_WORKING) == 0)
        return;

    if (attempt->booking.last_words[0] != '\0')
        attempt_blame(attempt, BLAME_LAUNCHER, PT_FAULT, "%s", attempt->booking.last_words);
    else
        blame_exit(attempt, BLAME_LAUNCHER, status, signal);
}

bool attempt_awaits_scheduler(const struct attempt *attempt)
{
    return attempt->booking.exists &&
           (attempt->booking.queued || attempt_count_started(attempt) == 0 ||
            attempt_count(attempt, RANK_WORKING) == 0);
}

bool attempt_is_suspended(const struct attempt *attempt)
{
    return attempt->booking.queued && attempt_count_started(attempt) > 0 &&
           attempt_count(attempt, RANK_WORKING) > 0;
}

bool attempt_has_succeeded(const struct attempt *attempt)
{
    return !attempt->fault.happened && (!attempt->killed || attempt->booking.given_up) &&
           attempt_count(attempt, RANK_DONE) == attempt->rank_count;
}

const char *attempt_culprit(const struct attempt *attempt)
{
    const struct fault *fault = &attempt->fault;

    if (!fault->happened)
        return attempt->booking.cause == RELEASE_NODE_LOST ? attempt->booking.culprit : "";

    /* The rank that complains first may only have lost its peer. */
    if (attempt->booking.culprit[0] != '\0' || fault->rank < 0 ||
        fault->rank >= attempt->rank_count)
        return attempt->booking.culprit;
    return attempt->ranks[fault->rank].host;
}
