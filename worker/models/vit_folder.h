/* worker/models/vit_folder.h - settings as the Hugging Face folder of a vision model states them.
 *
 * A description is one object, with the members of config.json that matter, and the means and
 * deviations of preprocessor_config.json if there are any. It reads as a config.json does. */
#pragma once

#include "pipeline/stage.h"
#include "worker/models/hub_config.h"
#include "worker/models/image_input.h"
#include "worker/models/vit.h"

#define VIT_PREPROCESSOR_FILE "preprocessor_config.json"
#define VIT_MEAN "image_mean"
#define VIT_DEVIATION "image_std"

#define VIT_LARGEST_SIZE 262144
#define VIT_LARGEST_IMAGE 16384

/* Replaces the settings that the config gives, and the image's sides. Its mean and deviation then
 * point into the config. Refuses what would make Hugging Face compute otherwise in any model. */
int vit_config_read(const struct hub_number *numbers, void *settings, struct image_config *image,
                    const cJSON *config, struct pt_error *err);
/* Adds those settings, and the image's sides, to a config. */
void vit_config_describe(const struct hub_number *numbers, const void *settings,
                         const struct image_config *image, cJSON *config);

/* describe is a model's own. It refuses a config, or adds what matters of it to a JSON object. */
cJSON *vit_folder_describe(const char *folder, hub_config_reader *describe, struct pt_error *err);

/* For an origin. folder may be NULL, or a stage. */
int vit_folder_list_sources(const char *folder, hub_config_reader *describe,
                            struct stage_sources *sources, struct pt_error *err);

/* ---- A recipe's options beside those of a preset or a folder. A size of 0 was not given. ---- */

static inline bool size_differs(int64_t given, int64_t actual)
{
    return given_or(given, actual) != actual;
}

bool vit_shape_differs(const struct vit_shape *given, const struct vit_shape *actual);
bool vit_image_differs(const struct image_config *given, const struct image_config *actual);

/* Takes those of the given options that change no size. */
void vit_adjust_image(struct image_config *image, const struct image_config *given);
