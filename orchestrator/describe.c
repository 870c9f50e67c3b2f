#include "orchestrator/describe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "orchestrator/schedule.h"

const char *describe_run_status(enum run_status status)
{
    static const char *const names[] = {
        [RUN_PENDING] = "pending", [RUN_RUNNING] = "running", [RUN_DONE] = "done",
        [RUN_STOPPED] = "stopped", [RUN_FAILED] = "failed",
    };

    return names[status];
}

enum stage_phase describe_apparent_phase(const struct stage_state *stage)
{
    return state_is_queued(stage) ? PHASE_WAITING : stage->phase;
}

const char *describe_stage_status(const struct stage_state *stage)
{
    static const enum run_status statuses[] = {
        [PHASE_LEFT_OUT] = RUN_PENDING,  [PHASE_BLOCKED] = RUN_PENDING,
        [PHASE_LOCKING] = RUN_PENDING,   [PHASE_WAITING] = RUN_PENDING,
        [PHASE_READY] = RUN_PENDING,     [PHASE_RUNNING] = RUN_RUNNING,
        [PHASE_COUNTING] = RUN_RUNNING,  [PHASE_RESTING] = RUN_RUNNING,
        [PHASE_FINISHING] = RUN_RUNNING, [PHASE_DONE] = RUN_DONE,
        [PHASE_STOPPED] = RUN_STOPPED,   [PHASE_FAILED] = RUN_FAILED,
    };

    return describe_run_status(statuses[describe_apparent_phase(stage)]);
}

static void append_text(struct buffer *out, const char *text)
{
    text_append_printable(out, text, strlen(text));
}

void describe_duration(struct buffer *out, double seconds)
{
    long whole = lround(fmin(seconds, 1e9));

    if (seconds < 9.95)
        buffer_print(out, "%.1f s", seconds);
    else if (whole < 60)
        buffer_print(out, "%ld s", whole);
    else if (whole < 3600)
        buffer_print(out, "%ld min %02ld s", whole / 60, whole % 60);
    else
        buffer_print(out, "%ld h %02ld min", whole / 3600, whole / 60 % 60);
}

/* Three digits of what is large. */
static void describe_amount(struct buffer *out, double amount)
{
    static const char prefixes[] = "kMGTPE";
    int prefix = -1;

    for (; amount >= 999.5 && prefixes[prefix + 1] != '\0'; prefix++)
        amount /= 1000;

    buffer_print(out, "%.3g", amount);
    if (prefix >= 0)
        buffer_print(out, "%c", prefixes[prefix]);
}

static void describe_count(struct buffer *out, int64_t count)
{
    if (count < 1000000)
        buffer_print(out, "%" PRId64, count);
    else
        describe_amount(out, (double)count);
}

static bool has_count(const struct stage_state *stage)
{
    return stage->progress.unit[0] != '\0';
}

static void describe_progress(struct buffer *out, const struct stage_state *stage)
{
    const struct progress *progress = &stage->progress;

    describe_count(out, progress->done);
    if (progress->total > 0) {
        buffer_print(out, "/");
        describe_count(out, progress->total);
    }
    buffer_print(out, " ");
    append_text(out, progress->unit);

    if (stage->rate > 0) {
        buffer_print(out, ", ");
        describe_amount(out, stage->rate);
        buffer_print(out, "/s");
    }
    if (!isnan(progress->loss))
        buffer_print(out, ", loss %.4g", progress->loss);
    if (state_remaining_s(stage) > 0) {
        buffer_print(out, ", ");
        describe_duration(out, state_remaining_s(stage));
        buffer_print(out, " left");
    }
}

static void describe_job(struct buffer *out, const struct booking *booking)
{
    buffer_print(out, "%s", booking->job[0] != '\0' ? "job " : "its job");
    append_text(out, booking->job);
}

static void append_aside(struct buffer *out, const char *text)
{
    if (text[0] == '\0')
        return;

    buffer_print(out, " (");
    append_text(out, text);
    buffer_print(out, ")");
}

