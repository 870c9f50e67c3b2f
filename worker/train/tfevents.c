#include "worker/train/tfevents.h"

#include <string.h>

#include "base/crc32c.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are stored as memory has them");

#define FORMAT_VERSION "brain.Event:2"

enum {
    LENGTH_BYTES = 8,
    CRC_BYTES = 4,
    HEAD_BYTES = LENGTH_BYTES + CRC_BYTES,
    SESSION_START = 1,
};

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_DOUBLE = 1,
    WIRE_BYTES = 2,
    WIRE_FLOAT = 5,
};

/* The byte that a field starts with: its number in TensorBoard's schema, and its type. */
enum key {
    EVENT_DATE = 1 << 3 | WIRE_DOUBLE,
    EVENT_STEP = 2 << 3 | WIRE_VARINT,
    EVENT_VERSION = 3 << 3 | WIRE_BYTES,
    EVENT_SUMMARY = 5 << 3 | WIRE_BYTES,
    EVENT_SESSION = 7 << 3 | WIRE_BYTES,
    SESSION_STATUS = 1 << 3 | WIRE_VARINT,
    SUMMARY_VALUE = 1 << 3 | WIRE_BYTES,
    VALUE_TAG = 1 << 3 | WIRE_BYTES,
    VALUE_SCALAR = 2 << 3 | WIRE_FLOAT,
    VALUE_IMAGE = 4 << 3 | WIRE_BYTES,
    IMAGE_HEIGHT = 1 << 3 | WIRE_VARINT,
    IMAGE_WIDTH = 2 << 3 | WIRE_VARINT,
    IMAGE_CHANNELS = 3 << 3 | WIRE_VARINT,
    IMAGE_FILE = 4 << 3 | WIRE_BYTES,
};

