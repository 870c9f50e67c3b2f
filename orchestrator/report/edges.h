/* orchestrator/report/edges.h - the arrows of a run's graph that are worth drawing. */
#pragma once

#include "orchestrator/state.h"

struct edge {
    int from; /* indices of stages; from is the lower */
    int to;
};

struct edges {
    int stages; /* the first so many of the run's */
    struct edge *list;
    int count;
};

/* Leaves out each that a longer path implies, and sorts the rest by `to`. Takes memory in the
 * square of stages. The caller frees the list, even after a failure. */
int edges_find(struct edges *edges, const struct run_state *state, int stages,
               struct pt_error *err);
