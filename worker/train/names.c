#include "worker/train/names.h"

#include <string.h>

#include "base/text.h"
#include "shard/manifest.h"
#include "worker/train/optimizer.h"

const struct option named_input_option = {
    .type = OPTION_INPUT,
    .stage_only = true,
    .help = "A stage whose output is shards.",
};

/* The name at an index, or NULL just past the last. */
typedef const char *name_source(const struct model_type *model, size_t index);

struct named_map {
    const char *option;
    const char *noun;
    const char *example;
    name_source *name_at;
    const char *fallback; /* the name of an entry that stands for all missing ones; or NULL */
    const char *spare;    /* that of one which may be there, and stands for nothing; or NULL */
};

static int check_known(const struct model_type *model, const struct named_map *kind,
                       const char *name, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = name};

    if (kind->fallback != NULL && strcmp(name, kind->fallback) == 0)
        return 0;
    if (kind->spare != NULL && strcmp(name, kind->spare) == 0)
        return 0;

    for (size_t i = 0; kind->name_at(model, i) != NULL; i++) {
        if (strcmp(name, kind->name_at(model, i)) == 0)
            return 0;
        suggestion_offer(&suggestion, kind->name_at(model, i));
    }

    return pt_reject(err, "%s.%s: the model '%s' has no such %s; %s", kind->option, name,
                     model->variant.name, kind->noun, suggestion_text(&suggestion));
}

static int check_map(const struct model_type *model, const struct named_map *kind, const cJSON *map,
                     struct pt_error *err)
{
    const cJSON *member = NULL;

    cJSON_ArrayForEach(member, map)
        if (check_known(model, kind, member->string, err) < 0)
            return -1;
    if (kind->fallback != NULL && json_member(map, kind->fallback) != NULL)
        return 0;

    for (size_t i = 0; kind->name_at(model, i) != NULL; i++) {
        const char *name = kind->name_at(model, i);

        if (json_member(map, name) == NULL)
            return pt_reject(err, "%s.%s: is missing, and the model '%s' needs it; add \"%s\": %s",
                             kind->option, name, model->variant.name, name, kind->example);
    }
    return 0;
}

static const char *input_at(const struct model_type *model, size_t index)
{
    return model->inputs[index];
}

static const char *group_at(const struct model_type *model, size_t index)
{
    return model->groups[index].name;
}

int names_check_inputs(const struct model_type *model, const cJSON *inputs, struct pt_error *err)
{
    const struct named_map kind = {
        .option = "inputs",
        .noun = "input",
        .example = "\"@<stage>\"",
        .name_at = input_at,
        .spare = model->spare_input,
    };

    return check_map(model, &kind, inputs, err);
}

int names_check_groups(const struct model_type *model, const cJSON *optimizer, struct pt_error *err)
{
    const struct named_map kind = {
        .option = "optimizer",
        .noun = "group of parameters",
        .example = "{\"type\": \"sgd\", \"lr\": <rate>}",
        .name_at = group_at,
        .fallback = OPTIMIZER_DEFAULT_GROUP,
    };

    return check_map(model, &kind, optimizer, err);
}

int names_check_split(const char *folder, const char *split, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = split};
    cJSON *manifest = manifest_load(folder, err);
    const cJSON *each = NULL;
    int status = 0;

    if (manifest == NULL)
        return -1;

    cJSON_ArrayForEach(each, manifest_splits(manifest))
        suggestion_offer(&suggestion, each->string);
    if (json_member(manifest_splits(manifest), split) == NULL)
        status = pt_reject(err, "the data has no split '%.100s'; %s", split,
                           strcmp(split, VALIDATION_SPLIT) == 0
                               ? "hold some samples out with 'val' for images and clips, or with "
                                 "data_options.val for text, or name another split"
                               : suggestion_text(&suggestion));

    cJSON_Delete(manifest);
    return status;
}
