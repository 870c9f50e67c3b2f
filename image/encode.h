/* image/encode.h - from an image to the bytes of a file, which each function appends to out. */
#pragma once

#include "base/buffer.h"
#include "image/image.h"

/* These two take bytes in one or three channels. quality is from 1 to 100. */
int image_encode_png(const struct image *image, struct buffer *out, struct pt_error *err);
int image_encode_jpeg(const struct image *image, int quality, struct buffer *out,
                      struct pt_error *err);

/* [height, width, channels] of uint8 or float32. */
int image_encode_npy(const struct image *image, struct buffer *out, struct pt_error *err);
