/* worker/train/measurement.h - take a replica's data through its model in the order of the file,
 * and measure the result. An evaluate stage and a validation both do. */
#pragma once

#include "worker/models/evaluator.h"
#include "worker/train/step.h"

struct propensity_config {
    double a;
    double b;
};

extern const struct option propensity_options[];

/* The metrics of a type of model by their index, the loss first and then its figures. NULL just
 * past the last. */
const struct metric *measurement_metric_at(const struct model_type *type, size_t index);

/* Leaves out the replica's last sample if it would be alone in its micro-batch, and the model needs
 * pairs. It comes after each attach. */
int measurement_trim(struct replica *replica, struct pt_error *err);

/* Start from the first six members. */
struct measurement {
    struct stepper *stepper;
    int64_t batch_size; /* whole micro-batches, if the model couples its samples */
    int64_t micro_batch_size;
    struct propensity_config propensity;
    const char *output; /* a folder for the evaluator's files, or NULL for none */
    int64_t top;

    int64_t samples; /* done; in whole batches until the end */
    double loss_sum;
    double weight; /* the sums' divisor: the samples, unless an evaluator examines them */
    double figure_sums[MODEL_MOST_FIGURES];
    void *measures; /* the evaluator's state; NULL for a model that has only its loss */
    struct batches *batches;
};

/* saved is NULL, or on rank 0 what measurement_save once added. After a failure it may be tried
 * again. The other ranks have to be given rank 0's `samples` before they advance. */
int measurement_open(struct measurement *measurement, const cJSON *saved, struct pt_error *err);
/* Also without an open, and after a failed one. */
void measurement_close(struct measurement *measurement);

bool measurement_is_complete(const struct measurement *measurement);
/* Takes the next batch, on all ranks together. The tally has its loss, which may not be finite. */
int measurement_advance(struct measurement *measurement, struct step_tally *tally,
                        struct pt_error *err);

/* These two are for rank 0, and add to an object. */
int measurement_save(struct measurement *measurement, cJSON *state, struct pt_error *err);
int measurement_finish(struct measurement *measurement, cJSON *metrics, struct pt_error *err);
