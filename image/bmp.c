/* Windows bitmaps: with a palette, plain or in runs, or with 16, 24 or 32 bits to a pixel. */
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "image/codecs.h"

enum {
    FILE_HEADER_BYTES = 14,
    OLD_HEADER_BYTES = 12, /* OS/2's, with sizes of 16 bits */
    HEADER_BYTES = 40,
    HEADER_WITH_ALPHA_BYTES = 56,
};

enum compression {
    PLAIN = 0,
    RUNS_OF_8_BITS = 1,
    RUNS_OF_4_BITS = 2,
    MASKS = 3,
    MASKS_WITH_ALPHA = 6,
};

/* What follows a run of length 0. Any other value is a count of single pixels. */
enum escape {
    END_OF_ROW,
    END_OF_PICTURE,
    JUMP,
};

struct bitmap {
    const uint8_t *data;
    size_t size;
    size_t header_bytes;
    size_t pixels_offset;

    int64_t height;
    int64_t width;
    bool is_top_down;
    uint32_t bits;
    uint32_t compression;
    int64_t channels; /* without alpha */

    uint32_t masks[4];       /* red, green, blue and alpha */
    uint8_t palette[256][3]; /* black beyond the file's */
};

static int reject_cut(struct pt_error *err)
{
    return pt_reject(err, "the BMP is cut short; " CODEC_REMEDY);
}

static uint32_t number_at(const struct bitmap *bitmap, size_t offset, size_t bytes)
{
    uint32_t number = 0;

    for (size_t i = 0; i < bytes; i++)
        number |= (uint32_t)bitmap->data[offset + i] << 8 * i;
    return number;
}

static void read_sizes(struct bitmap *bitmap)
{
    bool is_old = bitmap->header_bytes == OLD_HEADER_BYTES;
    int64_t height = (int32_t)(is_old ? number_at(bitmap, 20, 2) : number_at(bitmap, 22, 4));

    bitmap->pixels_offset = number_at(bitmap, 10, 4);
    bitmap->width = (int32_t)number_at(bitmap, 18, is_old ? 2 : 4);
    bitmap->height = llabs(height);
    bitmap->is_top_down = height < 0;
    bitmap->bits = number_at(bitmap, is_old ? 24 : 28, 2);
    bitmap->compression = is_old ? PLAIN : number_at(bitmap, 30, 4);
}

static bool is_known_kind(const struct bitmap *bitmap)
{
    uint32_t bits = bitmap->bits;

    switch (bitmap->compression) {
    case PLAIN:
        return bits == 1 || bits == 2 || bits == 4 || (bits % 8 == 0 && bits > 0 && bits <= 32);
    case RUNS_OF_8_BITS:
        return bits == 8;
    case RUNS_OF_4_BITS:
        return bits == 4;
    case MASKS:
    case MASKS_WITH_ALPHA:
        return bits == 16 || bits == 32;
    default:
        return false;
    }
}

/* Some programs give the pixels' offset as 0, or forget the palette or the masks in it. */
static void mend_offset(struct bitmap *bitmap, size_t tables_end)
{
    if (bitmap->pixels_offset <= FILE_HEADER_BYTES + bitmap->header_bytes)
        bitmap->pixels_offset =
            (size_t)larger((int64_t)tables_end, FILE_HEADER_BYTES + (int64_t)bitmap->header_bytes);
}

static int read_palette(struct bitmap *bitmap, struct pt_error *err)
{
    bool is_old = bitmap->header_bytes == OLD_HEADER_BYTES;
    size_t start = FILE_HEADER_BYTES + bitmap->header_bytes;
    size_t entry_bytes = is_old ? 3 : 4;
    size_t most = (size_t)1 << bitmap->bits;
    size_t count = is_old ? 0 : number_at(bitmap, 46, 4);

    count = count == 0 || count > most ? most : count;
    mend_offset(bitmap, start + count * entry_bytes);

    /* OS/2's header has no count, so only the pixels end a short palette. */
    if (start + count * entry_bytes > bitmap->pixels_offset)
        count = (bitmap->pixels_offset - start) / entry_bytes;
    if (start + count * entry_bytes > bitmap->size)
        return reject_cut(err);

    bitmap->channels = 1;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = bitmap->data + start + i * entry_bytes;

        for (int channel = 0; channel < 3; channel++)
            bitmap->palette[i][channel] = entry[2 - channel];
        if (entry[0] != entry[1] || entry[1] != entry[2])
            bitmap->channels = 3;
    }
    return 0;
}

