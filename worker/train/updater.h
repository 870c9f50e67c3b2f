/* worker/train/updater.h - from one batch to new weights, and whether they can be trusted. */
#pragma once

#include "worker/train/loss_scale.h"
#include "worker/train/optimizer.h"
#include "worker/train/schedule.h"
#include "worker/train/skips.h"
#include "worker/train/step.h"

/* The caller opens and closes each part. */
struct updater {
    struct stepper stepper;
    struct optimizer *optimizer;
    struct schedule schedule;
    struct loss_scale_config scaling;
    struct skips skips;
    double clip_norm;
    uint64_t seed;
};

enum step_outcome {
    STEP_APPLIED,
    STEP_SKIPPED,    /* it diverged once, and is passed over */
    STEP_OVERFLOWED, /* only fused parameters took it, and the loss scale has to fall */
    STEP_DIVERGED,
};

/* All ranks call it, and get the same enum step_outcome, or -1. */
int updater_take(struct updater *updater, const struct batch *batch, const struct loss_scale *scale,
                 struct step_tally *tally, struct pt_error *err);
