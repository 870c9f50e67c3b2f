/* pipeline/stages/clips/settings.h - the options of extract_frames. */
#pragma once

#include "pipeline/stages/packing/settings.h"

#define BOX_PIXELS "pixels"
#define BOX_FRACTIONS "fractions"

/* In the order in which they are tried. */
enum {
    CLIP_FORM_EGO4D,
    CLIP_FORM_MPI,
    CLIP_FORM_SOMETHING,
    CLIP_FORM_ANNOTATIONS,
    CLIP_FORM_VIDEOS,
};

extern const char *const clip_form_names[];

struct clip_settings {
    const char *data;
    const char *videos;
    const char *form;

    const char *video_column;
    const char *caption_column;
    const char *start_column;
    const char *end_column;
    const char *frames_column;
    const char *boxes_column;
    const char *split_column;
    const char *box_units;

    const char *frames;
    double start;
    double end;

    int64_t size;
    int64_t height;
    int64_t width;
    bool crop;
    int64_t quality;

    double val;
    int64_t seed;
    struct most_samples most_samples;

    int64_t skip_broken;
    int64_t most_pixels;
    double decoder_timeout_s;
    int64_t shard_samples;
};

extern const struct option clip_options[];
