/* pipeline/stages/wordpiece/alphabet.h - the one-character tokens that learning starts from. */
#pragma once

#include "pipeline/stages/wordpiece/census.h"
#include "pipeline/stages/wordpiece/words.h"

/* Adds a token for each character of the words, and a continuing one for each that follows another.
 * The commonest come first, and the rest are left out once the vocabulary has this size. */
int alphabet_add(struct vocabulary *vocabulary, const struct census *census, int32_t size,
                 struct pt_error *err);

/* Writes an id for each character of the word, and returns their count. That is 0 if one of them
 * was left out. */
int alphabet_spell(const struct vocabulary *vocabulary, const char *word, size_t size,
                   int32_t ids[WORD_MOST_CHARACTERS]);
