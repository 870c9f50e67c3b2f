#include "worker/train/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/machine.h"
#include "worker/train/model_config.h"

#define METRICS_BYTES "metrics_bytes"
#define MODEL_CONFIG "config"

#define COMMIT_POLL_US 2000

int snapshot_write(struct saver *saver, const struct replica *replica,
                   const struct snapshot *snapshot, struct ckpt_save save, struct pt_error *err)
{
    cJSON *state = cJSON_CreateObject();

    cJSON_AddNumberToObject(state, METRICS_BYTES, (double)snapshot->metrics_bytes);
    loss_scale_store(&snapshot->loss_scale, state);
    best_store(&snapshot->best, state);
    if (state != NULL)
        cJSON_AddItemToObjectCS(state, MODEL_CONFIG, model_config_describe(replica));

    save.step = snapshot->step;
    save.best_step = snapshot->best.step;
    save.state = state;
    save.await_values = saver_await;
    save.context = saver;

    int status = json_check_memory(err) < 0 ? -1 : ckpt_writer_start(saver->writer, &save, err);

    cJSON_Delete(state);
    return status;
}

struct loading {
    const struct stage_job *job;
    struct device *device;
    const struct stored_tensor *tensor;
    int64_t bytes;
};

static void take_piece(void *context, struct span elements, const float *values)
{
    struct loading *loading = context;
    size_t bytes = float_bytes(elements.count);

    stored_tensor_upload(loading->tensor, loading->device, elements, values);
    loading->bytes += (int64_t)bytes;
    reporter_bytes_moved(loading->job->reporter, (int64_t)bytes);
}

static int load_tensors(struct ckpt_reader *reader, const struct stored_tensors *tensors,
                        struct loading *loading, struct pt_error *err)
{
    const struct stage_job *job = loading->job;

    for (size_t i = 0; i < tensors->count; i++) {
        const struct stored_tensor *tensor = &tensors->items[i];
        struct ckpt_request request = {
            .name = tensor->name,
            .shape = &tensor->shape,
            .elements = stored_tensor_held(tensor, job->rank),
            .others_want_it = run_holders(tensor->parameter->bucket->run) < job->ranks,
            .take = take_piece,
            .context = loading,
        };

        loading->tensor = tensor;
        if (ckpt_reader_read(reader, &request, err) < 0)
            return -1;
    }

    parameters_round(tensors->parameters);
    return loading->device->kernels->finish(loading->device, err);
}

const cJSON *snapshot_model_config(const struct ckpt_reader *reader)
{
    return json_member(ckpt_reader_state(reader), MODEL_CONFIG);
}

int snapshot_load_weights(struct replica *replica, struct ckpt_reader *reader, struct pt_error *err)
{
    struct loading loading = {.job = replica->job, .device = replica->compute.device};
    struct stored_tensors weights = {0};
    int status = stored_tensors_list(&weights, &replica->parameters, NULL, err);

    if (status == 0)
        status = load_tensors(reader, &weights, &loading, err);

    free(weights.items);
    return status;
}

static int read_state(const cJSON *state, struct snapshot *snapshot, struct pt_error *err)
{
    if (best_restore(&snapshot->best, state, err) < 0 ||
        loss_scale_restore(&snapshot->loss_scale, state, err) < 0)
        return -1;
    return json_get_integer(state, METRICS_BYTES, 0, INT64_MAX, &snapshot->metrics_bytes, err);
}

/* This rank's part of the checkpoint of snapshot->step. */
static int load(const struct stage_job *job, const struct stored_tensors *tensors,
                struct snapshot *snapshot, struct pt_error *err)
{
    double started_s = machine_time_s();
    struct loading loading = {.job = job, .device = tensors->parameters->device};
    struct ckpt_reader *reader = ckpt_reader_open(job->output, snapshot->step, err);

    if (reader == NULL)
        return -1;

    int status = read_state(ckpt_reader_state(reader), snapshot, err);

    if (status == 0)
        status = load_tensors(reader, tensors, &loading, err);
    if (status == 0)
        printf("loaded %" PRId64 " bytes in %.6f s\n", loading.bytes, machine_time_s() - started_s);

    ckpt_reader_close(reader);
    return status;
}

/* Each rank reads its own part, so one alone may meet the damage. */
struct verdict {
    bool damaged;
    struct pt_error cause;
};

/* Gives every rank the same verdict: that of the first to find damage. */
static int load_together(struct replica *replica, const struct stored_tensors *tensors,
                         struct snapshot *snapshot, struct verdict *verdict, struct pt_error *err)
{
    *verdict = (struct verdict){0};
    verdict->damaged = load(replica->job, tensors, snapshot, &verdict->cause) < 0;
    if (verdict->damaged && verdict->cause.kind != PT_BAD_INPUT) {
        *err = verdict->cause;
        return -1;
    }

    struct verdict *all = compute_gather(&replica->compute, verdict, sizeof *verdict, err);

    if (all == NULL)
        return -1;

    for (int rank = replica->job->ranks - 1; rank >= 0; rank--)
        if (all[rank].damaged)
            *verdict = all[rank];
    free(all);
    return 0;
}

/* Rank 0 alone looks, since machines may see a shared folder change at different times. */
static int64_t find_newest(struct replica *replica, int64_t at_most, struct pt_error *err)
{
    const struct stage_job *job = replica->job;
    int64_t step = job->rank == 0 ? ckpt_newest_step(job->output, at_most, err) : 0;

    if (step < 0 || compute_follow_first(&replica->compute, &step, err) < 0)
        return -1;
    return step;
}

int snapshot_restore(struct replica *replica, const struct stored_tensors *tensors, int64_t at_most,
                     struct snapshot *snapshot, struct pt_error *err)
{
    const struct stage_job *job = replica->job;

    *snapshot = (struct snapshot){.step = find_newest(replica, at_most, err)};
    while (snapshot->step > 0) {
        int64_t step = snapshot->step;
        struct verdict verdict;

        if (load_together(replica, tensors, snapshot, &verdict, err) < 0)
            return -1;
        if (!verdict.damaged)
            return 0;

        snapshot->step = find_newest(replica, step - 1, err);
        if (snapshot->step == 0)
            return pt_reject(err,
                             "%s; no checkpoint is sound, and none has been deleted: restore one "
                             "from a copy, or start afresh with --force %s",
                             verdict.cause.text, job->name);
        if (snapshot->step > 0 && job->rank == 0)
            reporter_warn(job->reporter,
                          "the checkpoint of step %" PRId64 " is damaged, so going back to step "
                          "%" PRId64 ": %s",
                          step, snapshot->step, verdict.cause.text);
    }
    return (int)snapshot->step;
}

/* A commit that fails ends the attempt, so this cannot wait for ever. */
int snapshot_await(const char *output, int64_t step, struct pt_error *err)
{
    for (;;) {
        int64_t newest = ckpt_newest_step(output, step, err);

        if (newest < 0 || newest == step)
            return newest < 0 ? -1 : 0;
        usleep(COMMIT_POLL_US);
    }
}
