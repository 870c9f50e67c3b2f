#include "worker/models/vit_folder.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"

#define RESCALE_FACTOR "rescale_factor"

/* Of either file. Python would take 1 and even "false" for true. */
static int check_switches(const cJSON *config, struct pt_error *err)
{
    static const char *const keys[] = {"qkv_bias", "norm_pix_loss", "do_normalize", "do_rescale"};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (hub_config_setting(config, keys[i]) != NULL &&
            !cJSON_IsBool(hub_config_setting(config, keys[i])))
            return pt_reject(err, "'%s' must be true or false", keys[i]);
    return 0;
}

static int check_config(const cJSON *config, struct pt_error *err)
{
    if (cJSON_IsFalse(hub_config_setting(config, "qkv_bias")))
        return pt_reject(err, "'qkv_bias' is false, and ptflow's blocks have these biases; use "
                              "another model");
    if (hub_config_refuse_quantized(config, err) < 0)
        return -1;
    return check_switches(config, err);
}

/* One number, or the height and the width. */
static int read_image_size(struct image_config *image, const cJSON *size, struct pt_error *err)
{
    bool is_pair = cJSON_IsArray(size) && cJSON_GetArraySize(size) == 2;
    const cJSON *height = is_pair ? size->child : size;
    const cJSON *width = is_pair ? size->child->next : size;

    if (size != NULL && (json_to_integer(height, 1, VIT_LARGEST_IMAGE, &image->height, err) < 0 ||
                         json_to_integer(width, 1, VIT_LARGEST_IMAGE, &image->width, err) < 0))
        return pt_wrap(err, "'image_size'");
    return 0;
}

int vit_config_read(const struct hub_number *numbers, void *settings, struct image_config *image,
                    const cJSON *config, struct pt_error *err)
{
    if (check_config(config, err) < 0 ||
        hub_config_read_numbers(numbers, settings, config, err) < 0)
        return -1;

    image->mean = hub_config_setting(config, VIT_MEAN);
    image->deviation = hub_config_setting(config, VIT_DEVIATION);
    return read_image_size(image, hub_config_setting(config, "image_size"), err);
}

static cJSON *describe_image_size(const struct image_config *image)
{
    int pair[] = {(int)image->height, (int)image->width};

    return pair[0] == pair[1] ? cJSON_CreateNumber(pair[0]) : cJSON_CreateIntArray(pair, 2);
}

void vit_config_describe(const struct hub_number *numbers, const void *settings,
                         const struct image_config *image, cJSON *config)
{
    cJSON_AddItemToObjectCS(config, "image_size", describe_image_size(image));
    hub_config_add_numbers(numbers, settings, config);
}

/* What the preprocessor makes of white, which is 1 in ptflow. Without rescaling, its users bring
 * values that they have scaled themselves. */
static int read_white(const cJSON *preprocessor, double *white, struct pt_error *err)
{
    double factor;

    *white = 1;
    if (hub_config_setting(preprocessor, RESCALE_FACTOR) == NULL ||
        cJSON_IsFalse(hub_config_setting(preprocessor, "do_rescale")))
        return 0;
    if (json_get_number(preprocessor, RESCALE_FACTOR, &factor, err) < 0)
        return -1;

    *white = 255 * factor;
    return factor > 0 ? 0 : pt_reject(err, "'" RESCALE_FACTOR "' must be above 0");
}

/* A preprocessor gives one number for all channels, or one for each. */
static int copy_statistic(cJSON *description, const cJSON *preprocessor, const char *key,
                          double neutral, double white, struct pt_error *err)
{
    const cJSON *given = hub_config_setting(preprocessor, key);
    bool is_list = cJSON_IsArray(given);

    if (cJSON_IsFalse(hub_config_setting(preprocessor, "do_normalize"))) {
        double value = neutral / white;

        cJSON_AddItemToObjectCS(description, key, cJSON_CreateDoubleArray(&value, 1));
        return 0;
    }
    if (given == NULL)
        return 0;

    cJSON *list = cJSON_AddArrayToObject(description, key);

    for (const cJSON *each = is_list ? given->child : given; each != NULL;
         each = is_list ? each->next : NULL) {
        if (!cJSON_IsNumber(each))
            return pt_reject(err, "'%s' must be a number, or a list of numbers", key);
        if (strcmp(key, VIT_DEVIATION) == 0 && each->valuedouble <= 0)
            return pt_reject(err, "'%s' must be above 0", key);
        cJSON_AddItemToArray(list, cJSON_CreateNumber(each->valuedouble / white));
    }
    return 0;
}

static int copy_statistics(cJSON *description, const cJSON *preprocessor, struct pt_error *err)
{
    double white;

    if (!cJSON_IsObject(preprocessor))
        return pt_reject(err, "must be a JSON object");
    if (check_switches(preprocessor, err) < 0 || read_white(preprocessor, &white, err) < 0 ||
        copy_statistic(description, preprocessor, VIT_MEAN, 0, white, err) < 0)
        return -1;
    return copy_statistic(description, preprocessor, VIT_DEVIATION, 1, white, err);
}

static int add_statistics(cJSON *description, const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" VIT_PREPROCESSOR_FILE, folder) < 0)
        return -1;
    if (!path_is_taken(path))
        return 0;

    cJSON *preprocessor = json_load(path, err);
    int status = preprocessor != NULL ? 0 : -1;

    if (status == 0 && copy_statistics(description, preprocessor, err) < 0)
        status = pt_wrap(err, "%s", path);

    cJSON_Delete(preprocessor);
    return status;
}

cJSON *vit_folder_describe(const char *folder, hub_config_reader *describe, struct pt_error *err)
{
    cJSON *description = cJSON_CreateObject();

    if (hub_config_load(folder, describe, description, err) == 0 &&
        add_statistics(description, folder, err) == 0 && json_check_memory(err) == 0)
        return description;

    cJSON_Delete(description);
    return NULL;
}

int vit_folder_list_sources(const char *folder, hub_config_reader *describe,
                            struct stage_sources *sources, struct pt_error *err)
{
    char path[PATH_MAX];

    if (folder == NULL || input_is_stage(folder))
        return 0;

    cJSON *description = vit_folder_describe(folder, describe, err);

    if (description == NULL)
        return -1;
    cJSON_Delete(description);

    if (path_format(path, err, "%s/" HUB_CONFIG_NAME, folder) < 0 ||
        stage_sources_add_file(sources, "the model's " HUB_CONFIG_NAME, path, err) < 0 ||
        path_format(path, err, "%s/" VIT_PREPROCESSOR_FILE, folder) < 0)
        return -1;
    if (!path_is_taken(path))
        return 0;
    return stage_sources_add_file(sources, "the model's " VIT_PREPROCESSOR_FILE, path, err);
}

bool vit_shape_differs(const struct vit_shape *given, const struct vit_shape *actual)
{
    return size_differs(given->layers, actual->layers) ||
           size_differs(given->width, actual->width) || size_differs(given->heads, actual->heads) ||
           size_differs(given->inner_width, actual->inner_width);
}

bool vit_image_differs(const struct image_config *given, const struct image_config *actual)
{
    return size_differs(given_or(given->height, given->image_size), actual->height) ||
           size_differs(given_or(given->width, given->image_size), actual->width) ||
           size_differs(given->channels, actual->channels);
}

void vit_adjust_image(struct image_config *image, const struct image_config *given)
{
    image->interpolation = given->interpolation;
    image->augment = given->augment;
    if (cJSON_GetArraySize(given->mean) > 0)
        image->mean = given->mean;
    if (cJSON_GetArraySize(given->deviation) > 0)
        image->deviation = given->deviation;
}
