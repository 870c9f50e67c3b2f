#include "image/orientation.h"

#include <math.h>
#include <string.h>

enum {
    ENTRY_BYTES = 12,
    ORIENTATION_TAG = 0x0112,
    TYPE_LONG = 4,
};

/* What turns the stored picture upright: reversing its axes, and then exchanging them. */
static const struct turn {
    bool reverses_rows;
    bool reverses_columns;
    bool transposes;
} turns[9] = {
    [2] = {.reverses_columns = true},
    [3] = {.reverses_rows = true, .reverses_columns = true},
    [4] = {.reverses_rows = true},
    [5] = {.transposes = true},
    [6] = {.reverses_rows = true, .transposes = true},
    [7] = {.reverses_rows = true, .reverses_columns = true, .transposes = true},
    [8] = {.reverses_columns = true, .transposes = true},
};

struct tiff {
    const uint8_t *data;
    size_t size;
    bool big_endian;
};

/* 0 beyond the end. */
static uint32_t tiff_number(const struct tiff *tiff, size_t offset, size_t bytes)
{
    uint32_t number = 0;

    if (offset + bytes > tiff->size)
        return 0;

    for (size_t i = 0; i < bytes; i++)
        number = number << 8 | tiff->data[offset + (tiff->big_endian ? i : bytes - 1 - i)];
    return number;
}

int orientation_from_exif(const uint8_t *exif, size_t size)
{
    size_t skipped = size >= 6 && memcmp(exif, "Exif\0", 5) == 0 ? 6 : 0;
    struct tiff tiff = {exif + skipped, size - skipped, size > skipped && exif[skipped] == 'M'};

    if (tiff_number(&tiff, 2, 2) != 42)
        return 1;

    size_t directory = tiff_number(&tiff, 4, 4);
    size_t entries = tiff_number(&tiff, directory, 2);

    for (size_t i = 0; i < entries; i++) {
        size_t entry = directory + 2 + i * ENTRY_BYTES;

        if (tiff_number(&tiff, entry, 2) == ORIENTATION_TAG) {
            bool is_long = tiff_number(&tiff, entry + 2, 2) == TYPE_LONG;
            uint32_t orientation = tiff_number(&tiff, entry + 8, is_long ? 4 : 2);

            return orientation >= 1 && orientation <= 8 ? (int)orientation : 1;
        }
    }
    return 1;
}

bool orientation_transposes(int orientation)
{
    return turns[orientation].transposes;
}

struct image_box orientation_stored_box(int orientation, struct image_box box, int64_t height,
                                        int64_t width)
{
    struct turn turn = turns[orientation];
    struct image_box whole = image_whole(height, width);

    if (turn.transposes) {
        box = (struct image_box){box.left, box.top, box.width, box.height};
        whole = image_whole(width, height);
    }

    if (turn.reverses_rows)
        box.top = fmax(whole.height - box.top - box.height, 0);
    if (turn.reverses_columns)
        box.left = fmax(whole.width - box.left - box.width, 0);
    return box;
}

static void turn_pixels(struct turn turn, const struct image *stored, struct image *upright)
{
    int64_t channels = stored->channels;
    uint8_t *to = upright->bytes;

    for (int64_t y = 0; y < upright->height; y++) {
        for (int64_t x = 0; x < upright->width; x++) {
            int64_t row = turn.transposes ? x : y;
            int64_t column = turn.transposes ? y : x;

            row = turn.reverses_rows ? stored->height - 1 - row : row;
            column = turn.reverses_columns ? stored->width - 1 - column : column;
            for (int64_t channel = 0; channel < channels; channel++)
                *to++ = stored->bytes[(row * stored->width + column) * channels + channel];
        }
    }
}

int orientation_apply(int orientation, struct image *image, struct pt_error *err)
{
    struct turn turn = turns[orientation];
    int64_t height = turn.transposes ? image->width : image->height;
    int64_t width = turn.transposes ? image->height : image->width;
    struct image upright = {0};

    if (orientation == 1)
        return 0;
    if (image_reserve(&upright, height, width, image->channels, IMAGE_BYTES, err) < 0)
        return -1;

    turn_pixels(turn, image, &upright);
    image_swap(image, &upright);
    image_free(&upright);
    return 0;
}
