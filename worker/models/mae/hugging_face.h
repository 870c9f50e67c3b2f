/* worker/models/mae/hugging_face.h - settings as a ViTMAE's folder states them.
 *
 * A description is one object, with the members of config.json that matter, and the means and
 * deviations of preprocessor_config.json if there are any. */
#pragma once

#include "worker/models/mae/settings.h"

#define VIT_MAE_CONFIG_FILE "config.json"
#define VIT_MAE_PREPROCESSOR_FILE "preprocessor_config.json"

/* Refuses another kind of model, and a setting that would make Hugging Face compute otherwise. */
cJSON *vit_mae_describe_folder(const char *folder, struct pt_error *err);

/* The settings point into the description. */
int vit_mae_read(struct mae_settings *settings, const cJSON *description, struct pt_error *err);

/* Writes both files. The images' sizes and statistics are those of `images`. */
int vit_mae_save(const struct mae_settings *settings, const struct image_input *images,
                 const char *folder, struct pt_error *err);
