/* worker/models/swin/windows.h - which tokens attend to each other, and which rank holds them.
 *
 * A shifted window at the grid's far edge wraps around, and so joins tokens from opposite edges.
 * Swin masks those from each other. Here each such part of a window is a region of its own, and
 * every region is one packed sequence, so attention needs no mask and computes no masked score. */
#pragma once

#include "worker/models/trade_rows.h"

struct grid_axis {
    int64_t tokens;
    int64_t window; /* divides tokens */
    bool periodic;  /* its two edges are neighbours */
};

/* Tokens are numbered row by row. */
struct token_grid {
    struct grid_axis down;
    struct grid_axis across;
};

/* One sample's tokens, region after region. Each rank has a run of whole windows, the same run
 * whether they are shifted or not, so that a shift moves only the tokens along its border. */
struct windows {
    int32_t *tokens;
    int32_t *rank_starts; /* [ranks + 1], in tokens */

    /* This rank's part. */
    const int32_t *own_tokens;
    int64_t own_count;
    int32_t *region_ends; /* in own_tokens */
    int64_t region_count;
};

int64_t grid_tokens(const struct token_grid *grid);
/* False if one window covers it all. */
bool grid_can_shift(const struct token_grid *grid);

/* A shift is half a window, along each axis that has more than one. windows must be zeroed. */
int windows_cut(struct windows *windows, const struct token_grid *grid, bool shifted, int rank,
                int ranks, struct pt_error *err);
/* Also after a failed cut. */
void windows_free(struct windows *windows);

struct seating windows_seating(const struct windows *windows);

/* This rank's regions of `samples` samples, as sequences. */
const struct packing *windows_pack(const struct windows *windows, struct graph *graph,
                                   int64_t samples);
