#include "worker/models/xc/xc.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "pipeline/stages/outputs.h"
#include "worker/models/bert_origin.h"

/* Ranks own whole blocks of labels. Small, so that a few hundred labels still divide evenly. */
#define BLOCK_LABELS 16

struct xc_config {
    struct bert_config encoder;
    int64_t bottleneck;
    double dropout;
    double label_start;
    const char *classifier_precision;
};

static const char *const classifier_precisions[] = {"fp32", "bf16", NULL};

#define FIELD(f) OPTION_FIELD(struct xc_config, f)
static const struct option xc_options[] = {
    {FIELD(encoder), .type = OPTION_OBJECT, .fields = bert_options,
     .help = "The text encoder: a pretrained one, or a BERT from random weights."},
    {FIELD(bottleneck), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 65536,
     .help = "Size of a linear projection between encoder and classifier; 0 for none."},
    {FIELD(dropout), .type = OPTION_REAL, .preset = "0.5", .min = 0, .max = 1, .below_max = true,
     .help = "Dropout on the classifier's input."},
    {FIELD(label_start), .type = OPTION_REAL, .preset = "0", .min = 0, .max = 1000,
     .help = "Starts each label's weights from the encoder's vector for its text, and is the "
             "logit that a cosine of 1 adds; 0 draws them. Needs label_text on tokenize."},
    {FIELD(classifier_precision), .type = OPTION_STRING, .choices = classifier_precisions,
     .preset = "\"fp32\"",
     .help = "What the classifier's weights are kept in: \"fp32\", or \"bf16\" with stochastic "
             "rounding, which halves their memory and needs optimizer.classifier.momentum 0."},
    {0},
};

static const char *const inputs[] = {
    [XC_TOKENS_INPUT] = "tokens", [XC_LABELS_INPUT] = "labels", NULL};

enum {
    ENCODER,
    CLASSIFIER
};
static const struct parameter_group groups[] = {
    [ENCODER] = {"encoder", .fused = false},
    [CLASSIFIER] = {"classifier", .fused = true},
    {0},
};

static enum format classifier_format(const struct xc_config *config)
{
    return strcmp(config->classifier_precision, "bf16") == 0 ? FORMAT_BF16 : FORMAT_FP32;
}

static enum format xc_group_format(const cJSON *options, const struct parameter_group *group)
{
    struct xc_config config;

    options_fill(xc_options, options, &config);
    return group == &groups[CLASSIFIER] ? classifier_format(&config) : FORMAT_FP32;
}

static int read_label_count(const cJSON *attributes, int64_t *count, struct pt_error *err)
{
    if (json_get_integer(attributes, LABELS_COUNT, 1, INT32_MAX, count, err) < 0)
        return pt_reject(err,
                         "inputs.labels: is not the output of a shard_labels stage (%s); point it "
                         "at one",
                         err->text);
    return 0;
}

static double read_label_fingerprint(const cJSON *attributes)
{
    const cJSON *fingerprint = json_member(attributes, LABELS_FINGERPRINT);

    return cJSON_IsNumber(fingerprint) ? fingerprint->valuedouble : 0;
}

static void declare_head(struct xc *xc, const struct xc_config *config,
                         struct parameters *parameters)
{
    int64_t width = xc->encoder.shape.width;

    if (config->bottleneck > 0) {
        struct scope scope = scope_of_file(parameters, &groups[ENCODER], "classifier");

        xc->bottleneck.weight = declare_matrix(scope, "bottleneck", config->bottleneck, width,
                                               fan_in_initializer(width));
        width = config->bottleneck;
    }

    struct parameter_spec spec = {
        .shape = {2, {xc->label_count, width}},
        .initializer = {NORMAL, 0.02},
        .decays = true,
        .parts = parameters->ranks,
        .block_rows = BLOCK_LABELS,
        .format = classifier_format(config),
    };
    struct parameter *weight = parameter_declare(
        scope_of_file(parameters, &groups[CLASSIFIER], "classifier"), "weight", spec);

    xc->classifier = (struct classifier_layer){&weight->tensor, weight->rows.first, &weight->sgd};
    xc->most_rank_labels = parameter_rows_of(weight, 0).count;
}

