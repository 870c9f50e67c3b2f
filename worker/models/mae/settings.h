/* worker/models/mae/settings.h - which masked auto-encoder a recipe means.
 *
 * A preset or a pretrained model gives every setting, and the recipe's own options change them. */
#pragma once

#include "worker/models/image_input.h"
#include "worker/models/positions.h"
#include "worker/models/vit.h"

struct mae_settings {
    struct image_config image;
    int64_t patch_size;
    struct vit_shape encoder;
    struct vit_shape decoder; /* with the encoder's epsilon and dropout */
    enum position_kind positions;
    struct initializer patch_bias;
    double mask_ratio;
    bool normalize_pixels;
};

extern const struct option mae_options[];

/* The option that names a pretrained model, or NULL. */
const char *mae_pretrained_folder(const cJSON *options);

/* pretrained may be NULL; otherwise it decides the sizes. The result points into both. */
int mae_settings_resolve(struct mae_settings *settings, const cJSON *options,
                         const struct mae_settings *pretrained, struct pt_error *err);

/* Whether the options ask for other sizes than those of a pretrained model. */
bool mae_options_contradict(const cJSON *options, const struct mae_settings *pretrained);
