/* image/patches.h - an image as the rows of numbers that a transformer takes.
 *
 * Square patches follow each other row by row. Row u, column v and channel c of one is its value
 * (u * patch + v) * channels + c. */
#pragma once

#include "image/image.h"

/* Where a pixel's first channel lies among the patches of an image. */
static inline int64_t patches_place(int64_t width, int64_t channels, int64_t patch, int64_t y,
                                    int64_t x)
{
    int64_t number = y / patch * (width / patch) + x / patch;

    return ((number * patch + y % patch) * patch + x % patch) * channels;
}

/* Writes (value - mean) / deviation, where bytes count as 0 to 1. patch divides the height and the
 * width. mean and deviation cover one row of a patch: the channels' numbers, patch times over. */
void patches_cut(const struct image *image, int64_t patch, const float *mean,
                 const float *deviation, float *patches);
