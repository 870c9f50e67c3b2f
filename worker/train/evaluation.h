/* worker/train/evaluation.h - an evaluate stage's work: measure a saved model on one split. */
#pragma once

#include "worker/train/measurement.h"

struct evaluate_config {
    const char *model;
    const cJSON *inputs;
    const char *split;
    int64_t batch_size;
    struct parallel_config parallel;
    const char *precision;
    int64_t top;
    struct propensity_config propensity;
};

/* For the cache key. Also refuses a saved model that the inputs are not for. */
int evaluation_list_sources(const struct evaluate_config *config, struct stage_sources *sources,
                            struct pt_error *err);

/* Goes on from the last shard that an earlier attempt finished, to metrics.json or until a rank is
 * asked to leave. Returns an enum stage_outcome, or -1. */
int evaluation_run(const struct stage_job *job, const struct evaluate_config *config,
                   struct pt_error *err);
