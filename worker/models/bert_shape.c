#include "worker/models/bert_shape.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "worker/models/hub_config.h"

#define ACTIVATION "gelu"
#define LARGEST_WIDTH 262144

/* The members of config.json that families name differently. NULL for one that a family lacks. */
struct bert_keys {
    const char *layers;
    const char *width;
    const char *heads;
    const char *inner_width;
    const char *types;
    const char *activation;
    const char *norm_epsilon;
    const char *dropout;
    const char *attention_dropout;
};

static const struct bert_keys bert_keys = {
    .layers = "num_hidden_layers",
    .width = "hidden_size",
    .heads = "num_attention_heads",
    .inner_width = "intermediate_size",
    .types = "type_vocab_size",
    .activation = "hidden_act",
    .norm_epsilon = "layer_norm_eps",
    .dropout = "hidden_dropout_prob",
    .attention_dropout = "attention_probs_dropout_prob",
};

static const struct bert_keys distilbert_keys = {
    .layers = "n_layers",
    .width = "dim",
    .heads = "n_heads",
    .inner_width = "hidden_dim",
    .activation = "activation",
    .dropout = "dropout",
    .attention_dropout = "attention_dropout",
};

static const struct bert_names bert_names = {
    .layer = "encoder.layer",
    .qkv = "attention.self.{query,key,value}",
    .projection = "attention.output.dense",
    .attention_norm = "attention.output.LayerNorm",
    .up = "intermediate.dense",
    .down = "output.dense",
    .output_norm = "output.LayerNorm",
};

static const struct bert_names distilbert_names = {
    .layer = "transformer.layer",
    .qkv = "attention.{q,k,v}_lin",
    .projection = "attention.out_lin",
    .attention_norm = "sa_layer_norm",
    .up = "ffn.lin1",
    .down = "ffn.lin2",
    .output_norm = "output_layer_norm",
};

static const struct bert_family families[] = {
    {"bert", "BertModel", &bert_names, &bert_keys, .drops_projection = true},
    {"roberta", "RobertaModel", &bert_names, &bert_keys, .drops_projection = true,
     .counts_after_padding = true},
    {"distilbert", "DistilBertModel", &distilbert_names, &distilbert_keys,
     .drops_projection = false},
};

const struct bert_family *const plain_bert_family = &families[0];

static const struct bert_family *read_family(const cJSON *config, struct pt_error *err)
{
    const char *type = cJSON_GetStringValue(hub_config_setting(config, "model_type"));

    for (size_t i = 0; type != NULL && i < COUNT_OF(families); i++)
        if (strcmp(type, families[i].model_type) == 0)
            return &families[i];

    if (type == NULL)
        pt_reject(err, "has no 'model_type'; add \"bert\", \"roberta\" or \"distilbert\"");
    else
        pt_reject(err,
                  "is for a model of type '%s'; use a bert (as MiniLM is), roberta or distilbert",
                  type);
    return NULL;
}

static int require_word(const cJSON *config, const char *key, const char *word,
                        struct pt_error *err)
{
    const cJSON *value = hub_config_setting(config, key);
    const char *given = cJSON_IsString(value) ? value->valuestring : "";

    if (value == NULL || strcmp(given, word) == 0)
        return 0;
    return pt_reject(err, "'%s' is '%s', and ptflow computes only '%s'; use another encoder", key,
                     given, word);
}

static int check_settings(const cJSON *config, const struct bert_keys *keys, struct pt_error *err)
{
    if (cJSON_IsTrue(hub_config_setting(config, "is_decoder")))
        return pt_reject(err, "'is_decoder' is set, so this is no encoder; use another model");
    if (hub_config_refuse_quantized(config, err) < 0)
        return -1;
    if (require_word(config, keys->activation, ACTIVATION, err) < 0)
        return -1;
    return require_word(config, "position_embedding_type", "absolute", err);
}

