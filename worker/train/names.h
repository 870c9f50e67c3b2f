/* worker/train/names.h - check the names in a recipe that its model or its data decide. */
#pragma once

#include "worker/models/model.h"

/* The split that is validated unless the recipe names another. */
#define VALIDATION_SPLIT "val"

/* A member of `inputs`. */
extern const struct option named_input_option;

/* Each refuses a map that has a name which the model does not know, or lacks one that it needs. */
int names_check_inputs(const struct model_type *model, const cJSON *inputs, struct pt_error *err);
int names_check_groups(const struct model_type *model, const cJSON *optimizer,
                       struct pt_error *err);

/* Refuses a split that a folder of shards lacks. */
int names_check_split(const char *folder, const char *split, struct pt_error *err);
