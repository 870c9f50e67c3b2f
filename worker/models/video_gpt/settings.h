/* worker/models/video_gpt/settings.h - which video-language model a recipe means.
 *
 * A preset gives every size, and the recipe's own options change them. A pretrained encoder or
 * decoder brings its own. */
#pragma once

#include "worker/models/gpt/shape.h"
#include "worker/models/video_gpt/abstractor.h"
#include "worker/models/video_gpt/contrast.h"
#include "worker/models/video_gpt/timesformer.h"

struct encoder_settings {
    struct clip_config clip;
    int64_t patch_size;
    struct timesformer_shape shape;
};

struct video_gpt_settings {
    struct encoder_settings encoder;
    struct abstractor_shape abstractor;
    struct contrast_shape contrast;
};

extern const struct option video_gpt_options[];

/* The option that names a pretrained encoder, or NULL. */
const char *video_gpt_pretrained_encoder(const cJSON *options);

/* The preset's, for what model.decoder leaves out. */
struct gpt_sizes video_gpt_usual_decoder(const cJSON *options);

/* pretrained may be NULL. The result points into both. */
int video_gpt_settings_resolve(struct video_gpt_settings *settings, const cJSON *options,
                               const struct encoder_settings *pretrained, struct pt_error *err);

/* Whether the options ask for other sizes than those of a pretrained encoder. */
bool video_gpt_options_contradict(const cJSON *options, const struct encoder_settings *pretrained);