static void describe_queued(struct buffer *out, const struct stage_state *stage)
{
    const struct booking *booking = &stage->attempt.booking;

    if (stage->attempt.asked_to_leave && !stage->attempt.killed &&
        attempt_is_suspended(&stage->attempt)) {
        buffer_print(out, "waiting for ");
        describe_job(out, booking);
        buffer_print(out, " to be resumed, to save and leave");
        return;
    }
    if (stage->attempt.asked_to_leave || stage->attempt.killed) {
        buffer_print(out, "leaving the queue");
        return;
    }

    buffer_print(out, "queued");
    if (booking->job[0] != '\0') {
        buffer_print(out, " as ");
        describe_job(out, booking);
    }
    append_aside(out, booking->reason);
    if (stage->standing_step >= 0)
        buffer_print(out, ", with step %" PRId64 " saved", stage->standing_step);
}

void describe_release(struct buffer *out, const struct booking *booking)
{
    static const char *const endings[RELEASE_CAUSES] = {
        [RELEASE_NONE] = "ended",
        [RELEASE_PREEMPTED] = "was preempted",
        [RELEASE_TIMED_OUT] = "reached its time limit",
        [RELEASE_NODE_LOST] = "lost a node",
        [RELEASE_CANCELLED] = "was cancelled",
        [RELEASE_REFUSED] = "was refused",
    };

    describe_job(out, booking);
    buffer_print(out, " %s", endings[booking->cause]);
    if (booking->cause == RELEASE_NODE_LOST && booking->culprit[0] != '\0') {
        buffer_print(out, ", ");
        append_text(out, booking->culprit);
    }
    append_aside(out, booking->last_words);
}

static void describe_running(struct buffer *out, const struct stage_state *stage)
{
    const char *phase = stage->attempt.ranks[0].progress.phase;

    if (state_is_queued(stage)) {
        describe_queued(out, stage);
    } else if (stage->attempt.booking.exists && attempt_count(&stage->attempt, RANK_WORKING) == 0) {
        buffer_print(out, "waiting for ");
        describe_job(out, &stage->attempt.booking);
        buffer_print(out, " to end");
    } else if (stage->attempt.killed) {
        buffer_print(out, "ending its ranks");
    } else if (stage->attempt.asked_to_leave) {
        buffer_print(out, "saving and leaving");
    } else if (has_count(stage)) {
        describe_progress(out, stage);
        if (phase[0] != '\0') {
            buffer_print(out, "; ");
            append_text(out, phase);
        }
    } else {
        append_text(out, phase[0] != '\0' ? phase : "starting");
    }
}

static void describe_done(struct buffer *out, const struct stage_state *stage)
{
    if (stage->cached) {
        buffer_print(out, "cached");
        return;
    }

    buffer_print(out, "done in ");
    describe_duration(out, stage->ended_s - stage->started_s);
    if (stage->ledger.queued_s >= 1) {
        buffer_print(out, ", of which ");
        describe_duration(out, stage->ledger.queued_s);
        buffer_print(out, " queued");
    }
    if (stage->launches > 1)
        buffer_print(out, ", after %d restart%s", stage->launches - 1,
                     stage->launches == 2 ? "" : "s");
}

static void describe_stopped(struct buffer *out, const struct stage_state *stage)
{
    buffer_print(out, "stopped");
    if (stage->standing_step >= 0)
        buffer_print(out, ", with step %" PRId64 " saved", stage->standing_step);
    if (stage->attempt.overdue)
        buffer_print(out, "; killed after its grace period");

    if (stage->attempt.booking.cause != RELEASE_NONE) {
        buffer_print(out, "; ");
        describe_release(out, &stage->attempt.booking);
    }
}

