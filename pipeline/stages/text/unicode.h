/* pipeline/stages/text/unicode.h - walk valid UTF-8, and look its characters up in ranges. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define UTF8_MOST_BYTES 4
#define NO_BREAK_SPACE "\u00a0"
#define BYTE_ORDER_MARK "\ufeff"

/* Whole characters, with no NUL among them and perhaps none after them. */
struct text_span {
    const char *start;
    const char *end;
};

static inline struct text_span text_span_of(const char *text)
{
    return (struct text_span){text, text + strlen(text)};
}

static inline size_t text_span_size(struct text_span text)
{
    return (size_t)(text.end - text.start);
}

/* The bytes in the character that starts with this one. */
static inline size_t character_size(char first)
{
    unsigned char byte = (unsigned char)first;

    return 1 + (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
}

static inline int32_t character_code(const char *character)
{
    size_t size = character_size(*character);
    int32_t code = *character & (size == 1 ? 0x7f : 0x7f >> size);

    for (size_t i = 1; i < size; i++)
        code = code << 6 | (character[i] & 0x3f);
    return code;
}

static inline bool is_ascii_letter(unsigned byte)
{
    return (byte | ('a' - 'A')) - 'a' < 26;
}

/* Returns the end of the run of ASCII letters that starts the text, or some place within its last
 * eight bytes. Eight at a time, since no branch can predict where a word ends. */
static inline const char *skip_ascii_letters(struct text_span text)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    const uint64_t tops = 0x80 * ones;
    uint64_t bytes;

    for (; text_span_size(text) >= sizeof bytes; text.start += sizeof bytes) {
        memcpy(&bytes, text.start, sizeof bytes);

        uint64_t lower = (bytes | ('a' - 'A') * ones) & ~tops;
        uint64_t from_a = lower + (0x80 - 'a') * ones;
        uint64_t past_z = lower + (0x7f - 'z') * ones;
        uint64_t others = le64toh((bytes | ~from_a | past_z) & tops);

        if (others != 0)
            return text.start + __builtin_ctzll(others) / 8;
    }
    return text.start;
}

/* The character that ends here. */
static inline const char *character_before(const char *end)
{
    do
        end--;
    while ((*end & 0xc0) == 0x80);
    return end;
}

struct code_range {
    int32_t first;
    int32_t last;
    int32_t value;
};

/* The ranges rise. NULL if none holds the code. */
const struct code_range *code_range_find(const struct code_range *ranges, size_t count,
                                         int32_t code);
