/* worker/train/snapshot.h - all that training has to remember, into a checkpoint and out again.
 *
 * That is little besides tensors, since the order of samples, every random draw and the schedule
 * are functions of the step. */
#pragma once

#include "ckpt/reader.h"
#include "worker/train/best.h"
#include "worker/train/loss_scale.h"
#include "worker/train/replica.h"
#include "worker/train/saver.h"

struct snapshot {
    int64_t step;          /* steps done; 0 before the first */
    int64_t metrics_bytes; /* the length of metrics.jsonl at that step */
    struct loss_scale loss_scale;
    struct best best; /* in a checkpoint, from before its own step is validated */
};

/* Starts writing what saver_copy began to copy, in the background. Of save, the caller gives only
 * the milestone and log. */
int snapshot_write(struct saver *saver, const struct replica *replica,
                   const struct snapshot *snapshot, struct ckpt_save save, struct pt_error *err);

/* All ranks load the newest checkpoint up to a step that is sound on every one of them, and rank 0
 * warns of each that is not. With no checkpoint at all, it only zeroes *snapshot. Having only
 * damaged ones is bad input. Nothing is deleted. */
int snapshot_restore(struct replica *replica, const struct stored_tensors *tensors, int64_t at_most,
                     struct snapshot *snapshot, struct pt_error *err);

/* What the checkpoint's model would have in its config.json, or NULL. */
const cJSON *snapshot_model_config(const struct ckpt_reader *reader);
/* Loads this rank's part of the weights, and nothing else. */
int snapshot_load_weights(struct replica *replica, struct ckpt_reader *reader,
                          struct pt_error *err);

/* Waits until the orchestrator has committed a step that all ranks have saved. */
int snapshot_await(const char *output, int64_t step, struct pt_error *err);
