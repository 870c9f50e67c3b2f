#include "worker/train/measurement.h"

#include <string.h>

#include "worker/train/examination.h"

#define FIELD(f) OPTION_FIELD(struct propensity_config, f)
const struct option propensity_options[] = {
    {FIELD(a), .type = OPTION_REAL, .preset = "0.55", .min = 0, .max = 10,
     .help = "The exponent A. The field uses 0.6 for Amazon's sets and 0.5 for Wikipedia's."},
    {FIELD(b), .type = OPTION_REAL, .preset = "1.5", .min = 1e-6, .max = 1e6,
     .help = "The offset B. The field uses 2.6 for Amazon's sets and 0.4 for Wikipedia's."},
    {0},
};

static const struct metric loss_metric = {"loss", .lower_is_better = true, .is_headline = true};

static bool is_examined(const struct model_type *type)
{
    return type->evaluator != NULL && type->evaluator->examine != NULL;
}

static size_t count_figures(const struct model_type *type)
{
    return is_examined(type) ? 0 : model_figure_count(type);
}

const struct metric *measurement_metric_at(const struct model_type *type, size_t index)
{
    size_t figures = count_figures(type);

    if (index == 0)
        return &loss_metric;
    if (index <= figures)
        return &type->figures[index - 1];
    if (type->evaluator == NULL || type->evaluator->metrics[index - 1 - figures].name == NULL)
        return NULL;
    return &type->evaluator->metrics[index - 1 - figures];
}

int measurement_trim(struct replica *replica, struct pt_error *err)
{
    const struct model_type *type = replica->model->type;

    if (!type->needs_pairs || replica->dataset.samples % replica->coupled_samples != 1)
        return 0;
    if (replica->dataset.samples == 1)
        return pt_reject(err,
                         "the split has one sample, and the model '%s' compares each with others; "
                         "give it at least two",
                         type->variant.name);

    replica->dataset.samples--;
    return 0;
}

static const struct model_type *type_of(const struct measurement *measurement)
{
    return measurement->stepper->replica->model->type;
}

static const struct evaluator *evaluator_of(const struct measurement *measurement)
{
    return type_of(measurement)->evaluator;
}

static void add_figure_sums(const struct measurement *measurement, cJSON *object)
{
    const struct model_type *type = type_of(measurement);

    for (size_t i = 0; i < count_figures(type); i++)
        cJSON_AddNumberToObject(object, type->figures[i].name, measurement->figure_sums[i]);
}

static void add_figures(const struct measurement *measurement, cJSON *metrics)
{
    const struct model_type *type = type_of(measurement);

    for (size_t i = 0; i < count_figures(type); i++) {
        const struct metric *figure = &type->figures[i];
        double mean = measurement->figure_sums[i] / measurement->weight;

        cJSON_AddNumberToObject(metrics, figure->name, metric_value(figure, mean));
    }
}

static int read_figures(struct measurement *measurement, const cJSON *object, struct pt_error *err)
{
    const struct model_type *type = type_of(measurement);

    for (size_t i = 0; i < count_figures(type); i++)
        if (json_get_number(object, type->figures[i].name, &measurement->figure_sums[i], err) < 0)
            return -1;
    return 0;
}

static int read_sums(struct measurement *measurement, const cJSON *saved, struct pt_error *err)
{
    int64_t most = measurement->stepper->replica->dataset.samples - 1;

    if (json_get_integer(saved, "samples", 0, most, &measurement->samples, err) < 0 ||
        json_get_number(saved, "loss_sum", &measurement->loss_sum, err) < 0 ||
        json_get_number(saved, "weight", &measurement->weight, err) < 0)
        return -1;
    if (measurement->samples % measurement->batch_size != 0)
        return pt_reject(err, "batch_size has changed");
    return read_figures(measurement, json_member(saved, "figure_sums"), err);
}

