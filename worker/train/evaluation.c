#include "worker/train/evaluation.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/file.h"
#include "shard/order.h"
#include "worker/train/names.h"
#include "worker/train/saved_model.h"

#define PROGRESS_FORMAT "ptflow-evaluation-progress"
#define PROGRESS_VERSION 1

struct evaluation {
    const struct stage_job *job;
    const struct evaluate_config *config;
    struct saved_model saved;
    struct replica replica;
    struct stepper stepper;
    struct measurement measurement;
    char progress_path[PATH_MAX];
};

static int open_saved(struct saved_model *saved, const struct evaluate_config *config,
                      struct pt_error *err)
{
    if (saved_model_open(saved, config->model, err) < 0)
        return pt_wrap(err, "model");

    const struct model_type *type = model_type_of(saved->config.model);

    if (parallel_config_check(&config->parallel, type, err) < 0)
        return -1;
    return names_check_inputs(type, config->inputs, err);
}

int evaluation_list_sources(const struct evaluate_config *config, struct stage_sources *sources,
                            struct pt_error *err)
{
    if (input_is_stage(config->model))
        return 0;

    struct saved_model saved = {0};
    int status = open_saved(&saved, config, err);

    if (status == 0)
        status = stage_sources_add_folder(sources, "model", saved.folder, err);

    saved_model_close(&saved);
    return status;
}

static int load_model(struct evaluation *run, struct pt_error *err)
{
    if (open_saved(&run->saved, run->config, err) < 0)
        return -1;

    struct replica_settings settings = {
        .model = run->saved.config.model,
        .inputs = run->config->inputs,
        .split = run->config->split,
        .precision = run->config->precision,
        .attributes = run->saved.config.attributes,
        .micro_batch_size = run->saved.config.micro_batch_size,
        .parallel = run->config->parallel,
    };

    if (replica_open(&run->replica, run->job, &settings, err) < 0 ||
        measurement_trim(&run->replica, err) < 0 ||
        stepper_open(&run->stepper, &run->replica, err) < 0)
        return -1;

    reporter_phase(run->job->reporter, "loading");
    return saved_model_load(&run->saved, &run->replica, err);
}

static int save_progress(struct evaluation *run, struct pt_error *err)
{
    cJSON *progress = json_create_document(PROGRESS_FORMAT, PROGRESS_VERSION);
    int status = measurement_save(&run->measurement, progress, err);

    if (status == 0)
        status = json_save(run->progress_path, progress, err);

    cJSON_Delete(progress);
    return status;
}

/* Progress is rank 0's. It only saves time, so after damage the work is done again. */
static int open_measurement(struct evaluation *run, struct pt_error *err)
{
    if (run->job->rank != 0 || !path_exists(run->progress_path))
        return measurement_open(&run->measurement, NULL, err);

    cJSON *progress =
        json_load_document(run->progress_path, PROGRESS_FORMAT, PROGRESS_VERSION, err);
    int status = progress != NULL ? measurement_open(&run->measurement, progress, err) : -1;

    cJSON_Delete(progress);
    if (status == 0 || err->kind == PT_TOO_NEW)
        return status;

    reporter_warn(run->job->reporter, "starting again from the first sample: %s", err->text);
    if (path_remove(run->progress_path, err) < 0)
        return -1;
    return measurement_open(&run->measurement, NULL, err);
}

static int resume(struct evaluation *run, struct pt_error *err)
{
    const struct stage_job *job = run->job;
    int64_t coupled = run->replica.coupled_samples;

    run->measurement = (struct measurement){
        .stepper = &run->stepper,
        .batch_size = round_up(run->config->batch_size, larger(coupled, 1)),
        .micro_batch_size = coupled,
        .propensity = run->config->propensity,
        .output = job->output,
        .top = run->config->top,
    };

    if (path_format(run->progress_path, err, "%s/.progress.json", job->output) < 0 ||
        open_measurement(run, err) < 0 ||
        compute_follow_first(&run->replica.compute, &run->measurement.samples, err) < 0)
        return -1;

    printf("%s: from sample %" PRId64 " of %" PRId64 ", on %s, in %s\n", job->name,
           run->measurement.samples, run->replica.dataset.samples,
           run->replica.compute.device->name, run->replica.precision->name);
    return 0;
}

static bool has_finished_a_shard(const struct evaluation *run, int64_t since)
{
    struct shard_bounds bounds = dataset_bounds(&run->replica.dataset);

    return shard_bounds_find(bounds, since) != shard_bounds_find(bounds, run->measurement.samples);
}

static int run_batches(struct evaluation *run, struct pt_error *err)
{
    struct measurement *measurement = &run->measurement;
    int64_t total = run->replica.dataset.samples;

    reporter_phase(run->job->reporter, "evaluating");
    reporter_progress(run->job->reporter, measurement->samples, total, "samples");

    for (;;) {
        int64_t first = measurement->samples;
        struct step_tally tally;

        if (measurement_advance(measurement, &tally, err) < 0)
            return -1;
        if (!isfinite(tally.loss))
            return saved_model_reject_result("loss is not finite", run->replica.precision->format,
                                             err);

        reporter_progress(run->job->reporter, measurement->samples, total, "samples");
        if (measurement_is_complete(measurement))
            return STAGE_DONE;

        bool saves = tally.leaving > 0 || has_finished_a_shard(run, first);

        if (saves && run->job->rank == 0 && save_progress(run, err) < 0)
            return -1;
        if (tally.leaving > 0)
            return STAGE_LEFT;
    }
}

static int save_metrics(struct evaluation *run, struct pt_error *err)
{
    char path[PATH_MAX];

    /* The progress goes first, since it describes drafts that are about to be renamed. */
    if (path_format(path, err, "%s/metrics.json", run->job->output) < 0 ||
        path_remove(run->progress_path, err) < 0)
        return -1;

    cJSON *metrics = cJSON_CreateObject();
    int status = measurement_finish(&run->measurement, metrics, err);

    if (status == 0)
        status = json_save(path, metrics, err);

    cJSON_Delete(metrics);
    return status;
}

static int evaluate(struct evaluation *run, struct pt_error *err)
{
    if (load_model(run, err) < 0 || resume(run, err) < 0)
        return -1;

    int outcome = run_batches(run, err);

    if (outcome < 0)
        return -1;
    if (outcome == STAGE_DONE && run->job->rank == 0 && save_metrics(run, err) < 0)
        return -1;
    return compute_leave(&run->replica.compute, err) < 0 ? -1 : outcome;
}

int evaluation_run(const struct stage_job *job, const struct evaluate_config *config,
                   struct pt_error *err)
{
    struct evaluation run = {.job = job, .config = config};
    int outcome = evaluate(&run, err);

    measurement_close(&run.measurement);
    stepper_close(&run.stepper);
    replica_close(&run.replica);
    saved_model_close(&run.saved);
    return outcome;
}
