/* worker/train/validation.h - measure a model on a split of its inputs, between training steps.
 *
 * A step is saved before it is validated, and a resume validates the step that it starts from if
 * that is due. So a validation keeps no progress of its own, may be dropped at any moment, and the
 * best step always has a checkpoint. */
#pragma once

#include "worker/train/best.h"
#include "worker/train/journal.h"
#include "worker/train/measurement.h"

/* A zero means that the recipe is silent. */
struct validation_config {
    const char *split;
    int64_t every_epochs;
    int64_t every_steps;
    const char *keep_best;
    int64_t patience;
    struct propensity_config propensity;
};

extern const struct option validation_options[];

int validation_config_check(const struct validation_config *config, const struct model_type *type,
                            struct pt_error *err);

/* Start from the first seven members. */
struct validation {
    const struct validation_config *config;
    struct stepper *stepper;
    int64_t batch_size;
    int64_t micro_batch_size;
    int64_t epoch_steps;
    int64_t last_step;
    struct journal journal; /* rank 0's validation.jsonl */

    const char *split;           /* NULL when nothing is validated */
    const struct metric *metric; /* NULL unless the best is kept */
    struct dataset dataset;
};

/* inputs is the recipe's. Refuses a split that is missing, or that the model could not read. */
int validation_open(struct validation *validation, const cJSON *inputs, struct pt_error *err);
/* Accepts a zeroed one, and one that failed to open. */
void validation_close(struct validation *validation);

/* Training goes on from this step, so its result and later ones are forgotten. */
int validation_rewind(struct validation *validation, int64_t step, struct pt_error *err);

bool validation_is_due(const struct validation *validation, int64_t step);
bool validation_is_due_within(const struct validation *validation, struct span steps);

/* Measures, records and tells, and gives every rank the same new *best. The model reads another
 * split meanwhile, so the caller must have no batches. Returns an enum stage_outcome, or -1. */
int validation_run(struct validation *validation, int64_t step, struct best *best,
                   struct pt_error *err);

bool validation_is_out_of_patience(const struct validation *validation, const struct best *best);
