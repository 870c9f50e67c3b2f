/* pipeline/stages/tokenizer/byte_words.h - cut text into words for byte-level BPE, as GPT-2 does.
 *
 * A word is the ending of an English contraction; a run of letters, of numbers or of other visible
 * characters, with the one blank before it; or a run of white space. GPT-2 says so with a regular
 * expression, but what a letter is would then depend on the version of a library. Here the classes
 * are pinned to those of Hugging Face's tokenizers. */
#pragma once

#include "pipeline/stages/text/unicode.h"

/* It is empty only if the text is. */
struct text_span byte_word_first(struct text_span text);

bool character_is_space(const char *character);
