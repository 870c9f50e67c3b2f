/* ckpt/commit.h - publish a checkpoint that every rank has saved. Only the orchestrator does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Checks that the ranks' shares cover every tensor once, writes the manifest, and renames the
 * attempt's folder to <output>/checkpoints/step-<step>. Only then does it remove any other, and
 * a crash at any point leaves each checkpoint whole or invisible.
 *
 * Of the earlier steps, the last `keep`, the best that they name, and the milestones stay. The same
 * step is replaced, and later ones are removed: a resume has passed them over as damaged. So commit
 * steps in the order of their saves. Repeating a commit that has succeeded does nothing.
 *
 * A step that holds something of a user's is renamed to step-<N>.kept instead of being removed. */
int ckpt_commit(const char *output, int attempt, int64_t step, int ranks, struct pt_error *err);

/* Removes what dead attempts left unpublished. Call it while the stage has no ranks. */
int ckpt_sweep(const char *output, struct pt_error *err);
/* Whether a path in a stage's output is named as one of those. */
bool ckpt_is_leftover(const char *path);
