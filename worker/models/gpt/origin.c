#include "worker/models/gpt/origin.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "worker/models/hub_config.h"

#define FIELD(f) OPTION_FIELD(struct gpt_config, f)
const struct option gpt_options[] = {
    {FIELD(pretrained), .type = OPTION_INPUT,
     .help =
         "A pretrained stage or a Hugging Face folder, with a GPT-2. It decides the sizes. Give "
         "tokenize the same as its tokenizer."},
    {FIELD(layers), .type = OPTION_INTEGER, .min = 1, .max = GPT_MOST_LAYERS,
     .help = "Number of transformer layers; the preset's when absent."},
    {FIELD(width), .type = OPTION_INTEGER, .min = 1, .max = 65536,
     .help = "Size of each token's vector; the preset's when absent."},
    {FIELD(heads), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Attention heads, which must divide the width; the preset's when absent."},
    {FIELD(inner_width), .type = OPTION_INTEGER, .min = 1, .max = 262144,
     .help = "Size of the feed-forward layer; four times the width when absent."},
    {FIELD(words), .type = OPTION_INTEGER, .min = 1, .max = 1 << 24,
     .help = "Size of the vocabulary, which may exceed the tokenizer's. When absent, the larger of "
             "that and the preset's."},
    {FIELD(positions), .type = OPTION_INTEGER, .min = 1, .max = 1 << 24,
     .help = "The most rows that a prefix and its text may have. When absent, the larger of what "
             "they need and the preset's."},
    {FIELD(dropout), .type = OPTION_REAL, .min = 0, .max = 1, .below_max = true,
     .help = "Dropout on embeddings, attention weights and each sublayer's output, even while the "
             "decoder is frozen; 0 turns it off. When absent, the pretrained decoder's own, or "
             "else 0.1."},
    {0},
};

static struct gpt_config read_config(const cJSON *options)
{
    struct gpt_config config;

    options_fill(gpt_options, options, &config);
    return config;
}

static struct gpt_shape new_shape(const struct gpt_config *config, struct gpt_sizes usual)
{
    struct gpt_shape shape = gpt_shape_of((struct gpt_sizes){
        .layers = given_or(config->layers, usual.layers),
        .width = given_or(config->width, usual.width),
        .heads = given_or(config->heads, usual.heads),
        .words = given_or(config->words, usual.words),
        .positions = given_or(config->positions, usual.positions),
    });

    shape.inner_width = given_or(config->inner_width, shape.inner_width);
    return shape;
}

int gpt_origin_check(const cJSON *options, struct gpt_sizes usual, struct pt_error *err)
{
    struct gpt_config config = read_config(options);
    struct gpt_sizes sizes = new_shape(&config, usual).sizes;

    if (config.pretrained != NULL || sizes.width % sizes.heads == 0)
        return 0;
    return pt_reject(
        err, "%" PRId64 " heads do not divide a width of %" PRId64 "; change heads or width",
        sizes.heads, sizes.width);
}

int gpt_origin_check_team(const cJSON *options, struct gpt_sizes usual, int64_t team_size,
                          struct pt_error *err)
{
    struct gpt_config config = read_config(options);
    struct gpt_shape shape = new_shape(&config, usual);

    if (input_is_stage(config.pretrained))
        return 0;
    if (config.pretrained != NULL && gpt_shape_load(&shape, config.pretrained, err) < 0)
        return -1;
    return gpt_shape_check_team(&shape, team_size, err);
}

/* GPT-2 stores every matrix as [in, out], and has queries, keys and values side by side. Ours are
 * apart, and those that a team divides by output are [out, in], so that a part is a run of rows. */
static bool locate(struct foreign_tensor *tensor)
{
    static const struct {
        const char *own;
        const char *other;
        int64_t place;
        int64_t places;
    } layers[] = {
        {"attn.query.", "attn.c_attn.", 0, 3},
        {"attn.key.", "attn.c_attn.", 1, 3},
        {"attn.value.", "attn.c_attn.", 2, 3},
        {"mlp.up.", "mlp.c_fc.", 0, 1},
    };
    const struct foreign_tensor own = *tensor;

    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        const char *layer = strstr(own.name, layers[i].own);
        int64_t outputs = layers[i].places * own.shape.sizes[0];

        if (layer == NULL)
            continue;

        snprintf(tensor->name, sizeof tensor->name, "%.*s%s%s", (int)(layer - own.name), own.name,
                 layers[i].other, layer + strlen(layers[i].own));
        tensor->first_element = layers[i].place * shape_elements(&own.shape);
        tensor->is_transposed = own.shape.dimensions == 2;
        tensor->shape = tensor->is_transposed ? (struct shape){2, {own.shape.sizes[1], outputs}}
                                              : (struct shape){1, {outputs}};
    }
    return true;
}