void describe_stage(struct buffer *out, const struct stage_state *stage)
{
    switch (stage->phase) {
    case PHASE_LEFT_OUT:
        buffer_print(out, "left out, as it is not needed");
        break;
    case PHASE_BLOCKED:
    case PHASE_LOCKING:
        buffer_print(out, "pending");
        break;
    case PHASE_WAITING:
        buffer_print(out, "waiting for another run that is working on the same output");
        break;
    case PHASE_READY:
        buffer_print(out, "waiting for other stages to free the machine");
        break;
    case PHASE_RUNNING:
        describe_running(out, stage);
        break;
    case PHASE_COUNTING:
        buffer_print(out, "counting the GPUs after a fault");
        break;
    case PHASE_RESTING:
        buffer_print(out, "restarting (%d of %d)", stage->failures, stage->plan.max_restarts);
        break;
    case PHASE_FINISHING:
        buffer_print(out, "finishing");
        break;
    case PHASE_DONE:
        describe_done(out, stage);
        break;
    case PHASE_STOPPED:
        describe_stopped(out, stage);
        break;
    case PHASE_FAILED:
        buffer_print(out, "failed");
        break;
    }
}

static void describe_booking(struct buffer *out, const struct booking *booking)
{
    if (booking->job[0] != '\0') {
        buffer_print(out, ", ");
        describe_job(out, booking);
    }

    if (booking->queued) {
        buffer_print(out, ", queued");
        append_aside(out, booking->reason);
    } else if (booking->nodes[0] != '\0') {
        buffer_print(out, " on ");
        append_text(out, booking->nodes);
    }
}

void describe_resources(struct buffer *out, const struct attempt *attempt)
{
    if (attempt->least_ranks < attempt->most_ranks && attempt_count_started(attempt) == 0)
        buffer_print(out, "%d to ", attempt->least_ranks);
    buffer_print(out, "%d rank%s", attempt->rank_count, attempt->rank_count == 1 ? "" : "s");

    if (attempt->booking.exists) {
        describe_booking(out, &attempt->booking);
        return;
    }

    buffer_print(out, ", %d core%s", attempt->cores, attempt->cores == 1 ? "" : "s");
    if (attempt->gpus.count > 0)
        buffer_print(out, ", GPU%s", attempt->gpus.count == 1 ? "" : "s");
    for (int i = 0; i < attempt->gpus.count; i++)
        buffer_print(out, " %d", attempt->gpus.items[i]);
}

void describe_layout(struct buffer *out, const struct run_state *state,
                     const struct stage_state *stage)
{
    int allowed = schedule_allowed_ranks(state, stage);
    int usable = schedule_usable_ranks(state, stage);

    if (usable > 0 && usable < allowed)
        buffer_print(out,
                     "%s: its parallel layout needs a multiple of %d ranks, so it takes %d and "
                     "not %d\n",
                     stage->name, stage->plan.rank_multiple, usable, allowed);
}

void describe_fault(struct buffer *out, const struct fault *fault)
{
    if (fault->rank >= 0 && fault->kind != PT_BAD_INPUT)
        buffer_print(out, "rank %d: ", fault->rank);
    else if (fault->rank == BLAME_LAUNCHER)
        buffer_print(out, "the launcher: ");
    append_text(out, fault->text);
}

void describe_overdue(struct buffer *out, const struct stage_state *stage)
{
    buffer_print(out,
                 "its ranks had not left within the grace period (grace_s %g), and were killed; ",
                 stage->plan.grace_s);
    if (stage->standing_step >= 0)
        buffer_print(out, "the checkpoint of step %" PRId64 " stands", stage->standing_step);
    else
        buffer_print(out, "there is no new checkpoint");
}

void describe_tally(struct buffer *out, const struct run_state *state)
{
    struct run_tally tally = state_tally(state);

    if (tally.launches == 0)
        return;

    buffer_print(out, "%d restart%s", tally.restarts, tally.restarts == 1 ? "" : "s");
    if (!isnan(tally.goodput))
        buffer_print(out, ", %" PRId64 " step%s redone, goodput %.1f%%", tally.redone_steps,
                     tally.redone_steps == 1 ? "" : "s", 100 * tally.goodput);
    buffer_print(out, "\n");
}

int describe_name_columns(const struct run_state *state)
{
    int64_t columns = 0;

    for (int i = 0; i < state->stage_count; i++)
        columns = larger(columns, (int64_t)strlen(state->stages[i].name));
    return (int)columns;
}
