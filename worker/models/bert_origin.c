#include "worker/models/bert_origin.h"

#include <inttypes.h>

#include "base/file.h"
#include "worker/models/hub_config.h"

#define NGAME_PREFIX "embedding_labels.encoder.transformer.0.auto_model."

#define FIELD(f) OPTION_FIELD(struct bert_config, f)
const struct option bert_options[] = {
    {FIELD(pretrained), .type = OPTION_INPUT,
     .help = "A pretrained stage or a Hugging Face folder, with a BERT, MiniLM, RoBERTa or "
             "DistilBERT. It decides the sizes. Give tokenize the same as its tokenizer."},
    {FIELD(weights), .type = OPTION_INPUT,
     .help = "A safetensors file or folder, such as NGAME's, to take the weights from instead. The "
             "sizes are still those of pretrained."},
    {FIELD(layers), .type = OPTION_INTEGER, .min = 1, .max = BERT_MAX_LAYERS,
     .help = "Number of transformer layers; 2 when absent."},
    {FIELD(width), .type = OPTION_INTEGER, .min = 1, .max = 65536,
     .help = "Size of each token's vector; 128 when absent."},
    {FIELD(heads), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Attention heads, which must divide the width; 2 when absent."},
    {FIELD(inner_width), .type = OPTION_INTEGER, .min = 1, .max = 262144,
     .help = "Size of the feed-forward layer; four times the width when absent."},
    {FIELD(dropout), .type = OPTION_REAL, .min = 0, .max = 1, .below_max = true,
     .help = "Dropout on embeddings, attention weights and each sublayer's output. When absent, "
             "the pretrained encoder's own, or else 0.1."},
    {0},
};

const struct bert_role bert_encoder_role = {"encoder", .layers = 2, .width = 128, .heads = 2};

static struct bert_config read_config(const cJSON *options)
{
    struct bert_config config;

    options_fill(bert_options, options, &config);
    return config;
}

static struct bert_shape new_shape(const struct bert_config *config, const struct bert_role *role,
                                   const struct text_format *format)
{
    int64_t width = given_or(config->width, role->width);

    return (struct bert_shape){
        .family = plain_bert_family,
        .layers = given_or(config->layers, role->layers),
        .width = width,
        .heads = given_or(config->heads, role->heads),
        .inner_width = given_or(config->inner_width, 4 * width),
        .words = format->vocabulary_size,
        .positions = format->max_length,
        .types = 2, /* only row 0 is ever used, but BertModel expects two */
        .pad_id = format->pad_id,
        .norm_epsilon = 1e-12,
        .dropout = 0.1,
        .attention_dropout = 0.1,
    };
}

int bert_origin_check(const cJSON *options, const struct bert_role *role, struct pt_error *err)
{
    struct bert_config config = read_config(options);
    struct bert_shape shape = new_shape(&config, role, &(struct text_format){0});

    if (config.pretrained != NULL)
        return 0;
    if (config.weights != NULL)
        return pt_reject(err, "weights needs pretrained too; name the model that they were "
                              "trained from");
    if (shape.width % shape.heads != 0)
        return pt_reject(
            err, "%" PRId64 " heads do not divide a width of %" PRId64 "; change heads or width",
            shape.heads, shape.width);
    return 0;
}

bool bert_origin_import(const cJSON *options, const char *file, struct import *import)
{
    struct bert_config config = read_config(options);

    *import = (struct import){
        .file = file,
        .path = config.weights != NULL ? config.weights : config.pretrained,
        .landmark = "embeddings.word_embeddings.weight",
        .usual_prefix = NGAME_PREFIX,
    };
    return import->path != NULL;
}

int bert_origin_list_sources(const cJSON *options, struct stage_sources *sources,
                             struct pt_error *err)
{
    const char *folder = read_config(options).pretrained;
    struct bert_shape shape;
    char path[PATH_MAX];

    if (folder == NULL || input_is_stage(folder))
        return 0;
    if (bert_shape_load(&shape, folder, err) < 0 ||
        path_format(path, err, "%s/" HUB_CONFIG_NAME, folder) < 0)
        return -1;
    return stage_sources_add_file(sources, "the encoder's " HUB_CONFIG_NAME, path, err);
}

static int check_fit(const struct bert_shape *shape, const char *folder,
                     const struct bert_role *role, const struct text_format *format,
                     const struct stage_job *job, struct pt_error *err)
{
    int64_t longest = shape->positions - bert_first_position(shape);

    if (format->vocabulary_size > shape->words ||
        origin_has_other_tokenizer(folder, "encoder", format, job))
        return pt_reject(err,
                         "inputs.tokens: was not made with the pretrained encoder's "
                         "tokenizer; set the tokenize stage's tokenizer to what "
                         "model.%s.pretrained names",
                         role->option);
    if (format->max_length > longest)
        return pt_reject(err,
                         "inputs.tokens: has a max_length of %" PRId64
                         ", and the pretrained encoder takes at most %" PRId64 "; lower it",
                         format->max_length, longest);
    return 0;
}

static bool contradicts(const struct bert_config *config, const struct bert_shape *shape)
{
    return given_or(config->layers, shape->layers) != shape->layers ||
           given_or(config->width, shape->width) != shape->width ||
           given_or(config->heads, shape->heads) != shape->heads ||
           given_or(config->inner_width, shape->inner_width) != shape->inner_width;
}

int bert_origin_survey(const cJSON *options, const struct bert_role *role,
                       const struct text_format *format, const struct stage_job *job,
                       struct bert_shape *shape, struct pt_error *err)
{
    struct bert_config config = read_config(options);

    if (config.pretrained == NULL)
        *shape = new_shape(&config, role, format);
    else if (bert_shape_load(shape, config.pretrained, err) < 0 ||
             check_fit(shape, config.pretrained, role, format, job, err) < 0)
        return -1;

    if (job->rank == 0 && contradicts(&config, shape))
        reporter_warn(job->reporter,
                      "the pretrained encoder has %" PRId64 " layers of width %" PRId64
                      " with %" PRId64 " heads, so the recipe's own sizes are not used",
                      shape->layers, shape->width, shape->heads);

    if (json_member(options, "dropout") != NULL) {
        shape->dropout = config.dropout;
        shape->attention_dropout = config.dropout;
    }
    return 0;
}
