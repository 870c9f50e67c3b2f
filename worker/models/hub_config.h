/* worker/models/hub_config.h - read the config.json of a model in Hugging Face's form.
 *
 * That leaves out or nulls what has its default, so a reader leaves such a value as it was. A key
 * may be NULL, for a setting that a kind of model lacks. */
#pragma once

#include "base/json.h"

#define HUB_CONFIG_NAME "config.json"

/* NULL if it has its default. */
const cJSON *hub_config_setting(const cJSON *config, const char *key);

int hub_config_integer(const cJSON *config, const char *key, int64_t least, int64_t most,
                       int64_t *value, struct pt_error *err);
/* At least 0, and below 1. */
int hub_config_fraction(const cJSON *config, const char *key, double *value, struct pt_error *err);

/* A number in config.json, and its place in a model's settings. A table ends with a zeroed row. */
struct hub_number {
    const char *key;
    size_t offset;
    int64_t most; /* of a positive int64_t; 0 for a double that is a fraction */
};

int hub_config_read_numbers(const struct hub_number *numbers, void *settings, const cJSON *config,
                            struct pt_error *err);
/* The reverse. See json_check_memory. */
void hub_config_add_numbers(const struct hub_number *numbers, const void *settings, cJSON *config);

int hub_config_refuse_quantized(const cJSON *config, struct pt_error *err);

typedef int hub_config_reader(void *result, const cJSON *config, struct pt_error *err);

/* Gives folder/config.json to `read`, and adds its path to any error. */
int hub_config_load(const char *folder, hub_config_reader *read, void *result,
                    struct pt_error *err);
