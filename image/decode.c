#include "image/decode.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "image/codecs.h"
#include "image/npy.h"
#include "image/orientation.h"

static const struct image_reading as_it_is;

static bool holds(const uint8_t *data, size_t size, size_t offset, const char *text)
{
    return size >= offset + strlen(text) && memcmp(data + offset, text, strlen(text)) == 0;
}

/* Text may start with "BM" too, so the length of the second header has to be a small number. */
static bool is_bmp(const uint8_t *data, size_t size)
{
    return size >= 18 && holds(data, size, 0, "BM") && memcmp(data + 15, "\0\0\0", 3) == 0;
}

enum image_format image_format_of(const void *data, size_t size)
{
    if (holds(data, size, 0, "\xff\xd8\xff"))
        return IMAGE_JPEG;
    if (holds(data, size, 0, "\x89PNG\r\n\x1a\n"))
        return IMAGE_PNG;
    if (holds(data, size, 0, "\x93NUMPY"))
        return IMAGE_NPY;
    return is_bmp(data, size) ? IMAGE_BMP : IMAGE_UNKNOWN;
}

const char *image_format_extension(enum image_format format)
{
    static const char *const extensions[] = {
        [IMAGE_JPEG] = "jpg",
        [IMAGE_PNG] = "png",
        [IMAGE_BMP] = "bmp",
        [IMAGE_NPY] = "npy",
    };

    assert(format != IMAGE_UNKNOWN);
    return extensions[format];
}

/* These are often saved from the web under the name of a JPEG. */
static int reject_format(const uint8_t *data, size_t size, struct pt_error *err)
{
    static const struct {
        size_t offset;
        const char *signature;
        const char *name;
    } others[] = {
        {0, "GIF8", "a GIF"}, {8, "WEBP", "a WebP"},     {4, "ftypavi", "an AVIF"},
        {0, "II*", "a TIFF"}, {4, "ftyphei", "an HEIC"}, {4, "ftypmif", "an HEIF"},
    };

    if (size == 0)
        return pt_reject(err, "is empty; " CODEC_REMEDY);

    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (holds(data, size, others[i].offset, others[i].signature))
            return pt_reject(err, "is %s image, which cannot be read; convert it to JPEG or PNG",
                             others[i].name);
    return pt_reject(err, "is not a JPEG, PNG, BMP or .npy file; " CODEC_REMEDY);
}

static int probe_npy(const uint8_t *data, size_t size, bool channels_first,
                     struct image_facts *facts, struct pt_error *err)
{
    struct npy_header header;
    struct image shape = {0};

    if (npy_parse_header(data, size, &header, err) < 0 ||
        npy_image_shape(&header, channels_first, &shape, err) < 0)
        return -1;

    facts->height = shape.height;
    facts->width = shape.width;
    facts->channels = shape.channels;
    facts->type = shape.type;
    return 0;
}

static int read_npy(const uint8_t *data, size_t size, bool channels_first, struct image *image,
                    struct pt_error *err)
{
    struct npy_header header;

    if (npy_parse_header(data, size, &header, err) < 0)
        return -1;

    int64_t present = (int64_t)size - header.data_offset;

    if (present < header.data_bytes)
        return pt_reject(
            err, "the array is cut short, at %" PRId64 " of its %" PRId64 " bytes; " CODEC_REMEDY,
            present, header.data_bytes);
    return npy_to_image(&header, data + header.data_offset, channels_first, image, err);
}

static int probe_stored(const uint8_t *data, size_t size, const struct image_reading *reading,
                        struct image_facts *facts, struct pt_error *err)
{
    *facts = (struct image_facts){.format = image_format_of(data, size), .orientation = 1};

    switch (facts->format) {
    case IMAGE_JPEG:
        return probe_jpeg(data, size, facts, err);
    case IMAGE_PNG:
        return probe_png(data, size, facts, err);
    case IMAGE_BMP:
        return probe_bmp(data, size, facts, err);
    case IMAGE_NPY:
        return probe_npy(data, size, reading->channels_first, facts, err);
    default:
        return reject_format(data, size, err);
    }
}

static int check_size(const struct image_facts *facts, int64_t most_pixels, struct pt_error *err)
{
    int64_t limit = most_pixels > 0 ? smaller(most_pixels, IMAGE_MOST_PIXELS) : IMAGE_MOST_PIXELS;

    if (facts->height < 1 || facts->width < 1)
        return pt_reject(err, "has no pixels; " CODEC_REMEDY);
    if (facts->height > limit / facts->width)
        return pt_reject(err,
                         "has %" PRId64 " x %" PRId64 " pixels, and the limit is %" PRId64 "; %s",
                         facts->width, facts->height, limit,
                         limit < IMAGE_MOST_PIXELS ? "shrink it, or raise the limit" : "shrink it");
    return 0;
}

