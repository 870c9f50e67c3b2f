/* pipeline/stages/wordpiece/words.h - cut normalized text into words, and a word into pieces.
 *
 * These are Hugging Face's BertPreTokenizer and WordPiece. */
#pragma once

#include "pipeline/stages/wordpiece/vocabulary.h"

/* A longer word is unknown, whatever the vocabulary holds. */
#define WORD_MOST_CHARACTERS 100
#define WORD_MOST_BYTES ((size_t)WORD_MOST_CHARACTERS * UTF8_MOST_BYTES)

/* Starts a token that continues a word. */
#define CONTINUATION "##"

/* It is empty if the text has none. */
struct text_span word_first(struct text_span text);

bool word_is_too_long(struct text_span word);

/* Takes the longest token again and again. Returns the count of pieces, or 0 if it is unknown. */
int word_cut(const struct vocabulary *vocabulary, struct text_span word,
             int32_t pieces[WORD_MOST_CHARACTERS]);
