#include "worker/train/model_config.h"

#include "base/file.h"

#define FORMAT "ptflow-model"
#define VERSION 1
#define MICRO_BATCH_SIZE "micro_batch_size"

/* The files that a model came from are no part of it, and their paths mean nothing elsewhere. */
static void forget_inputs(const struct option *table, cJSON *options)
{
    for (const struct option *each = table; each->key != NULL; each++) {
        if (each->type == OPTION_INPUT)
            cJSON_DeleteItemFromObjectCaseSensitive(options, each->key);
        if (each->type == OPTION_OBJECT)
            forget_inputs(each->fields, json_member(options, each->key));
    }
}

cJSON *model_config_describe(const struct replica *replica)
{
    cJSON *document = json_create_document(FORMAT, VERSION);

    if (document != NULL) {
        cJSON_AddItemToObjectCS(document, "model", cJSON_Duplicate(replica->options, true));
        cJSON_AddItemToObjectCS(document, "inputs", cJSON_Duplicate(replica->attributes, true));
        forget_inputs(replica->model->type->variant.options, json_member(document, "model"));
    }
    if (replica->coupled_samples > 0)
        cJSON_AddNumberToObject(document, MICRO_BATCH_SIZE, (double)replica->coupled_samples);
    return document;
}

int model_config_save(const struct replica *replica, const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" MODEL_CONFIG_FILE, folder) < 0)
        return -1;

    cJSON *document = model_config_describe(replica);
    int status = json_save(path, document, err);

    cJSON_Delete(document);
    return status;
}

int model_config_adopt(struct model_config *config, cJSON *document, struct pt_error *err)
{
    config->document = document;
    if (json_check_document(document, FORMAT, VERSION, err) < 0)
        return -1;

    const cJSON *saved = json_get_object(document, "model", err);

    config->attributes = json_get_object(document, "inputs", err);
    if (saved == NULL || config->attributes == NULL)
        return -1;

    /* Resolving checks the file, and gives any option that is newer than it its default. */
    cJSON *options = options_resolve(&model_option, saved, "model", err);

    if (options == NULL)
        return -1;

    cJSON_AddItemToObjectCS(document, "resolved", options);
    config->model = options_choice(model_types, options);

    const struct model_type *type = model_type_of(config->model);

    if (type->couples_samples &&
        json_get_integer(document, MICRO_BATCH_SIZE, type->needs_pairs ? 2 : 1, 1 << 24,
                         &config->micro_batch_size, err) < 0)
        return -1;
    return type->check != NULL ? type->check(options, err) : 0;
}

int model_config_load(struct model_config *config, const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" MODEL_CONFIG_FILE, folder) < 0)
        return -1;

    cJSON *document = json_load(path, err);

    if (document == NULL)
        return -1;
    if (model_config_adopt(config, document, err) == 0)
        return 0;

    if (json_member(document, "model_type") != NULL)
        return pt_reject(err,
                         "%s is in Hugging Face's form, and not a whole model of ptflow's; name "
                         "the folder around it, or give it as the model's option 'pretrained'",
                         folder);
    return pt_wrap(err, "%s", path);
}