/* The format turns a CRC and adds to it, so that data which holds CRCs is checked as well. */
static uint32_t masked_crc(const char *data, size_t size)
{
    uint32_t crc = crc32c(data, size);

    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

/* ---- Writing ---- */

/* Of a key and a varint, which is the field's value or its length. */
static size_t opening_size(uint64_t number)
{
    size_t size = 2;

    for (; number >= 0x80; number >>= 7)
        size++;
    return size;
}

static size_t field_size(size_t content_size)
{
    return opening_size(content_size) + content_size;
}

static void put_opening(struct buffer *out, enum key key, uint64_t number)
{
    uint8_t *next = buffer_extend(out, opening_size(number));

    if (next == NULL)
        return;

    *next++ = (uint8_t)key;
    for (; number >= 0x80; number >>= 7)
        *next++ = (uint8_t)(number | 0x80);
    *next = (uint8_t)number;
}

static void put_bytes(struct buffer *out, enum key key, const void *data, size_t size)
{
    put_opening(out, key, size);
    buffer_append(out, data, size);
}

static void put_real(struct buffer *out, enum key key, const void *value, size_t size)
{
    uint8_t *field = buffer_extend(out, 1 + size);

    if (field == NULL)
        return;

    field[0] = (uint8_t)key;
    memcpy(field + 1, value, size);
}

void tfevents_add_scalar(struct buffer *summary, const char *group, const char *name,
                         size_t name_size, float value)
{
    size_t group_size = strlen(group);

    put_opening(summary, SUMMARY_VALUE, field_size(group_size + name_size) + 1 + sizeof value);
    put_opening(summary, VALUE_TAG, group_size + name_size);
    buffer_append(summary, group, group_size);
    buffer_append(summary, name, name_size);
    put_real(summary, VALUE_SCALAR, &value, sizeof value);
}

void tfevents_add_picture(struct buffer *summary, const char *tag, const struct image *picture,
                          const struct buffer *png)
{
    uint64_t height = (uint64_t)picture->height;
    uint64_t width = (uint64_t)picture->width;
    uint64_t channels = (uint64_t)picture->channels;
    size_t image_size =
        opening_size(height) + opening_size(width) + opening_size(channels) + field_size(png->size);

    put_opening(summary, SUMMARY_VALUE, field_size(strlen(tag)) + field_size(image_size));
    put_bytes(summary, VALUE_TAG, tag, strlen(tag));
    put_opening(summary, VALUE_IMAGE, image_size);
    put_opening(summary, IMAGE_HEIGHT, height);
    put_opening(summary, IMAGE_WIDTH, width);
    put_opening(summary, IMAGE_CHANNELS, channels);
    put_bytes(summary, IMAGE_FILE, png->data, png->size);
}

/* Makes a record of what the file has from start on: room for the head, and an event. */
static void frame_record(struct buffer *file, size_t start)
{
    if (buffer_extend(file, CRC_BYTES) == NULL)
        return;

    char *record = file->data + start;
    uint64_t length = file->size - start - HEAD_BYTES - CRC_BYTES;

    memcpy(record, &length, LENGTH_BYTES);

    uint32_t length_crc = masked_crc(record, LENGTH_BYTES);
    uint32_t event_crc = masked_crc(record + HEAD_BYTES, length);

    memcpy(record + LENGTH_BYTES, &length_crc, CRC_BYTES);
    memcpy(record + HEAD_BYTES + length, &event_crc, CRC_BYTES);
}

static void append_event(struct buffer *file, double date_s, int64_t step, enum key key,
                         const void *content, size_t size)
{
    size_t start = file->size;

    buffer_extend(file, HEAD_BYTES);
    put_real(file, EVENT_DATE, &date_s, sizeof date_s);
    if (step != 0)
        put_opening(file, EVENT_STEP, (uint64_t)step);
    put_bytes(file, key, content, size);
    frame_record(file, start);
}

void tfevents_append_header(struct buffer *file, double date_s)
{
    static const uint8_t session[] = {SESSION_STATUS, SESSION_START};

    append_event(file, date_s, 0, EVENT_VERSION, FORMAT_VERSION, strlen(FORMAT_VERSION));
    append_event(file, date_s, 0, EVENT_SESSION, session, sizeof session);
}

void tfevents_append_summary(struct buffer *file, double date_s, int64_t step,
                             const struct buffer *summary)
{
    append_event(file, date_s, step, EVENT_SUMMARY, summary->data, summary->size);
}

/* ---- Reading, of fields in the order in which they are written above. ---- */

struct cursor {
    const uint8_t *next;
    const uint8_t *end;
};

/* False if another field comes, or its varint is cut short or too long. */
static bool take_opening(struct cursor *cursor, enum key key, uint64_t *number)
{
    if (cursor->next == cursor->end || *cursor->next != key)
        return false;

    cursor->next++;
    *number = 0;
    for (int shift = 0; shift < 63 && cursor->next < cursor->end; shift += 7) {
        uint8_t byte = *cursor->next++;

        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Narrows the cursor to the field's content. */
static bool enter(struct cursor *cursor, enum key key)
{
    uint64_t size;

    if (!take_opening(cursor, key, &size) || size > (uint64_t)(cursor->end - cursor->next))
        return false;

    cursor->end = cursor->next + size;
    return true;
}

static struct tfevents_record read_event(const uint8_t *event, size_t size)
{
    const size_t date_bytes = 1 + sizeof(double);
    uint64_t step;

    if (size < date_bytes || event[0] != EVENT_DATE)
        return (struct tfevents_record){0};

    struct cursor cursor = {event + date_bytes, event + size};

    if (!take_opening(&cursor, EVENT_STEP, &step) || !enter(&cursor, EVENT_SUMMARY) ||
        !enter(&cursor, SUMMARY_VALUE) || !enter(&cursor, VALUE_TAG))
        return (struct tfevents_record){0};

    return (struct tfevents_record){
        .step = (int64_t)step,
        .tag = (const char *)cursor.next,
        .tag_size = (size_t)(cursor.end - cursor.next),
    };
}

static bool is_followed_by_its_crc(const char *data, size_t size)
{
    uint32_t crc = masked_crc(data, size);

    return memcmp(data + size, &crc, CRC_BYTES) == 0;
}

int64_t tfevents_read(const char *data, size_t size, struct tfevents_record *record)
{
    uint64_t length;

    if (size < HEAD_BYTES + CRC_BYTES)
        return 0;
    if (!is_followed_by_its_crc(data, LENGTH_BYTES))
        return -1;

    memcpy(&length, data, LENGTH_BYTES);
    if (length > size - HEAD_BYTES - CRC_BYTES)
        return 0;
    if (!is_followed_by_its_crc(data + HEAD_BYTES, length))
        return -1;

    *record = read_event((const uint8_t *)data + HEAD_BYTES, length);
    return (int64_t)(HEAD_BYTES + length + CRC_BYTES);
}
