/* pipeline/stage.h - what a type of stage has to provide.
 *
 * A stage is a function from options and inputs to a folder. The same options, file contents and
 * upstream outputs must give the same folder, since that is what the cache assumes. An attempt
 * may be killed at any moment and the next one gets the same folder, so files appear whole
 * (base/output.h) and run picks up or overwrites what it finds.
 *
 * Every hook gets resolved options, and calls options_fill with its own table. */
#pragma once

#include <stdint.h>

#include "base/options.h"
#include "base/record.h"
#include "base/reporter.h"
#include "pipeline/resources.h"

enum stage_ranks {
    STAGE_ONE_RANK,     /* work that does not divide */
    STAGE_LOOSE_RANKS,  /* ranks that never communicate; one by default */
    STAGE_DEVICE_RANKS, /* ranks that compute together; --device and --ranks apply */
};

enum stage_outcome {
    STAGE_DONE,
    STAGE_LEFT, /* asked to leave; what is worth keeping is saved */
};

/* What one rank of one attempt is given. */
struct stage_job {
    const char *name;
    const cJSON *options; /* every input is an absolute path */
    const char *output;   /* an existing folder, shared by the ranks */
    int attempt;          /* from 1 */
    int rank;
    int ranks;
    int local_rank; /* among the ranks on this machine */
    int local_ranks;
    int threads; /* this rank's share of the cores */
    int gpu;     /* the CUDA device that is this rank's alone, or -1 for the CPU */
    const struct record_list *gpus; /* those of all ranks on this machine, by local rank */
    struct reporter *reporter;
};

/* For what every rank finds alike, and only the first should tell. NULL on the others. */
static inline struct reporter *stage_teller(const struct stage_job *job)
{
    return job->rank == 0 ? job->reporter : NULL;
}

/* What a stage reads outside the store, for its cache key. Names are short, hold no folder, and
 * stay the same when the data moves: "trn_X.txt". */
struct stage_sources;

/* Adds the file's content. */
int stage_sources_add_file(struct stage_sources *sources, const char *name, const char *path,
                           struct pt_error *err);
/* Adds the names and contents of all files below the folder, as one source. */
int stage_sources_add_folder(struct stage_sources *sources, const char *name, const char *path,
                             struct pt_error *err);
/* Likewise for some files, however many. names holds their paths, which may start from the folder,
 * each followed by a NUL. */
int stage_sources_add_files(struct stage_sources *sources, const char *name, const char *folder,
                            const struct buffer *names, struct pt_error *err);
/* Adds one number, for a stage that takes nothing else from some file. */
int stage_sources_add_number(struct stage_sources *sources, const char *name, int64_t value,
                             struct pt_error *err);

/* The resolved options of a stage that this one reads, so that a misfit shows before any work. */
const cJSON *stage_sources_options_of(const struct stage_sources *sources, const char *name);

struct stage_type {
    struct option_variant variant;
    int version; /* raised when the same inputs come to give another output */
    enum stage_ranks ranks;
    /* Its ranks have work for several threads, so on one machine they get the free cores. */
    bool is_threaded;
    /* It runs a program of the user's. Its ranks are the recipe's alone to choose, it takes GPUs
     * only if its own resources name some, and it cannot hang before it has counted something. */
    bool is_foreign;
    /* It only stands in for real data, and is left out when nothing reads it, unless the user names
     * it or the recipe has no other kind of stage. */
    bool is_on_demand;

    /* Optional. Refuses what the table cannot, such as options that contradict each other. Inputs
     * are still as written. The caller adds the recipe and the stage to the message. */
    int (*check)(const cJSON *options, struct pt_error *err);

    /* Optional. Lists what run reads through inputs that are paths, and refuses a missing file.
     * Inputs that are stages are keyed already, and must be passed over. */
    int (*list_sources)(const cJSON *options, struct stage_sources *sources, struct pt_error *err);

    /* Optional. Refuses the finished output of the stage `name`, which this one reads, while long
     * work still lies between the two. Inputs are as written. */
    int (*check_input)(const cJSON *options, const char *name, const char *output,
                       struct pt_error *err);

    /* Optional, for STAGE_DEVICE_RANKS. What the number of ranks has to be a multiple of, at least
     * 1. An attempt gets the largest such number that it can have. It is called after check. */
    int64_t (*rank_multiple)(const cJSON *options);

    /* Optional. What these options ask for and a cached output does not give, or NULL. */
    const char *(*missed_when_cached)(const cJSON *options);

    /* Runs on every rank. Returns an enum stage_outcome, or -1. */
    int (*run)(const struct stage_job *job, struct pt_error *err);
};

/* The options that every stage has. They are the orchestrator's, and none is keyed. */
struct stage_settings {
    struct option_range ranks; /* zero when the recipe is silent */
    int64_t threads;           /* for each rank; zero for an even share of the cores */
    int64_t max_restarts;
    double hang_timeout_s; /* zero for none */
    double grace_s;
    struct resources resources;
};

extern const struct option stage_settings_options[];

/* The option that describes a whole stage: one of types, plus the settings. */
struct option stage_option(const struct option_variant *const *types);

/* Whether an input, as written, is "@name" and not a path. Accepts NULL. */
static inline bool input_is_stage(const char *input)
{
    return input != NULL && input[0] == '@';
}

/* For an input that is "@name", the name. NULL for a path, and for any other option. */
const char *stage_named_by(const struct option_leaf *leaf);

/* Refuses a path that is not UTF-8, since paths reach the ranks in JSON. */
int stage_check_path(const char *path, struct pt_error *err);
