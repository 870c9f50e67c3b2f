#include "worker/train/saved_model.h"

#include "base/file.h"
#include "worker/train/snapshot.h"

static int open_checkpoint(struct saved_model *saved, const char *path, struct pt_error *err)
{
    if (path_format(saved->folder, err, "%s", path) < 0)
        return -1;

    saved->checkpoint = ckpt_reader_open_folder(path, err);
    if (saved->checkpoint == NULL)
        return -1;

    cJSON *document = cJSON_Duplicate(snapshot_model_config(saved->checkpoint), true);

    return model_config_adopt(&saved->config, document, err) < 0 ? pt_wrap(err, "%s", path) : 0;
}

int saved_model_open(struct saved_model *saved, const char *path, struct pt_error *err)
{
    if (ckpt_is_checkpoint(path))
        return open_checkpoint(saved, path, err);
    if (model_folder_find(saved->folder, path, err) == 0)
        return model_config_load(&saved->config, saved->folder, err);

    pt_error_set(err, err->kind, "%s; a folder checkpoints/step-<N> will do too", err->text);
    return -1;
}

void saved_model_close(struct saved_model *saved)
{
    ckpt_reader_close(saved->checkpoint);
    cJSON_Delete(saved->config.document);
}

int saved_model_load(const struct saved_model *saved, struct replica *replica, struct pt_error *err)
{
    if (saved->checkpoint != NULL)
        return snapshot_load_weights(replica, saved->checkpoint, err);
    return model_folder_load(replica, saved->folder, err);
}

int saved_model_reject_result(const char *finding, enum format format, struct pt_error *err)
{
    if (format == FORMAT_FP16)
        return pt_reject(err,
                         "precision: the model's %s in fp16, whose range may be too narrow for it; "
                         "set it to \"auto\"",
                         finding);

    /* Training sees each loss before its update, and so never the last update's result. */
    return pt_reject(err,
                     "model: its %s, so its training diverged; lower the optimizer's lr, or raise "
                     "schedule.warmup_steps",
                     finding);
}
