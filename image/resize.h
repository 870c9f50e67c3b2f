/* image/resize.h - antialiased resizing, which differs from Pillow's only by rounding. */
#pragma once

#include "image/image.h"

enum image_filter {
    IMAGE_BILINEAR,
    IMAGE_BICUBIC,
};

struct image_resizing {
    struct image_box box; /* inside the image, and not empty; no pixel outside it counts */
    int64_t height;
    int64_t width;
    enum image_filter filter;
};

/* By enum image_filter; ends with NULL. */
extern const char *const image_filter_names[];

/* Keeps the type and the channels. from and to are different images. */
int image_resize(const struct image *from, const struct image_resizing *resizing, struct image *to,
                 struct pt_error *err);
