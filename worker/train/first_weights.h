/* worker/train/first_weights.h - the weights that a new model starts training from.
 *
 * Each is drawn from the seed, unless the model's origin imports it or derives it. */
#pragma once

#include "worker/train/step.h"

/* For the train stage's cache key. */
int first_weights_list_sources(struct option_choice model, struct stage_sources *sources,
                               struct pt_error *err);

int first_weights_set(struct stepper *stepper, uint64_t seed, struct pt_error *err);
