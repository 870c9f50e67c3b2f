/* worker/models/swin/config.h - swin's options, and the published sizes. */
#pragma once

#include "worker/models/image_input.h"
#include "worker/models/swin/windows.h"

struct swin_sizes {
    int64_t layers;
    int64_t width;
    int64_t inner_width;
    int64_t heads;
};

struct swin_periodic {
    bool height;
    bool width;
};

struct swin_config {
    const char *preset;
    struct swin_sizes encoder;
    int64_t patch_size;
    int64_t window_size;
    int64_t window_height;
    int64_t window_width;
    struct swin_periodic periodic;
    const char *attention;
    int64_t target_lead;
    struct image_config image;
};

extern const struct option swin_options[];

/* Fills in every size that was left to a preset or to another option, and refuses options that
 * contradict each other. */
int swin_config_read(struct swin_config *config, const cJSON *options, struct pt_error *err);

bool swin_config_is_cosine(const struct swin_config *config);

/* Fits the windows to the images, whose size may have come from the data. */
int swin_config_fit(const struct swin_config *config, const struct image_input *images,
                    struct token_grid *grid, struct pt_error *err);
