/* pipeline/stages/wordpiece/vocabulary.h - tokens, numbered from 0.
 *
 * They are kept in a trie, so the longest one that starts a text costs one walk along it. A zeroed
 * vocabulary is empty and ready. */
#pragma once

#include "base/buffer.h"
#include "pipeline/stages/text/map.h"
#include "pipeline/stages/text/unicode.h"

#define VOCABULARY_MOST_TOKENS (1 << 22)
#define TOKEN_MOST_BYTES 4096
#define NO_TOKEN (-1)

struct vocabulary {
    int32_t size;
    struct buffer text;   /* a token and a NUL for each id */
    struct buffer starts; /* size_t for each id */

    struct map nodes;       /* by parent and byte; the root is not among them */
    struct buffer node_ids; /* int32_t for each node: the token that ends there, or NO_TOKEN */
};

/* Gives the token the next id, and returns it. An empty token only takes up its id, and so does
 * one that is added again later. */
int32_t vocabulary_add(struct vocabulary *vocabulary, const char *token, size_t size,
                       struct pt_error *err);
/* The token's id, or NO_TOKEN. */
int32_t vocabulary_find(const struct vocabulary *vocabulary, const char *token, size_t size);
/* Valid until the next token is added. size may be NULL. */
const char *vocabulary_token(const struct vocabulary *vocabulary, int32_t id, size_t *size);
/* False for an id that is only taken up. */
bool vocabulary_uses(const struct vocabulary *vocabulary, int32_t id);

/* The longest token that is the prefix followed by a start of text, or NO_TOKEN. Moves text past
 * that start. */
int32_t vocabulary_take_longest(const struct vocabulary *vocabulary, const char *prefix,
                                struct text_span *text);

void vocabulary_free(struct vocabulary *vocabulary);
