#include "worker/train/validation.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "worker/train/cadence.h"
#include "worker/train/names.h"

#define FILE_NAME "validation.jsonl"

/* None of the first four has a preset: giving one turns validation on, and a key would not show
 * one that was given its default. */
#define FIELD(f) OPTION_FIELD(struct validation_config, f)
const struct option validation_options[] = {
    {FIELD(split), .type = OPTION_STRING,
     .help = "Which split of the inputs to measure; \"" VALIDATION_SPLIT "\" when absent."},
    {FIELD(every_epochs), .type = OPTION_INTEGER, .min = 1, .max = 1e6,
     .help = "Validates after every so many epochs; 1 when every_steps is absent too."},
    {FIELD(every_steps), .type = OPTION_INTEGER, .min = 1, .max = 1e12,
     .help = "Validates after every so many steps."},
    {FIELD(keep_best), .type = OPTION_STRING,
     .help = "A metric, such as \"loss\" or \"P@5\". model/ then has the weights at which it was "
             "best, and not the last ones."},
    {FIELD(patience), .type = OPTION_INTEGER, .min = 1, .max = 1e9,
     .help = "Ends training after so many validations in a row that do not beat the best."},
    {FIELD(propensity), .type = OPTION_OBJECT, .fields = propensity_options,
     .help = "For xc: how PSP and PSnDCG weigh rare labels."},
    {0},
};

static const struct metric *find_metric(const struct model_type *type, const char *name,
                                        struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = name};
    const struct metric *metric = NULL;

    for (size_t i = 0; (metric = measurement_metric_at(type, i)) != NULL; i++) {
        if (strcmp(metric->name, name) == 0)
            return metric;
        suggestion_offer(&suggestion, metric->name);
    }

    pt_reject(err, "validation.keep_best: the model '%s' has no metric '%.100s'; choose from %s",
              type->variant.name, name, suggestion.names);
    return NULL;
}

int validation_config_check(const struct validation_config *config, const struct model_type *type,
                            struct pt_error *err)
{
    if (config->keep_best != NULL)
        return find_metric(type, config->keep_best, err) != NULL ? 0 : -1;
    if (config->patience > 0)
        return pt_reject(err, "validation.patience: needs a metric to watch; set "
                              "validation.keep_best, for example to \"loss\"");
    return 0;
}

/* Has the model read the validation's data in place of the replica's, or the other way round. */
static int swap_datasets(struct validation *validation, struct pt_error *err)
{
    struct replica *replica = validation->stepper->replica;
    struct dataset before = replica->dataset;

    replica->dataset = validation->dataset;
    validation->dataset = before;
    return replica->model->type->attach(replica->model, &replica->dataset, err);
}

static int turn_to_split(struct validation *validation, struct pt_error *err)
{
    if (swap_datasets(validation, err) < 0)
        return -1;
    return measurement_trim(validation->stepper->replica, err);
}

int validation_open(struct validation *validation, const cJSON *inputs, struct pt_error *err)
{
    const struct validation_config *config = validation->config;
    const struct model_type *type = validation->stepper->replica->model->type;

    if (config->split == NULL && config->every_epochs == 0 && config->every_steps == 0 &&
        config->keep_best == NULL)
        return 0;

    validation->split = config->split != NULL ? config->split : VALIDATION_SPLIT;
    if (config->keep_best != NULL) {
        validation->metric = find_metric(type, config->keep_best, err);
        if (validation->metric == NULL)
            return -1;
    }

    if (names_check_split(inputs->child->valuestring, validation->split, err) < 0 ||
        dataset_open(&validation->dataset, type->inputs, inputs, validation->split, err) < 0 ||
        turn_to_split(validation, err) < 0)
        return pt_wrap(err, "validation.split");
    return swap_datasets(validation, err);
}

void validation_close(struct validation *validation)
{
    journal_close(&validation->journal);
    dataset_close(&validation->dataset);
}

int validation_rewind(struct validation *validation, int64_t step, struct pt_error *err)
{
    if (validation->split == NULL)
        return 0;

    const struct stage_job *job = validation->stepper->replica->job;

    if (job->rank != 0)
        return 0;
    return journal_reopen(&validation->journal, job->output, FILE_NAME, larger(step - 1, 0), err);
}

bool validation_is_due_within(const struct validation *validation, struct span steps)
{
    int64_t period = validation->config->every_steps;
    int64_t epochs = validation->config->every_epochs;

    if (validation->split == NULL)
        return false;
    if (period == 0 && epochs == 0)
        epochs = 1;

    return period_ends_within(validation->last_step, steps) || period_ends_within(period, steps) ||
           period_ends_within(epochs * validation->epoch_steps, steps);
}

