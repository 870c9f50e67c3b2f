/* pipeline/stages/wordpiece/character.h - what Hugging Face's BERT knows about one character.
 *
 * Pretrained models expect the ids of Hugging Face's tokenizers, whose Unicode tables are of other
 * versions than utf8proc's. So every answer here is pinned to its own. */
#pragma once

#include <stdint.h>

/* No character has a longer canonical decomposition. */
#define CHARACTER_MOST_PARTS 4

enum character_role {
    CHARACTER_LETTER,      /* part of a word, as digits and most symbols are too */
    CHARACTER_ACCENT,      /* the same, unless accents are stripped */
    CHARACTER_COMBINING,   /* a mark that stays, but is sorted when accents are stripped */
    CHARACTER_DROPPED,     /* as if it were not there */
    CHARACTER_BLANK,       /* ends a word */
    CHARACTER_PUNCTUATION, /* a word of its own */
    CHARACTER_IDEOGRAPH,   /* the same, unless a setting makes it a letter */
};

enum character_role character_role(int32_t code);

/* The canonical combining class. Adjacent marks are sorted by it, and none moves past a 0. */
int character_combining_class(int32_t code);

/* Each writes the characters that the code becomes, and returns their count. */
int character_decompose(int32_t code, int32_t parts[CHARACTER_MOST_PARTS]);
int character_lower(int32_t code, int32_t parts[CHARACTER_MOST_PARTS]);
