#include "worker/train/trainer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "pipeline/stages/outputs.h"
#include "worker/train/checkpointer.h"
#include "worker/train/first_weights.h"
#include "worker/train/init_from.h"
#include "worker/train/journal.h"
#include "worker/train/profiler.h"
#include "worker/train/result.h"
#include "worker/train/updater.h"

struct trainer {
    const struct stage_job *job;
    const struct train_config *config;
    struct replica replica;
    struct updater updater;
    struct stored_tensors state;
    struct validation validation;
    struct pictures pictures;
    struct profiler profiler;

    struct checkpointer checkpointer;

    struct snapshot now;
    struct journal journal; /* rank 0's, like the next */
    struct board board;
    struct batches *batches;
};

static int plan_steps(struct trainer *trainer, struct pt_error *err)
{
    const struct train_config *config = trainer->config;
    int64_t epoch_steps = batches_in_epoch(&trainer->replica, config->batch_size, err);

    if (epoch_steps < 0)
        return -1;

    int64_t steps = config->steps > 0 ? config->steps : config->epochs * epoch_steps;

    trainer->checkpointer.cadence =
        (struct cadence){.config = &config->checkpoint, .epoch_steps = epoch_steps};
    trainer->updater.schedule = schedule_from(config->schedule, steps, epoch_steps);
    if (trainer->job->rank == 0 && trainer->updater.schedule.warmup_steps >= steps)
        reporter_warn(trainer->job->reporter,
                      "the schedule's warm-up has %" PRId64 " steps and the run has %" PRId64
                      ", so the rate never reaches its peak; shorten it, or train longer",
                      trainer->updater.schedule.warmup_steps, steps);
    return 0;
}

static void tell_of_spare_input(const struct trainer *trainer)
{
    const struct model_type *type = trainer->replica.model->type;

    if (trainer->job->rank == 0 && type->spare_input != NULL &&
        json_member(trainer->config->inputs, type->spare_input) != NULL)
        reporter_tell(trainer->job->reporter, "the model '%s' does not read inputs.%s",
                      type->variant.name, type->spare_input);
}

static int open_model(struct trainer *trainer, struct pt_error *err)
{
    const struct train_config *config = trainer->config;
    struct replica *replica = &trainer->replica;
    struct replica_settings settings = {
        .model = config->model,
        .inputs = config->inputs,
        .split = TRAINING_SPLIT,
        .precision = config->precision,
        .training = true,
        .micro_batch_size = config->micro_batch_size,
        .optimizer = config->optimizer,
        .parallel = config->parallel,
    };

    if (replica_open(replica, trainer->job, &settings, err) < 0 ||
        (config->profile && profiler_open(&trainer->profiler, replica, err) < 0) ||
        stepper_open(&trainer->updater.stepper, replica, err) < 0)
        return -1;

    trainer->updater.stepper.micro_graph.recomputes = config->recompute;
    trainer->updater.scaling =
        loss_scale_config_for(&config->loss_scale, replica->precision->format);
    trainer->updater.clip_norm = config->clip_norm;
    trainer->updater.seed = (uint64_t)config->seed;
    tell_of_spare_input(trainer);
    if (plan_steps(trainer, err) < 0)
        return -1;

    trainer->updater.optimizer = optimizer_create(&replica->parameters, config->optimizer, err);
    if (trainer->updater.optimizer == NULL)
        return -1;
    return stored_tensors_list(&trainer->state, &replica->parameters, trainer->updater.optimizer,
                               err);
}

static int open_validation(struct trainer *trainer, struct pt_error *err)
{
    const struct train_config *config = trainer->config;

    trainer->validation = (struct validation){
        .config = &config->validation,
        .stepper = &trainer->updater.stepper,
        .batch_size = config->batch_size,
        .micro_batch_size = config->micro_batch_size,
        .epoch_steps = trainer->checkpointer.cadence.epoch_steps,
        .last_step = trainer->updater.schedule.steps,
        .journal = {.board = &trainer->board, .series = BOARD_VALIDATIONS},
    };
    return validation_open(&trainer->validation, config->inputs, err);
}

