#include "orchestrator/effects.h"

#include <string.h>

#include "base/file.h"
#include "ckpt/commit.h"
#include "orchestrator/demand.h"
#include "pipeline/store.h"

/* With the lock held. Returns EVENT_LOCKED or EVENT_FOUND, or -1. */
static int take_over(const struct plan *plan, const struct plan_stage *stage, struct pt_error *err)
{
    bool forced = stage->verdict == PLAN_FORCED || store_is_condemned(stage->entry);

    /* The plan has checked this, but the stage's turn may come days later. */
    if (forced && store_check_clearable(stage->entry, stage->stage->name, err) < 0)
        return -1;
    if (forced && store_clear(stage->entry, err) < 0)
        return -1;
    if (store_link(stage->entry, plan->run, stage->stage->name, err) < 0)
        return -1;
    return store_is_finished(stage->entry) ? EVENT_FOUND : EVENT_LOCKED;
}

struct event effect_lock(const struct plan *plan, int index, int *lock)
{
    const struct plan_stage *stage = &plan->stages[index];
    const char *name = stage->stage->name;
    struct pt_error err;
    int taken = store_try_lock(stage->entry, stage->description, lock, &err);

    if (taken <= 0)
        return taken < 0 ? event_of_error(name, &err) : event_of(EVENT_BUSY, name);

    int type = take_over(plan, stage, &err);

    if (type != EVENT_LOCKED) {
        store_unlock(*lock);
        *lock = -1;
    }
    return type < 0 ? event_of_error(name, &err) : event_of((enum event_type)type, name);
}

struct event effect_commit(const struct plan *plan, int index, const struct attempt *attempt,
                           int64_t step)
{
    const struct plan_stage *stage = &plan->stages[index];
    struct event committed = event_of(EVENT_COMMITTED, stage->stage->name);
    char output[PATH_MAX];
    struct pt_error err;

    if (store_output(output, stage->entry, &err) < 0 ||
        ckpt_commit(output, attempt->number, step, attempt->rank_count, &err) < 0)
        return event_of_error(stage->stage->name, &err);

    committed.step = step;
    return committed;
}

int effect_sync(const struct plan *plan, int index, struct pt_error *err)
{
    return store_sync(plan->stages[index].entry, err) < 0 ? -1 : folder_sync(plan->run, err);
}

struct event effect_unlock(const struct plan *plan, int index, int *lock,
                           const struct pt_error *failure)
{
    const char *name = plan->stages[index].stage->name;

    store_unlock(*lock);
    *lock = -1;
    return failure != NULL ? event_of_error(name, failure) : event_of(EVENT_FINISHED, name);
}

void effect_abandon(const struct plan *plan, int index, int lock)
{
    /* The run has told why it ends. What matters here is that spoilt work is not continued. */
    struct pt_error unused;

    plan_confirm_sources(plan, (size_t)index, &unused);
    store_unlock(lock);
}

/* A change of the sources that is undone before the stage ends would otherwise go unnoticed. */
static int make_way(const struct plan *plan, int index, const char *folder, const struct job *job,
                    struct pt_error *err)
{
    if (store_admit(plan->stages[index].entry, folder, err) < 0 ||
        (job->is_restart && plan_confirm_sources(plan, (size_t)index, err) < 0))
        return -1;
    return ckpt_sweep(job->output, err);
}

int effect_write_job(const struct submission *submission, int index,
                     const struct stage_state *stage, const char *folder, struct job *job,
                     struct pt_error *err)
{
    const struct plan *plan = submission->plan;

    *job = (struct job){
        .attempt = stage->attempt.number,
        .ranks = stage->attempt.most_ranks,
        .cores = stage->attempt.cores,
        .threads = stage->plan.threads,
        .gpus = stage->attempt.gpus,
        .least_ranks = stage->attempt.least_ranks,
        .is_restart = stage->launches > 1,
    };
    memcpy(job->excluded, stage->attempt.excluded, sizeof job->excluded);
    memcpy(job->stage, stage->name, sizeof job->stage);

    if (plan->stages[index].stage->type->ranks != STAGE_ONE_RANK &&
        plan_check_ahead(plan, (size_t)index, err) < 0)
        return -1;
    if (store_output(job->output, plan->stages[index].entry, err) < 0 ||
        make_way(plan, index, folder, job, err) < 0 || folder_create_unsynced(folder, err) < 0)
        return -1;

    job->options = plan_job_options(plan, (size_t)index, err);
    if (job->options == NULL ||
        (submission->launcher->scheduled &&
         demand_fill_job(submission, plan->stages[index].stage, job, err) < 0))
        return -1;
    return job_save(job, folder, err);
}
