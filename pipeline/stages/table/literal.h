/* pipeline/stages/table/literal.h - white space and strings, as JSON and Python write them. */
#pragma once

#include "base/buffer.h"

static inline bool is_white_space(char character)
{
    return character == ' ' || character == '\t' || character == '\r' || character == '\n';
}

static inline const char *skip_white_space(const char *text)
{
    while (is_white_space(*text))
        text++;
    return text;
}

/* Takes the string whose opening quote is at *next, and appends what it stands for. A NUL or half
 * a surrogate pair, which text cannot hold, becomes U+FFFD. */
int literal_take_string(const char **next, struct buffer *out, struct pt_error *err);

/* Ends the text that starts at *offset in the buffer: leaves out the white space around it, moving
 * the offset, and appends a NUL. Returns its size. */
size_t literal_finish(struct buffer *text, size_t *offset);
