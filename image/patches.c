#include "image/patches.h"

#include "image/vectors.h"

WIDE_VECTORS static void cut_row(const struct image *image, int64_t y, int64_t patch,
                                 const float *mean, const float *deviation, float *restrict to)
{
    int64_t run = patch * image->channels;
    int64_t row_values = image->width * image->channels;

    for (int64_t from = y * row_values; from < (y + 1) * row_values; from += run) {
        if (image->type == IMAGE_BYTES)
            for (int64_t i = 0; i < run; i++)
                to[i] = ((float)image->bytes[from + i] * (1.0F / 255) - mean[i]) / deviation[i];
        else
            for (int64_t i = 0; i < run; i++)
                to[i] = (image->floats[from + i] - mean[i]) / deviation[i];

        to += patch * run;
    }
}

void patches_cut(const struct image *image, int64_t patch, const float *mean,
                 const float *deviation, float *patches)
{
    for (int64_t y = 0; y < image->height; y++)
        cut_row(image, y, patch, mean, deviation,
                patches + patches_place(image->width, image->channels, patch, y, 0));
}
