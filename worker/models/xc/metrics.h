/* worker/models/xc/metrics.h - the field's measures of a ranked list of labels. docs/xc.md
 * defines them. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "worker/models/evaluator.h"

/* The cut-offs are 1, 3, 5, 10 and 100. */
#define RANKING_CUTOFFS 5
#define RANKING_DEEPEST 100

/* How rarely a label's true cases are marked, after Jain et al. (KDD 2016). */
struct propensity_model {
    const int32_t *label_rows; /* for each label, the training rows that have it */
    int64_t rows;
    double a;
    double b;
};

double inverse_propensity(const struct propensity_model *model, int32_t label);

/* Sums over rows, at one cut-off. */
struct ranking_sums {
    double precision;
    double gain;
    double recall;
    double reciprocal_rank;
    double weighted_precision;
    double best_weighted_precision;
    double weighted_gain;
    double best_weighted_gain;
};

/* Start from {.propensities}. */
struct ranking_metrics {
    struct propensity_model propensities;
    int64_t rows;
    struct ranking_sums sums[RANKING_CUTOFFS];
};

struct label_list {
    const int32_t *labels;
    int64_t count;
};

/* predicted is best first, and what it lacks is a miss. truth rises, and may be empty. */
void ranking_metrics_add(struct ranking_metrics *metrics, struct label_list predicted,
                         struct label_list truth);

/* The sums so far, exactly, into an object and back. */
void ranking_metrics_save(const struct ranking_metrics *metrics, cJSON *object);
int ranking_metrics_restore(struct ranking_metrics *metrics, const cJSON *object,
                            struct pt_error *err);

/* "P@1", "nDCG@5" and the rest. Ends with a zeroed row. */
extern const struct metric ranking_metric_list[];

/* Adds each of them to an object, in percent. */
void ranking_metrics_report(const struct ranking_metrics *metrics, cJSON *object);
