#include "worker/models/swin/division.h"

static int plan_trade(struct trade_plan **plan, const struct communicator *group,
                      const struct windows *from, const struct windows *to, struct pt_error *err)
{
    *plan = trade_plan_create(group, windows_seating(from), windows_seating(to), err);
    return *plan != NULL ? 0 : -1;
}

/* A single window is in the grid's order, and falls to rank 0. */
static int plan_collection(struct division *division, struct token_grid grid, struct pt_error *err)
{
    const struct communicator *group = division->group;
    struct windows single = {0};

    grid.down.window = grid.down.tokens;
    grid.across.window = grid.across.tokens;

    int result = windows_cut(&single, &grid, false, group->rank, group->size, err);

    if (result == 0)
        result = plan_trade(&division->collect, group, division->last, &single, err);
    windows_free(&single);
    return result;
}

int division_create(struct division *division, const struct token_grid *grid, int64_t blocks,
                    struct communicator *group, struct pt_error *err)
{
    struct windows *plain = &division->windows[WINDOWS_PLAIN];
    struct windows *shifted = &division->windows[WINDOWS_SHIFTED];

    division->group = group;
    division->shifts = grid_can_shift(grid);
    division->first = plain;
    division->last = &division->windows[division_placement(division, blocks - 1)];

    if (windows_cut(plain, grid, false, group->rank, group->size, err) < 0 ||
        windows_cut(shifted, grid, true, group->rank, group->size, err) < 0 ||
        plan_trade(&division->trade_into[WINDOWS_SHIFTED], group, plain, shifted, err) < 0 ||
        plan_trade(&division->trade_into[WINDOWS_PLAIN], group, shifted, plain, err) < 0)
        return -1;
    return plan_collection(division, *grid, err);
}

void division_destroy(struct division *division)
{
    for (int placement = 0; placement < PLACEMENTS; placement++) {
        windows_free(&division->windows[placement]);
        trade_plan_destroy(division->trade_into[placement]);
    }

    trade_plan_destroy(division->collect);
    *division = (struct division){0};
}

enum placement division_placement(const struct division *division, int64_t block)
{
    return division->shifts && block % 2 == 1 ? WINDOWS_SHIFTED : WINDOWS_PLAIN;
}
