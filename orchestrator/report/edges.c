#include "orchestrator/report/edges.h"

#include <stdlib.h>

#include "base/memory.h"

/* ancestors is [stages, stages], and has the rows of all earlier stages. */
static void add_edges(struct edges *edges, bool *ancestors, int to, const struct record_list *needs)
{
    bool *own = ancestors + (size_t)to * (size_t)edges->stages;

    for (int i = 0; i < needs->count; i++) {
        const bool *inherited = ancestors + (size_t)needs->items[i] * (size_t)edges->stages;

        for (int j = 0; j < needs->items[i]; j++)
            own[j] |= inherited[j];
    }

    for (int i = 0; i < needs->count; i++) {
        if (!own[needs->items[i]])
            edges->list[edges->count++] = (struct edge){needs->items[i], to};
        own[needs->items[i]] = true;
    }
}

int edges_find(struct edges *edges, const struct run_state *state, int stages, struct pt_error *err)
{
    size_t most = 0;

    for (int i = 0; i < stages; i++)
        most += (size_t)state->stages[i].plan.needs.count;

    *edges = (struct edges){stages, memory_allocate(most, sizeof *edges->list, err), 0};
    if (edges->list == NULL)
        return -1;

    bool *ancestors = memory_allocate((size_t)stages * (size_t)stages, sizeof *ancestors, err);

    if (ancestors == NULL)
        return -1;

    for (int i = 0; i < stages; i++)
        add_edges(edges, ancestors, i, &state->stages[i].plan.needs);
    free(ancestors);
    return 0;
}
