/* The part of plan.h that serves a submit while it carries a plan out. */
#include "pipeline/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "pipeline/key.h"
#include "pipeline/reason.h"
#include "pipeline/roster.h"
#include "pipeline/store.h"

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
