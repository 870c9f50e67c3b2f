/* worker/models/voltron/masked.h - the four of Voltron's models that fill in hidden patches. */
#pragma once

#include "worker/models/masking.h"
#include "worker/models/robot/robot.h"

/* The first member of a model's own struct of options. */
struct masked_config {
    struct robot_config robot;
    double mask_ratio;
    bool normalize_pixels;
};

/* clang-format off */
#define MASKED_FIELD(f) OPTION_FIELD(struct masked_config, f)
#define MASKED_OPTIONS                                                                             \
    ROBOT_PRESET_OPTIONS,                                                                          \
    ROBOT_ENCODER_OPTIONS,                                                                         \
    ROBOT_DECODER_OPTION,                                                                          \
    {MASKED_FIELD(mask_ratio), .type = OPTION_REAL, .preset = "0.75",                              \
     .min = 1e-6, .max = 1, .below_max = true,                                                     \
     .help = "The share of each frame's patches that is hidden."},                                 \
    {MASKED_FIELD(normalize_pixels), .type = OPTION_BOOLEAN, .preset = "true",                     \
     .help = "Predicts each patch less its own mean, and divided by its own deviation."}
/* clang-format on */

#define MASKED_MEMORY_REMEDY                                                                       \
    "take a smaller model.preset, lower the width or layers of model.encoder and model.decoder, "  \
    "or raise parallel.zero and add ranks"

#define RECONSTRUCTION_METRIC                                                                      \
    {                                                                                              \
        "reconstruction_loss", .lower_is_better = true                                             \
    }

enum {
    MASKED_ENCODER,
    MASKED_DECODER
};
extern const struct parameter_group masked_groups[];

/* The first member of each one's own state. */
struct masked {
    struct robot robot;
    struct masking masking;
};

/* As robot_create. */
struct masked *masked_create(const struct robot_plan *plan, const cJSON *options,
                             const cJSON *attributes, struct parameters *parameters,
                             struct pt_error *err);

/* Members for its type. */
int masked_check(const cJSON *options, struct pt_error *err);
int masked_read(const struct model *model, struct feed *feed, struct pt_error *err);

/* For a model's draw. predicted has a row for each of the feed's targets. */
int masked_draw(const struct masked *self, struct graph *graph, const struct feed *feed,
                const struct tensor *predicted, struct image *picture, struct pt_error *err);

extern const struct model_type v_mvp_model;
extern const struct model_type v_cond_model;
extern const struct model_type v_dual_model;
extern const struct model_type v_gen_model;
