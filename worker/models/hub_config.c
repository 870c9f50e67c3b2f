#include "worker/models/hub_config.h"

#include "base/file.h"

const cJSON *hub_config_setting(const cJSON *config, const char *key)
{
    const cJSON *value = key != NULL ? json_member(config, key) : NULL;

    return cJSON_IsNull(value) ? NULL : value;
}

int hub_config_integer(const cJSON *config, const char *key, int64_t least, int64_t most,
                       int64_t *value, struct pt_error *err)
{
    if (hub_config_setting(config, key) == NULL)
        return 0;
    return json_get_integer(config, key, least, most, value, err);
}

int hub_config_fraction(const cJSON *config, const char *key, double *value, struct pt_error *err)
{
    if (hub_config_setting(config, key) == NULL)
        return 0;
    if (json_get_number(config, key, value, err) < 0)
        return -1;
    if (*value < 0 || *value >= 1)
        return pt_reject(err, "'%s' must be at least 0 and below 1", key);
    return 0;
}

static int read_number(const struct hub_number *number, void *settings, const cJSON *config,
                       struct pt_error *err)
{
    void *field = (char *)settings + number->offset;

    if (number->most == 0)
        return hub_config_fraction(config, number->key, field, err);
    return hub_config_integer(config, number->key, 1, number->most, field, err);
}

int hub_config_read_numbers(const struct hub_number *numbers, void *settings, const cJSON *config,
                            struct pt_error *err)
{
    for (const struct hub_number *number = numbers; number->key != NULL; number++)
        if (read_number(number, settings, config, err) < 0)
            return -1;
    return 0;
}

void hub_config_add_numbers(const struct hub_number *numbers, const void *settings, cJSON *config)
{
    for (const struct hub_number *number = numbers; number->key != NULL; number++) {
        const void *field = (const char *)settings + number->offset;
        const int64_t *integer = field;
        const double *fraction = field;

        cJSON_AddNumberToObject(config, number->key,
                                number->most > 0 ? (double)*integer : *fraction);
    }
}

int hub_config_refuse_quantized(const cJSON *config, struct pt_error *err)
{
    if (hub_config_setting(config, "quantization_config") != NULL)
        return pt_reject(err, "is for quantized weights; use the model in fp32, fp16 or bf16");
    return 0;
}

int hub_config_load(const char *folder, hub_config_reader *read, void *result, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" HUB_CONFIG_NAME, folder) < 0)
        return -1;
    if (!path_is_taken(path))
        return pt_reject(err,
                         "%s: is not a folder with a " HUB_CONFIG_NAME "; name a Hugging Face "
                         "model's folder, or a pretrained stage",
                         folder);

    cJSON *config = json_load(path, err);
    int status = config != NULL ? 0 : -1;

    if (status == 0 && read(result, config, err) < 0)
        status = pt_wrap(err, "%s", path);

    cJSON_Delete(config);
    return status;
}
