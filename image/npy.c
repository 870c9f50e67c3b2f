#include "image/npy.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/fp16.h"
#include "image/encode.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "arrays are stored as they are in memory");

/* In items. */
struct strides {
    int64_t row;
    int64_t column;
    int64_t channel;
};

int npy_image_shape(const struct npy_header *header, bool channels_first, struct image *shape,
                    struct pt_error *err)
{
    bool has_channels = header->dimensions == 3;
    int height_axis = has_channels && channels_first ? 1 : 0;

    if (header->dimensions != 2 && !has_channels)
        return pt_reject(err, "the array has %d dimensions, and an image has 2 or 3; reshape it",
                         header->dimensions);

    shape->height = header->shape[height_axis];
    shape->width = header->shape[height_axis + 1];
    shape->channels = has_channels ? header->shape[channels_first ? 0 : 2] : 1;
    shape->type = header->kind == 'u' && header->item_bytes == 1 ? IMAGE_BYTES : IMAGE_FLOATS;
    if (image_values(shape) == 0)
        return pt_reject(err, "the array is empty; remove it");
    return 0;
}

static struct strides find_strides(const struct npy_header *header, bool channels_first)
{
    int64_t strides[3] = {0};
    int64_t stride = 1;

    for (int i = 0; i < header->dimensions; i++) {
        int axis = header->fortran_order ? i : header->dimensions - 1 - i;

        strides[axis] = stride;
        stride *= header->shape[axis];
    }

    if (header->dimensions == 3 && channels_first)
        return (struct strides){strides[1], strides[2], strides[0]};
    return (struct strides){strides[0], strides[1], strides[2]};
}

static float float_from_bits(uint64_t bits, int bytes)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number = {bits};

    if (bytes == 2)
        return fp16_to_float((uint16_t)bits);
    return bytes == 4 ? number.narrow : (float)number.wide;
}

static float read_number(const struct npy_header *header, const uint8_t *item)
{
    int bytes = header->item_bytes;
    int spare_bits = 64 - 8 * bytes;
    uint64_t bits = 0;

    for (int i = 0; i < bytes; i++)
        bits = bits << 8 | item[header->big_endian ? i : bytes - 1 - i];

    if (header->kind == 'f')
        return float_from_bits(bits, bytes);
    if (header->kind == 'i')
        return (float)((int64_t)(bits << spare_bits) >> spare_bits);
    return (float)bits;
}

static bool needs_no_conversion(const struct npy_header *header, const struct image *image)
{
    return image->type == IMAGE_BYTES ||
           (header->kind == 'f' && header->item_bytes == 4 && !header->big_endian);
}

/* One channel of one row. */
static void convert_run(const struct npy_header *header, const uint8_t *from, int64_t step_bytes,
                        struct image *image, int64_t first)
{
    int64_t channels = image->channels;

    if (image->type == IMAGE_BYTES)
        for (int64_t x = 0; x < image->width; x++)
            image->bytes[first + x * channels] = from[x * step_bytes];
    else if (needs_no_conversion(header, image))
        for (int64_t x = 0; x < image->width; x++)
            memcpy(&image->floats[first + x * channels], from + x * step_bytes, sizeof(float));
    else
        for (int64_t x = 0; x < image->width; x++)
            image->floats[first + x * channels] = read_number(header, from + x * step_bytes);
}

static void convert(const struct npy_header *header, const uint8_t *values, struct strides strides,
                    struct image *image)
{
    int64_t item_bytes = header->item_bytes;
    int64_t row_values = image->width * image->channels;

    if (needs_no_conversion(header, image) && strides.row == row_values &&
        strides.column == image->channels && (strides.channel == 1 || image->channels == 1)) {
        memcpy(image->data, values, image_bytes(image));
        return;
    }

    for (int64_t y = 0; y < image->height; y++)
        for (int64_t channel = 0; channel < image->channels; channel++)
            convert_run(header, values + (y * strides.row + channel * strides.channel) * item_bytes,
                        strides.column * item_bytes, image, y * row_values + channel);
}

static int check_finite(const struct image *image, struct pt_error *err)
{
    int64_t count = image_values(image);
    int are_finite = 1;
    int64_t place = 0;

    /* With no early exit, this loop is vectorised. */
    for (int64_t i = 0; i < count; i++)
        are_finite &= fabsf(image->floats[i]) <= FLT_MAX;
    if (are_finite)
        return 0;

    while (isfinite(image->floats[place]))
        place++;
    return pt_reject(err,
                     "the array holds %s at row %" PRId64 ", column %" PRId64 ", channel %" PRId64
                     "; replace such values, as numpy.nan_to_num does",
                     isnan(image->floats[place]) ? "NaN" : "a number beyond float32",
                     place / image->channels / image->width, place / image->channels % image->width,
                     place % image->channels);
}

int npy_to_image(const struct npy_header *header, const void *values, bool channels_first,
                 struct image *image, struct pt_error *err)
{
    struct image shape = {0};

    if (npy_image_shape(header, channels_first, &shape, err) < 0 ||
        image_reserve(image, shape.height, shape.width, shape.channels, shape.type, err) < 0)
        return -1;

    convert(header, values, find_strides(header, channels_first), image);
    return image->type == IMAGE_FLOATS ? check_finite(image, err) : 0;
}

int image_encode_npy(const struct image *image, struct buffer *out, struct pt_error *err)
{
    int64_t shape[] = {image->height, image->width, image->channels};

    npy_print_header(out, image->type, shape, 3);
    buffer_append(out, image->data, image_bytes(image));
    return buffer_check(out, err);
}
