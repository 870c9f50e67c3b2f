#include "worker/train/evaluation.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/file.h"
#include "shard/order.h"
#include "worker/models/evaluator.h"
#include "worker/names.h"
#include "worker/train/model_folder.h"
#include "worker/train/step.h"

#define PROGRESS_FORMAT "ptflow-evaluation-progress"
#define PROGRESS_VERSION 1

struct evaluation {
    const struct stage_job *job;
    const struct evaluate_config *config;
    struct model_config model;
    struct replica replica;
    struct stepper stepper;
    const struct evaluator *evaluator; /* NULL for a model that is measured by its loss alone */
    void *measures;                    /* the evaluator's state */
    struct batches *batches;
    char progress_path[PATH_MAX];
    int64_t samples; /* done */
    double loss_sum;
};

static int load_model(struct evaluation *run, struct pt_error *err)
{
    char folder[PATH_MAX];

    if (path_format(folder, err, "%s/" MODEL_FOLDER, run->config->model) < 0)
        return -1;
    if (!path_is_folder(folder))
        return pt_reject(err, "model: %s holds no model; name a train stage", run->config->model);
    if (model_folder_read_config(&run->model, folder, err) < 0)
        return -1;

    const struct model_type *type = (const struct model_type *)run->model.model.variant;
    struct replica_settings settings = {
        .model = run->model.model,
        .inputs = run->config->inputs,
        .split = run->config->split,
        .precision = run->config->precision,
        .attributes = run->model.attributes,
    };

    if (names_check_inputs(type, run->config->inputs, err) < 0 ||
        replica_open(&run->replica, run->job, &settings, err) < 0 ||
        stepper_open(&run->stepper, &run->replica, err) < 0)
        return -1;

    run->evaluator = type->evaluator;
    reporter_phase(run->job->reporter, "loading");
    return model_folder_load(&run->replica, folder, err);
}

static int open_evaluator(struct evaluation *run, const cJSON *saved, struct pt_error *err)
{
    struct evaluation_settings settings = {
        .output = run->job->output,
        .group = run->replica.compute.group,
        .top = run->config->top,
        .propensity_a = run->config->propensity.a,
        .propensity_b = run->config->propensity.b,
    };

    if (run->evaluator == NULL)
        return 0;

    run->measures = run->evaluator->create(run->replica.model, &settings, saved, err);
    return run->measures != NULL ? 0 : -1;
}

static int save_progress(struct evaluation *run, struct pt_error *err)
{
    cJSON *progress = json_create_document(PROGRESS_FORMAT, PROGRESS_VERSION);
    int status = 0;

    cJSON_AddNumberToObject(progress, "samples", (double)run->samples);
    cJSON_AddNumberToObject(progress, "loss_sum", run->loss_sum);
    if (run->evaluator != NULL)
        status = run->evaluator->save(run->measures, progress, err);
    if (status == 0)
        status = json_save(run->progress_path, progress, err);

    cJSON_Delete(progress);
    return status;
}

static int read_progress(struct evaluation *run, const cJSON *progress, struct pt_error *err)
{
    int64_t most = run->replica.dataset.samples - 1;

    if (json_get_integer(progress, "samples", 0, most, &run->samples, err) < 0 ||
        json_get_number(progress, "loss_sum", &run->loss_sum, err) < 0)
        return -1;
    if (run->samples % run->config->batch_size != 0)
        return pt_reject(err, "batch_size has changed");
    return open_evaluator(run, progress, err);
}

/* On rank 0. Progress only saves time, so what cannot be used is done again. */
static int restore_progress(struct evaluation *run, struct pt_error *err)
{
    if (!path_exists(run->progress_path))
        return open_evaluator(run, NULL, err);

    cJSON *progress =
        json_load_document(run->progress_path, PROGRESS_FORMAT, PROGRESS_VERSION, err);
    int status = progress != NULL ? read_progress(run, progress, err) : -1;

    cJSON_Delete(progress);
    if (status == 0)
        return 0;

    reporter_warn(run->job->reporter, "starting again from the first sample: %s", err->text);
    run->samples = 0;
    run->loss_sum = 0;
    return path_remove(run->progress_path, err) < 0 ? -1 : open_evaluator(run, NULL, err);
}

