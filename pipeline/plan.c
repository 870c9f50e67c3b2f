/* The part of plan.h that makes a plan. */
#include "pipeline/plan.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "pipeline/key.h"
#include "pipeline/reason.h"
#include "pipeline/roster.h"
#include "pipeline/store.h"

static int locate_run(struct plan *plan, const char *run, struct pt_error *err)
{
    char usual[PATH_MAX];

    if (run && *run == '\0')
        return pt_reject(err, "--run: the path is empty; name a folder");
    if (path_format(usual, err, "runs/%s", plan->recipe->name) < 0 ||
        path_absolute(plan->run, NULL, run ? run : usual, err) < 0)
        return -1;

    if (path_exists(plan->run) && !path_is_folder(plan->run))
        return pt_reject(err, "%s is not a folder; choose another place with --run", plan->run);
    return 0;
}

static int locate_store(struct plan *plan, struct pt_error *err)
{
    char parent[PATH_MAX];

    path_parent(parent, plan->run);
    if (text_ends_with(plan->run, "/..") && path_format(parent, err, "%s/..", plan->run) < 0)
        return -1;
    return store_locate(plan->store, parent, err);
}

/* A store that no run has entered has nothing for gc to take away. */
static int hold_off_gc(struct plan *plan, struct pt_error *err)
{
    if (!roster_exists(plan->store))
        return 0;

    plan->roster_lock = roster_hold(plan->store, err);
    return plan->roster_lock < 0 ? -1 : 0;
}

static int leave_out_all_but(struct plan *plan, const char *until, struct pt_error *err)
{
    const struct recipe *recipe = plan->recipe;
    int last = recipe_find_stage(recipe, until, err);

    if (last < 0)
        return pt_wrap(err, "--until");

    for (size_t i = 0; i < recipe->stage_count; i++)
        plan->stages[i].verdict = i == (size_t)last ? PLAN_RUN : PLAN_LEFT_OUT;

    for (size_t i = recipe->stage_count; i-- > 0;) {
        const struct recipe_stage *stage = &recipe->stages[i];
        struct plan_stage *planned = &plan->stages[i];

        if (planned->verdict == PLAN_LEFT_OUT) {
            snprintf(planned->reason, sizeof planned->reason, "'%s' does not need it", until);
            continue;
        }
        for (size_t j = 0; j < stage->need_count; j++)
            plan->stages[stage->needs[j]].verdict = PLAN_RUN;
    }
    return 0;
}

static void decide(struct plan_stage *stage, enum plan_verdict verdict, const char *reason)
{
    stage->verdict = verdict;
    snprintf(stage->reason, sizeof stage->reason, "%s", reason);
}

static bool is_read(const struct recipe *recipe, size_t index)
{
    for (size_t i = index + 1; i < recipe->stage_count; i++)
        for (size_t j = 0; j < recipe->stages[i].need_count; j++)
            if (recipe->stages[i].needs[j] == index)
                return true;
    return false;
}

static void leave_out_unread(struct plan *plan)
{
    const struct recipe *recipe = plan->recipe;
    bool has_purpose = false;

    for (size_t i = 0; i < recipe->stage_count; i++)
        has_purpose |= !recipe->stages[i].type->is_on_demand;

    for (size_t i = 0; has_purpose && i < recipe->stage_count; i++)
        if (recipe->stages[i].type->is_on_demand && plan->stages[i].verdict == PLAN_RUN &&
            !is_read(recipe, i))
            decide(&plan->stages[i], PLAN_LEFT_OUT, "no stage reads it");
}

static void force_followers(struct plan *plan, size_t index, const char *reason)
{
    for (size_t i = index + 1; i < plan->recipe->stage_count; i++) {
        struct plan_stage *follower = &plan->stages[i];

        for (size_t j = 0; follower->verdict == PLAN_RUN && j < follower->stage->need_count; j++)
            if (plan->stages[follower->stage->needs[j]].verdict == PLAN_FORCED)
                decide(follower, PLAN_FORCED, reason);
    }
}

static int force(struct plan *plan, const char *name, struct pt_error *err)
{
    int index = recipe_find_stage(plan->recipe, name, err);
    char reason[sizeof plan->stages->reason];

    if (index < 0)
        return pt_wrap(err, "--force");
    if (plan->stages[index].verdict == PLAN_LEFT_OUT)
        return pt_reject(err, "--force: --until leaves stage '%s' out; drop one of the two", name);

    decide(&plan->stages[index], PLAN_FORCED, "forced");
    snprintf(reason, sizeof reason, "it follows the forced stage '%s'", name);
    force_followers(plan, (size_t)index, reason);
    return 0;
}

static int find_entry(const struct plan *plan, struct plan_stage *stage, struct pt_error *err)
{
    const char *type = stage->stage->type->variant.name;
    char entry[PATH_MAX];

    if (key_compute(plan, stage, err) < 0)
        return pt_wrap(err, "%s", plan->recipe->path);
    if (path_format(entry, err, "%s/%s-%s", plan->store, type, stage->key) < 0)
        return -1;

    stage->entry = memory_copy_string(entry, err);
    return stage->entry ? 0 : -1;
}

