/* pipeline/stages/wordpiece/census.h - how often each word of a corpus occurs, in bounded memory.
 *
 * Counts are exact until the distinct words outgrow the limit. Then the rarest are forgotten, so
 * that half the room is free again, and one that comes back starts from zero. The frequent words,
 * which decide a vocabulary, stay. Start from {.limit_bytes = n}. */
#pragma once

#include "base/buffer.h"
#include "pipeline/stages/text/map.h"

/* The first tokens of a learnt vocabulary. Where text spells one out, it is no word. */
#define RESERVED_TOKENS 5
extern const char *const reserved_tokens[RESERVED_TOKENS];

struct census_word {
    int64_t count;
    uint32_t start; /* in the census's text */
    uint32_t size;
};

struct census {
    size_t limit_bytes;  /* of words and text together */
    struct buffer words; /* struct census_word, in the order of first sight */
    struct buffer text;
    struct map by_hash; /* two words with one 64-bit hash would merely share a count */
};

/* Counts the lower-cased words of text, less those that are too long to be cut up. */
int census_add(struct census *census, const char *text, struct pt_error *err);

static inline size_t census_size(const struct census *census)
{
    return census->words.size / sizeof(struct census_word);
}

static inline struct census_word *census_words(const struct census *census)
{
    return (struct census_word *)census->words.data;
}

void census_free(struct census *census);
