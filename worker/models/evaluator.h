/* worker/models/evaluator.h - what a model with measures of its own has to provide. */
#pragma once

#include "worker/models/model.h"

struct evaluation_settings {
    const char *output; /* a folder for rank 0's files, or NULL for the metrics alone */
    struct communicator *group;
    struct reporter *reporter;
    int64_t top;
    double propensity_a;
    double propensity_b;
};

/* A model's own measures of quality. Batches come in the order of the file. */
struct evaluator {
    const struct metric *metrics; /* those that finish adds; ends with a zeroed row */

    /* saved is what `save` once added, to go on from there; otherwise NULL, as on other ranks. */
    void *(*create)(const struct model *model, const struct evaluation_settings *settings,
                    const cJSON *saved, struct pt_error *err);
    /* Runs in the head's place, and returns what the head would. */
    struct tensor *(*score)(void *evaluation, struct graph *graph, const struct tensor *features,
                            const struct feed *step, struct pt_error *err);
    /* These two run on rank 0 only, and add to an object. save needs an output, and also syncs
     * what it has written there. */
    int (*save)(void *evaluation, cJSON *state, struct pt_error *err);
    int (*finish)(void *evaluation, cJSON *metrics, struct pt_error *err);
    void (*destroy)(void *evaluation);
};