static const char *explain_condemned(const struct plan_stage *stage)
{
    if (stage->stage->type->is_foreign)
        return "it was forced, or what it reads changed under it";
    return "an earlier --force did not get to it";
}

/* Only the stage's own entry counts. One whose input is gone from the store is still what that
 * input would give again, so deleting large shards does not cost the model trained on them. */
static int consult_store(const struct plan *plan, struct plan_stage *stage, struct pt_error *err)
{
    if (store_is_condemned(stage->entry))
        decide(stage, PLAN_FORCED, explain_condemned(stage));
    else if (store_is_finished(stage->entry))
        decide(stage, PLAN_CACHED, "the store has its output");
    else if (store_has_work(stage->entry))
        decide(stage, PLAN_RUN, "continues unfinished work");
    else
        return reason_explain(plan, stage, err);
    return 0;
}

static bool share_directory(const struct recipe_stage *one, const struct recipe_stage *other)
{
    return cJSON_Compare(json_member(one->options, "directory"),
                         json_member(other->options, "directory"), true);
}

/* No path is keyed, so `make` in one folder would be given the output of `make` in another.
 * firsts has the index of the first stage with each key. */
static int refuse_false_twin(const struct plan *plan, size_t index, struct lookup *firsts,
                             struct pt_error *err)
{
    const struct plan_stage *stage = &plan->stages[index];
    const size_t *first = lookup_find(firsts, stage->key);

    if (!first)
        return lookup_add(firsts, stage->key, &index, sizeof index, err);

    const struct recipe_stage *earlier = plan->stages[*first].stage;

    if (!earlier->type->is_foreign || share_directory(earlier, stage->stage))
        return 0;
    return pt_reject(err,
                     "%s: stages '%s' and '%s' differ only in their directory, which is not "
                     "keyed, so they would share one output; declare what each reads there among "
                     "its inputs",
                     plan->recipe->path, earlier->name, stage->stage->name);
}

static int judge_stage(struct plan *plan, size_t index, struct lookup *firsts, struct pt_error *err)
{
    struct plan_stage *stage = &plan->stages[index];

    if (stage->verdict == PLAN_LEFT_OUT)
        return 0;
    if (find_entry(plan, stage, err) < 0 || refuse_false_twin(plan, index, firsts, err) < 0 ||
        store_check_version(stage->entry, err) < 0)
        return -1;
    if (stage->verdict == PLAN_RUN && consult_store(plan, stage, err) < 0)
        return -1;
    if (stage->verdict != PLAN_FORCED)
        return 0;
    return store_check_clearable(stage->entry, stage->stage->name, err);
}

static int judge_stages(struct plan *plan, struct pt_error *err)
{
    struct lookup firsts = {0};

    plan->digests = memory_allocate(1, sizeof *plan->digests, err);

    int result = plan->digests ? 0 : -1;

    for (size_t i = 0; result == 0 && i < plan->recipe->stage_count; i++)
        result = judge_stage(plan, i, &firsts, err);

    lookup_free(&firsts);
    return result;
}

static int build(struct plan *plan, const struct recipe *recipe, const struct plan_request *request,
                 struct pt_error *err)
{
    plan->recipe = recipe;
    plan->roster_lock = -1;
    plan->stages = memory_allocate(recipe->stage_count, sizeof *plan->stages, err);
    if (!plan->stages || locate_run(plan, request->run, err) < 0 || locate_store(plan, err) < 0 ||
        stage_check_path(plan->store, err) < 0)
        return -1;

    for (size_t i = 0; i < recipe->stage_count; i++) {
        plan->stages[i].stage = &recipe->stages[i];
        plan->stages[i].verdict = PLAN_RUN;
    }

    if (request->until && leave_out_all_but(plan, request->until, err) < 0)
        return -1;
    for (size_t i = 0; i < request->forced_count; i++)
        if (force(plan, request->forced[i], err) < 0)
            return -1;
    if (!request->until)
        leave_out_unread(plan);

    return hold_off_gc(plan, err) < 0 ? -1 : judge_stages(plan, err);
}

struct plan *plan_create(const struct recipe *recipe, const struct plan_request *request,
                         struct pt_error *err)
{
    struct plan *plan = memory_allocate(1, sizeof *plan, err);

    if (plan && build(plan, recipe, request, err) < 0) {
        plan_destroy(plan);
        return NULL;
    }
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (!plan)
        return;

    for (size_t i = 0; plan->stages && i < plan->recipe->stage_count; i++) {
        cJSON_Delete(plan->stages[i].description);
        free(plan->stages[i].entry);
    }

    if (plan->roster_lock >= 0)
        store_unlock(plan->roster_lock);
    if (plan->digests)
        lookup_free(plan->digests);
    free(plan->digests);
    free(plan->stages);
    free(plan);
}

bool plan_has_work(const struct plan_stage *stage)
{
    return stage->verdict == PLAN_RUN || stage->verdict == PLAN_FORCED;
}
