/* orchestrator/schedule.h - share a machine's cores and GPUs among stages, or leave that to a
 * scheduler.
 *
 * Part of the state machine: no I/O and no clock. */
#pragma once

#include "orchestrator/state.h"

/* How many ranks a stage may have; its layout may use fewer. wanted is --ranks, or zero. A stage
 * that can never start on this machine is bad input. */
int schedule_count_ranks(const struct recipe_stage *stage, int wanted, int cores, int gpus,
                         struct pt_error *err);

/* Refuses a stage whose layout fits no count up to `ranks`. */
int schedule_check_layout(const struct recipe_stage *stage, int64_t ranks, struct pt_error *err);

/* The most ranks that the stage's next attempt may have, and how many its layout can use. */
int schedule_allowed_ranks(const struct run_state *state, const struct stage_state *stage);
int schedule_usable_ranks(const struct run_state *state, const struct stage_state *stage);

bool schedule_is_resizable(const struct stage_state *stage);
/* Refuses a resize that the run cannot follow. */
int schedule_check_resize(const struct run_state *state, int ranks, struct pt_error *err);
/* Fails when so many GPUs are gone that the stage cannot run. */
int schedule_check_gpus(const struct run_state *state, const struct stage_state *stage,
                        struct pt_error *err);
/* How many of the ranks that a scheduler has on offer the stage could use. */
int schedule_offered_ranks(const struct run_state *state, const struct stage_state *stage);
/* Whether a resize, a growth or a loss of GPUs has overtaken the stage's attempt. */
bool schedule_is_outdated(const struct run_state *state, const struct stage_state *stage);

/* The next ready stage that fits, with its attempt's ranks, cores and GPUs filled in; or NULL. */
struct stage_state *schedule_next(const struct run_state *state);
