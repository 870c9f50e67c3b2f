#include "base/encoding.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define HIGH_SURROGATES 0xd800
#define LOW_SURROGATES 0xdc00
#define SURROGATE_BITS 10
#define NEVER_IN_UTF8 "\xff"

static const char *const marks[] = {
    [ENCODING_UTF8] = "\xef\xbb\xbf",
    [ENCODING_UTF16_LITTLE] = "\xff\xfe",
    [ENCODING_UTF16_BIG] = "\xfe\xff",
};

static bool is_among(uint32_t unit, uint32_t surrogates)
{
    return unit >> SURROGATE_BITS == surrogates >> SURROGATE_BITS;
}

uint32_t encoding_join_surrogates(uint32_t high, uint32_t low)
{
    if (!is_among(high, HIGH_SURROGATES) || !is_among(low, LOW_SURROGATES))
        return 0;
    return 0x10000 + ((high - HIGH_SURROGATES) << SURROGATE_BITS) + low - LOW_SURROGATES;
}

void encoding_append_character(struct buffer *text, uint32_t code)
{
    static const uint8_t leads[] = {[1] = 0, [2] = 0xc0, [3] = 0xe0, [4] = 0xf0};
    size_t size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4];

    for (size_t i = size - 1; i > 0; i--) {
        bytes[i] = 0x80 | (code & 0x3f);
        code >>= 6;
    }
    bytes[0] = leads[size] | code;
    buffer_append(text, bytes, size);
}

/* Returns the size of the mark. The encoding stays unseen while the bytes may yet become one. */
static size_t detect(enum encoding *encoding, const struct buffer *bytes, bool at_end)
{
    for (size_t i = ENCODING_UTF8; i < COUNT_OF(marks); i++) {
        if (text_starts_with(bytes->data, marks[i])) {
            *encoding = i;
            return strlen(marks[i]);
        }
        if (!at_end && strncmp(bytes->data, marks[i], bytes->size) == 0)
            return 0;
    }

    *encoding = ENCODING_UTF8;
    return 0;
}

static uint32_t read_unit(enum encoding encoding, const uint8_t *bytes)
{
    return encoding == ENCODING_UTF16_BIG ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
}

/* Returns the bytes used, which is 0 for half a character. A lone surrogate passes as it is. */
static size_t convert_character(enum encoding encoding, const uint8_t *bytes, size_t size,
                                struct buffer *text)
{
    if (size < 2)
        return 0;

    uint32_t unit = read_unit(encoding, bytes);
    uint32_t joined = 0;

    if (is_among(unit, HIGH_SURROGATES)) {
        if (size < 4)
            return 0;
        joined = encoding_join_surrogates(unit, read_unit(encoding, bytes + 2));
    }
    encoding_append_character(text, joined != 0 ? joined : unit);
    return joined != 0 ? 4 : 2;
}

void encoding_convert(enum encoding *encoding, struct buffer *bytes, bool at_end,
                      struct buffer *text)
{
    if (bytes->size == 0)
        return;

    size_t mark_size = *encoding == ENCODING_UNSEEN ? detect(encoding, bytes, at_end) : 0;
    const uint8_t *next = (const uint8_t *)bytes->data + mark_size;
    size_t left = bytes->size - mark_size;
    size_t used;

    if (*encoding == ENCODING_UNSEEN)
        return;
    if (*encoding == ENCODING_UTF8) {
        buffer_append(text, next, left);
        left = 0;
    }
    while ((used = convert_character(*encoding, next, left, text)) > 0) {
        next += used;
        left -= used;
    }

    if (at_end && left > 0)
        buffer_append(text, NEVER_IN_UTF8, 1);
    memmove(bytes->data, next, left);
    buffer_truncate(bytes, left);
}

static bool eight_are_ascii(const char *text)
{
    uint64_t bytes;

    memcpy(&bytes, text, sizeof bytes);
    return (bytes & 0x8080808080808080ULL) == 0;
}

size_t encoding_valid_prefix(const char *text, size_t size)
{
    size_t valid = 0;

    while (valid < size) {
        uint32_t code;
        size_t step = 1;

        if (size - valid >= 8 && eight_are_ascii(text + valid))
            step = 8;
        else if ((uint8_t)text[valid] >= 0x80)
            step = text_decode(text + valid, size - valid, &code);

        if (step == 0)
            break;
        valid += step;
    }
    return valid;
}
