/* Whether an attempt hangs, and which rank keeps the others waiting. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "orchestrator/attempt.h"

/* Loading libraries sends no beats, so a short time-out does not apply to it. */
#define LEAST_START_S 10.0

/* A rank that is not yet heard of, silent or behind in its collectives keeps the others waiting,
 * in that order of certainty. One that has sent its final report keeps nobody waiting. */
static bool is_more_suspect(const struct rank_state *a, const struct rank_state *b,
                            double silent_before_s)
{
    if (a->exited != b->exited)
        return b->exited;
    if ((a->outcome == RANK_WORKING) != (b->outcome == RANK_WORKING))
        return a->outcome == RANK_WORKING;
    if ((a->pid == 0) != (b->pid == 0))
        return a->pid == 0;
    if (a->heard_s < silent_before_s || b->heard_s < silent_before_s)
        return a->heard_s < b->heard_s;
    if (a->progress.collectives != b->progress.collectives)
        return a->progress.collectives < b->progress.collectives;
    return a->progress.subgroup_collectives < b->progress.subgroup_collectives;
}

static void blame_hang(const struct attempt *attempt, double now_s, struct fault *fault)
{
    double stalled_s = now_s - attempt->advanced_s;
    double silent_before_s = now_s - fmax(stalled_s / 2, 2 * REPORT_IDLE_BEAT_S);

    *fault = (struct fault){.happened = true};
    for (int i = 1; i < attempt->rank_count; i++)
        if (is_more_suspect(&attempt->ranks[i], &attempt->ranks[fault->rank], silent_before_s))
            fault->rank = i;

    const struct rank_state *rank = &attempt->ranks[fault->rank];
    char why[128];

    if (rank->pid == 0)
        snprintf(why, sizeof why, "it never started");
    else if (rank->outcome != RANK_WORKING)
        snprintf(why, sizeof why, "it does not exit");
    else if (rank->heard_s < silent_before_s)
        snprintf(why, sizeof why, "it is silent");
    else if (attempt->rank_count > 1)
        snprintf(why, sizeof why, "it is %s, and has entered the fewest collectives (%" PRId64 ")",
                 rank->progress.phase,
                 rank->progress.collectives + rank->progress.subgroup_collectives);
    else
        snprintf(why, sizeof why, "it is %s", rank->progress.phase);

    snprintf(fault->text, sizeof fault->text, "hung: no progress for %.1f s; %s", stalled_s, why);
}

bool attempt_is_hung(const struct attempt *attempt, double timeout_s, double now_s,
                     struct fault *fault)
{
    if (timeout_s == 0 || attempt->booking.queued)
        return false;

    if (attempt_awaits_scheduler(attempt))
        timeout_s = fmax(timeout_s, ATTEMPT_SCHEDULER_PATIENCE_S);
    if (attempt_count_started(attempt) < attempt->rank_count)
        timeout_s = fmax(timeout_s, LEAST_START_S);
    if (now_s - attempt->advanced_s < timeout_s)
        return false;

    blame_hang(attempt, now_s, fault);
    return true;
}
