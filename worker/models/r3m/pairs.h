/* worker/models/r3m/pairs.h - which frames R3M's contrasts compare.
 *
 * A contrast sets one pair of a clip's frames against a rival pair from the same clip, and against
 * pairs that involve other clips of the micro-batch. */
#pragma once

#include "worker/models/arrangement.h"
#include "worker/models/model.h"

#define FOREIGN_PAIRS 3
#define CONTRAST_PAIRS (2 + FOREIGN_PAIRS)

/* A clip's five frames, in the order of time. */
enum moment {
    FRAME_0,
    FRAME_I,
    FRAME_J,
    FRAME_K,
    FRAME_F,
};

/* Added to a moment, it means that frame of the other clip. */
#define OTHER 8

struct pair {
    int first;
    int second;
};

struct pair_contrast {
    struct pair positive;
    struct pair rival;
    struct pair foreign; /* taken FOREIGN_PAIRS times, each with another permutation of the clips */
};

/* Each is [contrasts, clips, CONTRAST_PAIRS], in the order of a contrast's members. */
struct pairs {
    struct arrangement first; /* rows of the embeddings */
    struct arrangement second;
    struct arrangement clips; /* whose contrast it is */
};

/* The permutations are drawn from the purpose and the feed's first key, and have no fixed point.
 * So the feed has no samples, or at least two. */
struct pairs pairs_draw(struct graph *graph, const struct feed *feed, const char *purpose,
                        const struct pair_contrast *contrasts, int64_t count);
