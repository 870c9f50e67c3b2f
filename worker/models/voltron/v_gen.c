/* V-Gen: V-Dual, whose decoder also writes the caption for the examples whose encoder got none. */
#include "base/memory.h"
#include "worker/models/arrangement.h"
#include "worker/models/voltron/voltron.h"

struct v_gen_config {
    struct masked_config masked;
    double generation_ratio;
    double reconstruction_weight;
    double language_weight;
};

#define FIELD(f) OPTION_FIELD(struct v_gen_config, f)
static const struct option v_gen_options[] = {
    MASKED_OPTIONS,
    ROBOT_LANGUAGE_OPTION,
    {FIELD(generation_ratio), .type = OPTION_REAL, .preset = "0.5", .min = 1e-6, .max = 1,
     .help = "The share of an epoch's examples whose caption is predicted instead of given."},
    {FIELD(reconstruction_weight), .type = OPTION_REAL, .preset = "1", .min = 0, .max = 1e6,
     .help = "The weight of the hidden patches' error in the loss."},
    {FIELD(language_weight), .type = OPTION_REAL, .preset = "0.5", .min = 0, .max = 1e6,
     .help = "The weight of the captions' cross-entropy in the loss."},
    {0},
};

enum {
    LANGUAGE_LOSS = DUAL_FIGURES,
    PERPLEXITY
};
static const struct metric metrics[] = {
    DUAL_METRICS,
    [LANGUAGE_LOSS] = {"language_loss", .lower_is_better = true},
    [PERPLEXITY] = {"perplexity", .lower_is_better = true, .is_exponential = true},
    {0},
};

struct v_gen {
    struct voltron voltron;
    struct linear_layer text;
    struct linear_layer words;
    double reconstruction_weight;
    double language_weight;
};

static struct v_gen_config read_config(const cJSON *options)
{
    struct v_gen_config config = {0};

    options_fill(v_gen_options, options, &config);
    return config;
}

static int check(const cJSON *options, struct pt_error *err)
{
    struct v_gen_config config = read_config(options);

    if (config.reconstruction_weight == 0 && config.language_weight == 0)
        return pt_reject(err, "model.language_weight: is 0, and so is reconstruction_weight, which "
                              "leaves nothing to learn; raise one of them");
    return masked_check(options, err);
}

static struct model *create(const cJSON *options, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err)
{
    struct v_gen_config config = read_config(options);
    const struct robot_plan plan = {
        .type = &v_gen_model,
        .bytes = sizeof(struct v_gen),
        .examples.format = EXAMPLES_PAIR,
        .examples.generation_ratio = config.generation_ratio,
    };
    struct v_gen *self =
        (struct v_gen *)voltron_create(&plan, options, attributes, parameters, err);

    if (self == NULL)
        return NULL;

    struct masked *masked = &self->voltron.masked;
    const struct bert_shape *bert = &masked->robot.language.bert.shape;
    int64_t width = masked->robot.sizes.decoder.width;
    struct scope scope =
        scope_of_file(parameters, &masked_groups[MASKED_DECODER], VOLTRON_DECODER_FILE);

    self->text = vit_declare_linear(scope, "text", bert->width, width);
    self->words = vit_declare_linear(scope, "words", width, bert->words);
    self->reconstruction_weight = config.reconstruction_weight;
    self->language_weight = config.language_weight;

    /* Patches see all patches, and a word those and the words up to its own. */
    self->voltron.decoder.stack.mask = (struct attention_mask){
        .causal = true,
        .prefix = masked->masking.frames * masked->masking.patches,
    };
    return &masked->robot.model;
}

/* What a step's sum over captions is divided by. An evaluation weighs its batches by their samples,
 * so there the split's own share makes the result a plain mean over its captions. */
static double captions_in(const struct examples *examples, const struct feed *step)
{
    if (step->training)
        return (double)examples_count_generating(examples, step);

    int64_t all = examples->dataset->samples;
    double generating = floor(examples->settings.generation_ratio * (double)all);

    return (double)step->count * generating / (double)all;
}

/* The mean over the step's captions of each one's mean over its tokens. Every token but the last
 * predicts the next, so the null caption has no part in it. */
static struct tensor *language_loss(struct graph *graph, const struct v_gen *self,
                                    struct tensor *decoded, const struct feed *feed,
                                    const struct feed *step)
{
    const struct buffer *text = &feed->arrays[EXAMPLE_DECODER_TEXT];
    double captions = captions_in(&self->voltron.masked.robot.examples, step);
    int64_t most = (int64_t)(text[TEXT_TOKENS].size / sizeof(int32_t));

    struct arrangement rows = {.ids = reserve_ids(graph, most)};
    int32_t *next = reserve_ids(graph, most);
    float *weights = graph_host_memory(graph, float_bytes(most));

    for (int64_t sample = 0; !graph->failed && sample < feed->count; sample++) {
        struct text_ids caption = text_arrays_at(text, sample);
        int64_t first_row = decoded->packing->host_offsets[sample + 1] - caption.length;

        for (int64_t token = 1; token < caption.length; token++) {
            next[rows.rows] = caption.ids[token];
            weights[rows.rows] = 1 / (float)(caption.length - 1);
            arrangement_add(&rows, first_row + token - 1, 1, 0);
        }
    }

    struct tensor *logits = linear(graph, arrange_rows(graph, decoded, &rows, NULL), &self->words);
    struct targets targets = {next, weights, .factor = captions > 0 ? 1 / captions : 0};

    return cross_entropy(graph, logits, &targets);
}

static struct model_output forward(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures)
{
    const struct v_gen *self = (const struct v_gen *)model;
    const struct voltron *voltron = &self->voltron;

    struct tensor *patches = voltron_encode(graph, voltron, micro_batch);
    struct tensor *words = language_embed(graph, &voltron->masked.robot.language, micro_batch,
                                          &micro_batch->arrays[EXAMPLE_DECODER_TEXT]);
    struct tensor *tokens = join_sequences(graph, patches, linear(graph, words, &self->text));
    struct tensor *decoded = voltron_stack_apply(graph, &voltron->decoder.stack, tokens, NULL);
    struct arrangement rows = voltron_hidden_rows(graph, voltron, tokens, micro_batch);
    struct tensor *hidden = arrange_rows(graph, decoded, &rows, NULL);

    struct tensor *pixels = v_dual_loss(graph, voltron, hidden, micro_batch, step, figures);
    struct tensor *language = language_loss(graph, self, decoded, micro_batch, step);
    const struct loss_term terms[] = {
        {pixels, 1, .weight = self->reconstruction_weight, .figure = &figures[DUAL_MEAN]},
        {language, 1, .weight = self->language_weight, .figure = &figures[LANGUAGE_LOSS]},
        {language, 1, .weight = 0, .figure = &figures[PERPLEXITY]},
    };

    return (struct model_output){.loss = total_loss(graph, terms, COUNT_OF(terms))};
}

const struct model_type v_gen_model = {
    .variant = {"v-gen",
                "Voltron's v-dual, which also learns to write captions. Its inputs are clips and "
                "tokens, and its parameter groups encoder and decoder.",
                v_gen_options},
    .figures = metrics,
    .check = check,
    .create = create,
    .forward = forward,
    VOLTRON_MEMBERS,
};