int measurement_open(struct measurement *measurement, const cJSON *saved, struct pt_error *err)
{
    const struct replica *replica = measurement->stepper->replica;
    const struct evaluator *evaluator = evaluator_of(measurement);
    struct evaluation_settings settings = {
        .output = measurement->output,
        .scratch = replica->job->output,
        .device = replica->compute.device,
        .group = replica->compute.group,
        .reporter = replica->job->reporter,
        .top = measurement->top,
        .propensity_a = measurement->propensity.a,
        .propensity_b = measurement->propensity.b,
    };

    measurement->samples = 0;
    measurement->loss_sum = 0;
    measurement->weight = 0;
    memset(measurement->figure_sums, 0, sizeof measurement->figure_sums);
    if (saved != NULL && read_sums(measurement, saved, err) < 0)
        return -1;
    if (evaluator == NULL)
        return 0;

    measurement->measures = evaluator->create(replica->model, &settings, saved, err);
    return measurement->measures != NULL ? 0 : -1;
}

void measurement_close(struct measurement *measurement)
{
    batches_destroy(measurement->batches);
    if (measurement->measures != NULL)
        evaluator_of(measurement)->destroy(measurement->measures);
}

bool measurement_is_complete(const struct measurement *measurement)
{
    return measurement->samples == measurement->stepper->replica->dataset.samples;
}

static int start_batches(struct measurement *measurement, struct pt_error *err)
{
    const struct replica *replica = measurement->stepper->replica;
    struct batch_settings settings = {
        .batch_size = measurement->batch_size,
        .micro_batch_size = measurement->micro_batch_size,
        .first_step = measurement->samples / measurement->batch_size + 1,
        .last_step = divide_up(replica->dataset.samples, measurement->batch_size),
    };

    measurement->batches = batches_create(replica, &settings, err);
    return measurement->batches != NULL ? 0 : -1;
}

static int evaluate(struct measurement *measurement, const struct batch *batch,
                    struct step_tally *tally, struct pt_error *err)
{
    double samples = (double)batch->whole.count;

    if (step_evaluate(measurement->stepper, batch, measurement->measures, err) < 0 ||
        step_finish(measurement->stepper, tally, err) < 0)
        return -1;

    measurement->weight += samples;
    measurement->loss_sum += (double)tally->loss * samples;
    for (size_t i = 0; i < MODEL_MOST_FIGURES; i++)
        measurement->figure_sums[i] += (double)tally->figures[i] * samples;
    return 0;
}

static int examine(struct measurement *measurement, const struct batch *batch,
                   struct step_tally *tally, struct pt_error *err)
{
    struct examined examined;

    if (examine_batch(measurement->stepper, batch, measurement->measures, &examined, err) < 0 ||
        step_skip(measurement->stepper, err) < 0 ||
        step_finish(measurement->stepper, tally, err) < 0)
        return -1;

    measurement->weight += examined.weight;
    measurement->loss_sum += examined.loss_sum;
    tally->loss = (float)(examined.loss_sum / examined.weight);
    return 0;
}

int measurement_advance(struct measurement *measurement, struct step_tally *tally,
                        struct pt_error *err)
{
    if (measurement->batches == NULL && start_batches(measurement, err) < 0)
        return -1;

    const struct batch *batch = batches_next(measurement->batches, err);

    if (batch == NULL || (is_examined(type_of(measurement)) ? examine : evaluate)(
                             measurement, batch, tally, err) < 0)
        return -1;

    measurement->samples += batch->whole.count;
    return 0;
}

int measurement_save(struct measurement *measurement, cJSON *state, struct pt_error *err)
{
    cJSON_AddNumberToObject(state, "samples", (double)measurement->samples);
    cJSON_AddNumberToObject(state, "loss_sum", measurement->loss_sum);
    cJSON_AddNumberToObject(state, "weight", measurement->weight);
    add_figure_sums(measurement, cJSON_AddObjectToObject(state, "figure_sums"));
    if (measurement->measures == NULL)
        return 0;
    return evaluator_of(measurement)->save(measurement->measures, state, err);
}

int measurement_finish(struct measurement *measurement, cJSON *metrics, struct pt_error *err)
{
    cJSON_AddNumberToObject(metrics, "samples", (double)measurement->samples);
    cJSON_AddNumberToObject(metrics, loss_metric.name, measurement->loss_sum / measurement->weight);
    add_figures(measurement, metrics);
    if (measurement->measures == NULL)
        return 0;
    return evaluator_of(measurement)->finish(measurement->measures, metrics, err);
}
