#include "worker/models/mae/hugging_face.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"

#define MODEL_TYPE "vit_mae"
#define ACTIVATION "gelu"
#define MEAN "image_mean"
#define DEVIATION "image_std"
#define RESCALE_FACTOR "rescale_factor"
#define LARGEST_SIZE 262144
#define LARGEST_IMAGE 16384

/* As Pillow numbers its filters. */
#define RESAMPLE_BILINEAR 2
#define RESAMPLE_BICUBIC 3

/* What ViTMAEConfig takes for a member that is absent. */
static const struct mae_settings defaults = {
    .image = {.height = 224, .width = 224, .channels = 3},
    .patch_size = 16,
    .encoder = {12, 768, 12, 3072, .norm_epsilon = 1e-12},
    .decoder = {8, 512, 16, 2048},
    .positions = POSITIONS_SINE_2D,
    .mask_ratio = 0.75,
};

struct number_member {
    const char *key;
    size_t offset; /* in struct mae_settings */
    int64_t most;  /* of an integer */
};

#define AT(member) offsetof(struct mae_settings, member)

static const struct number_member sizes[] = {
    {"num_channels", AT(image.channels), LARGEST_SIZE},
    {"patch_size", AT(patch_size), LARGEST_IMAGE},
    {"num_hidden_layers", AT(encoder.layers), VIT_MOST_LAYERS},
    {"hidden_size", AT(encoder.width), LARGEST_SIZE},
    {"num_attention_heads", AT(encoder.heads), LARGEST_SIZE},
    {"intermediate_size", AT(encoder.inner_width), LARGEST_SIZE},
    {"decoder_num_hidden_layers", AT(decoder.layers), VIT_MOST_LAYERS},
    {"decoder_hidden_size", AT(decoder.width), LARGEST_SIZE},
    {"decoder_num_attention_heads", AT(decoder.heads), LARGEST_SIZE},
    {"decoder_intermediate_size", AT(decoder.inner_width), LARGEST_SIZE},
};

static const struct number_member fractions[] = {
    {"layer_norm_eps", AT(encoder.norm_epsilon), 0},
    {"hidden_dropout_prob", AT(encoder.dropout), 0},
    {"attention_probs_dropout_prob", AT(encoder.attention_dropout), 0},
    {"mask_ratio", AT(mask_ratio), 0},
};

static void *field_of(struct mae_settings *settings, const struct number_member *member)
{
    return (char *)settings + member->offset;
}

/* Hugging Face leaves out or nulls what has its default. */
static const cJSON *setting(const cJSON *config, const char *key)
{
    const cJSON *value = json_member(config, key);

    return cJSON_IsNull(value) ? NULL : value;
}

/* Of either file. Python would take 1 and even "false" for true. */
static int check_switches(const cJSON *config, struct pt_error *err)
{
    static const char *const keys[] = {"qkv_bias", "norm_pix_loss", "do_normalize", "do_rescale"};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (setting(config, keys[i]) != NULL && !cJSON_IsBool(setting(config, keys[i])))
            return pt_reject(err, "'%s' must be true or false", keys[i]);
    return 0;
}

static int check_kind(const cJSON *config, struct pt_error *err)
{
    const char *type = cJSON_GetStringValue(setting(config, "model_type"));
    const char *activation = cJSON_GetStringValue(setting(config, "hidden_act"));

    if (type == NULL)
        return pt_reject(err, "has no 'model_type'; for a model that ptflow trained, name the "
                              "folder " MODEL_TYPE "/ in it, or use init_from");
    if (strcmp(type, MODEL_TYPE) != 0)
        return pt_reject(err, "is for a model of type '%s'; use a " MODEL_TYPE, type);
    if (activation != NULL && strcmp(activation, ACTIVATION) != 0)
        return pt_reject(err,
                         "'hidden_act' is '%s', and ptflow computes only '" ACTIVATION
                         "'; use another model",
                         activation);
    if (cJSON_IsFalse(setting(config, "qkv_bias")))
        return pt_reject(err, "'qkv_bias' is false, and ptflow's blocks have these biases; use "
                              "another model");
    if (setting(config, "quantization_config") != NULL)
        return pt_reject(err, "is for quantized weights; use the model in fp32, fp16 or bf16");
    return check_switches(config, err);
}

static int read_numbers(struct mae_settings *settings, const cJSON *config, struct pt_error *err)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (setting(config, sizes[i].key) != NULL &&
            json_get_integer(config, sizes[i].key, 1, sizes[i].most, field_of(settings, &sizes[i]),
                             err) < 0)
            return -1;

    for (size_t i = 0; i < COUNT_OF(fractions); i++) {
        const char *key = fractions[i].key;
        double *value = field_of(settings, &fractions[i]);

        if (setting(config, key) != NULL && json_get_number(config, key, value, err) < 0)
            return -1;
        if (*value < 0 || *value >= 1)
            return pt_reject(err, "'%s' must be at least 0 and below 1", key);
    }
    return 0;
}

/* One number, or the height and the width. */
static int read_image_size(struct image_config *image, const cJSON *size, struct pt_error *err)
{
    bool is_pair = cJSON_IsArray(size) && cJSON_GetArraySize(size) == 2;
    const cJSON *height = is_pair ? size->child : size;
    const cJSON *width = is_pair ? size->child->next : size;

    if (size != NULL && (json_to_integer(height, 1, LARGEST_IMAGE, &image->height, err) < 0 ||
                         json_to_integer(width, 1, LARGEST_IMAGE, &image->width, err) < 0))
        return pt_wrap(err, "'image_size'");
    return 0;
}