static int declare_encoder(struct xc *xc, const cJSON *attributes, struct parameters *parameters,
                           struct pt_error *err)
{
    struct scope scope = scope_of_file(parameters, &groups[ENCODER], XC_ENCODER_FILE);
    struct text_format format;
    struct bert_shape shape;

    if (text_format_read(&format, json_member(attributes, inputs[XC_TOKENS_INPUT]), err) < 0)
        return pt_wrap(err, "inputs.tokens");
    if (bert_shape_read(&shape, json_member(attributes, XC_ENCODER_ATTRIBUTE), err) < 0)
        return pt_wrap(err, "inputs." XC_ENCODER_ATTRIBUTE);
    return bert_declare(&xc->encoder, scope, &shape, &format, err);
}

static struct model *xc_create(const cJSON *options, const cJSON *attributes,
                               struct parameters *parameters, struct pt_error *err)
{
    struct xc *xc = memory_allocate(1, sizeof *xc, err);
    const cJSON *labels = json_member(attributes, inputs[XC_LABELS_INPUT]);
    struct xc_config config;

    if (xc == NULL || read_label_count(labels, &xc->label_count, err) < 0 ||
        declare_encoder(xc, attributes, parameters, err) < 0) {
        free(xc);
        return NULL;
    }

    options_fill(xc_options, options, &config);
    xc->model.type = &xc_model;
    xc->label_fingerprint = read_label_fingerprint(labels);
    xc->dropout = config.dropout;
    xc->label_start = config.label_start;
    declare_head(xc, &config, parameters);
    return &xc->model;
}

static void xc_destroy(struct model *model)
{
    free(model);
}

static int check_numbering(const struct xc *xc, const cJSON *attributes, struct pt_error *err)
{
    double fingerprint = read_label_fingerprint(attributes);
    int64_t label_count = 0;

    if (read_label_count(attributes, &label_count, err) < 0)
        return -1;

    /* Only a table's labels have a fingerprint, and only they can be numbered anew. */
    bool differs = xc->label_fingerprint != 0 && fingerprint != xc->label_fingerprint;

    if (fingerprint != 0 && (differs || label_count != xc->label_count))
        return pt_reject(err, "inputs.labels: numbers its labels otherwise than the model does; "
                              "set data_options.label_names to the model's folder, with "
                              "the " LABELS_NAMES_FILE " that training left there");
    if (label_count != xc->label_count)
        return pt_reject(err,
                         "inputs.labels: has %" PRId64 " labels, and the model %" PRId64
                         "; use files that number the labels as its training data does",
                         label_count, xc->label_count);
    return 0;
}

static int xc_attach(struct model *model, struct dataset *dataset, struct pt_error *err)
{
    struct xc *xc = (struct xc *)model;
    const struct dataset_input *labels = &dataset->inputs[XC_LABELS_INPUT];

    if (check_numbering(xc, shard_set_attributes(labels->set), err) < 0)
        return -1;
    if (id_field_open(&xc->labels, labels, LABELS_FIELD, xc->label_count, err) < 0 ||
        id_field_open(&xc->filter, labels, LABELS_FILTER_FIELD, xc->label_count, err) < 0)
        return -1;
    return text_input_open(&xc->text, &dataset->inputs[XC_TOKENS_INPUT], &xc->encoder.format, err);
}

static int xc_read_micro_batch(const struct model *model, struct feed *feed, struct pt_error *err)
{
    const struct xc *xc = (const struct xc *)model;

    return text_input_read(&xc->text, feed->samples, feed->count, feed->arrays, err);
}

/* The kernels bisect these lists, and one out of order would take them outside a tile. */
static int read_lists(const struct id_field *field, struct feed *step, enum xc_step_array first,
                      struct pt_error *err)
{
    struct buffer *arrays = &step->arrays[first];

    if (id_field_read(field, step->samples, step->count, &arrays[0], &arrays[1], err) < 0)
        return -1;

    const int32_t *offsets = (const int32_t *)arrays[0].data;
    const int32_t *labels = (const int32_t *)arrays[1].data;