static int read_sizes(struct bert_shape *shape, const cJSON *config, struct pt_error *err)
{
    const struct bert_keys *keys = shape->family->keys;
    const struct {
        const char *key;
        int64_t least;
        int64_t most;
        int64_t *value;
    } sizes[] = {
        {keys->layers, 1, BERT_MAX_LAYERS, &shape->layers},
        {keys->width, 1, LARGEST_WIDTH, &shape->width},
        {keys->heads, 1, LARGEST_WIDTH, &shape->heads},
        {keys->inner_width, 1, LARGEST_WIDTH, &shape->inner_width},
        {keys->types, 1, INT32_MAX, &shape->types},
        {"vocab_size", 1, INT32_MAX, &shape->words},
        {"max_position_embeddings", 1, INT32_MAX, &shape->positions},
        {"pad_token_id", 0, INT32_MAX, &shape->pad_id},
    };

    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (hub_config_integer(config, sizes[i].key, sizes[i].least, sizes[i].most, sizes[i].value,
                               err) < 0)
            return -1;

    if (shape->width % shape->heads != 0)
        return pt_reject(err, "%" PRId64 " heads do not divide a width of %" PRId64, shape->heads,
                         shape->width);
    return 0;
}

/* What Hugging Face's classes take for a member that is absent. */
static struct bert_shape default_shape(const struct bert_family *family)
{
    bool is_distilled = family->keys == &distilbert_keys;

    return (struct bert_shape){
        .family = family,
        .layers = is_distilled ? 6 : 12,
        .width = 768,
        .heads = 12,
        .inner_width = 3072,
        .words = family->counts_after_padding ? 50265 : 30522,
        .positions = 512,
        .types = is_distilled ? 0 : 2,
        .pad_id = family->counts_after_padding ? 1 : 0,
        .norm_epsilon = 1e-12,
        .dropout = 0.1,
        .attention_dropout = 0.1,
    };
}

int bert_shape_read(struct bert_shape *shape, const cJSON *config, struct pt_error *err)
{
    const struct bert_family *family = read_family(config, err);

    if (family == NULL || check_settings(config, family->keys, err) < 0)
        return -1;

    *shape = default_shape(family);
    if (read_sizes(shape, config, err) < 0 ||
        hub_config_fraction(config, family->keys->norm_epsilon, &shape->norm_epsilon, err) < 0 ||
        hub_config_fraction(config, family->keys->dropout, &shape->dropout, err) < 0)
        return -1;
    return hub_config_fraction(config, family->keys->attention_dropout, &shape->attention_dropout,
                               err);
}

cJSON *bert_shape_describe(const struct bert_shape *shape)
{
    const struct bert_family *family = shape->family;
    const struct bert_keys *keys = family->keys;
    const struct {
        const char *key;
        double value;
    } numbers[] = {
        {keys->layers, (double)shape->layers},
        {keys->width, (double)shape->width},
        {keys->heads, (double)shape->heads},
        {keys->inner_width, (double)shape->inner_width},
        {keys->types, (double)shape->types},
        {"vocab_size", (double)shape->words},
        {"max_position_embeddings", (double)shape->positions},
        {"pad_token_id", (double)shape->pad_id},
        {keys->norm_epsilon, shape->norm_epsilon},
        {keys->dropout, shape->dropout},
        {keys->attention_dropout, shape->attention_dropout},
    };
    cJSON *config = cJSON_CreateObject();

    cJSON_AddStringToObject(config, "model_type", family->model_type);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(config, "architectures"),
                         cJSON_CreateString(family->architecture));
    cJSON_AddStringToObject(config, keys->activation, ACTIVATION);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i].key != NULL)
            cJSON_AddNumberToObject(config, numbers[i].key, numbers[i].value);
    return config;
}

static int read_config(void *shape, const cJSON *config, struct pt_error *err)
{
    return bert_shape_read(shape, config, err);
}

int bert_shape_load(struct bert_shape *shape, const char *folder, struct pt_error *err)
{
    return hub_config_load(folder, read_config, shape, err);
}

int bert_shape_save(const struct bert_shape *shape, const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" HUB_CONFIG_NAME, folder) < 0)
        return -1;

    cJSON *config = bert_shape_describe(shape);
    int status = json_save(path, config, err);

    cJSON_Delete(config);
    return status;
}

int64_t bert_first_position(const struct bert_shape *shape)
{
    return shape->family->counts_after_padding ? shape->pad_id + 1 : 0;
}
