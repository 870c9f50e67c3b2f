#include "pipeline/key.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/sources.h"

struct describing {
    const struct plan *plan;
    const char *stage_name;
    cJSON *options;
    cJSON *inputs;
};

static int check_path(const char *path, struct pt_error *err)
{
    if (access(path, R_OK) == 0)
        return 0;

    if (errno != ENOENT)
        return pt_reject(err, "cannot read %s: %s", path, strerror(errno));
    return pt_reject(err,
                     "%s does not exist; correct the path, which in a recipe is relative to "
                     "the recipe, and in --set to the current folder",
                     path);
}

static int describe_input(const struct describing *describing, const struct option_leaf *leaf,
                          struct pt_error *err)
{
    const struct plan *plan = describing->plan;
    const char *name = stage_named_by(leaf);
    const char *identity = "path";

    if (name) {
        int index = recipe_find_stage(plan->recipe, name, err);

        if (index < 0)
            return -1;
        identity = plan->stages[index].key;
    } else if (!leaf->option->is_pattern && check_path(leaf->value->valuestring, err) < 0) {
        return pt_wrap(err, "%s.%s", describing->stage_name, leaf->path);
    }

    if (leaf->keyed)
        cJSON_AddStringToObject(describing->inputs, leaf->path, identity);
    return 0;
}

static int describe_leaf(void *context, const struct option_leaf *leaf, struct pt_error *err)
{
    const struct describing *describing = context;

    if (leaf->option->type == OPTION_INPUT)
        return describe_input(describing, leaf, err);

    if (leaf->keyed && strcmp(leaf->path, "type") != 0)
        cJSON_AddItemToObject(describing->options, leaf->path, cJSON_Duplicate(leaf->value, true));
    return 0;
}

static int describe(const struct plan *plan, const struct recipe_stage *stage, cJSON *description,
                    struct pt_error *err)
{
    const struct stage_type *type = stage->type;
    struct describing describing = {.plan = plan, .stage_name = stage->name};

    cJSON_AddStringToObject(description, "type", type->variant.name);
    cJSON_AddNumberToObject(description, "type_version", type->version);
    describing.options = cJSON_AddObjectToObject(description, "options");
    cJSON *sources = cJSON_AddObjectToObject(description, "sources");
    describing.inputs = cJSON_AddObjectToObject(description, "inputs");

    if (json_check_memory(err) < 0 ||
        recipe_walk_options(plan->recipe, stage->options, describe_leaf, &describing, err) < 0 ||
        sources_list(plan, stage, sources, err) < 0)
        return -1;

    options_sort(describing.options);
    options_sort(sources);
    options_sort(describing.inputs);
    return json_check_memory(err);
}

int key_compute(const struct plan *plan, struct plan_stage *stage, struct pt_error *err)
{
    struct buffer text = {0};

    stage->description = json_create_document(KEY_FORMAT, KEY_VERSION);
    if (describe(plan, stage->stage, stage->description, err) < 0)
        return -1;

    json_print(&text, stage->description, JSON_ONE_LINE);
    digest_bytes(stage->key, buffer_text(&text), text.size);
    int result = buffer_check(&text, err);

    buffer_free(&text);
    return result;
}
