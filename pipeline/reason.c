#include "pipeline/reason.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "pipeline/key.h"
#include "pipeline/store.h"

/* A member of a description's list that differs. Either value may be NULL. */
struct change {
    const char *name;
    const cJSON *before;
    const cJSON *now;
};

struct changes {
    struct change first;
    int count;
};

struct explanation {
    const struct recipe *recipe;
    const struct plan_stage *stage;
    struct buffer text;
};

static void note_change(struct changes *changes, struct change change)
{
    /* A new type of model or optimizer is the cause of the changes around it. */
    if (changes->count == 0 ||
        (text_ends_with(change.name, ".type") && !text_ends_with(changes->first.name, ".type")))
        changes->first = change;
    changes->count++;
}

static struct changes compare_lists(const cJSON *before, const cJSON *now)
{
    struct changes changes = {0};
    const cJSON *member;

    cJSON_ArrayForEach(member, now) {
        const cJSON *old = json_member(before, member->string);

        if (!cJSON_Compare(old, member, true) || old->valuedouble != member->valuedouble)
            note_change(&changes, (struct change){member->string, old, member});
    }

    cJSON_ArrayForEach(member, before) {
        if (member->string && !json_member(now, member->string))
            note_change(&changes, (struct change){member->string, member, NULL});
    }
    return changes;
}

struct preset_search {
    const char *path;
    const char *preset;
};

static int find_preset(void *context, const struct option_leaf *leaf, struct pt_error *err)
{
    struct preset_search *search = context;

    (void)err;
    if (strcmp(leaf->path, search->path) == 0)
        search->preset = leaf->option->preset;
    return 0;
}

/* A description leaves out an option that has its default, or no value at all. */
static void print_value(const cJSON *value, const char *preset, struct buffer *out)
{
    if (value)
        json_print(out, value, JSON_ONE_LINE);
    else if (preset)
        buffer_print(out, "%s (the default)", preset);
    else
        buffer_print(out, "unset");
}

static int tell_option(struct explanation *explanation, struct change change, struct pt_error *err)
{
    struct preset_search search = {.path = change.name};
    cJSON *options = explanation->stage->stage->options;

    if (recipe_walk_options(explanation->recipe, options, find_preset, &search, err) < 0)
        return -1;

    buffer_print(&explanation->text, "option %s changed from ", change.name);
    print_value(change.before, search.preset, &explanation->text);
    buffer_print(&explanation->text, " to ");
    print_value(change.now, search.preset, &explanation->text);
    return 0;
}

static const char *verb_for(struct change change)
{
    if (!change.before)
        return "is new";
    return change.now ? "changed" : "is gone";
}

static void tell_input(struct explanation *explanation, struct change change)
{
    const cJSON *options = explanation->stage->stage->options;
    const char *input = cJSON_GetStringValue(options_find(options, change.name));
    const char *name = input_is_stage(input) ? input + 1 : change.name;

    buffer_print(&explanation->text, "its input '%s' %s", name, verb_for(change));
}

static bool has_same(const cJSON *before, const cJSON *now, const char *key)
{
    return cJSON_Compare(json_member(before, key), json_member(now, key), true);
}

static struct changes changes_in(const cJSON *before, const cJSON *now, const char *list)
{
    return compare_lists(json_member(before, list), json_member(now, list));
}

static int tell_changes(struct explanation *explanation, const cJSON *before, struct pt_error *err)
{
    const cJSON *now = explanation->stage->description;
    const char *type = explanation->stage->stage->type->variant.name;
    struct buffer *text = &explanation->text;
    struct changes options = changes_in(before, now, "options");
    struct changes sources = changes_in(before, now, "sources");
    struct changes inputs = changes_in(before, now, "inputs");
    int others = options.count + sources.count + inputs.count - 1;

    if (!has_same(before, now, "type")) {
        buffer_print(text, "its type changed to %s", type);
        return 0;
    }
    if (!has_same(before, now, "type_version") || !has_same(before, now, "version")) {
        buffer_print(text, "another version of %s made its output", type);
        return 0;
    }

    if (options.count) {
        if (tell_option(explanation, options.first, err) < 0)
            return -1;
    } else if (sources.count) {
        buffer_print(text, "%s %s", sources.first.name, verb_for(sources.first));
    } else if (inputs.count) {
        tell_input(explanation, inputs.first);
    } else {
        buffer_print(text, "its output is gone from the store");
    }

    if (others > 0)
        buffer_print(text, ", and %d more change%s", others, others == 1 ? "" : "s");
    return 0;
}

int reason_explain(const struct plan *plan, struct plan_stage *stage, struct pt_error *err)
{
    struct explanation explanation = {.recipe = plan->recipe, .stage = stage};
    char path[PATH_MAX];
    struct pt_error unreadable;
    bool has_run = store_find_description(path, plan->run, stage->stage->name);
    cJSON *before = has_run ? json_load_document(path, KEY_FORMAT, KEY_VERSION, &unreadable) : NULL;
    int result = 0;

    if (has_run && !before && unreadable.kind == PT_TOO_NEW) {
        *err = unreadable;
        return -1;
    }

    if (before)
        result = tell_changes(&explanation, before, err);
    else if (has_run)
        buffer_print(&explanation.text, "its output is gone from the store");
    else
        buffer_print(&explanation.text, "it has not run yet");

    snprintf(stage->reason, sizeof stage->reason, "%s", buffer_text(&explanation.text));
    if (result == 0)
        result = buffer_check(&explanation.text, err);

    cJSON_Delete(before);
    buffer_free(&explanation.text);
    return result;
}

const char *reason_changed_source(const cJSON *before, const cJSON *now)
{
    struct changes sources = changes_in(before, now, "sources");

    return sources.count ? sources.first.name : "an input";
}