static int resume(struct evaluation *run, struct pt_error *err)
{
    const struct stage_job *job = run->job;
    int64_t batch_size = run->config->batch_size;

    if (path_format(run->progress_path, err, "%s/.progress.json", job->output) < 0)
        return -1;
    if ((job->rank == 0 ? restore_progress(run, err) : open_evaluator(run, NULL, err)) < 0 ||
        compute_follow_first(&run->replica.compute, &run->samples, err) < 0)
        return -1;

    struct batch_settings settings = {
        .batch_size = batch_size,
        .first_step = run->samples / batch_size + 1,
        .last_step = divide_up(run->replica.dataset.samples, batch_size),
    };

    printf("%s: from sample %" PRId64 " of %" PRId64 ", on %s, in %s\n", job->name, run->samples,
           run->replica.dataset.samples, run->replica.compute.device->name,
           run->replica.precision->name);
    run->batches = batches_create(&run->replica, &settings, err);
    return run->batches != NULL ? 0 : -1;
}

static bool finishes_a_shard(const struct evaluation *run, const struct batch *batch)
{
    struct shard_bounds bounds = shard_set_bounds(run->replica.dataset.inputs[0].set);

    return shard_bounds_find(bounds, batch->whole.samples[0]) !=
           shard_bounds_find(bounds, run->samples);
}

static int reject_loss(const struct evaluation *run, struct pt_error *err)
{
    if (run->replica.precision->format == FORMAT_FP16)
        return pt_reject(err, "precision: the model's loss is not finite in fp16, whose range may "
                              "be too narrow for it; set it to \"auto\"");

    /* Training sees each loss before its update, and so never the last update's result. */
    return pt_reject(err, "model: its loss is not finite, so its training diverged; lower the "
                          "optimizer's lr, or raise schedule.warmup_steps");
}

static int run_batches(struct evaluation *run, struct pt_error *err)
{
    int64_t total = run->replica.dataset.samples;

    reporter_phase(run->job->reporter, "evaluating");
    reporter_progress(run->job->reporter, run->samples, total, "samples");

    while (run->samples < total) {
        const struct batch *batch = batches_next(run->batches, err);
        struct tally tally;

        if (batch == NULL || step_evaluate(&run->stepper, batch, run->measures, err) < 0 ||
            step_finish(&run->stepper, &tally, err) < 0)
            return -1;
        if (!isfinite(tally.loss))
            return reject_loss(run, err);

        run->samples += batch->whole.count;
        run->loss_sum += (double)tally.loss * (double)batch->whole.count;
        reporter_progress(run->job->reporter, run->samples, total, "samples");

        if (run->samples == total)
            break;

        bool saves = tally.leaving > 0 || finishes_a_shard(run, batch);

        if (saves && run->job->rank == 0 && save_progress(run, err) < 0)
            return -1;
        if (tally.leaving > 0)
            return STAGE_LEFT;
    }
    return STAGE_DONE;
}

static int save_metrics(struct evaluation *run, struct pt_error *err)
{
    char path[PATH_MAX];

    /* The progress goes first, since it describes drafts that are about to be renamed. */
    if (path_format(path, err, "%s/metrics.json", run->job->output) < 0 ||
        path_remove(run->progress_path, err) < 0)
        return -1;

    cJSON *metrics = cJSON_CreateObject();
    int status = 0;

    cJSON_AddNumberToObject(metrics, "samples", (double)run->samples);
    cJSON_AddNumberToObject(metrics, "loss", run->loss_sum / (double)run->samples);
    if (run->evaluator != NULL)
        status = run->evaluator->finish(run->measures, metrics, err);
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

    batches_destroy(run.batches);
    if (run.measures != NULL)
        run.evaluator->destroy(run.measures);
    stepper_close(&run.stepper);
    replica_close(&run.replica);
    cJSON_Delete(run.model.document);
    return outcome;
}