static int read_masks(struct bitmap *bitmap, struct pt_error *err)
{
    static const uint32_t of_five_bits[] = {0x7c00, 0x03e0, 0x001f};
    static const uint32_t of_bytes[] = {0xff0000, 0x00ff00, 0x0000ff};
    size_t start = FILE_HEADER_BYTES + HEADER_BYTES;
    bool has_alpha =
        bitmap->compression == MASKS_WITH_ALPHA || bitmap->header_bytes >= HEADER_WITH_ALPHA_BYTES;
    size_t count = has_alpha ? 4 : 3;

    bitmap->channels = 3;
    mend_offset(bitmap, bitmap->compression == PLAIN ? 0 : start + 4 * count);
    if (bitmap->compression == PLAIN) {
        memcpy(bitmap->masks, bitmap->bits == 16 ? of_five_bits : of_bytes, sizeof of_bytes);
        return 0;
    }

    if (start + 4 * count > bitmap->size)
        return reject_cut(err);

    for (size_t i = 0; i < count; i++)
        bitmap->masks[i] = number_at(bitmap, start + 4 * i, 4);
    return 0;
}

static int bitmap_open(struct bitmap *bitmap, const uint8_t *data, size_t size,
                       struct pt_error *err)
{
    *bitmap = (struct bitmap){.data = data, .size = size, .header_bytes = data[FILE_HEADER_BYTES]};

    if (bitmap->header_bytes != OLD_HEADER_BYTES && bitmap->header_bytes < HEADER_BYTES)
        return pt_reject(err, "the BMP has a header of an unknown kind; convert it to PNG");
    if (size < FILE_HEADER_BYTES + bitmap->header_bytes)
        return reject_cut(err);

    read_sizes(bitmap);
    if (!is_known_kind(bitmap))
        return pt_reject(err,
                         "the BMP has %u bits to a pixel and compression %u, which cannot be read; "
                         "convert it to PNG",
                         bitmap->bits, bitmap->compression);
    if (bitmap->pixels_offset > 0 &&
        bitmap->pixels_offset < FILE_HEADER_BYTES + bitmap->header_bytes)
        return pt_reject(err, "the BMP's pixels lie inside its header; " CODEC_REMEDY);
    return bitmap->bits <= 8 ? read_palette(bitmap, err) : read_masks(bitmap, err);
}

int probe_bmp(const uint8_t *data, size_t size, struct image_facts *facts, struct pt_error *err)
{
    struct bitmap bitmap;

    if (bitmap_open(&bitmap, data, size, err) < 0)
        return -1;

    facts->height = bitmap.height;
    facts->width = bitmap.width;
    facts->channels = bitmap.channels;
    return 0;
}

/* row counts in the order of the file. */
static uint8_t *pixel_at(const struct bitmap *bitmap, const struct image *image, int64_t row,
                         int64_t x)
{
    int64_t y = bitmap->is_top_down ? row : image->height - 1 - row;

    return image->bytes + (y * image->width + x) * image->channels;
}

/* Runs may spill over the picture's edge. */
static void paint(const struct bitmap *bitmap, struct image *image, int64_t row, int64_t x,
                  unsigned colour)
{
    if (row < image->height && x < image->width)
        memcpy(pixel_at(bitmap, image, row, x), bitmap->palette[colour], (size_t)image->channels);
}

/* Within a byte, the first pixel has the highest bits. */
static unsigned packed_colour(const uint8_t *bytes, int64_t index, uint32_t bits)
{
    int64_t bit = index * bits;

    return bytes[bit / 8] >> (8 - bits - bit % 8) & ((1U << bits) - 1);
}

static uint8_t masked_value(uint32_t pixel, uint32_t mask)
{
    if (mask == 0)
        return 0;

    int shift = __builtin_ctz(mask);
    uint64_t most = mask >> shift;
    uint64_t value = (pixel & mask) >> shift;

    return (uint8_t)(most == 255 ? value : value * 255 / most);
}

