/* worker/train/saved_model.h - weights that some training has left: a model or a checkpoint. */
#pragma once

#include "ckpt/reader.h"
#include "worker/train/model_folder.h"

struct saved_model {
    char folder[PATH_MAX];
    struct ckpt_reader *checkpoint; /* NULL for an exported model */
    struct model_config config;
};

/* path is a checkpoint's folder, or anything that model_folder_find takes. saved must be zeroed. */
int saved_model_open(struct saved_model *saved, const char *path, struct pt_error *err);
/* Also after a failed open. */
void saved_model_close(struct saved_model *saved);

/* Each rank reads what it holds. */
int saved_model_load(const struct saved_model *saved, struct replica *replica,
                     struct pt_error *err);

/* Refuses a model for what it has computed in a format. The finding starts with a noun, as in "loss
 * is not finite". */
int saved_model_reject_result(const char *finding, enum format format, struct pt_error *err);
