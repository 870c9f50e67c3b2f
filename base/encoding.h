/* base/encoding.h - turn a file's bytes into UTF-8, as its byte-order mark says.
 *
 * A file without a mark is taken to be UTF-8; nothing is guessed. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum encoding {
    ENCODING_UNSEEN,
    ENCODING_UTF8,
    ENCODING_UTF16_LITTLE,
    ENCODING_UTF16_BIG,
};

/* Moves the bytes to the end of text, less the mark, and less a mark or character that is not whole
 * yet unless at_end. encoding starts unseen. Broken UTF-16 becomes invalid UTF-8, so that one check
 * finds the faulty line in either. */
void encoding_convert(enum encoding *encoding, struct buffer *bytes, bool at_end,
                      struct buffer *text);

/* The character that two UTF-16 units stand for, or 0 if they are no pair of surrogates. */
uint32_t encoding_join_surrogates(uint32_t high, uint32_t low);
/* As UTF-8. code is at most U+10FFFF, and a surrogate comes out invalid. */
void encoding_append_character(struct buffer *text, uint32_t code);

/* The length of the longest start of text that is valid UTF-8. */
size_t encoding_valid_prefix(const char *text, size_t size);
