/* worker/models/arrangement.h - regroup an activation's rows, as a reshape or a permutation would
 * those of a tensor with more axes. */
#pragma once

#include "worker/engine/operations.h"

/* In an arrangement: the filler, or zeros. */
#define NO_ROW (-1)

/* Which row each row of a result is, in sequences of one length. It lasts for the pass. */
struct arrangement {
    const struct packing *packing;
    int32_t *ids; /* NULL once the graph has failed */
    int64_t rows; /* so far */
};

/* count sequences of one length. keys may be NULL, if nothing is drawn for their rows. */
const struct packing *pack_evenly(struct graph *graph, const uint64_t *keys, int64_t count,
                                  int64_t length);

/* Zeros, on the host. */
int32_t *reserve_ids(struct graph *graph, int64_t count);

/* An empty arrangement with room for count sequences. Nothing may be drawn for its rows. */
struct arrangement arrangement_start(struct graph *graph, int64_t count, int64_t length);

/* Appends count ids: first, first + stride, and so on. */
void arrangement_add(struct arrangement *arrangement, int64_t first, int64_t count, int64_t stride);

struct tensor *arrange_rows(struct graph *graph, struct tensor *x,
                            const struct arrangement *arrangement, struct tensor *filler);
/* Likewise, for an x that nothing else reads. */
struct tensor *move_rows(struct graph *graph, struct tensor *x,
                         const struct arrangement *arrangement, struct tensor *filler);

/* The wanted rows of x, or x itself if that is NULL. */
struct tensor *keep_rows(struct graph *graph, struct tensor *x, const struct arrangement *wanted);

/* A block_function that returns only the wanted rows, or all if that is NULL. */
typedef struct tensor *narrowing_function(struct graph *graph, const void *block, struct tensor *x,
                                          const struct arrangement *wanted);

/* Calls it as a recomputable block. wanted is copied. */
struct tensor *narrowing_block(struct graph *graph, narrowing_function *function, const void *block,
                               struct tensor *x, const struct arrangement *wanted);

/* Two packed activations with equally many sequences. Each of the result's is one of first's, and
 * then one of second's. Nothing may be drawn for its rows. */
struct tensor *join_sequences(struct graph *graph, struct tensor *first, struct tensor *second);

/* The same rows of each sequence of x, with zeros where one is too short. x is used up. */
struct tensor *cut_sequences(struct graph *graph, struct tensor *x, struct span rows);

/* The last rows of each sequence of x, as many as the packing has for it. Under x's own packing,
 * that is x itself. */
struct tensor *sequence_ends(struct graph *graph, struct tensor *x, const struct packing *packing);
