#include "worker/train/updater.h"

#include <math.h>

#include "base/random.h"

static void prepare(struct updater *updater, int64_t step, const struct loss_scale *scale)
{
    uint64_t key = random_purpose(updater->seed, "weight rounding");
    struct optimizer_step settings = {
        .update = step - skips_count_before(&updater->skips, step + 1) - scale->overflows,
        .factors = schedule_at(&updater->schedule, step),
        .loss_scale = scale->value,
        .clip_norm = (float)updater->clip_norm,
        .key = random_derive(key, (uint64_t)step),
    };

    updater->stepper.loss_scale = scale->value;
    optimizer_prepare(updater->optimizer, settings);
}

static enum step_outcome judge(const struct updater *updater, const struct loss_scale *scale,
                               const struct step_tally *tally)
{
    if (!isfinite(tally->loss))
        return STEP_DIVERGED;
    if (isfinite(tally->gradient_squares))
        return STEP_APPLIED;
    return loss_scale_can_fall(scale, &updater->scaling) ? STEP_OVERFLOWED : STEP_DIVERGED;
}

int updater_take(struct updater *updater, const struct batch *batch, const struct loss_scale *scale,
                 struct step_tally *tally, struct pt_error *err)
{
    struct stepper *stepper = &updater->stepper;

    prepare(updater, batch->step, scale);
    if (skips_include(&updater->skips, batch->step))
        return step_skip(stepper, err) < 0 || step_finish(stepper, tally, err) < 0 ? -1
                                                                                   : STEP_SKIPPED;

    if (step_train(stepper, batch, err) < 0)
        return -1;

    /* The update is queued before the host knows the outcome, since the device itself passes over
     * a gradient that is not finite. */
    optimizer_apply(updater->optimizer, &stepper->tally->gradient_squares);
    if (step_finish(stepper, tally, err) < 0)
        return -1;

    enum step_outcome outcome = judge(updater, scale, tally);

    if (outcome == STEP_APPLIED && statistics_advance(&stepper->statistics, err) < 0)
        return -1;
    return (int)outcome;
}
