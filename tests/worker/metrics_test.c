/* The ranking metrics, against values worked out by hand. */
#include <math.h>

#include "base/memory.h"
#include "tests/support/test.h"
#include "worker/models/xc/metrics.h"

#define LIST(...)                                                                                  \
    ((struct label_list){(const int32_t[]){__VA_ARGS__},                                           \
                         sizeof((const int32_t[]){__VA_ARGS__}) / sizeof(int32_t)})
#define NO_LABELS ((struct label_list){NULL, 0})

static const int32_t label_rows[] = {50, 20, 5, 1, 0};
static const struct propensity_model propensities = {label_rows, 100, 0.55, 1.5};

static void assert_metric(const struct ranking_metrics *metrics, const char *key, double expected)
{
    struct pt_error err;
    cJSON *object = cJSON_CreateObject();
    double value = NAN;

    ranking_metrics_report(metrics, object);
    assert_ok(json_get_number(object, key, &value, &err));
    ck_assert_msg(fabs(value - expected) < 1e-3, "%s is %f, not %f", key, value, expected);
    cJSON_Delete(object);
}

START_TEST(rare_labels_weigh_more)
{
    static const double expected[] = {1.68281, 2.10396, 3.13152, 4.60517, 5.77466};

    for (int32_t label = 0; label < 5; label++)
        ck_assert_double_eq_tol(inverse_propensity(&propensities, label), expected[label], 1e-5);
}
END_TEST

START_TEST(three_rows_give_the_worked_values)
{
    static const struct {
        const char *key;
        double value;
    } expected[] = {
        {"P@1", 33.333},      {"P@3", 33.333},      {"P@5", 20},       {"nDCG@1", 33.333},
        {"nDCG@3", 51.688},   {"PSP@1", 21.751},    {"PSP@3", 100},    {"PSnDCG@1", 21.751},
        {"PSnDCG@3", 66.898}, {"R@1", 16.667},      {"R@3", 66.667},   {"MRR@1", 33.333},
        {"MRR@3", 50},        {"nDCG@100", 51.688}, {"R@100", 66.667},
    };
    struct ranking_metrics metrics = {.propensities = propensities};

    ranking_metrics_add(&metrics, LIST(0, 1, 3), LIST(0, 3));
    ranking_metrics_add(&metrics, LIST(0, 2, 4), LIST(2));
    ranking_metrics_add(&metrics, LIST(1, 0, 2), NO_LABELS);

    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_metric(&metrics, expected[i].key, expected[i].value);
}
END_TEST

START_TEST(a_set_without_positives_scores_zero)
{
    struct ranking_metrics metrics = {.propensities = propensities};

    ranking_metrics_add(&metrics, LIST(0, 1), NO_LABELS);
    assert_metric(&metrics, "PSP@1", 0);
    assert_metric(&metrics, "PSnDCG@5", 0);
}
END_TEST

/* Label i is in i rows, so the best hundred of 150 true labels are the first hundred. */
START_TEST(the_best_ranking_of_many_true_labels_scores_full_marks)
{
    int32_t labels[150];
    int32_t reversed[150];
    struct label_list all = {labels, 150};
    struct ranking_metrics rising = {.propensities = {labels, 1000, 0.55, 1.5}};
    struct ranking_metrics falling = {.propensities = {reversed, 1000, 0.55, 1.5}};

    for (int32_t i = 0; i < 150; i++) {
        labels[i] = i;
        reversed[i] = 149 - i;
    }
    ranking_metrics_add(&rising, all, all);
    ranking_metrics_add(&falling, (struct label_list){reversed, 150}, all);

    assert_metric(&rising, "PSnDCG@100", 100);
    assert_metric(&falling, "PSnDCG@100", 100);
    assert_metric(&falling, "R@100", 66.667);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, rare_labels_weigh_more);
    tcase_add_test(cases, three_rows_give_the_worked_values);
    tcase_add_test(cases, a_set_without_positives_scores_zero);
    tcase_add_test(cases, the_best_ranking_of_many_true_labels_scores_full_marks);
}
