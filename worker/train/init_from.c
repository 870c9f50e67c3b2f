#include "worker/train/init_from.h"

#include <string.h>

#include "base/file.h"
#include "pipeline/stages/outputs.h"
#include "worker/train/saved_model.h"

#define OPTION_NAME "init_from"

int init_from_list_sources(const char *path, struct stage_sources *sources, struct pt_error *err)
{
    if (input_is_stage(path))
        return 0;

    struct saved_model saved = {0};
    int status = saved_model_open(&saved, path, err);

    if (status == 0)
        status = stage_sources_add_folder(sources, OPTION_NAME, saved.folder, err);

    saved_model_close(&saved);
    return status < 0 ? pt_wrap(err, OPTION_NAME) : 0;
}

static const struct parameter *find_parameter(const struct parameters *parameters, const char *name)
{
    const struct parameter *each = parameters->first;

    while (each != NULL && strcmp(each->name, name) != 0)
        each = each->next;
    return each;
}

static int check_shapes(const struct parameters *theirs, const struct parameters *ours,
                        struct pt_error *err)
{
    for (const struct parameter *each = theirs->first; each != NULL; each = each->next)
        if (find_parameter(ours, each->name) == NULL)
            return pt_reject(err, "it has '%s', which this stage's model lacks", each->name);

    for (const struct parameter *each = ours->first; each != NULL; each = each->next) {
        const struct parameter *match = find_parameter(theirs, each->name);

        if (match == NULL)
            return pt_reject(err, "it lacks '%s'", each->name);
        if (shape_check_equal(&match->spec.shape, &each->spec.shape, err) < 0)
            return pt_reject(err, "its '%s' %s", each->name, err->text);
    }
    return 0;
}

/* Builds the saved model without its weights, and lets it judge the data as in an evaluation. It
 * gets a dataset of its own, since attaching changes one. */
static int check_fit(const struct model_config *saved, const struct replica *replica,
                     const cJSON *inputs, struct pt_error *err)
{
    const struct model_type *type = replica->model->type;
    struct parameters theirs = {.ranks = 1, .team_size = 1};

    if (strcmp(saved->model.variant->name, type->variant.name) != 0)
        return pt_reject(err, "its type is '%s', not '%s'", saved->model.variant->name,
                         type->variant.name);

    struct model *model = type->create(saved->model.options, saved->attributes, &theirs, err);
    struct dataset dataset = {0};
    int status = -1;

    if (model != NULL && dataset_open(&dataset, type->inputs, inputs, TRAINING_SPLIT, err) == 0) {
        model->ranks = replica->model->ranks;
        status = type->attach(model, &dataset, err);
    }
    if (theirs.failed)
        status = pt_fail(err, "%s", theirs.failure.text);
    if (status == 0)
        status = check_shapes(&theirs, &replica->parameters, err);

    if (model != NULL)
        type->destroy(model);
    dataset_close(&dataset);
    parameters_free(&theirs);
    return status;
}

static int refuse_misfit(const struct saved_model *saved, struct pt_error *err)
{
    char encoder[PATH_MAX];
    struct pt_error unused;

    if (err->kind != PT_BAD_INPUT)
        return -1;

    pt_wrap(err, "the saved model does not fit this stage's model and inputs");
    if (path_format(encoder, &unused, "%s/encoder", saved->folder) < 0 || !path_is_folder(encoder))
        return -1;

    return pt_reject(err,
                     "%s. To take only its encoder, drop " OPTION_NAME ", and set "
                     "model.encoder.pretrained and the tokenize stage's tokenizer to %s",
                     err->text, encoder);
}

/* No shape shows some changes. Another dropout is harmless, and another number of heads is not. */
static void warn_if_changed(struct reporter *reporter, const char *group, const char *name,
                            const cJSON *before, const cJSON *now)
{
    struct buffer text = {0};

    if (before == NULL || cJSON_Compare(before, now, true))
        return;

    json_print(&text, before, JSON_ONE_LINE);
    reporter_warn(reporter, OPTION_NAME ": those weights were trained with another %s.%s, %s",
                  group, name, buffer_text(&text));
    buffer_free(&text);
}

struct comparison {
    const cJSON *saved_options;
    struct reporter *reporter;
};

/* An option that may be absent is left to the origin, whose attributes say what came of it. */
static int compare_option(void *context, const struct option_leaf *leaf, struct pt_error *err)
{
    const struct comparison *comparison = context;

    (void)err;
    if (leaf->option->preset != NULL || leaf->option->required)
        warn_if_changed(comparison->reporter, "model", leaf->path,
                        options_find(comparison->saved_options, leaf->path), leaf->value);
    return 0;
}

static bool is_input(const struct model_type *type, const char *name)
{
    for (const char *const *input = type->inputs; *input != NULL; input++)
        if (strcmp(*input, name) == 0)
            return true;
    return false;
}

static void compare_origins(const cJSON *saved_attributes, const struct replica *replica)
{
    const cJSON *group = NULL;
    const cJSON *each = NULL;

    cJSON_ArrayForEach(group, replica->attributes) {
        const cJSON *saved = json_member(saved_attributes, group->string);

        if (is_input(replica->model->type, group->string))
            continue;
        cJSON_ArrayForEach(each, group)
            warn_if_changed(replica->job->reporter, group->string, each->string,
                            json_member(saved, each->string), each);
    }
}

static int warn_of_changes(const struct model_config *saved, const struct replica *replica,
                           struct pt_error *err)
{
    struct comparison comparison = {saved->model.options, replica->job->reporter};

    compare_origins(saved->attributes, replica);
    return options_walk(&model_option, (cJSON *)replica->options, compare_option, &comparison, err);
}

static int load(struct saved_model *saved, struct replica *replica, const cJSON *inputs,
                const char *path, struct pt_error *err)
{
    if (saved_model_open(saved, path, err) < 0)
        return -1;
    if (check_fit(&saved->config, replica, inputs, err) < 0)
        return refuse_misfit(saved, err);
    if (replica->job->rank == 0 && warn_of_changes(&saved->config, replica, err) < 0)
        return -1;
    return saved_model_load(saved, replica, err);
}

int init_from_load(struct replica *replica, const cJSON *inputs, const char *path,
                   struct pt_error *err)
{
    struct saved_model saved = {0};
    int status = load(&saved, replica, inputs, path, err);

    saved_model_close(&saved);
    return status < 0 ? pt_wrap(err, OPTION_NAME) : 0;
}