int image_probe(const void *data, size_t size, const struct image_reading *reading,
                struct image_facts *facts, struct pt_error *err)
{
    reading = reading != NULL ? reading : &as_it_is;
    if (probe_stored(data, size, reading, facts, err) < 0)
        return -1;

    if (orientation_transposes(facts->orientation)) {
        int64_t stored_height = facts->height;

        facts->height = facts->width;
        facts->width = stored_height;
    }
    return check_size(facts, reading->most_pixels, err);
}

/* Dropping alpha would show whatever a program left under it, and hide black ink on nothing. */
static void lay_over_white(struct image *image)
{
    int64_t colours = image->channels - 1;
    const uint8_t *from = image->bytes;
    uint8_t *to = image->bytes;

    for (int64_t i = 0; i < image->height * image->width; i++, from += colours + 1) {
        unsigned alpha = from[colours];

        for (int64_t channel = 0; channel < colours; channel++)
            *to++ = (uint8_t)((from[channel] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
    image->channels = colours;
}

static int read_stored(const uint8_t *data, size_t size, const struct image_reading *reading,
                       enum image_format format, struct image *image, struct pt_error *err)
{
    switch (format) {
    case IMAGE_JPEG:
        return read_jpeg(data, size, image, err);
    case IMAGE_PNG:
        return read_png(data, size, image, err);
    case IMAGE_BMP:
        return read_bmp(data, size, image, err);
    default:
        return read_npy(data, size, reading->channels_first, image, err);
    }
}

static int read_upright(const uint8_t *data, size_t size, const struct image_reading *reading,
                        const struct image_facts *facts, struct image *image, struct pt_error *err)
{
    if (read_stored(data, size, reading, facts->format, image, err) < 0)
        return -1;

    if (image->channels > facts->channels)
        lay_over_white(image);
    return orientation_apply(facts->orientation, image, err);
}

static int fit_channels(const struct image_reading *reading, struct image *image,
                        struct pt_error *err)
{
    return reading->channels > 0 ? image_set_channels(image, reading->channels, err) : 0;
}

int image_decode(const void *data, size_t size, const struct image_reading *reading,
                 struct image *image, struct pt_error *err)
{
    struct image_facts facts;

    reading = reading != NULL ? reading : &as_it_is;
    if (image_probe(data, size, reading, &facts, err) < 0 ||
        read_upright(data, size, reading, &facts, image, err) < 0)
        return -1;
    return fit_channels(reading, image, err);
}

/* The picture is turned last, when it is small. */
static int resize_jpeg(const uint8_t *data, size_t size, const struct image_facts *facts,
                       const struct image_resizing *resizing, struct image *image,
                       struct pt_error *err)
{
    bool transposes = orientation_transposes(facts->orientation);
    struct image part = {0};
    struct image_resizing stored = {
        .box =
            orientation_stored_box(facts->orientation, resizing->box, facts->height, facts->width),
        .height = transposes ? resizing->width : resizing->height,
        .width = transposes ? resizing->height : resizing->width,
        .filter = resizing->filter,
    };

    bool failed = read_jpeg_part(data, size, &stored, &part, err) < 0 ||
                  image_resize(&part, &stored, image, err) < 0;

    image_free(&part);
    return failed ? -1 : orientation_apply(facts->orientation, image, err);
}

static int resize_other(const uint8_t *data, size_t size, const struct image_reading *reading,
                        const struct image_facts *facts, const struct image_resizing *resizing,
                        struct image *image, struct pt_error *err)
{
    struct image whole = {0};
    bool failed = read_upright(data, size, reading, facts, &whole, err) < 0 ||
                  image_resize(&whole, resizing, image, err) < 0;

    image_free(&whole);
    return failed ? -1 : 0;
}

static bool changes_nothing(const struct image_resizing *resizing, const struct image_facts *facts)
{
    return resizing->height == facts->height && resizing->box.height == (double)facts->height &&
           resizing->width == facts->width && resizing->box.width == (double)facts->width;
}

int image_decode_resized(const void *data, size_t size, const struct image_reading *reading,
                         const struct image_resizing *resizing, struct image *image,
                         struct pt_error *err)
{
    struct image_facts facts;
    int result;

    reading = reading != NULL ? reading : &as_it_is;
    if (image_probe(data, size, reading, &facts, err) < 0)
        return -1;

    if (changes_nothing(resizing, &facts))
        result = read_upright(data, size, reading, &facts, image, err);
    else if (facts.format == IMAGE_JPEG)
        result = resize_jpeg(data, size, &facts, resizing, image, err);
    else
        result = resize_other(data, size, reading, &facts, resizing, image, err);

    return result < 0 ? -1 : fit_channels(reading, image, err);
}
