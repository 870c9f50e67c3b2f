/* worker/train/model_folder.h - the result of training, in a form that other programs open too.
 *
 *     config.json           see model_config.h; written last, so a folder that has it is complete
 *     <file>.safetensors    for each file that a parameter's name starts with; whole tensors
 *
 * and whatever the model adds. */
#pragma once

#include <limits.h>

#include "worker/train/model_config.h"

/* Where a train stage leaves it, within its output. */
#define MODEL_FOLDER "model"

/* From a path that a user gave: a model's folder, a train stage's, or that of a run with one
 * trained model. */
int model_folder_find(char folder[PATH_MAX], const char *path, struct pt_error *err);

/* All ranks call it, and rank 0 writes, in bounded memory. */
int model_folder_save(struct replica *replica, const char *folder, struct pt_error *err);

/* Each rank reads what it holds. */
int model_folder_load(struct replica *replica, const char *folder, struct pt_error *err);
