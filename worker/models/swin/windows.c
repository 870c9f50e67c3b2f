#include "worker/models/swin/windows.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"

/* The window in the far corner wraps along both axes. */
#define MOST_REGIONS_IN_WINDOW 4

/* What a window covers of one axis. A span may run past the end, and then wraps. */
struct reach {
    struct span spans[2];
    int count;
};

struct cutter {
    const struct token_grid *grid;
    bool shifted;
    struct windows *windows;
    int32_t placed; /* tokens so far */
};

int64_t grid_tokens(const struct token_grid *grid)
{
    return grid->down.tokens * grid->across.tokens;
}

static int64_t count_windows(const struct grid_axis *axis)
{
    return axis->tokens / axis->window;
}

static int64_t shift_of(const struct grid_axis *axis)
{
    return count_windows(axis) > 1 ? axis->window / 2 : 0;
}

bool grid_can_shift(const struct token_grid *grid)
{
    return shift_of(&grid->down) > 0 || shift_of(&grid->across) > 0;
}

static struct reach find_reach(const struct grid_axis *axis, bool shifted, int64_t index)
{
    int64_t first = index * axis->window + (shifted ? shift_of(axis) : 0);
    int64_t beyond = first + axis->window - axis->tokens;

    if (beyond <= 0 || axis->periodic)
        return (struct reach){{{first, axis->window}}, 1};
    return (struct reach){{{first, axis->window - beyond}, {0, beyond}}, 2};
}

static void place_region(struct cutter *cutter, struct span rows, struct span columns)
{
    int64_t height = cutter->grid->down.tokens;
    int64_t width = cutter->grid->across.tokens;

    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        for (int64_t column = columns.first; column < columns.first + columns.count; column++)
            cutter->windows->tokens[cutter->placed++] =
                (int32_t)(row % height * width + column % width);
}

static void place_window(struct cutter *cutter, int64_t index, bool is_own)
{
    const struct token_grid *grid = cutter->grid;
    struct windows *windows = cutter->windows;
    int64_t windows_across = count_windows(&grid->across);
    struct reach down = find_reach(&grid->down, cutter->shifted, index / windows_across);
    struct reach across = find_reach(&grid->across, cutter->shifted, index % windows_across);

    for (int i = 0; i < down.count; i++) {
        for (int j = 0; j < across.count; j++) {
            place_region(cutter, down.spans[i], across.spans[j]);
            if (!is_own)
                continue;

            windows->own_count += down.spans[i].count * across.spans[j].count;
            windows->region_ends[windows->region_count++] = (int32_t)windows->own_count;
        }
    }
}

int windows_cut(struct windows *windows, const struct token_grid *grid, bool shifted, int rank,
                int ranks, struct pt_error *err)
{
    int64_t count = count_windows(&grid->down) * count_windows(&grid->across);
    size_t most_regions = MOST_REGIONS_IN_WINDOW * (size_t)span_share(count, ranks, rank).count;
    struct cutter cutter = {grid, shifted, windows, 0};

    windows->tokens = memory_allocate((size_t)grid_tokens(grid), sizeof(int32_t), err);
    windows->rank_starts = memory_allocate((size_t)ranks + 1, sizeof(int32_t), err);
    windows->region_ends = memory_allocate(most_regions, sizeof(int32_t), err);
    if (windows->tokens == NULL || windows->rank_starts == NULL || windows->region_ends == NULL)
        return -1;

    for (int holder = 0; holder < ranks; holder++) {
        struct span share = span_share(count, ranks, holder);

        for (int64_t index = share.first; index < share.first + share.count; index++)
            place_window(&cutter, index, holder == rank);
        windows->rank_starts[holder + 1] = cutter.placed;
    }

    windows->own_tokens = windows->tokens + windows->rank_starts[rank];
    return 0;
}

void windows_free(struct windows *windows)
{
    free(windows->tokens);
    free(windows->rank_starts);
    free(windows->region_ends);
    *windows = (struct windows){0};
}

struct seating windows_seating(const struct windows *windows)
{
    return (struct seating){windows->tokens, windows->rank_starts};
}

const struct packing *windows_pack(const struct windows *windows, struct graph *graph,
                                   int64_t samples)
{
    int64_t count = samples * windows->region_count;
    int32_t *offsets = graph_host_memory(graph, (size_t)(count + 1) * sizeof *offsets);
    /* Swin has no dropout, so nothing is drawn from these. */
    const uint64_t *keys = graph_host_memory(graph, (size_t)count * sizeof *keys);

    if (graph->failed)
        return graph_nothing(graph)->packing;

    int32_t *end = offsets + 1;

    for (int64_t sample = 0; sample < samples; sample++)
        for (int64_t region = 0; region < windows->region_count; region++)
            *end++ = (int32_t)(sample * windows->own_count + windows->region_ends[region]);
    return graph_pack(graph, offsets, keys, count);
}
