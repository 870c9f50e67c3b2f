/* ckpt/layout.h - where the files of checkpoints lie. Only for ckpt/.
 *
 *   <output>/checkpoints/
 *       step-<N>/                   committed
 *           manifest.json
 *           rank-<R>.safetensors
 *           rank-<R>-frozen.safetensors     if the rank has such values (ckpt/frozen.h)
 *       step-<N>.kept/              was due to go, but holds something of a user's
 *       .attempt-<A>-step-<N>/      being saved: the ranks' files, and
 *           rank-<R>.json           the rank's receipt: written last, merged into the manifest
 *       .attempt-<A>-step-0/        never committed: the stock of frozen files
 *       .removed/                   being pruned */
#pragma once

#include <inttypes.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

#define LAYOUT_ROOT_NAME "checkpoints"
#define LAYOUT_PENDING_PREFIX ".attempt-"
#define LAYOUT_REMOVED_NAME ".removed"
#define LAYOUT_MANIFEST_NAME "manifest.json"

/* Formats for path_format. The folders take the output first, and the files their folder. */
#define LAYOUT_ROOT "%s/" LAYOUT_ROOT_NAME
#define LAYOUT_COMMITTED LAYOUT_ROOT "/step-%" PRId64
#define LAYOUT_PENDING LAYOUT_ROOT "/" LAYOUT_PENDING_PREFIX "%d-step-%" PRId64
#define LAYOUT_REMOVED LAYOUT_ROOT "/" LAYOUT_REMOVED_NAME
#define LAYOUT_STEP "%s/step-%" PRId64 /* takes the root */
#define LAYOUT_MANIFEST "%s/" LAYOUT_MANIFEST_NAME
#define LAYOUT_VALUES "%s/rank-%d.safetensors"
#define LAYOUT_FROZEN "%s/rank-%d-frozen.safetensors"
#define LAYOUT_STOCKED "%s/rank-%d-copy-%d"
#define LAYOUT_RECEIPT "%s/rank-%d.json"

/* The step that a folder is named for, or 0. */
int64_t layout_step_of(const char *name);

/* Whether a committed step may hold a file of this name. */
bool layout_is_saved_name(const char *name);

/* Appends an int64_t for each committed step that is no later than limit, the newest first. */
int layout_list_steps(const char *root, int64_t limit, struct buffer *steps, struct pt_error *err);
/* The newest committed step that is no later than limit; 0 when there is none, -1 on error. */
int64_t layout_newest_step(const char *root, int64_t limit, struct pt_error *err);