    for (int64_t row = 0; row < step->count; row++)
        for (int32_t place = offsets[row]; place < offsets[row + 1] - 1; place++)
            if (labels[place] >= labels[place + 1])
                return pt_reject(err,
                                 "%s: the labels of sample %" PRId64 " do not rise; rerun the "
                                 "stage that made it, with --force",
                                 field->input->folder, step->samples[row]);
    return 0;
}

static int xc_read_step(const struct model *model, struct feed *feed, struct pt_error *err)
{
    const struct xc *xc = (const struct xc *)model;

    if (read_lists(&xc->labels, feed, XC_LABEL_OFFSETS, err) < 0)
        return -1;
    return read_lists(&xc->filter, feed, XC_FILTER_OFFSETS, err);
}

struct tensor *xc_features(const struct xc *xc, struct graph *graph, const struct feed *text)
{
    struct tensor *x = mean_pool(graph, bert_encode(graph, &xc->encoder, text, text->arrays));

    return xc->bottleneck.weight != NULL ? linear(graph, x, &xc->bottleneck) : x;
}

static struct model_output xc_forward(const struct model *model, struct graph *graph,
                                      const struct feed *micro_batch, const struct feed *step,
                                      float *figures)
{
    const struct xc *xc = (const struct xc *)model;
    struct tensor *x = xc_features(xc, graph, micro_batch);

    (void)step;
    (void)figures;
    return (struct model_output){.features = dropout(graph, x, xc->dropout)};
}

struct label_lists xc_upload_lists(struct graph *graph, const struct feed *step,
                                   enum xc_step_array offsets)
{
    const struct buffer *arrays = &step->arrays[offsets];
    struct label_lists lists;

    lists.offsets = graph_upload(graph, arrays[0].data, arrays[0].size);
    lists.labels = graph_upload(graph, arrays[1].data, arrays[1].size);
    return lists;
}

double xc_loss_factor(const struct xc *xc, const struct feed *step)
{
    return 1 / ((double)step->count * (double)xc->label_count);
}

static struct tensor *xc_head(const struct model *model, struct graph *graph,
                              struct tensor *features, const struct feed *step, float *figures)
{
    const struct xc *xc = (const struct xc *)model;
    struct label_lists positives = xc_upload_lists(graph, step, XC_LABEL_OFFSETS);

    (void)figures;
    return classifier_train(graph, features, &xc->classifier, positives, xc_loss_factor(xc, step));
}

static int export_label_names(const struct xc *xc, const char *folder, struct pt_error *err)
{
    char from[PATH_MAX];
    char to[PATH_MAX];

    if (path_format(from, err, "%s/" LABELS_NAMES_FILE, xc->labels.input->folder) < 0 ||
        path_format(to, err, "%s/" LABELS_NAMES_FILE, folder) < 0)
        return -1;
    return path_exists(from) ? output_copy(from, to, err) : 0;
}

static int xc_export_files(const struct model *model, const char *folder, struct pt_error *err)
{
    const struct xc *xc = (const struct xc *)model;
    char encoder[PATH_MAX];

    if (path_format(encoder, err, "%s/" XC_ENCODER_FOLDER, folder) < 0 ||
        bert_shape_save(&xc->encoder.shape, encoder, err) < 0 ||
        export_label_names(xc, folder, err) < 0)
        return -1;
    return text_input_export_tokenizer(&xc->text, encoder, err);
}

const struct model_type xc_model = {
    .variant = {"xc",
                "Extreme multi-label classification: a BERT encoder under a one-against-all "
                "classifier. Its inputs are tokens and labels, and its parameter groups encoder "
                "and classifier; the classifier takes only sgd.",
                xc_options},
    .inputs = inputs,
    .groups = groups,
    .memory_remedy = "lower model.encoder.width or layers, or shrink the classifier with "
                     "model.bottleneck, optimizer.classifier.momentum 0, "
                     "model.classifier_precision \"bf16\" or more ranks; those divide the encoder "
                     "too with parallel.zero",
    .group_format = xc_group_format,
    .create = xc_create,
    .destroy = xc_destroy,
    .attach = xc_attach,
    .read_micro_batch = xc_read_micro_batch,
    .read_step = xc_read_step,
    .forward = xc_forward,
    .head = xc_head,
    .evaluator = &xc_evaluator,
    .origin = &xc_origin,
    .predictor = &xc_predictor,
    .export_files = xc_export_files,
};
