/* worker/models/swin/division.h - one rank's part of every sample, block by block.
 *
 * A block works on rows that lie in the order of its own windows. So rows are rearranged once
 * between two blocks, and training never puts them back into the grid's order: the targets are laid
 * out as the last block leaves its rows instead. */
#pragma once

#include "worker/models/swin/windows.h"

enum placement {
    WINDOWS_PLAIN,
    WINDOWS_SHIFTED,
    PLACEMENTS,
};

struct division {
    struct communicator *group;
    bool shifts;
    struct windows windows[PLACEMENTS];
    const struct windows *first; /* those of the first block */
    const struct windows *last;
    struct trade_plan *trade_into[PLACEMENTS]; /* from the other placement */
    struct trade_plan *collect; /* from the last block to rank 0, in the grid's order */
};

/* group outlives the division, which must be zeroed, and must not move. */
int division_create(struct division *division, const struct token_grid *grid, int64_t blocks,
                    struct communicator *group, struct pt_error *err);
/* Also after a failed create. Leaves the division zeroed. */
void division_destroy(struct division *division);

enum placement division_placement(const struct division *division, int64_t block);
