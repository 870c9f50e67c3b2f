/* worker/models/mae/masking.h - divide each image's patches into the visible and the hidden. */
#pragma once

#include "worker/models/image_input.h"
#include "worker/models/model.h"

/* A micro-batch's arrays. */
enum masking_array {
    MASKING_PATCHES, /* floats, as image_input_read gives them */
    MASKING_ORDER,   /* int32 [samples, patches]: the visible patches' numbers, then the hidden */
    MASKING_VISIBLE, /* floats [samples, visible, values], channel by channel within a patch */
    MASKING_TARGETS, /* floats [samples, hidden, values] */
};

/* Counts are of one image. */
struct masking {
    int64_t patches;
    int64_t visible;
    int64_t hidden;
    int64_t channels;
    int64_t values; /* in a patch */
    bool normalizes;
};

/* Refuses a ratio that leaves no patch on one side. */
int masking_init(struct masking *masking, const struct image_input *images, double ratio,
                 bool normalizes, struct pt_error *err);

/* Fills the feed's other arrays from its patches and its keys. */
int masking_apply(const struct masking *masking, struct feed *feed, struct pt_error *err);

const int32_t *masking_order(const struct masking *masking, const struct feed *feed,
                             int64_t sample);

/* A target is (patch - mean) / deviation. */
struct patch_scale {
    double mean;
    double deviation;
};

struct patch_scale masking_scale(const struct masking *masking, const float *patch);