int vit_mae_read(struct mae_settings *settings, const cJSON *description, struct pt_error *err)
{
    *settings = defaults;
    if (check_kind(description, err) < 0 || read_numbers(settings, description, err) < 0 ||
        read_image_size(&settings->image, setting(description, "image_size"), err) < 0)
        return -1;

    settings->decoder.norm_epsilon = settings->encoder.norm_epsilon;
    settings->normalize_pixels = cJSON_IsTrue(setting(description, "norm_pix_loss"));
    settings->image.mean = setting(description, MEAN);
    settings->image.deviation = setting(description, DEVIATION);
    return 0;
}

static cJSON *describe_image_size(const struct image_config *image)
{
    int pair[] = {(int)image->height, (int)image->width};

    return pair[0] == pair[1] ? cJSON_CreateNumber(pair[0]) : cJSON_CreateIntArray(pair, 2);
}

static cJSON *describe_config(struct mae_settings settings)
{
    cJSON *config = cJSON_CreateObject();

    cJSON_AddStringToObject(config, "model_type", MODEL_TYPE);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(config, "architectures"),
                         cJSON_CreateString("ViTMAEForPreTraining"));
    cJSON_AddStringToObject(config, "hidden_act", ACTIVATION);
    cJSON_AddBoolToObject(config, "norm_pix_loss", settings.normalize_pixels);
    cJSON_AddItemToObjectCS(config, "image_size", describe_image_size(&settings.image));

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const int64_t *value = field_of(&settings, &sizes[i]);

        cJSON_AddNumberToObject(config, sizes[i].key, (double)*value);
    }
    for (size_t i = 0; i < COUNT_OF(fractions); i++) {
        const double *value = field_of(&settings, &fractions[i]);

        cJSON_AddNumberToObject(config, fractions[i].key, *value);
    }
    return config;
}

static cJSON *load_config(const char *folder, struct pt_error *err)
{
    struct mae_settings settings;
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" VIT_MAE_CONFIG_FILE, folder) < 0)
        return NULL;
    if (!path_is_taken(path)) {
        pt_reject(err,
                  "%s: is not a folder with a " VIT_MAE_CONFIG_FILE "; name a Hugging Face model's "
                  "folder, or a pretrained stage",
                  folder);
        return NULL;
    }

    cJSON *config = json_load(path, err);
    cJSON *description = NULL;

    if (config != NULL && vit_mae_read(&settings, config, err) < 0)
        pt_wrap(err, "%s", path);
    else if (config != NULL)
        description = describe_config(settings);

    cJSON_Delete(config);
    return description;
}

/* What the preprocessor makes of white, which is 1 in ptflow. Without rescaling, its users bring
 * values that they have scaled themselves. */
static int read_white(const cJSON *preprocessor, double *white, struct pt_error *err)
{
    double factor;

    *white = 1;
    if (setting(preprocessor, RESCALE_FACTOR) == NULL ||
        cJSON_IsFalse(setting(preprocessor, "do_rescale")))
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
    const cJSON *given = setting(preprocessor, key);
    bool is_list = cJSON_IsArray(given);

    if (cJSON_IsFalse(setting(preprocessor, "do_normalize"))) {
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
        if (strcmp(key, DEVIATION) == 0 && each->valuedouble <= 0)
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
        copy_statistic(description, preprocessor, MEAN, 0, white, err) < 0)
        return -1;
    return copy_statistic(description, preprocessor, DEVIATION, 1, white, err);
}

static int add_statistics(cJSON *description, const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" VIT_MAE_PREPROCESSOR_FILE, folder) < 0)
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

cJSON *vit_mae_describe_folder(const char *folder, struct pt_error *err)
{
    cJSON *description = load_config(folder, err);

    if (json_check_memory(err) == 0 && description != NULL &&
        add_statistics(description, folder, err) == 0)
        return description;

    cJSON_Delete(description);
    return NULL;
}

static cJSON *describe_preprocessor(const struct image_input *images)
{
    cJSON *preprocessor = cJSON_CreateObject();
    int channels = (int)images->channels;

    cJSON_AddStringToObject(preprocessor, "image_processor_type", "ViTImageProcessor");
    cJSON_AddBoolToObject(preprocessor, "do_resize", true);

    cJSON *size = cJSON_AddObjectToObject(preprocessor, "size");

    cJSON_AddNumberToObject(size, "height", (double)images->height);
    cJSON_AddNumberToObject(size, "width", (double)images->width);
    cJSON_AddNumberToObject(preprocessor, "resample",
                            images->filter == IMAGE_BICUBIC ? RESAMPLE_BICUBIC : RESAMPLE_BILINEAR);

    cJSON_AddBoolToObject(preprocessor, "do_rescale", !images->are_floats);
    cJSON_AddBoolToObject(preprocessor, "do_normalize", true);
    cJSON_AddItemToObjectCS(preprocessor, MEAN, cJSON_CreateFloatArray(images->mean, channels));
    cJSON_AddItemToObjectCS(preprocessor, DEVIATION,
                            cJSON_CreateFloatArray(images->deviation, channels));
    return preprocessor;
}

/* Deletes the document. */
static int save_file(const char *folder, const char *name, cJSON *document, struct pt_error *err)
{
    char path[PATH_MAX];
    int status = path_format(path, err, "%s/%s", folder, name);

    if (status == 0)
        status = json_save(path, document, err);

    cJSON_Delete(document);
    return status;
}

int vit_mae_save(const struct mae_settings *settings, const struct image_input *images,
                 const char *folder, struct pt_error *err)
{
    struct mae_settings sized = *settings;

    sized.image.height = images->height;
    sized.image.width = images->width;
    sized.image.channels = images->channels;

    if (save_file(folder, VIT_MAE_CONFIG_FILE, describe_config(sized), err) < 0)
        return -1;
    return save_file(folder, VIT_MAE_PREPROCESSOR_FILE, describe_preprocessor(images), err);
}