bool gpt_origin_import(const cJSON *options, const char *file, struct import *import)
{
    *import = (struct import){
        .file = file,
        .path = read_config(options).pretrained,
        .landmark = "wte.weight",
        .locate = locate,
    };
    return import->path != NULL;
}

int gpt_origin_list_sources(const cJSON *options, struct stage_sources *sources,
                            struct pt_error *err)
{
    const char *folder = read_config(options).pretrained;
    struct gpt_shape shape;
    char path[PATH_MAX];

    if (folder == NULL || input_is_stage(folder))
        return 0;
    if (gpt_shape_load(&shape, folder, err) < 0 ||
        path_format(path, err, "%s/" HUB_CONFIG_NAME, folder) < 0)
        return -1;
    return stage_sources_add_file(sources, "the decoder's " HUB_CONFIG_NAME, path, err);
}

static bool contradicts(const struct gpt_config *config, const struct gpt_shape *shape)
{
    struct gpt_sizes asked = new_shape(config, shape->sizes).sizes;

    return memcmp(&asked, &shape->sizes, sizeof asked) != 0 ||
           given_or(config->inner_width, shape->inner_width) != shape->inner_width;
}

static int survey_pretrained(const struct gpt_config *config, const struct text_format *format,
                             const struct stage_job *job, struct gpt_shape *shape,
                             struct pt_error *err)
{
    if (gpt_shape_load(shape, config->pretrained, err) < 0)
        return -1;
    if (format->vocabulary_size > shape->sizes.words ||
        origin_has_other_tokenizer(config->pretrained, "decoder", format, job))
        return pt_reject(err, "inputs.tokens: was not made with the pretrained decoder's "
                              "tokenizer; set the tokenize stage's tokenizer to what "
                              "model.decoder.pretrained names");

    if (job->rank == 0 && contradicts(config, shape))
        reporter_warn(job->reporter,
                      "the pretrained decoder has %" PRId64 " layers of width %" PRId64
                      " with %" PRId64 " heads, so the recipe's own sizes are not used",
                      shape->sizes.layers, shape->sizes.width, shape->sizes.heads);
    return 0;
}

static int check_tables(const struct gpt_sizes *sizes, const struct text_format *format,
                        int64_t prefix_rows, struct pt_error *err)
{
    if (format->vocabulary_size > sizes->words)
        return pt_reject(err,
                         "model.decoder.words: is %" PRId64 ", and the tokenizer has %" PRId64
                         " tokens; raise it, or leave it out",
                         sizes->words, format->vocabulary_size);
    if (prefix_rows + format->max_length > sizes->positions)
        return pt_reject(err,
                         "inputs.tokens: has a max_length of %" PRId64 " after a prefix of %" PRId64
                         ", and the decoder has %" PRId64 " positions; shorten one of the two",
                         format->max_length, prefix_rows, sizes->positions);
    return 0;
}

int gpt_origin_survey(const cJSON *options, struct gpt_sizes usual,
                      const struct text_format *format, int64_t prefix_rows,
                      const struct stage_job *job, struct gpt_shape *shape, struct pt_error *err)
{
    struct gpt_config config = read_config(options);

    usual.words = larger(usual.words, format->vocabulary_size);
    usual.positions = larger(usual.positions, prefix_rows + format->max_length);

    if (config.pretrained == NULL)
        *shape = new_shape(&config, usual);
    else if (survey_pretrained(&config, format, job, shape, err) < 0)
        return -1;

    if (json_member(options, "dropout") != NULL) {
        shape->embedding_dropout = config.dropout;
        shape->attention_dropout = config.dropout;
        shape->residual_dropout = config.dropout;
    }
    return check_tables(&shape->sizes, format, prefix_rows, err);
}
