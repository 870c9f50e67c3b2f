/* pipeline/stages/tokenizer/word_cache.h - the ids of the words that were seen last.
 *
 * A word has one slot, by its hash, and evicts the word that is there. Looking it up takes no
 * branch on its length, which could not be predicted. */
#pragma once

#include "pipeline/stages/text/unicode.h"

#define WORD_CACHE_BITS 15
#define WORD_KEY_PARTS 3
/* So many bytes are read from the start of a word, however short it is. */
#define WORD_KEY_BYTES (WORD_KEY_PARTS * sizeof(uint64_t))
#define CACHED_WORD_MOST_IDS 9

/* A word and then zeros. No word is empty or has a NUL, so a zeroed slot matches none. */
struct word_key {
    uint64_t parts[WORD_KEY_PARTS];
};

/* One cache line. */
struct cached_word {
    struct word_key key;
    uint32_t count;
    int32_t ids[CACHED_WORD_MOST_IDS];
};

#define WORD_CACHE_BYTES (sizeof(struct cached_word) << WORD_CACHE_BITS)

static inline uint64_t word_key_part(struct text_span word, size_t part)
{
    static const uint64_t ones_then_zeros[2 * WORD_KEY_PARTS] = {UINT64_MAX, UINT64_MAX,
                                                                 UINT64_MAX};
    const char *masks = (const char *)ones_then_zeros + WORD_KEY_BYTES - text_span_size(word);
    uint64_t bytes;
    uint64_t mask;

    memcpy(&bytes, word.start + part * sizeof bytes, sizeof bytes);
    memcpy(&mask, masks + part * sizeof mask, sizeof mask);
    return bytes & mask;
}

/* The word has at most WORD_KEY_BYTES. */
static inline struct word_key word_key_of(struct text_span word)
{
    return (struct word_key){
        {word_key_part(word, 0), word_key_part(word, 1), word_key_part(word, 2)}};
}

static inline struct cached_word *word_cache_slot(struct cached_word *cache, struct word_key key)
{
    uint64_t hash = key.parts[0] * 0x9e3779b97f4a7c15ULL + key.parts[1] * 0xbf58476d1ce4e5b9ULL +
                    key.parts[2] * 0x94d049bb133111ebULL;

    return &cache[hash >> (64 - WORD_CACHE_BITS)];
}

static inline bool word_keys_match(struct word_key one, struct word_key other)
{
    return one.parts[0] == other.parts[0] && one.parts[1] == other.parts[1] &&
           one.parts[2] == other.parts[2];
}