static int open_pictures(struct trainer *trainer, struct pt_error *err)
{
    trainer->pictures.config = &trainer->config->pictures;
    trainer->pictures.stepper = &trainer->updater.stepper;
    trainer->pictures.board = &trainer->board;
    return pictures_open(&trainer->pictures, err);
}

static int open_checkpointer(struct trainer *trainer, struct pt_error *err)
{
    int64_t next = trainer->now.step + 1;
    struct span before_last = {next, trainer->updater.schedule.steps - next};
    bool saves_midway = cadence_is_due_within(&trainer->checkpointer.cadence, before_last) ||
                        validation_is_due_within(&trainer->validation, before_last);

    return checkpointer_open(&trainer->checkpointer, trainer->job, &trainer->state, saves_midway,
                             err);
}

/* May come twice. */
static void release_step_memory(struct trainer *trainer)
{
    stepper_close(&trainer->updater.stepper);
    trainer->updater.stepper = (struct stepper){0};
    optimizer_destroy(trainer->updater.optimizer);
    trainer->updater.optimizer = NULL;
}

static void close_trainer(struct trainer *trainer)
{
    batches_destroy(trainer->batches);
    checkpointer_close(&trainer->checkpointer);
    release_step_memory(trainer);
    journal_close(&trainer->journal);
    board_close(&trainer->board);
    pictures_close(&trainer->pictures);
    validation_close(&trainer->validation);
    buffer_free(&trainer->updater.skips.steps);
    free(trainer->state.items);
    profiler_close(&trainer->profiler);
    replica_close(&trainer->replica);
}

static int restart_batches(struct trainer *trainer, struct pt_error *err)
{
    struct batch_settings settings = {
        .batch_size = trainer->config->batch_size,
        .micro_batch_size = trainer->config->micro_batch_size,
        .training = true,
        .seed = (uint64_t)trainer->config->seed,
        .first_step = trainer->now.step + 1,
        .last_step = trainer->updater.schedule.steps,
    };

    batches_destroy(trainer->batches);
    trainer->batches = batches_create(&trainer->replica, &settings, err);
    return trainer->batches != NULL ? 0 : -1;
}

static int restart_journal(struct trainer *trainer, struct pt_error *err)
{
    const struct stage_job *job = trainer->job;

    if (job->rank != 0)
        return 0;
    if (board_rewind(&trainer->board, job->output, trainer->now.step, err) < 0)
        return -1;

    int64_t dropped =
        journal_rewind(&trainer->journal, job, trainer->now.step, trainer->now.metrics_bytes, err);

    if (dropped < 0)
        return -1;

    reporter_resumed(job->reporter, trainer->now.step, dropped);
    return 0;
}

static int start_afresh(struct trainer *trainer, struct pt_error *err)
{
    trainer->now.loss_scale = (struct loss_scale){.value = (float)trainer->updater.scaling.initial};
    if (trainer->config->init_from != NULL)
        return init_from_load(&trainer->replica, trainer->config->inputs,
                              trainer->config->init_from, err);
    return first_weights_set(&trainer->updater.stepper, (uint64_t)trainer->config->seed, err);
}

/* Goes to the newest sound checkpoint up to a step, or else to the beginning. The optimizer is
 * new or reset, and no save is in flight. */
static int resume(struct trainer *trainer, int64_t at_most, struct pt_error *err)
{
    const struct stage_job *job = trainer->job;
    struct replica *replica = &trainer->replica;

    reporter_phase(job->reporter, "loading");
    if (snapshot_restore(replica, &trainer->state, at_most, &trainer->now, err) < 0)
        return -1;
    if (trainer->now.step == 0 && start_afresh(trainer, err) < 0)
        return -1;
    if (restart_journal(trainer, err) < 0 ||
        validation_rewind(&trainer->validation, trainer->now.step, err) < 0 ||
        restart_batches(trainer, err) < 0)
        return -1;

    trainer->checkpointer.saved_step = trainer->now.step;
    trainer->checkpointer.cadence.saved_s = machine_time_s();
    printf("%s: from step %" PRId64 " of %" PRId64 ", on %s, in %s\n", job->name, trainer->now.step,
           trainer->updater.schedule.steps, replica->compute.device->name,
           replica->precision->name);
    reporter_phase(job->reporter, "training");
    reporter_progress(job->reporter, trainer->now.step, trainer->updater.schedule.steps, "steps");
    return 0;
}

