/* worker/models/xc/xc.h - extreme multi-label classification, after Renee (Jain et al., MLSys
 * 2023).
 *
 * An encoder and a one-against-all classifier are trained together, against every label. Ranks
 * divide the rows of a batch for the encoder, and the labels for the classifier. */
#pragma once

#include "worker/models/bert.h"
#include "worker/models/evaluator.h"

#define XC_ENCODER_FOLDER "encoder"
#define XC_ENCODER_FILE XC_ENCODER_FOLDER "/model"
/* Beside the inputs' attributes: the encoder's shape. */
#define XC_ENCODER_ATTRIBUTE "encoder"

enum xc_input {
    XC_TOKENS_INPUT,
    XC_LABELS_INPUT,
};

extern const struct model_type xc_model;

struct xc {
    struct model model;
    struct bert encoder;
    struct linear_layer bottleneck; /* with no weight when there is none */
    double dropout;
    double label_start;
    struct classifier_layer classifier;
    int64_t label_count;
    int64_t most_rank_labels;
    double label_fingerprint; /* 0 where the files themselves number the labels */

    struct text_input text;
    struct id_field labels;
    struct id_field filter;
};

/* The int32 arrays of a step's feed. A micro-batch's are those of enum text_array. */
enum xc_step_array {
    XC_LABEL_OFFSETS,
    XC_LABELS,
    XC_FILTER_OFFSETS,
    XC_FILTER,
};

/* What the classifier reads, before dropout: [samples, width]. text is a micro-batch's feed. */
struct tensor *xc_features(const struct xc *xc, struct graph *graph, const struct feed *text);

/* The step's lists whose offsets are in the given array, on the device. */
struct label_lists xc_upload_lists(struct graph *graph, const struct feed *step,
                                   enum xc_step_array offsets);

/* The loss is shown as a mean over rows and labels, though the gradient is that of the sum. */
double xc_loss_factor(const struct xc *xc, const struct feed *step);

extern const struct evaluator xc_evaluator;
extern const struct origin xc_origin;
extern const struct predictor xc_predictor;
