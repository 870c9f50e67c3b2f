#include "image/image.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

int image_reserve(struct image *image, int64_t height, int64_t width, int64_t channels,
                  enum image_type type, struct pt_error *err)
{
    struct image shape = {.height = height, .width = width, .channels = channels, .type = type};
    size_t size = image_bytes(&shape);

    assert(height > 0 && width > 0 && size > 0);
    if (size > image->capacity || image->data == NULL) {
        image_free(image);
        image->data = malloc(size);
        if (image->data == NULL)
            return pt_fail(err, "out of memory for an image of %" PRId64 " x %" PRId64 " pixels",
                           width, height);
        image->capacity = size;
    }

    image->height = height;
    image->width = width;
    image->channels = channels;
    image->type = type;
    return 0;
}

void image_free(struct image *image)
{
    free(image->data);
    *image = (struct image){0};
}

int image_copy(const struct image *from, struct image *to, struct pt_error *err)
{
    if (image_reserve(to, from->height, from->width, from->channels, from->type, err) < 0)
        return -1;

    memcpy(to->data, from->data, image_bytes(from));
    return 0;
}

void image_swap(struct image *first, struct image *second)
{
    struct image held = *first;

    *first = *second;
    *second = held;
}

static void turn_grey(struct image *image)
{
    uint8_t *bytes = image->bytes;
    int64_t pixels = image->height * image->width;

    for (int64_t i = 0; i < pixels; i++)
        bytes[i] = image_grey(bytes[3 * i], bytes[3 * i + 1], bytes[3 * i + 2]);
    image->channels = 1;
}

static int turn_colour(struct image *image, struct pt_error *err)
{
    struct image colour = {0};
    int64_t pixels = image->height * image->width;

    if (image_reserve(&colour, image->height, image->width, 3, IMAGE_BYTES, err) < 0)
        return -1;

    for (int64_t i = 0; i < pixels; i++)
        memset(colour.bytes + 3 * i, image->bytes[i], 3);

    image_free(image);
    *image = colour;
    return 0;
}

int image_set_channels(struct image *image, int64_t channels, struct pt_error *err)
{
    if (image->channels == channels)
        return 0;

    if (image->type == IMAGE_BYTES && image->channels == 1 && channels == 3)
        return turn_colour(image, err);

    if (image->type == IMAGE_BYTES && image->channels == 3 && channels == 1) {
        turn_grey(image);
        return 0;
    }
    return pt_reject(err,
                     "has %" PRId64 " channels where %" PRId64
                     " are wanted; only pictures convert, between 1 and 3",
                     image->channels, channels);
}

static inline void flip_row(uint8_t *row, int64_t width, size_t pixel_bytes)
{
    uint8_t *left = row;
    uint8_t *right = row + (size_t)(width - 1) * pixel_bytes;

    for (; left < right; left += pixel_bytes, right -= pixel_bytes) {
        for (size_t i = 0; i < pixel_bytes; i++) {
            uint8_t held = left[i];

            left[i] = right[i];
            right[i] = held;
        }
    }
}

void image_flip(struct image *image)
{
    size_t pixel_bytes = image_pixel_bytes(image);

    for (int64_t y = 0; y < image->height; y++) {
        uint8_t *row = image->bytes + (size_t)(y * image->width) * pixel_bytes;

        /* A constant lets the compiler unroll the common case. */
        if (pixel_bytes == 3)
            flip_row(row, image->width, 3);
        else
            flip_row(row, image->width, pixel_bytes);
    }
}