static int record_skip(struct trainer *trainer, const struct step_tally *tally,
                       struct pt_error *err)
{
    const struct stage_job *job = trainer->job;
    const char *culprit = isfinite(tally->loss) ? "gradient" : "loss";
    int64_t step = trainer->now.step + 1;

    if (skips_count(&trainer->updater.skips) >= trainer->config->max_skips)
        return pt_give_up(err,
                          "the %s of step %" PRId64 " is not finite, and max_skips (%" PRId64
                          ") is used up; lower the optimizer's lr, or raise schedule.warmup_steps",
                          culprit, step, trainer->config->max_skips);

    if (skips_add(&trainer->updater.skips, step, err) < 0)
        return -1;
    if (job->rank != 0)
        return 0;

    reporter_warn(job->reporter,
                  "the %s of step %" PRId64 " is not finite, so going back to step %" PRId64
                  " and skipping that batch",
                  culprit, step, trainer->checkpointer.saved_step);
    return skips_save(&trainer->updater.skips, job->output, err);
}

/* Fused parameters have already taken the bad update, so merely dropping the step would not do.
 * The skip is on disk first: an attempt that dies in here leaves its successor the same course. */
static int roll_back(struct trainer *trainer, const struct step_tally *tally, struct pt_error *err)
{
    if (ckpt_writer_wait(trainer->checkpointer.writer, err) < 0 ||
        record_skip(trainer, tally, err) < 0)
        return -1;
    if (trainer->job->rank == 0 &&
        snapshot_await(trainer->job->output, trainer->checkpointer.saved_step, err) < 0)
        return -1;

    optimizer_reset(trainer->updater.optimizer);
    return resume(trainer, trainer->checkpointer.saved_step, err);
}

static const struct batch *await_batch(struct trainer *trainer, struct pt_error *err)
{
    double started_s = machine_time_s();

    profile_enter(trainer->profiler.profile);

    const struct batch *batch = batches_next(trainer->batches, err);

    trainer->updater.stepper.data_wait_s = (float)(machine_time_s() - started_s);
    profile_leave(trainer->profiler.profile, "data_wait", (struct work){0});
    return batch;
}

/* Returns an enum step_outcome, or -1. */
static int take_step(struct trainer *trainer, struct step_tally *tally, struct journal_line *line,
                     struct pt_error *err)
{
    struct snapshot *now = &trainer->now;
    double started_s = machine_time_s();
    const struct batch *batch = await_batch(trainer, err);
    int wish = batch != NULL ? checkpointer_wish(&trainer->checkpointer, err) : -1;

    if (wish < 0)
        return -1;

    trainer->updater.stepper.wants_save = wish > 0;

    int outcome = updater_take(&trainer->updater, batch, &now->loss_scale, tally, err);

    if (outcome < 0)
        return -1;

    *line = (struct journal_line){
        .step = batch->step,
        .epoch = batch->epoch,
        .batch = batch->hash,
        .settings = optimizer_settings(trainer->updater.optimizer),
        .step_s = machine_time_s() - started_s,
        .data_wait_s = tally->data_wait_s / (float)trainer->job->ranks,
        .samples = batch->whole.count,
        .flops = tally->flops,
        .skipped = outcome == STEP_SKIPPED,
        .loss = tally->loss,
        .model = trainer->replica.model->type,
        .gradient_norm = sqrtf(tally->gradient_squares) / now->loss_scale.value,
        .loss_scale = trainer->replica.precision->format == FORMAT_FP16 ? now->loss_scale.value : 0,
        .overflowed = outcome == STEP_OVERFLOWED,
    };
    memcpy(line->figures, tally->figures, sizeof line->figures);

