#include "worker/models/swin/division.h"

int division_create(struct division *division, const struct token_grid *grid,
                    struct communicator *group, struct pt_error *err)
{
    struct windows *plain = &division->windows[WINDOWS_PLAIN];
    struct windows *shifted = &division->windows[WINDOWS_SHIFTED];

    division->group = group;
    division->shifts = grid_can_shift(grid);
    if (windows_cut(plain, grid, false, group->rank, group->size, err) < 0 ||
        windows_cut(shifted, grid, true, group->rank, group->size, err) < 0)
        return -1;

    division->trade_into[WINDOWS_SHIFTED] =
        trade_plan_create(group, windows_arrangement(plain), windows_arrangement(shifted), err);
    if (division->trade_into[WINDOWS_SHIFTED] == NULL)
        return -1;

    division->trade_into[WINDOWS_PLAIN] =
        trade_plan_create(group, windows_arrangement(shifted), windows_arrangement(plain), err);
    return division->trade_into[WINDOWS_PLAIN] != NULL ? 0 : -1;
}

void division_destroy(struct division *division)
{
    for (int placement = 0; placement < PLACEMENTS; placement++) {
        windows_free(&division->windows[placement]);
        trade_plan_destroy(division->trade_into[placement]);
    }
    *division = (struct division){0};
}

enum placement division_placement(const struct division *division, int64_t block)
{
    return division->shifts && block % 2 == 1 ? WINDOWS_SHIFTED : WINDOWS_PLAIN;
}

const struct windows *division_windows(const struct division *division, int64_t block)
{
    return &division->windows[division_placement(division, block)];
}
