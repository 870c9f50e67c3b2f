/* PNG, through libpng. It reports an error by a jump, so each entry point sets one and then calls
 * the function that does the work. */
#include <assert.h>
#include <png.h>
#include <string.h>

#include "image/codecs.h"
#include "image/encode.h"
#include "image/orientation.h"

enum {
    SIGNATURE_BYTES = 8,
    CHUNK_FRAME_BYTES = 12, /* length, name and checksum */
    HEADER_BYTES = 13,
};

#define CUT_SHORT "the PNG is cut short; " CODEC_REMEDY

struct source {
    const uint8_t *data;
    size_t size;
};

/* It may follow the pixels, where libpng would come to it only by decoding them. */
static int find_orientation(const uint8_t *data, size_t size)
{
    for (size_t at = SIGNATURE_BYTES; at + CHUNK_FRAME_BYTES <= size;) {
        size_t length = png_get_uint_32(data + at);

        if (length > size - at - CHUNK_FRAME_BYTES || memcmp(data + at + 4, "IEND", 4) == 0)
            break;
        if (memcmp(data + at + 4, "eXIf", 4) == 0)
            return orientation_from_exif(data + at + 8, length);
        at += length + CHUNK_FRAME_BYTES;
    }
    return 1;
}

int probe_png(const uint8_t *data, size_t size, struct image_facts *facts, struct pt_error *err)
{
    if (size < SIGNATURE_BYTES + CHUNK_FRAME_BYTES + HEADER_BYTES)
        return pt_reject(err, CUT_SHORT);

    const uint8_t *name = data + SIGNATURE_BYTES + 4;
    const uint8_t *header = name + 4;

    if (memcmp(name, "IHDR", 4) != 0)
        return pt_reject(err, "the PNG does not start with its header; " CODEC_REMEDY);

    facts->width = png_get_uint_32(header);
    facts->height = png_get_uint_32(header + 4);
    facts->channels = header[9] & PNG_COLOR_MASK_COLOR ? 3 : 1;
    facts->orientation = find_orientation(data, size);
    return 0;
}

static void fail_reading(png_structp png, const char *cause)
{
    pt_reject(png_get_error_ptr(png), "the PNG cannot be decoded (%s); " CODEC_REMEDY, cause);
    png_longjmp(png, 1);
}

static void fail_writing(png_structp png, const char *cause)
{
    pt_fail(png_get_error_ptr(png), "cannot write a PNG: %s", cause);
    png_longjmp(png, 1);
}

/* Warnings are about colour profiles, text and the like, never about pixels. */
static void ignore_warning(png_structp png, const char *text)
{
    (void)png;
    (void)text;
}

static void take_bytes(png_structp png, png_bytep to, size_t count)
{
    struct source *source = png_get_io_ptr(png);

    if (count > source->size) {
        pt_reject(png_get_error_ptr(png), CUT_SHORT);
        png_longjmp(png, 1);
    }

    memcpy(to, source->data, count);
    source->data += count;
    source->size -= count;
}

static int read_picture(png_structp png, png_infop info, struct image *image, struct pt_error *err)
{
    /* Only the chunks that pixels need: compressed text could be of any size. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    png_set_expand(png);
    png_set_scale_16(png);

    int passes = png_set_interlace_handling(png);

    png_read_update_info(png, info);
    if (image_reserve(image, png_get_image_height(png, info), png_get_image_width(png, info),
                      png_get_channels(png, info), IMAGE_BYTES, err) < 0)
        return -1;

    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < image->height; y++)
            png_read_row(png, image->bytes + y * image->width * image->channels, NULL);

    png_read_end(png, NULL);
    return 0;
}

static int try_reading(png_structp png, png_infop info, struct source *source, struct image *image,
                       struct pt_error *err)
{
    if (setjmp(png_jmpbuf(png)) != 0)
        return -1;

    png_set_read_fn(png, source, take_bytes);
    return read_picture(png, info, image, err);
}

int read_png(const uint8_t *data, size_t size, struct image *image, struct pt_error *err)
{
    struct source source = {data, size};
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, err, fail_reading, ignore_warning);
    png_infop info = png_create_info_struct(png);

    int result = info != NULL ? try_reading(png, info, &source, image, err)
                              : pt_fail(err, "out of memory for a PNG");

    png_destroy_read_struct(&png, &info, NULL);
    return result;
}

static void give_bytes(png_structp png, png_bytep from, size_t count)
{
    buffer_append(png_get_io_ptr(png), from, count);
}

static void flush_nothing(png_structp png)
{
    (void)png;
}

static void write_picture(png_structp png, png_infop info, const struct image *image)
{
    png_set_IHDR(png, info, (png_uint_32)image->width, (png_uint_32)image->height, 8,
                 image->channels == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);

    /* The highest of zlib's quick levels, since whole data sets are written this way. */
    png_set_compression_level(png, 3);
    png_write_info(png, info);
    for (int64_t y = 0; y < image->height; y++)
        png_write_row(png, image->bytes + y * image->width * image->channels);
    png_write_end(png, NULL);
}

static int try_writing(png_structp png, png_infop info, const struct image *image,
                       struct buffer *out, struct pt_error *err)
{
    if (setjmp(png_jmpbuf(png)) != 0)
        return -1;

    png_set_write_fn(png, out, give_bytes, flush_nothing);
    write_picture(png, info, image);
    return buffer_check(out, err);
}

int image_encode_png(const struct image *image, struct buffer *out, struct pt_error *err)
{
    assert(image_is_picture(image));

    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, err, fail_writing, ignore_warning);
    png_infop info = png_create_info_struct(png);

    int result = info != NULL ? try_writing(png, info, image, out, err)
                              : pt_fail(err, "out of memory for a PNG");

    png_destroy_write_struct(&png, &info);
    return result;
}