    if (outcome == STEP_APPLIED || outcome == STEP_OVERFLOWED) {
        loss_scale_advance(&now->loss_scale, &trainer->updater.scaling, line->overflowed);
        reporter_loss(trainer->job->reporter, tally->loss);
    }
    return outcome;
}

static int log_step(struct trainer *trainer, struct journal_line *line, struct pt_error *err)
{
    line->save_s = checkpointer_collect_stall_s(&trainer->checkpointer);
    trainer->now.step = line->step;
    reporter_progress(trainer->job->reporter, line->step, trainer->updater.schedule.steps, "steps");
    if (trainer->job->rank != 0)
        return 0;

    if (journal_append(&trainer->journal, line, err) < 0)
        return -1;

    trainer->now.metrics_bytes = output_size(trainer->journal.file);
    return 0;
}

/* The line goes between the copy, which it times, and the writing, which records its end. The
 * board's steps are flushed, because those that a kill took would come back without their times. */
static int log_and_save_step(struct trainer *trainer, struct journal_line *line, bool goes_on,
                             struct pt_error *err)
{
    const char *log = trainer->job->rank == 0 ? trainer->journal.path : NULL;

    if (checkpointer_take(&trainer->checkpointer, goes_on, err) < 0 ||
        log_step(trainer, line, err) < 0 || board_flush(&trainer->board, err) < 0)
        return -1;
    return checkpointer_write(&trainer->checkpointer, goes_on, &trainer->replica, &trainer->now,
                              log, err);
}

static int record_step(struct trainer *trainer, const struct step_tally *tally,
                       struct journal_line *line, struct pt_error *err)
{
    int64_t steps_left = trainer->updater.schedule.steps - line->step;
    bool goes_on = steps_left > 0 && tally->leaving == 0;
    bool saves = !goes_on || tally->saving > 0 ||
                 cadence_is_due(&trainer->checkpointer.cadence, line->step) ||
                 validation_is_due(&trainer->validation, line->step);

    profile_enter(trainer->profiler.profile);

    int status =
        saves ? log_and_save_step(trainer, line, goes_on, err) : log_step(trainer, line, err);

    profile_leave(trainer->profiler.profile, saves ? "checkpoint" : "log", (struct work){0});
    if (status < 0 || saves)
        return status;
    return checkpointer_look_ahead(&trainer->checkpointer, (double)steps_left * line->step_s, err);
}

/* Goes a step on, or back to a checkpoint. Returns STAGE_DONE if training may go on, STAGE_LEFT,
 * or -1. So does the next. */
static int advance(struct trainer *trainer, struct pt_error *err)
{
    struct step_tally tally;
    struct journal_line line;

    profiler_begin_step(&trainer->profiler, trainer->now.step + 1);

    int outcome = take_step(trainer, &tally, &line, err);

    if (outcome < 0 || (outcome != STEP_DIVERGED && record_step(trainer, &tally, &line, err) < 0) ||
        profiler_end_step(&trainer->profiler, tally.flops, err) < 0)
        return -1;
    if (outcome == STEP_DIVERGED)
        return roll_back(trainer, &tally, err) < 0 ? -1 : STAGE_DONE;
    return tally.leaving > 0 && line.step < trainer->updater.schedule.steps ? STAGE_LEFT
                                                                            : STAGE_DONE;
}

static int validate_if_due(struct trainer *trainer, struct pt_error *err)
{
    struct snapshot *now = &trainer->now;

    if (!validation_is_due(&trainer->validation, now->step))
        return STAGE_DONE;

    batches_destroy(trainer->batches);
    trainer->batches = NULL;
    reporter_phase(trainer->job->reporter, "validating");

    int outcome = validation_run(&trainer->validation, now->step, &now->best, err);

    reporter_phase(trainer->job->reporter, "training");
    return outcome < 0 || restart_batches(trainer, err) < 0 ? -1 : outcome;
}

