/* Swin's windows and their division among ranks, against the roll and the mask that define them. */
#include "base/memory.h"
#include "tests/support/test.h"
#include "worker/models/swin/windows.h"

#define MOST_TOKENS 96

static struct pt_error err;

static const struct token_grid grids[] = {
    {{8, 4, false}, {8, 4, false}}, {{6, 3, false}, {8, 2, true}},  {{6, 2, true}, {15, 5, false}},
    {{8, 4, true}, {12, 4, true}},  {{3, 3, false}, {8, 4, false}}, {{3, 3, false}, {5, 5, true}},
    {{4, 1, false}, {3, 1, false}},
};

/* Equal for two places of an axis if they are in one window of the rolled grid, and unmasked. */
static int64_t side_of(const struct grid_axis *axis, bool shifted, int64_t place)
{
    int64_t shift = shifted && axis->window < axis->tokens ? axis->window / 2 : 0;
    int64_t rolled = (place - shift + axis->tokens) % axis->tokens;
    bool is_masked = !axis->periodic && rolled >= axis->tokens - shift;

    return 2 * (rolled / axis->window) + is_masked;
}

static bool may_attend(const struct token_grid *grid, bool shifted, int64_t first, int64_t second)
{
    int64_t width = grid->across.tokens;

    return side_of(&grid->down, shifted, first / width) ==
               side_of(&grid->down, shifted, second / width) &&
           side_of(&grid->across, shifted, first % width) ==
               side_of(&grid->across, shifted, second % width);
}

/* Gives each token the number of its region, from 1, counted over all ranks. */
static void number_regions(const struct token_grid *grid, bool shifted, int ranks, int *regions)
{
    int number = 1;

    for (int rank = 0; rank < ranks; rank++) {
        struct windows windows = {0};
        int32_t place = 0;

        assert_ok(windows_cut(&windows, grid, shifted, rank, ranks, &err));
        for (int64_t region = 0; region < windows.region_count; region++, number++) {
            for (; place < windows.region_ends[region]; place++) {
                ck_assert_int_eq(regions[windows.own_tokens[place]], 0);
                regions[windows.own_tokens[place]] = number;
            }
        }

        ck_assert_int_eq(place, windows.own_count);
        ck_assert_int_eq(place, windows.rank_starts[rank + 1] - windows.rank_starts[rank]);
        windows_free(&windows);
    }
}

static void assert_regions(const struct token_grid *grid, bool shifted, int ranks)
{
    int regions[MOST_TOKENS] = {0};

    number_regions(grid, shifted, ranks, regions);
    for (int64_t first = 0; first < grid_tokens(grid); first++) {
        ck_assert_int_gt(regions[first], 0);
        for (int64_t second = 0; second < first; second++)
            if ((regions[first] == regions[second]) != may_attend(grid, shifted, first, second))
                ck_abort_msg("tokens %d and %d on %d ranks", (int)first, (int)second, ranks);
    }
}

START_TEST(regions_join_just_the_tokens_that_the_mask_would)
{
    /* Five ranks are more than some grids have windows. */
    for (int ranks = 1; ranks <= 5; ranks += 2) {
        assert_regions(&grids[_i], false, ranks);
        assert_regions(&grids[_i], true, ranks);
    }
}
END_TEST

static bool holds(const struct windows *windows, int32_t token)
{
    for (int64_t i = 0; i < windows->own_count; i++)
        if (windows->own_tokens[i] == token)
            return true;
    return false;
}

START_TEST(ranks_hold_equal_parts_and_a_shift_moves_only_their_borders)
{
    const struct token_grid grid = {{32, 4, false}, {12, 4, false}};
    struct windows plain = {0};
    struct windows shifted = {0};
    int arriving = 0;

    assert_ok(windows_cut(&plain, &grid, false, _i, 4, &err));
    assert_ok(windows_cut(&shifted, &grid, true, _i, 4, &err));
    ck_assert_int_eq(plain.own_count, 96);
    ck_assert_int_eq(shifted.own_count, 96);

    for (int64_t i = 0; i < shifted.own_count; i++)
        arriving += !holds(&plain, shifted.own_tokens[i]);
    ck_assert_int_eq(arriving, 2 * grid.across.tokens);

    windows_free(&plain);
    windows_free(&shifted);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, regions_join_just_the_tokens_that_the_mask_would, 0,
                        COUNT_OF(grids));
    tcase_add_loop_test(cases, ranks_hold_equal_parts_and_a_shift_moves_only_their_borders, 0, 4);
}