static void read_row(const struct bitmap *bitmap, size_t offset, int64_t row, struct image *image)
{
    size_t pixel_bytes = bitmap->bits / 8;

    for (int64_t x = 0; x < image->width; x++) {
        if (bitmap->bits <= 8) {
            paint(bitmap, image, row, x, packed_colour(bitmap->data + offset, x, bitmap->bits));
            continue;
        }

        uint32_t pixel = number_at(bitmap, offset + (size_t)x * pixel_bytes, pixel_bytes);
        uint8_t *to = pixel_at(bitmap, image, row, x);

        for (int64_t channel = 0; channel < image->channels; channel++)
            to[channel] = masked_value(pixel, bitmap->masks[channel]);
    }
}

/* Some programs declare alpha and leave it all 0. Browsers then show the colours. */
static void mend_unused_alpha(struct image *image)
{
    for (int64_t i = 3; i < image_values(image); i += 4)
        if (image->bytes[i] != 0)
            return;

    for (int64_t i = 3; i < image_values(image); i += 4)
        image->bytes[i] = 255;
}

static int read_rows(const struct bitmap *bitmap, struct image *image, struct pt_error *err)
{
    int64_t row_bytes = divide_up(bitmap->width * bitmap->bits, 8);
    int64_t stride = round_up(row_bytes, 4);
    int64_t channels = bitmap->channels + (bitmap->masks[3] != 0);

    if (bitmap->pixels_offset + (size_t)((bitmap->height - 1) * stride + row_bytes) > bitmap->size)
        return reject_cut(err);
    if (image_reserve(image, bitmap->height, bitmap->width, channels, IMAGE_BYTES, err) < 0)
        return -1;

    for (int64_t row = 0; row < bitmap->height; row++)
        read_row(bitmap, bitmap->pixels_offset + (size_t)(row * stride), row, image);

    if (channels == 4)
        mend_unused_alpha(image);
    return 0;
}

struct pen {
    int64_t row;
    int64_t x;
};

/* An instruction is two bytes, and for some escapes more, up to an even number. */
static size_t instruction_bytes(const uint8_t *instruction, uint32_t bits)
{
    if (instruction[0] > 0 || instruction[1] < JUMP)
        return 2;
    if (instruction[1] == JUMP)
        return 4;
    return 2 + (size_t)round_up(divide_up((int64_t)instruction[1] * bits, 8), 2);
}

static void follow(const struct bitmap *bitmap, const uint8_t *instruction, struct pen *pen,
                   struct image *image)
{
    uint32_t bits = bitmap->bits;

    if (instruction[0] > 0) {
        for (uint32_t i = 0; i < instruction[0]; i++)
            paint(bitmap, image, pen->row, pen->x++,
                  packed_colour(instruction + 1, bits == 4 ? i % 2 : 0, bits));
    } else if (instruction[1] == END_OF_ROW) {
        *pen = (struct pen){pen->row + 1, 0};
    } else if (instruction[1] == END_OF_PICTURE) {
        pen->row = image->height;
    } else if (instruction[1] == JUMP) {
        *pen = (struct pen){pen->row + instruction[3], pen->x + instruction[2]};
    } else {
        for (uint32_t i = 0; i < instruction[1]; i++)
            paint(bitmap, image, pen->row, pen->x++, packed_colour(instruction + 2, i, bits));
    }
}

/* Pixels that are jumped over have the palette's first colour. */
static int read_runs(const struct bitmap *bitmap, struct image *image, struct pt_error *err)
{
    struct pen pen = {0};

    if (image_reserve(image, bitmap->height, bitmap->width, bitmap->channels, IMAGE_BYTES, err) < 0)
        return -1;

    for (int64_t row = 0; row < image->height; row++)
        for (int64_t x = 0; x < image->width; x++)
            paint(bitmap, image, row, x, 0);

    for (size_t at = bitmap->pixels_offset; pen.row < image->height;) {
        if (at + 2 > bitmap->size)
            return reject_cut(err);

        const uint8_t *instruction = bitmap->data + at;

        at += instruction_bytes(instruction, bitmap->bits);
        if (at > bitmap->size)
            return reject_cut(err);
        follow(bitmap, instruction, &pen, image);
    }
    return 0;
}

int read_bmp(const uint8_t *data, size_t size, struct image *image, struct pt_error *err)
{
    struct bitmap bitmap;

    if (bitmap_open(&bitmap, data, size, err) < 0)
        return -1;

    if (bitmap.compression == RUNS_OF_8_BITS || bitmap.compression == RUNS_OF_4_BITS)
        return read_runs(&bitmap, image, err);
    return read_rows(&bitmap, image, err);
}
