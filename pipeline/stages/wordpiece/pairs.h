/* pipeline/stages/wordpiece/pairs.h - which two tokens stand side by side most often, and where.
 *
 * Zeroed pairs are empty and ready. */
#pragma once

#include "base/buffer.h"
#include "pipeline/stages/text/map.h"

#define NO_SIGHTING (-1)

struct pair {
    int32_t left;
    int32_t right;
    int64_t count;
    int32_t last_sighting;
    bool has_risen; /* since the queue last heard of it */
};

/* A word that held the pair at some time. A pair's sightings form a list. */
struct sighting {
    int32_t word;
    int32_t previous;
};

struct pairs {
    struct map by_tokens;
    struct buffer all;       /* struct pair */
    struct buffer sightings; /* struct sighting */
    struct buffer risen;     /* int32_t, each a pair's position */
    struct buffer queue;     /* a binary heap, whose counts may be out of date */
};

/* Notes that the word, which occurs count times, has gained or lost the pair. */
int pairs_gain(struct pairs *pairs, int32_t left, int32_t right, int32_t word, int64_t count,
               struct pt_error *err);
void pairs_lose(struct pairs *pairs, int32_t left, int32_t right, int64_t count);

/* Takes the commonest pair, and of equals that with the lowest ids. The caller must then make every
 * word lose it. Returns 1, 0 when there is none, or -1. */
int pairs_take_commonest(struct pairs *pairs, struct pair *pair, struct pt_error *err);

static inline struct sighting pairs_sighting(const struct pairs *pairs, int32_t index)
{
    return ((const struct sighting *)pairs->sightings.data)[index];
}

void pairs_free(struct pairs *pairs);
