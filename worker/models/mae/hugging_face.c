#include "worker/models/mae/hugging_face.h"

#include <string.h>

#include "base/file.h"
#include "worker/models/mae/network.h"

#define MODEL_TYPE "vit_mae"
#define ACTIVATION "gelu"

/* As Pillow numbers its filters. */
#define RESAMPLE_BILINEAR 2
#define RESAMPLE_BICUBIC 3

/* What ViTMAEConfig takes for a member that is absent. */
static const struct mae_settings defaults = {
    .image = {.height = 224, .width = 224, .channels = 3},
    .patch_size = 16,
    .encoder = {12, 768, 12, 3072, .norm_epsilon = 1e-12, .activation = ACTIVATION_GELU},
    .decoder = {8, 512, 16, 2048, .activation = ACTIVATION_GELU},
    .positions = POSITIONS_SINE_2D,
    .mask_ratio = 0.75,
};

#define AT(member) offsetof(struct mae_settings, member)

static const struct hub_number numbers[] = {
    {"num_channels", AT(image.channels), VIT_LARGEST_SIZE},
    {"patch_size", AT(patch_size), VIT_LARGEST_IMAGE},
    {"num_hidden_layers", AT(encoder.layers), VIT_MOST_LAYERS},
    {"hidden_size", AT(encoder.width), VIT_LARGEST_SIZE},
    {"num_attention_heads", AT(encoder.heads), VIT_LARGEST_SIZE},
    {"intermediate_size", AT(encoder.inner_width), VIT_LARGEST_SIZE},
    {"decoder_num_hidden_layers", AT(decoder.layers), VIT_MOST_LAYERS},
    {"decoder_hidden_size", AT(decoder.width), VIT_LARGEST_SIZE},
    {"decoder_num_attention_heads", AT(decoder.heads), VIT_LARGEST_SIZE},
    {"decoder_intermediate_size", AT(decoder.inner_width), VIT_LARGEST_SIZE},
    {"layer_norm_eps", AT(encoder.norm_epsilon), 0},
    {"hidden_dropout_prob", AT(encoder.dropout), 0},
    {"attention_probs_dropout_prob", AT(encoder.attention_dropout), 0},
    {"mask_ratio", AT(mask_ratio), 0},
    {0},
};

static int check_kind(const cJSON *config, struct pt_error *err)
{
    const char *type = cJSON_GetStringValue(json_member(config, "model_type"));
    const char *activation = cJSON_GetStringValue(json_member(config, "hidden_act"));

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
    return 0;
}

int vit_mae_read(struct mae_settings *settings, const cJSON *description, struct pt_error *err)
{
    *settings = defaults;
    if (check_kind(description, err) < 0 ||
        vit_config_read(numbers, settings, &settings->image, description, err) < 0)
        return -1;

    settings->decoder.norm_epsilon = settings->encoder.norm_epsilon;
    settings->normalize_pixels = cJSON_IsTrue(json_member(description, "norm_pix_loss"));
    return 0;
}

static void describe_config(const struct mae_settings *settings, cJSON *config)
{
    cJSON_AddStringToObject(config, "model_type", MODEL_TYPE);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(config, "architectures"),
                         cJSON_CreateString("ViTMAEForPreTraining"));
    cJSON_AddStringToObject(config, "hidden_act", ACTIVATION);
    cJSON_AddBoolToObject(config, "norm_pix_loss", settings->normalize_pixels);
    vit_config_describe(numbers, settings, &settings->image, config);
}

int vit_mae_describe(void *description, const cJSON *config, struct pt_error *err)
{
    struct mae_settings settings;

    if (vit_mae_read(&settings, config, err) < 0)
        return -1;

    describe_config(&settings, description);
    return 0;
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
    cJSON_AddItemToObjectCS(preprocessor, VIT_MEAN, cJSON_CreateFloatArray(images->mean, channels));
    cJSON_AddItemToObjectCS(preprocessor, VIT_DEVIATION,
                            cJSON_CreateFloatArray(images->deviation, channels));
    return preprocessor;
}

/* Deletes the document. */
static int save_file(const char *folder, const char *name, cJSON *document, struct pt_error *err)
{
    char path[PATH_MAX];
    int status = path_format(path, err, "%s/" MAE_FOLDER "/%s", folder, name);

    if (status == 0)
        status = json_save(path, document, err);

    cJSON_Delete(document);
    return status;
}

int vit_mae_save(const struct mae_settings *settings, const struct image_input *images,
                 const char *folder, struct pt_error *err)
{
    struct mae_settings sized = *settings;
    cJSON *config = cJSON_CreateObject();

    sized.image.height = images->height;
    sized.image.width = images->width;
    sized.image.channels = images->channels;
    describe_config(&sized, config);

    if (save_file(folder, HUB_CONFIG_NAME, config, err) < 0)
        return -1;
    return save_file(folder, VIT_PREPROCESSOR_FILE, describe_preprocessor(images), err);
}