bool validation_is_due(const struct validation *validation, int64_t step)
{
    return step > 0 && validation_is_due_within(validation, (struct span){step, 1});
}

bool validation_is_out_of_patience(const struct validation *validation, const struct best *best)
{
    return validation->config->patience > 0 && best->misses >= validation->config->patience;
}

/* Rank 0 adds the metrics to the line. After a loss that is not finite they would mean nothing. */
static int run_batches(struct measurement *measurement, cJSON *line, struct pt_error *err)
{
    const struct stage_job *job = measurement->stepper->replica->job;
    struct step_tally tally = {0};

    while (!measurement_is_complete(measurement)) {
        if (tally.leaving > 0)
            return STAGE_LEFT;
        if (measurement_advance(measurement, &tally, err) < 0)
            return -1;

        if (!isfinite(tally.loss)) {
            cJSON_AddNumberToObject(line, "loss", NAN);
            return STAGE_DONE;
        }

        /* The step stands still, and a lone rank has no collectives to show that it is alive. */
        reporter_bytes_moved(job->reporter, sizeof tally);
    }
    return job->rank == 0 && measurement_finish(measurement, line, err) < 0 ? -1 : STAGE_DONE;
}

static int measure(struct validation *validation, cJSON *line, struct pt_error *err)
{
    struct measurement measurement = {
        .stepper = validation->stepper,
        .batch_size = validation->batch_size,
        .micro_batch_size = validation->micro_batch_size,
        .propensity = validation->config->propensity,
    };
    int outcome = -1;

    if (turn_to_split(validation, err) == 0 && measurement_open(&measurement, NULL, err) == 0)
        outcome = run_batches(&measurement, line, err);

    measurement_close(&measurement);
    return outcome < 0 || swap_datasets(validation, err) < 0 ? -1 : outcome;
}

/* Only rank 0 has the score. */
static int judge(const struct validation *validation, int64_t step, cJSON *line, struct best *best,
                 struct pt_error *err)
{
    if (validation->metric == NULL)
        return 0;

    double own = cJSON_GetNumberValue(json_member(line, validation->metric->name));
    double *scores = compute_gather(&validation->stepper->replica->compute, &own, sizeof own, err);

    if (scores == NULL)
        return -1;

    best_consider(best, validation->metric, step, scores[0]);
    cJSON_AddNumberToObject(line, "best_step", (double)best->step);
    free(scores);
    return 0;
}

static void tell(const struct validation *validation, int64_t step, const cJSON *line,
                 const struct best *best)
{
    const struct replica *replica = validation->stepper->replica;
    const struct metric *metric = NULL;
    struct buffer text = {0};

    buffer_print(&text, "step %" PRId64 " on %s:", step, validation->split);
    for (size_t i = 0; (metric = measurement_metric_at(replica->model->type, i)) != NULL; i++) {
        const cJSON *value = json_member(line, metric->name);

        if (value != NULL && (metric->is_headline || metric == validation->metric))
            buffer_print(&text, "%s %s %.4g", i > 0 ? "," : "", metric->name, value->valuedouble);
    }

    if (best->step == step)
        buffer_print(&text, "; the best %s so far", validation->metric->name);

    printf("%s: %s\n", replica->job->name, buffer_text(&text));
    reporter_tell(replica->job->reporter, "%s", buffer_text(&text));
    buffer_free(&text);
}

static int conclude(struct validation *validation, int64_t step, cJSON *line, struct best *best,
                    struct pt_error *err)
{
    if (json_check_memory(err) < 0 || judge(validation, step, line, best, err) < 0)
        return -1;
    if (validation->stepper->replica->job->rank != 0)
        return 0;

    tell(validation, step, line, best);
    return journal_record(&validation->journal, line, err);
}

int validation_run(struct validation *validation, int64_t step, struct best *best,
                   struct pt_error *err)
{
    cJSON *line = cJSON_CreateObject();

    cJSON_AddNumberToObject(line, "step", (double)step);
    cJSON_AddNumberToObject(line, "epoch", (double)divide_up(step, validation->epoch_steps));

    int outcome = measure(validation, line, err);

    if (outcome == STAGE_DONE && conclude(validation, step, line, best, err) < 0)
        outcome = -1;

    cJSON_Delete(line);
    return outcome;
}
