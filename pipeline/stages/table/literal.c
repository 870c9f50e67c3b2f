#include "pipeline/stages/table/literal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"

#define REPLACEMENT_CHARACTER 0xfffd

/* Takes an escape such as \u00e9, if that is what follows. */
static bool take_hex_escape(const char **next, char letter, int digit_count, uint32_t *code)
{
    const char *text = *next;
    char digits[9] = "";

    if (text[0] != '\\' || text[1] != letter)
        return false;

    for (int i = 0; i < digit_count; i++) {
        if (!isxdigit((unsigned char)text[2 + i]))
            return false;
        digits[i] = text[2 + i];
    }

    *code = (uint32_t)strtoul(digits, NULL, 16);
    *next += 2 + digit_count;
    return true;
}

static bool take_code(const char **next, uint32_t *code)
{
    if (!take_hex_escape(next, 'u', 4, code))
        return take_hex_escape(next, 'x', 2, code) || take_hex_escape(next, 'U', 8, code);

    const char *after = *next;
    uint32_t low;

    if (take_hex_escape(&after, 'u', 4, &low) && encoding_join_surrogates(*code, low) != 0) {
        *code = encoding_join_surrogates(*code, low);
        *next = after;
    }
    return true;
}

static bool fits_text(uint32_t code)
{
    return code > 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

static int take_escape(const char **next, struct buffer *out, struct pt_error *err)
{
    static const char letters[] = "\"'\\/bfnrt";
    static const char meanings[] = "\"'\\/\b\f\n\r\t";
    const char *letter = memchr(letters, (*next)[1], sizeof letters - 1);
    uint32_t code;

    if (letter != NULL) {
        code = (unsigned char)meanings[letter - letters];
        *next += 2;
    } else if (!take_code(next, &code)) {
        return pt_reject(err, "unknown escape at '%.6s'; write a backslash as \\\\", *next);
    }

    encoding_append_character(out, fits_text(code) ? code : REPLACEMENT_CHARACTER);
    return 0;
}

int literal_take_string(const char **next, struct buffer *out, struct pt_error *err)
{
    const char *start = (*next)++;
    const char stops[] = {*start, '\\', '\0'};

    for (;;) {
        size_t size = strcspn(*next, stops);

        buffer_append(out, *next, size);
        *next += size;

        if (**next == '\0')
            return pt_reject(err,
                             "the string that starts %.30s is cut short; close it, and write a "
                             "line break as \\n",
                             start);
        if (**next == *start)
            break;
        if (take_escape(next, out, err) < 0)
            return -1;
    }

    (*next)++;
    return 0;
}

size_t literal_finish(struct buffer *text, size_t *offset)
{
    size_t end = text->size;

    while (end > *offset && is_white_space(text->data[end - 1]))
        end--;
    while (*offset < end && is_white_space(text->data[*offset]))
        (*offset)++;

    buffer_truncate(text, end);
    buffer_append(text, "", 1);
    return end - *offset;
}
