#include "worker/models/video_gpt/hugging_face.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "worker/models/vit_folder.h"

#define VIT_TYPE "vit"
#define CLIP_TYPE "clip_vision_model"

/* What ViTConfig and CLIPVisionConfig take for a member that is absent. */
static const struct encoder_settings vit_defaults = {
    .clip.image = {.height = 224, .width = 224},
    .patch_size = 16,
    .shape.blocks = {12, 768, 12, 3072, .norm_epsilon = 1e-12, .activation = ACTIVATION_GELU},
};
static const struct encoder_settings clip_defaults = {
    .clip.image = {.height = 224, .width = 224},
    .patch_size = 32,
    .shape.blocks = {12, 768, 12, 3072, .norm_epsilon = 1e-5, .activation = ACTIVATION_QUICK_GELU},
    .shape.norms_embedding = true,
};

#define AT(member) offsetof(struct encoder_settings, member)

static const struct hub_number numbers[] = {
    {"patch_size", AT(patch_size), VIT_LARGEST_IMAGE},
    {"num_hidden_layers", AT(shape.blocks.layers), VIT_MOST_LAYERS},
    {"hidden_size", AT(shape.blocks.width), VIT_LARGEST_SIZE},
    {"num_attention_heads", AT(shape.blocks.heads), VIT_LARGEST_SIZE},
    {"intermediate_size", AT(shape.blocks.inner_width), VIT_LARGEST_SIZE},
    {"layer_norm_eps", AT(shape.blocks.norm_epsilon), 0},
    {0},
};

static const struct {
    const char *name;
    enum activation activation;
} activations[] = {
    {"gelu", ACTIVATION_GELU},
    {"quick_gelu", ACTIVATION_QUICK_GELU},
    {"gelu_new", ACTIVATION_TANH_GELU},
    {"gelu_pytorch_tanh", ACTIVATION_TANH_GELU},
};

static int read_activation(const cJSON *config, enum activation *activation, struct pt_error *err)
{
    if (hub_config_setting(config, "hidden_act") == NULL)
        return 0;

    const char *name = json_get_string(config, "hidden_act", err);

    for (size_t i = 0; name != NULL && i < COUNT_OF(activations); i++) {
        if (strcmp(name, activations[i].name) == 0) {
            *activation = activations[i].activation;
            return 0;
        }
    }

    if (name == NULL)
        return -1;
    return pt_reject(err,
                     "'hidden_act' is '%s', and ptflow computes only kinds of GELU; use another "
                     "model",
                     name);
}

static const char *name_activation(enum activation activation)
{
    size_t i = 0;

    while (activations[i].activation != activation)
        i++;
    return activations[i].name;
}

int pretrained_encoder_read(struct encoder_settings *settings, const cJSON *description,
                            struct pt_error *err)
{
    const char *type = cJSON_GetStringValue(json_member(description, "model_type"));
    const cJSON *config = description;
    int64_t channels = 3;

    if (type == NULL)
        return pt_reject(err, "has no 'model_type'; name a Hugging Face folder, or use init_from "
                              "for a model that ptflow trained");

    if (strcmp(type, "clip") == 0)
        config = json_member(description, "vision_config");

    if (strcmp(type, "clip") == 0 || strcmp(type, CLIP_TYPE) == 0)
        *settings = clip_defaults;
    else if (strcmp(type, VIT_TYPE) == 0 || strcmp(type, "vit_mae") == 0)
        *settings = vit_defaults;
    else
        return pt_reject(err, "is for a model of type '%s'; use a vit, a vit_mae or a clip", type);

    if (vit_config_read(numbers, settings, &settings->clip.image, config, err) < 0 ||
        hub_config_integer(config, "num_channels", 1, VIT_LARGEST_SIZE, &channels, err) < 0)
        return -1;
    if (channels != 3)
        return pt_reject(err, "'num_channels' is %" PRId64 ", and frames have 3; use another model",
                         channels);
    return read_activation(config, &settings->shape.blocks.activation, err);
}

