#include "worker/train/best.h"

#include <math.h>

#include "base/memory.h"
#include "tests/support/test.h"

/* The scores of steps 1 to 5. */
static const struct {
    bool lower_is_better;
    double scores[5];
    int64_t step;
    int64_t misses;
} histories[] = {
    {false, {1, 3, 2, 3, 2}, 2, 3},           {true, {3, 4, 5, 2, 2}, 4, 1},
    {false, {-2, -3, -3, -3, -3}, 1, 4},      {true, {NAN, 7, -INFINITY, NAN, 8}, 2, 3},
    {false, {NAN, NAN, NAN, NAN, NAN}, 0, 5}, {false, {0.3, 0.1 + 0.2, 0.1 + 0.2, 0, 0}, 2, 3},
};

START_TEST(the_first_of_the_best_stands_through_checkpoints)
{
    struct metric metric = {.lower_is_better = histories[_i].lower_is_better};
    struct best best = {0};
    struct pt_error err;

    for (int64_t step = 1; step <= 5; step++) {
        cJSON *state = cJSON_CreateObject();
        struct buffer text = {0};

        best_consider(&best, &metric, step, histories[_i].scores[step - 1]);
        best_store(&best, state);
        json_print(&text, state, JSON_ONE_LINE);
        cJSON_Delete(state);

        state = json_parse(text.data, text.size, "state", &err);
        assert_ok(best_restore(&best, state, &err));
        cJSON_Delete(state);
        buffer_free(&text);
    }

    ck_assert_int_eq(best.step, histories[_i].step);
    ck_assert_int_eq(best.misses, histories[_i].misses);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, the_first_of_the_best_stands_through_checkpoints, 0,
                        COUNT_OF(histories));
}
