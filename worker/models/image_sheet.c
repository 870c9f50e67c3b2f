/* Patches as pictures again, side by side on a sheet. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "image/patches.h"
#include "worker/models/image_input.h"

enum {
    GAP_PIXELS = 4,
    LEAST_PIXELS = 96, /* of an image's longer side, as it is shown */
    PAPER = 255,
};

/* A field is fully blue or red at so many deviations from its mean. */
#define FULL_DEVIATIONS 3

static int64_t enlargement(const struct image_input *input)
{
    return divide_up(LEAST_PIXELS, larger(input->height, input->width));
}

/* Where the place of this number starts, for images of `side` pixels along that axis. */
static int64_t place_start(const struct image_input *input, int64_t side, int64_t number)
{
    return GAP_PIXELS + number * (side * enlargement(input) + GAP_PIXELS);
}

int image_input_start_sheet(const struct image_input *input, int64_t rows, int64_t columns,
                            struct image *sheet, struct pt_error *err)
{
    if (image_reserve(sheet, place_start(input, input->height, rows),
                      place_start(input, input->width, columns), 3, IMAGE_BYTES, err) < 0)
        return -1;

    memset(sheet->bytes, PAPER, image_bytes(sheet));
    return 0;
}

/* NaN gives 0. */
static uint8_t to_byte(float brightness)
{
    return (uint8_t)lrintf(255 * fminf(fmaxf(brightness, 0), 1));
}

static void colour_pixel(const struct image_input *input, const float *values, uint8_t colour[3])
{
    if (!input->is_picture) {
        float heat = values[0] / FULL_DEVIATIONS;

        colour[0] = to_byte(1 + heat);
        colour[1] = to_byte(1 - fabsf(heat));
        colour[2] = to_byte(1 - heat);
        return;
    }

    for (int64_t i = 0; i < 3; i++) {
        int64_t channel = i % input->channels;

        colour[i] = to_byte(values[channel] * input->deviation[channel] + input->mean[channel]);
    }
}

void image_input_draw(const struct image_input *input, const float *patches, int64_t row,
                      int64_t column, struct image *sheet)
{
    int64_t zoom = enlargement(input);
    int64_t top = place_start(input, input->height, row);
    int64_t left = place_start(input, input->width, column);

    assert(top < sheet->height && left < sheet->width);
    for (int64_t y = 0; y < input->height * zoom; y++) {
        for (int64_t x = 0; x < input->width * zoom; x++) {
            int64_t place =
                patches_place(input->width, input->channels, input->patch, y / zoom, x / zoom);

            colour_pixel(input, patches + place,
                         sheet->bytes + ((top + y) * sheet->width + left + x) * 3);
        }
    }
}
