#include "worker/models/xc/metrics.h"

#include <math.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/record.h"

static const int cutoffs[RANKING_CUTOFFS] = {1, 3, 5, 10, RANKING_DEEPEST};

/* In the order of ranking_metrics_report. */
#define METRICS_AT(k)                                                                              \
    {"P@" #k, .is_headline = (k) <= 5}, {.name = "nDCG@" #k}, {.name = "PSP@" #k},                 \
        {.name = "PSnDCG@" #k}, {.name = "R@" #k},                                                 \
    {                                                                                              \
        .name = "MRR@" #k                                                                          \
    }
const struct metric ranking_metric_list[] = {
    METRICS_AT(1), METRICS_AT(3), METRICS_AT(5), METRICS_AT(10), METRICS_AT(100), {0},
};

double inverse_propensity(const struct propensity_model *model, int32_t label)
{
    /* Under three rows the formula's factor is negative, and would reward the common labels. */
    double factor = fmax(log((double)model->rows) - 1, 0) * pow(model->b + 1, model->a);

    return 1 + factor * pow(model->label_rows[label] + model->b, -model->a);
}

static int compare_labels(const void *first, const void *second)
{
    int32_t a = *(const int32_t *)first;
    int32_t b = *(const int32_t *)second;

    return (a > b) - (a < b);
}

static bool has_label(struct label_list list, int32_t label)
{
    return list.count > 0 &&
           bsearch(&label, list.labels, (size_t)list.count, sizeof label, compare_labels) != NULL;
}

/* The largest inverse propensities among the true labels, falling. */
static void find_best_weights(const struct propensity_model *model, struct label_list truth,
                              double best[RANKING_DEEPEST])
{
    for (int64_t i = 0; i < truth.count; i++) {
        double weight = inverse_propensity(model, truth.labels[i]);
        int64_t place = smaller(i, RANKING_DEEPEST);

        for (; place > 0 && weight > best[place - 1]; place--)
            if (place < RANKING_DEEPEST)
                best[place] = best[place - 1];
        if (place < RANKING_DEEPEST)
            best[place] = weight;
    }
}

/* One row's sums over its first few places. */
struct row_sums {
    double hits;
    double gain;
    double ideal_gain;
    double reciprocal_rank;
    double weight;
    double best_weight;
    double weighted_gain;
    double best_weighted_gain;
};

static void add_row(struct ranking_sums *sums, const struct row_sums *row, int cutoff,
                    int64_t true_count)
{
    sums->precision += row->hits / cutoff;
    sums->gain += row->gain / row->ideal_gain;
    sums->recall += row->hits / (double)true_count;
    sums->reciprocal_rank += row->reciprocal_rank;
    sums->weighted_precision += row->weight;
    sums->best_weighted_precision += row->best_weight;
    sums->weighted_gain += row->weighted_gain / row->ideal_gain;
    sums->best_weighted_gain += row->best_weighted_gain / row->ideal_gain;
}

void ranking_metrics_add(struct ranking_metrics *metrics, struct label_list predicted,
                         struct label_list truth)
{
    double best[RANKING_DEEPEST] = {0};
    struct row_sums row = {0};
    int reached = 0;

    metrics->rows++;
    if (truth.count == 0)
        return;

    find_best_weights(&metrics->propensities, truth, best);
    for (int place = 0; place < RANKING_DEEPEST; place++) {
        double discount = 1 / log2(place + 2);

        if (place < truth.count) {
            row.ideal_gain += discount;
            row.best_weight += best[place];
            row.best_weighted_gain += best[place] * discount;
        }

        if (place < predicted.count && has_label(truth, predicted.labels[place])) {
            double weight = inverse_propensity(&metrics->propensities, predicted.labels[place]);

            row.hits++;
            row.gain += discount;
            row.reciprocal_rank = fmax(row.reciprocal_rank, 1.0 / (place + 1));
            row.weight += weight;
            row.weighted_gain += weight * discount;
        }

        if (place + 1 == cutoffs[reached])
            add_row(&metrics->sums[reached++], &row, place + 1, truth.count);
    }
}

#define SUM(field) RECORD_FIELD(struct ranking_sums, field, RECORD_REAL)
static const struct record_field sum_fields[] = {
    {SUM(precision)},
    {SUM(gain)},
    {SUM(recall)},
    {SUM(reciprocal_rank)},
    {SUM(weighted_precision)},
    {SUM(best_weighted_precision)},
    {SUM(weighted_gain)},
    {SUM(best_weighted_gain)},
    {0},
};

void ranking_metrics_save(const struct ranking_metrics *metrics, cJSON *object)
{
    cJSON *list = cJSON_AddArrayToObject(object, "sums");

    cJSON_AddNumberToObject(object, "rows", (double)metrics->rows);
    for (int i = 0; i < RANKING_CUTOFFS && list != NULL; i++) {
        cJSON *sums = cJSON_CreateObject();

        record_to_json(sum_fields, &metrics->sums[i], sums);
        cJSON_AddItemToArray(list, sums);
    }
}

int ranking_metrics_restore(struct ranking_metrics *metrics, const cJSON *object,
                            struct pt_error *err)
{
    const cJSON *list = json_get_array(object, "sums", err);

    if (list == NULL || json_get_integer(object, "rows", 0, INT64_MAX, &metrics->rows, err) < 0)
        return -1;
    if (cJSON_GetArraySize(list) != RANKING_CUTOFFS)
        return pt_reject(err, "'sums' does not have an item for each cut-off");

    for (int i = 0; i < RANKING_CUTOFFS; i++)
        if (record_from_json(sum_fields, cJSON_GetArrayItem(list, i), &metrics->sums[i], err) < 0)
            return -1;
    return 0;
}

static void report(cJSON *object, const struct metric *metric, double sum, double whole)
{
    cJSON_AddNumberToObject(object, metric->name, whole > 0 ? 100 * sum / whole : 0);
}

void ranking_metrics_report(const struct ranking_metrics *metrics, cJSON *object)
{
    const struct metric *next = ranking_metric_list;
    double rows = (double)metrics->rows;

    for (int i = 0; i < RANKING_CUTOFFS; i++) {
        const struct ranking_sums *sums = &metrics->sums[i];

        report(object, next++, sums->precision, rows);
        report(object, next++, sums->gain, rows);
        report(object, next++, sums->weighted_precision, sums->best_weighted_precision);
        report(object, next++, sums->weighted_gain, sums->best_weighted_gain);
        report(object, next++, sums->recall, rows);
        report(object, next++, sums->reciprocal_rank, rows);
    }
}
