/* base/reporter.h - how a rank tells the orchestrator what it is doing.
 *
 * A stage only notes its state here, which costs nanoseconds; a heartbeat thread turns that into
 * reports (base/report.h). Any thread may call any function. All accept a NULL reporter and then
 * do nothing, so that a stage also runs inside a test. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct reporter;

/* phase is a string constant, such as "loading" or "training". */
void reporter_phase(struct reporter *reporter, const char *phase);
/* unit is a plural string constant, such as "steps". total is 0 while it is unknown. */
void reporter_progress(struct reporter *reporter, int64_t done, int64_t total, const char *unit);
void reporter_loss(struct reporter *reporter, double loss);

/* Signs of life between steps, which tell slow work from a hang. */
void reporter_bytes_moved(struct reporter *reporter, int64_t bytes);
void reporter_collective_entered(struct reporter *reporter, bool in_subgroup);

/* Rank 0 of a trainer starts stepping from step, at start-up or after a roll-back. Of the steps
 * past it, discarded_steps had been done and must be done again. Sent at once. */
void reporter_resumed(struct reporter *reporter, int64_t step, int64_t discarded_steps);
/* This rank's share of the checkpoint is on disk. Sent at once. */
void reporter_saved(struct reporter *reporter, int64_t step);
/* A sentence for the user, on how the work goes or on what may be wrong. Sent at once. */
void reporter_tell(struct reporter *reporter, const char *format, ...) PT_PRINTF(2, 3);
void reporter_warn(struct reporter *reporter, const char *format, ...) PT_PRINTF(2, 3);

/* Whether SIGUSR1, SIGTERM or SIGINT has asked this rank to save its work and leave. */
bool reporter_asked_to_leave(const struct reporter *reporter);
