#include "worker/train/result.h"

#include <inttypes.h>

#include "base/file.h"
#include "worker/train/model_folder.h"

static int load_best(struct replica *replica, int64_t step, struct pt_error *err)
{
    struct ckpt_reader *reader = ckpt_reader_open(replica->job->output, step, err);
    int status = reader != NULL ? snapshot_load_weights(replica, reader, err) : -1;

    ckpt_reader_close(reader);
    if (status < 0 && err->kind == PT_BAD_INPUT)
        return pt_reject(err,
                         "the best checkpoint, of step %" PRId64 ", is damaged: %s; restore it "
                         "from a copy, or start afresh with --force %s",
                         step, err->text, replica->job->name);
    return status;
}

int result_export(struct replica *replica, const struct snapshot *now, struct pt_error *err)
{
    const struct stage_job *job = replica->job;
    int64_t step = now->best.step > 0 ? now->best.step : now->step;
    bool goes_back = step < now->step;
    char folder[PATH_MAX];

    /* Checkpoints are committed in order, so with the last one the best is there too. */
    if (goes_back && job->rank == 0 && snapshot_await(job->output, now->step, err) < 0)
        return -1;

    /* The writer refuses what is not finite, so the save vouches for the export. Each rank has
     * saved only its share, which is why they meet first. */
    if (compute_follow_first(&replica->compute, &step, err) < 0 ||
        (goes_back && load_best(replica, step, err) < 0))
        return -1;

    if (now->best.step > 0 && job->rank == 0)
        reporter_tell(job->reporter, "the model is that of step %" PRId64 ", which scored %.4g",
                      step, now->best.score);
    if (path_format(folder, err, "%s/" MODEL_FOLDER, job->output) < 0)
        return -1;
    return model_folder_save(replica, folder, err);
}
