#include "pipeline/plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static int check_forced(const struct plan_stage *stage, struct pt_error *err)
{
    if (stage->verdict != PLAN_FORCED || store_check_clearable(stage->entry, err) == 0)
        return 0;
    return pt_reject(err, "%s, and redoing stage '%s' would delete it; move it away first",
                     err->text, stage->stage->name);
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
    return check_forced(stage, err);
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

static bool only_reads_store(const struct plan *plan)
{
    for (size_t i = 0; i < plan->recipe->stage_count; i++)
        if (plan_has_work(&plan->stages[i]))
            return false;
    return true;
}

struct needs {
    char store[PATH_MAX]; /* with no link in it; "" if it does not exist yet */
    struct buffer entries;
};

/* A path such as init_from may lead to an entry that the run which made it has since let go of. */
static int note_entry_of_path(void *context, const struct option_leaf *leaf, struct pt_error *err)
{
    struct needs *needs = context;
    size_t size = strlen(needs->store);
    char folder[PATH_MAX];
    char real[PATH_MAX];

    if (size == 0 || leaf->option->type != OPTION_INPUT || stage_named_by(leaf))
        return 0;

    /* A pattern is not there itself. */
    path_parent(folder, leaf->value->valuestring);
    if (!realpath(leaf->value->valuestring, real) && !realpath(folder, real))
        return 0;

    if (text_starts_with(real, needs->store) && real[size] == '/')
        buffer_print(&needs->entries, "%.*s\n", (int)strcspn(real + size + 1, "/"),
                     real + size + 1);
    return buffer_check(&needs->entries, err);
}

static int list_needs(const struct plan *plan, struct needs *needs, struct pt_error *err)
{
    if (!realpath(plan->store, needs->store))
        needs->store[0] = '\0';

    for (size_t i = 0; i < plan->recipe->stage_count; i++) {
        const struct plan_stage *stage = &plan->stages[i];

        if (stage->entry)
            buffer_print(&needs->entries, "%s\n", path_name(stage->entry));
        if (recipe_walk_options(plan->recipe, stage->stage->options, note_entry_of_path, needs,
                                err) < 0)
            return -1;
    }
    return buffer_check(&needs->entries, err);
}

static int enter_roster(const struct plan *plan, struct pt_error *err)
{
    struct needs needs = {0};
    int result = list_needs(plan, &needs, err);

    if (result == 0)
        result = roster_enter(plan->store, plan->run, buffer_text(&needs.entries), err);

    buffer_free(&needs.entries);
    return result;
}

int plan_claim(const struct plan *plan, struct pt_error *err)
{
    bool is_guest = only_reads_store(plan) && roster_is_read_only(plan->store);
    int result = is_guest ? 0 : enter_roster(plan, err);

    if (plan->roster_lock >= 0)
        roster_admit(plan->roster_lock);
    return result;
}

const struct plan_stage *plan_find_input(const struct plan *plan, size_t index, const char *text)
{
    const struct recipe_stage *stage = plan->stages[index].stage;

    for (size_t i = 0; i < stage->need_count; i++) {
        const struct plan_stage *input = &plan->stages[stage->needs[i]];

        if (strstr(text, input->entry))
            return input;
    }
    return NULL;
}

int plan_condemn_forced(const struct plan *plan, struct pt_error *err)
{
    /* Followers first, so that at no moment is a stage condemned and its followers not. */
    for (size_t i = plan->recipe->stage_count; i-- > 0;)
        if (plan->stages[i].verdict == PLAN_FORCED && store_condemn(plan->stages[i].entry, err) < 0)
            return -1;
    return 0;
}

static int discard_output(const struct plan_stage *stage, const cJSON *description_now,
                          struct pt_error *err)
{
    if (store_clear(stage->entry, err) < 0)
        return -1;

    return pt_reject(err,
                     "%s changed after the submit began, so the stage's output is discarded; "
                     "submit again once nothing is writing to the data",
                     reason_changed_source(stage->description, description_now));
}

/* A user's program has most likely read its script long before the edit, and may have worked for
 * days. Only the user can tell whether the result is sound. */
static int distrust_output(const struct plan_stage *stage, const cJSON *description_now,
                           struct pt_error *err)
{
    char output[PATH_MAX];

    if (store_output(output, stage->entry, err) < 0 || store_condemn(stage->entry, err) < 0)
        return -1;

    return pt_reject(err,
                     "%s changed after the submit began, so the stage's work will not be reused; "
                     "copy what you want of it from %s before you submit again",
                     reason_changed_source(stage->description, description_now), output);
}

int plan_confirm_sources(const struct plan *plan, size_t index, struct pt_error *err)
{
    const struct plan_stage *planned = &plan->stages[index];
    struct plan_stage now = {.stage = planned->stage};
    int result = key_compute(plan, &now, err);

    if (result == 0 && strcmp(now.key, planned->key) != 0)
        result = planned->stage->type->is_foreign ? distrust_output(planned, now.description, err)
                                                  : discard_output(planned, now.description, err);

    cJSON_Delete(now.description);
    return result;
}

static int check_finished_inputs(const struct plan *plan, const struct recipe_stage *stage,
                                 struct pt_error *err)
{
    for (size_t i = 0; stage->type->check_input && i < stage->need_count; i++) {
        const struct plan_stage *input = &plan->stages[stage->needs[i]];
        char output[PATH_MAX];

        if (!store_is_finished(input->entry) || store_is_condemned(input->entry))
            continue;
        if (store_output(output, input->entry, err) < 0 ||
            stage->type->check_input(stage->options, input->stage->name, output, err) < 0)
            return pt_wrap(err, "not started, as stage '%s' would fail after it", stage->name);
    }
    return 0;
}

int plan_check_ahead(const struct plan *plan, size_t index, struct pt_error *err)
{
    for (size_t i = index + 1; i < plan->recipe->stage_count; i++)
        if (plan_has_work(&plan->stages[i]) &&
            check_finished_inputs(plan, plan->stages[i].stage, err) < 0)
            return -1;
    return 0;
}

static int point_at_output(void *context, const struct option_leaf *leaf, struct pt_error *err)
{
    const struct plan *plan = context;
    const char *name = stage_named_by(leaf);
    char output[PATH_MAX];

    if (!name)
        return 0;

    int index = recipe_find_stage(plan->recipe, name, err);

    if (index < 0 || store_output(output, plan->stages[index].entry, err) < 0)
        return -1;
    return cJSON_SetValuestring(leaf->value, output) ? 0 : pt_fail(err, "out of memory");
}

cJSON *plan_job_options(const struct plan *plan, size_t index, struct pt_error *err)
{
    cJSON *options = cJSON_Duplicate(plan->stages[index].stage->options, true);

    if (json_check_memory(err) < 0 ||
        recipe_walk_options(plan->recipe, options, point_at_output, (void *)plan, err) < 0) {
        cJSON_Delete(options);
        return NULL;
    }
    return options;
}
