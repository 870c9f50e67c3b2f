/* orchestrator/demand.h - what a stage asks of a scheduler.
 *
 * The recipe, the site file, the command line and an allocation each have a say. This machine has
 * none: it may be a login node, with no GPU. */
#pragma once

#include "orchestrator/submission.h"

struct demand {
    int least_ranks;
    int most_ranks;     /* of which the stage's layout may use fewer */
    int ranks_per_node; /* zero when any placement will do */
    int gpus_per_node;
    bool whole_nodes;
    cJSON *resources; /* all that holds for the stage; the caller deletes it */
};

/* Refuses what could never be had. Leaves nothing to delete then. */
int demand_of(const struct submission *submission, const struct recipe_stage *stage,
              struct demand *demand, struct pt_error *err);

/* Completes a job that has its stage and options. */
int demand_fill_job(const struct submission *submission, const struct recipe_stage *stage,
                    struct job *job, struct pt_error *err);