static void tell_early_stop(const struct trainer *trainer)
{
    const struct stage_job *job = trainer->job;
    const struct snapshot *now = &trainer->now;

    reporter_progress(job->reporter, now->step, now->step, "steps");
    if (job->rank == 0)
        reporter_tell(job->reporter,
                      "stopping early at step %" PRId64 " of %" PRId64 ": no better %s in %" PRId64
                      " validation%s",
                      now->step, trainer->updater.schedule.steps,
                      trainer->config->validation.keep_best, now->best.misses,
                      now->best.misses == 1 ? "" : "s");
}

static int run_steps(struct trainer *trainer, struct pt_error *err)
{
    for (;;) {
        /* Like a validation, it follows the step's save, so a resume makes up for a lost one. */
        if (pictures_are_due(&trainer->pictures, trainer->now.step) &&
            pictures_draw(&trainer->pictures, trainer->now.step, err) < 0)
            return -1;

        int outcome = validate_if_due(trainer, err);

        if (outcome != STAGE_DONE || trainer->now.step == trainer->updater.schedule.steps)
            return outcome;

        if (validation_is_out_of_patience(&trainer->validation, &trainer->now.best)) {
            tell_early_stop(trainer);
            return STAGE_DONE;
        }

        outcome = advance(trainer, err);
        if (outcome != STAGE_DONE)
            return outcome;
    }
}

/* The first figure includes the rooms that ZeRO borrows. */
static void log_peak_memory(const struct trainer *trainer)
{
    const struct stepper *stepper = &trainer->updater.stepper;
    const struct device *device = trainer->replica.compute.device;

    printf("peak model and optimizer state: %zu bytes\n",
           trainer->replica.parameters.reserved_bytes + stepper->traffic.rooms.peak_bytes);
    printf("peak activations: %zu bytes\n",
           stepper->micro_graph.heap.peak_bytes + stepper->step_graph.heap.peak_bytes);
    if (device->peak_bytes > 0)
        printf("peak device memory: %zu bytes\n", device->peak_bytes);
}

static int finish_journal(struct trainer *trainer, bool is_done, struct pt_error *err)
{
    if (trainer->job->rank != 0)
        return 0;
    if (output_finish(trainer->journal.file, err) < 0 || board_finish(&trainer->board, err) < 0)
        return -1;
    return is_done ? journal_summarize(&trainer->journal, trainer->job->output, err) : 0;
}

static int train(struct trainer *trainer, struct pt_error *err)
{
    const struct stage_job *job = trainer->job;

    if (open_model(trainer, err) < 0 || open_validation(trainer, err) < 0 ||
        open_pictures(trainer, err) < 0 ||
        skips_load(&trainer->updater.skips, job->output, err) < 0 ||
        resume(trainer, trainer->updater.schedule.steps, err) < 0 ||
        open_checkpointer(trainer, err) < 0)
        return -1;

    int outcome = run_steps(trainer, err);

    if (outcome < 0)
        return -1;

    log_peak_memory(trainer);
    if (outcome == STAGE_DONE && !pictures_are_due(&trainer->pictures, trainer->now.step) &&
        pictures_draw(&trainer->pictures, trainer->now.step, err) < 0)
        return -1;

    reporter_phase(job->reporter, "saving");
    if (ckpt_writer_wait(trainer->checkpointer.writer, err) < 0)
        return -1;

    /* The export takes some of the device's memory, which training may have filled. */
    release_step_memory(trainer);
    if (outcome == STAGE_DONE && result_export(&trainer->replica, &trainer->now, err) < 0)
        return -1;
    if (profiler_conclude(&trainer->profiler, err) < 0 ||
        finish_journal(trainer, outcome == STAGE_DONE, err) < 0)
        return -1;
    return compute_leave(&trainer->replica.compute, err) < 0 ? -1 : outcome;
}

int trainer_run(const struct stage_job *job, const struct train_config *config,
                struct pt_error *err)
{
    struct trainer trainer = {
        .job = job,
        .config = config,
        .journal = {.board = &trainer.board, .series = BOARD_STEPS},
    };
    int outcome = train(&trainer, err);

    close_trainer(&trainer);
    return outcome;
}
