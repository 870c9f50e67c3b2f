#include "worker/models/gpt/shape.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "worker/models/hub_config.h"

#define MODEL_TYPE "gpt2"
#define ACTIVATION_KEY "activation_function"
#define EXACT_GELU "gelu"
#define TANH_GELU "gelu_new"
#define LARGEST_WIDTH 262144

const struct gpt_sizes gpt3_1300_million = {24, 2048, 32, .words = 51200, .positions = 2048};
const struct gpt_sizes gpt3_2700_million = {32, 2560, 32, .words = 51200, .positions = 2048};

/* What GPT2Config takes for a member that is absent. */
static const struct gpt_sizes smallest_gpt2 = {12, 768, 12, .words = 50257, .positions = 1024};

#define AT(member) offsetof(struct gpt_shape, member)
static const struct hub_number numbers[] = {
    {"n_layer", AT(sizes.layers), GPT_MOST_LAYERS},
    {"n_embd", AT(sizes.width), LARGEST_WIDTH},
    {"n_head", AT(sizes.heads), LARGEST_WIDTH},
    {"vocab_size", AT(sizes.words), INT32_MAX},
    {"n_positions", AT(sizes.positions), INT32_MAX},
    {"n_inner", AT(inner_width), INT64_C(4) * LARGEST_WIDTH},
    {"layer_norm_epsilon", AT(norm_epsilon), 0},
    {"embd_pdrop", AT(embedding_dropout), 0},
    {"attn_pdrop", AT(attention_dropout), 0},
    {"resid_pdrop", AT(residual_dropout), 0},
    {0},
};

/* The one value of each that ptflow computes, which is also its default. */
static const struct {
    const char *key;
    bool value;
} switches[] = {
    {"scale_attn_weights", true},
    {"scale_attn_by_inverse_layer_idx", false},
    {"add_cross_attention", false},
    {"tie_word_embeddings", true},
};

struct gpt_shape gpt_shape_of(struct gpt_sizes sizes)
{
    return (struct gpt_shape){
        .sizes = sizes,
        .inner_width = 4 * sizes.width,
        .norm_epsilon = 1e-5,
        .embedding_dropout = 0.1,
        .attention_dropout = 0.1,
        .residual_dropout = 0.1,
    };
}

int gpt_shape_check_team(const struct gpt_shape *shape, int64_t team_size, struct pt_error *err)
{
    if (shape->sizes.heads % team_size == 0)
        return 0;
    return pt_reject(err,
                     "parallel.tensor: %" PRId64 " ranks cannot divide the decoder's %" PRId64
                     " heads; use a number that divides them",
                     team_size, shape->sizes.heads);
}

static int check_kind(const cJSON *config, struct pt_error *err)
{
    const char *type = cJSON_GetStringValue(hub_config_setting(config, "model_type"));

    if (type == NULL)
        return pt_reject(err, "has no 'model_type'; add \"" MODEL_TYPE "\", if that is what it is");
    if (strcmp(type, MODEL_TYPE) != 0)
        return pt_reject(err, "is for a model of type '%s'; use a " MODEL_TYPE, type);
    if (hub_config_refuse_quantized(config, err) < 0)
        return -1;

    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        const cJSON *given = hub_config_setting(config, switches[i].key);

        if (given != NULL && !(switches[i].value ? cJSON_IsTrue : cJSON_IsFalse)(given))
            return pt_reject(err, "'%s' is not %s, as ptflow needs it; use another decoder",
                             switches[i].key, switches[i].value ? "true" : "false");
    }
    return 0;
}

static int read_activation(struct gpt_shape *shape, const cJSON *config, struct pt_error *err)
{
    static const char *const known[] = {TANH_GELU, "gelu_pytorch_tanh", "gelu_fast", EXACT_GELU};
    const cJSON *given = hub_config_setting(config, ACTIVATION_KEY);
    const char *name = cJSON_IsString(given) ? given->valuestring : "";

    shape->has_exact_gelu = strcmp(name, EXACT_GELU) == 0;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (given == NULL || strcmp(name, known[i]) == 0)
            return 0;

    return pt_reject(err,
                     "'" ACTIVATION_KEY "' is '%s', and ptflow computes only '" TANH_GELU
                     "' and '" EXACT_GELU "'; use another decoder",
                     name);
}

int gpt_shape_read(struct gpt_shape *shape, const cJSON *config, struct pt_error *err)
{
    *shape = gpt_shape_of(smallest_gpt2);
    shape->inner_width = 0;
    if (check_kind(config, err) < 0 || read_activation(shape, config, err) < 0 ||
        hub_config_read_numbers(numbers, shape, config, err) < 0)
        return -1;

    if (shape->inner_width == 0)
        shape->inner_width = 4 * shape->sizes.width;
    if (shape->sizes.width % shape->sizes.heads != 0)
        return pt_reject(err, "%" PRId64 " heads do not divide a width of %" PRId64,
                         shape->sizes.heads, shape->sizes.width);
    return 0;
}

cJSON *gpt_shape_describe(const struct gpt_shape *shape)
{
    cJSON *config = cJSON_CreateObject();

    cJSON_AddStringToObject(config, "model_type", MODEL_TYPE);
    cJSON_AddStringToObject(config, ACTIVATION_KEY, shape->has_exact_gelu ? EXACT_GELU : TANH_GELU);
    hub_config_add_numbers(numbers, shape, config);
    return config;
}

static int read_config(void *shape, const cJSON *config, struct pt_error *err)
{
    return gpt_shape_read(shape, config, err);
}

int gpt_shape_load(struct gpt_shape *shape, const char *folder, struct pt_error *err)
{
    return hub_config_load(folder, read_config, shape, err);
}
