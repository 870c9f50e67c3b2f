/* orchestrator/describe.h - a run's state in words. Pure formatting; all is safe to show. */
#pragma once

#include "orchestrator/state.h"

/* A wait in a queue looks like any other wait for somebody else. */
enum stage_phase describe_apparent_phase(const struct stage_state *stage);

/* "pending", "running", "done", "stopped" or "failed". Scripts rely on these. */
const char *describe_run_status(enum run_status status);
const char *describe_stage_status(const struct stage_state *stage);

/* "0.4 s", "12 s", "3 min 05 s", "2 h 03 min". */
void describe_duration(struct buffer *out, double seconds);
/* "120/495 steps, 41.2/s, loss 0.0123, 9 s left", "done in 12 s", "waiting for cores". */
void describe_stage(struct buffer *out, const struct stage_state *stage);
/* "2 ranks, 8 cores, GPUs 0 1", "2 to 4 ranks, job 12, queued", "3 ranks, job 12 on n[1-3]". */
void describe_resources(struct buffer *out, const struct attempt *attempt);
/* "train: its parallel layout needs a multiple of 2 ranks, so it takes 2 and not 3", and a newline;
 * nothing if it takes all that it may. */
void describe_layout(struct buffer *out, const struct run_state *state,
                     const struct stage_state *stage);
/* "job 12 was preempted", and the scheduler's words. */
void describe_release(struct buffer *out, const struct booking *booking);
/* "rank 1: killed by signal 9 (Killed)". */
void describe_fault(struct buffer *out, const struct fault *fault);
/* That the grace period ran out, and which checkpoint stands. */
void describe_overdue(struct buffer *out, const struct stage_state *stage);
/* "1 restart, 23 steps redone, goodput 91.0%" and a newline; nothing if no stage was started. */
void describe_tally(struct buffer *out, const struct run_state *state);

/* The length of the longest name of a stage. */
int describe_name_columns(const struct run_state *state);