static int describe_config(void *description, const cJSON *config, struct pt_error *err)
{
    struct encoder_settings settings = {0};

    if (pretrained_encoder_read(&settings, config, err) < 0)
        return -1;

    cJSON_AddStringToObject(description, "model_type",
                            settings.shape.norms_embedding ? CLIP_TYPE : VIT_TYPE);
    cJSON_AddStringToObject(description, "hidden_act",
                            name_activation(settings.shape.blocks.activation));
    vit_config_describe(numbers, &settings, &settings.clip.image, description);
    return 0;
}

static bool describes_clip(const cJSON *description)
{
    const char *type = cJSON_GetStringValue(json_member(description, "model_type"));

    return type != NULL && strcmp(type, CLIP_TYPE) == 0;
}

/* CLIP's statistics are the default for clips anyway, and ViTImageProcessor's are not. */
cJSON *pretrained_encoder_describe(const char *folder, struct pt_error *err)
{
    static const char *const statistics[] = {VIT_MEAN, VIT_DEVIATION};
    static const double half = 0.5;
    cJSON *description = vit_folder_describe(folder, describe_config, err);

    if (description == NULL || describes_clip(description))
        return description;

    for (size_t i = 0; i < COUNT_OF(statistics); i++)
        if (json_member(description, statistics[i]) == NULL)
            cJSON_AddItemToObjectCS(description, statistics[i], cJSON_CreateDoubleArray(&half, 1));
    return description;
}

int pretrained_encoder_list_sources(const char *folder, struct stage_sources *sources,
                                    struct pt_error *err)
{
    return vit_folder_list_sources(folder, describe_config, sources, err);
}

/* Parts of a ViT's names, and what CLIP has in their place. Each applies in turn. */
static const char *const clip_spellings[][2] = {
    {"cls_token", "class_embedding"},
    {"position_embeddings", "position_embedding.weight"},
    {"patch_embeddings.projection", "patch_embedding"},
    {"embeddings.layernorm", "pre_layrnorm"},
    {"encoder.layer.", "encoder.layers."},
    {"layernorm_before", "layer_norm1"},
    {"layernorm_after", "layer_norm2"},
    {"layernorm", "post_layernorm"},
    {"attention.attention.query", "self_attn.q_proj"},
    {"attention.attention.key", "self_attn.k_proj"},
    {"attention.attention.value", "self_attn.v_proj"},
    {"attention.output.dense", "self_attn.out_proj"},
    {"intermediate.dense", "mlp.fc1"},
    {"output.dense", "mlp.fc2"},
};

static void respell(char name[FOREIGN_NAME_SIZE], const char *own, const char *other)
{
    char *place = strstr(name, own);
    char rest[FOREIGN_NAME_SIZE];

    if (place == NULL)
        return;

    snprintf(rest, sizeof rest, "%s%s", other, place + strlen(own));
    snprintf(place, FOREIGN_NAME_SIZE - (size_t)(place - name), "%s", rest);
}

static bool locate_in_clip(struct foreign_tensor *tensor)
{
    const struct shape own = tensor->shape;

    /* A ViT's class token and table of positions have leading axes of one. */
    if (own.dimensions == 3 && own.sizes[1] == 1)
        tensor->shape = (struct shape){1, {own.sizes[2]}};
    else if (own.dimensions == 3)
        tensor->shape = (struct shape){2, {own.sizes[1], own.sizes[2]}};

    for (size_t i = 0; i < COUNT_OF(clip_spellings); i++)
        respell(tensor->name, clip_spellings[i][0], clip_spellings[i][1]);
    return true;
}

struct import pretrained_encoder_import(const char *folder, const char *file)
{
    /* A folder that cannot be read has been refused by now, and a stage is not opened yet. */
    struct pt_error ignored;
    cJSON *description =
        input_is_stage(folder) ? NULL : pretrained_encoder_describe(folder, &ignored);
    bool is_clip = describes_clip(description);

    cJSON_Delete(description);
    return (struct import){
        .file = file,
        .path = folder,
        .landmark = is_clip ? "embeddings.class_embedding" : "embeddings.cls_token",
        .locate = is_clip ? locate_in_clip : NULL,
    };
}
