/* image/orientation.h - EXIF's eight ways in which a picture may be stored, numbered from 1. */
#pragma once

#include <stdbool.h>

#include "image/image.h"

/* From EXIF data, with or without "Exif" before it. 1, for upright, if it is damaged or silent. */
int orientation_from_exif(const uint8_t *exif, size_t size);

/* Whether stored rows are upright columns. */
bool orientation_transposes(int orientation);

/* Where a box is stored, of a picture that has this size when upright. */
struct image_box orientation_stored_box(int orientation, struct image_box box, int64_t height,
                                        int64_t width);

/* Turns a stored picture upright. */
int orientation_apply(int orientation, struct image *image, struct pt_error *err);
