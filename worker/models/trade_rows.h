/* worker/models/trade_rows.h - rearranges an activation's rows across the ranks of a group.
 *
 * The ranks hold the same samples, and each holds some rows of every sample: a rank's tensor has
 * its rows of the first sample, then the same rows of the second, and so on. Only the rows that
 * change owner travel. */
#pragma once

#include "worker/comm/communicator.h"
#include "worker/engine/graph.h"

/* Where the rows of one sample are. Rank r holds rows[starts[r]] up to rows[starts[r + 1] - 1], in
 * that order, and may hold none. Each of the sample's rows, numbered from 0, appears once. */
struct seating {
    const int32_t *rows;
    const int32_t *starts; /* [ranks + 1] */
};

/* One rank's part in going from one seating to another. It is made once, for any batch. */
struct trade_plan;

/* Keeps nothing of its arguments, and calls no collective. */
struct trade_plan *trade_plan_create(const struct communicator *group, struct seating from,
                                     struct seating to, struct pt_error *err);
/* Accepts NULL. */
void trade_plan_destroy(struct trade_plan *plan);

/* x holds `samples` samples as the plan finds them, and the result as it leaves them, with the
 * given packing or with none. Every rank of the group calls it, even with no samples or no rows,
 * and on all of them the result must get a gradient, or on none. plan outlives the pass. x is used
 * up, as in residual_norm. */
struct tensor *trade_rows(struct graph *graph, struct communicator *group, struct tensor *x,
                          const struct trade_plan *plan, int64_t samples,
                          const struct packing *packing);
