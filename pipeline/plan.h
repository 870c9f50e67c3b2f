/* pipeline/plan.h - decide which stages of a recipe have to run, and say why.
 *
 * Planning reads the input files and the store, and writes nothing, so a dry run is a plan that
 * is printed instead of carried out. */
#pragma once

#include <limits.h>

#include "base/hash.h"
#include "pipeline/recipe.h"

enum plan_verdict {
    PLAN_CACHED,   /* the store has its finished output */
    PLAN_RUN,      /* starts, or continues the unfinished work under its key */
    PLAN_FORCED,   /* starts afresh, whatever the store has */
    PLAN_LEFT_OUT, /* nothing that runs needs it; it has no key, description or entry */
};

struct plan_stage {
    const struct recipe_stage *stage;
    enum plan_verdict verdict;
    char reason[512]; /* "option optimizer.encoder.lr changed from 0.002 to 0.001" */
    char key[DIGEST_SIZE];
    cJSON *description; /* all that the key is a digest of */
    char *entry;        /* its folder in the store (pipeline/store.h); absolute */
};

struct plan {
    const struct recipe *recipe;
    char run[PATH_MAX];        /* absolute */
    char store[PATH_MAX];      /* absolute: $PTFLOW_STORE, or .store beside the run */
    struct plan_stage *stages; /* one for each of the recipe's, in its order */
    struct lookup *digests;    /* of the files that have been read (pipeline/sources.h) */
    int roster_lock;           /* holds gc off until plan_claim (pipeline/roster.h), or -1 */
};

struct plan_request {
    const char *run;           /* NULL for runs/<name> */
    const char *until;         /* only this stage and those that it needs; NULL for all */
    const char *const *forced; /* these rerun, and so does all that follows them, up to until */
    size_t forced_count;
};

/* recipe must outlive the plan. */
struct plan *plan_create(const struct recipe *recipe, const struct plan_request *request,
                         struct pt_error *err);
/* Accepts NULL. */
void plan_destroy(struct plan *plan);

/* Whether the stage is going to run, forced or not. */
bool plan_has_work(const struct plan_stage *stage);

/* To be called with the run's lock, before anything else is written. Tells the store which entries
 * the run is going to use, so that gc leaves them. Until then, gc waits. A read-only store is told
 * nothing, and serves a run whose stages are all cached. */
int plan_claim(const struct plan *plan, struct pt_error *err);

/* The input of a stage whose files a message names, or NULL. */
const struct plan_stage *plan_find_input(const struct plan *plan, size_t index, const char *text);

/* To be called before any stage starts. Records in the store that the forced stages are to be
 * redone, so that after an interruption the next plan still forces those that were not reached.
 * Each keeps its output until its own turn, when the orchestrator locks and clears it. */
int plan_condemn_forced(const struct plan *plan, struct pt_error *err);

/* To be called with the stage's lock, once its ranks have ended. If what it reads no longer gives
 * its key, the output may hold anything: discards it, and says which file changed. That of a user's
 * own program is only condemned.
 * A file that cannot be read is an error too, but costs no work: a lost mount comes back. */
int plan_confirm_sources(const struct plan *plan, size_t index, struct pt_error *err);

/* To be called before a stage that may take long. Lets those after it check what is finished of
 * their inputs, so that their mistakes show now. */
int plan_check_ahead(const struct plan *plan, size_t index, struct pt_error *err);

/* A copy of a stage's options as its ranks see them, with each "@name" replaced by that stage's
 * output folder. */
cJSON *plan_job_options(const struct plan *plan, size_t index, struct pt_error *err);
