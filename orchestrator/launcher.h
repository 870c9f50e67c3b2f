/* orchestrator/launcher.h - how the ranks of an attempt come to run.
 *
 * A launcher names one child process, and orchestrator/child.h does the rest. That child
 *   - starts `program _rank folder` for each rank, under a PMIx server unless it is the only one;
 *   - passes the ranks' standard output, which holds their reports, on as its own;
 *   - passes SIGUSR1 on to them, and kills them on SIGHUP or when the orchestrator dies;
 *   - ends after they have.
 *
 * One that goes through a scheduler also sends the reports of base/report.h that tell how its job
 * stands. To it, SIGUSR1 before the ranks have started means to leave the queue. */
#pragma once

#include "pipeline/job.h"

/* A job that the user got from a scheduler, and in which ptflow was started. */
struct allocation {
    char id[32]; /* empty when there is none */
    int nodes;
    int gpus_per_node;
};

struct launch {
    const char *program; /* ptflow itself */
    const char *folder;  /* the attempt's, with the job saved in it */
    const struct job *job;
};

struct launcher {
    const char *name;
    const char *command; /* the internal subcommand that its child runs */
    bool scheduled;
    bool takes_errands; /* its child may stay for another attempt (orchestrator/errand.h) */

    /* Removes what dead attempts, of any run, have left outside their run's folder. */
    void (*clean_up)(void);

    /* Appends some words on how it would work here, or else fails with what it lacks. */
    int (*examine)(struct buffer *words, struct pt_error *err);

    /* The rest is for a scheduled one. */

    /* Like examine, but it asks the scheduler. */
    int (*probe)(struct buffer *words, struct pt_error *err);

    /* Cancels the jobs whose names match a shell pattern, and waits a while for them to go. */
    int (*take_over)(const char *pattern, struct pt_error *err);

    /* Refuses a launch that names something which the scheduler does not have. Starts nothing. */
    int (*vet)(const struct launch *launch, struct pt_error *err);

    /* Appends a line for each command that the launch would run, as a shell would take it. */
    int (*show)(const struct launch *launch, struct buffer *text, struct pt_error *err);
};

/* Appends the child's command line (orchestrator/command_line.h), which is `program command folder
 * pid` with our own pid, and readies the environment that the ranks inherit through it. */
int launcher_prepare(const struct launcher *launcher, const struct launch *launch,
                     struct buffer *words, struct pt_error *err);
