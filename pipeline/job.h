/* pipeline/job.h - the file that tells the ranks of one attempt what to do.
 *
 *     <attempt's folder>/job.json       written before the launch, and never changed
 *     <attempt's folder>/rank-<R>.log   all that rank R prints
 *
 * A rank needs nothing else: no recipe, plan or store. */
#pragma once

#include <limits.h>

#include "base/record.h"
#include "pipeline/stage.h"

/* The internal subcommand that makes a process a rank. Its argument is the attempt's folder. */
#define JOB_RANK_COMMAND "_rank"
/* The exit status of a rank whose machine does not show that folder. It has no log to say so in. */
#define JOB_STATUS_UNSEEN 72

#define JOB_NAME_SIZE 96

struct job {
    char stage[NAME_MAX + 1];
    char output[PATH_MAX];
    int attempt;
    int ranks;   /* under a scheduler, the most; a rank learns the real count from PMIx */
    int cores;   /* granted on each machine, to all its ranks together; or zero */
    int threads; /* for each rank; zero for an even share of the cores */
    struct record_list gpus; /* by local rank; empty for the CPU */
    cJSON *options;          /* from plan_job_options; the holder of the job deletes it */

    /* For a scheduler. The resources among the options include the site's. */
    char name[JOB_NAME_SIZE];
    char allocation[32]; /* the user's, to run in; or empty */
    int least_ranks;
    int rank_multiple;  /* of every count that the job may have; zero for any */
    int ranks_per_node; /* zero when any placement will do */
    bool whole_nodes;
    char excluded[1024]; /* hosts, with commas between */
    bool is_restart;     /* this submit has launched the stage before */
};

int job_save(const struct job *job, const char *folder, struct pt_error *err);
bool job_is_in(const char *folder);
int job_load(struct job *job, const char *folder, struct pt_error *err);

/* The result points into the job's options. */
struct stage_settings job_settings(const struct job *job);

/* What a scheduler calls all attempts at a stage of a run, whose path is absolute. */
void job_name(char name[JOB_NAME_SIZE], const char *run, const char *stage);

int job_log_path(char path[PATH_MAX], const char *folder, int rank, struct pt_error *err);
