/* Which checkpoints a run saves and keeps, also when it is killed on the way. */
#include <stdio.h>

#include "base/memory.h"
#include "tests/faults/trial.h"

static const struct {
    const char *policy;
    const char *kept; /* in the order of their names */
} policies[] = {
    {"{\"every_epochs\": 1, \"keep\": 100}", "step-10 step-14 step-5"},
    {"{\"every_steps\": 1, \"keep\": 1, \"keep_every_epochs\": 2}", "step-10 step-14"},
    {"{\"every_steps\": 3, \"keep\": 2}", "step-12 step-14"},
};

/* Runs the broken run, with a kill after the first checkpoints. Asserts the unbroken run's result,
 * which saves at other steps. */
static void run_with_policy(const char *policy)
{
    char option[256];

    snprintf(option, sizeof option, "train.checkpoint=%s", policy);
    run_unbroken(NULL);

    const struct plant *kill = plant_add((struct plant){.effect = EFFECT_KILL}, "train/1 step 13");

    assert_ran(trial_submit(BROKEN, ARGUMENTS("--set", option)), BROKEN, ALL_STAGES);
    assert_landed(kill);
    assert_unharmed(TRIAL_STEPS);
}

START_TEST(checkpoints_follow_steps_and_epochs)
{
    run_with_policy(policies[_i].policy);
    assert_listing(in_run(BROKEN, "train/checkpoints"), policies[_i].kept);
}
END_TEST

/* A step takes longer than this interval. */
START_TEST(checkpoints_follow_the_clock)
{
    run_with_policy("{\"every_minutes\": 1e-6, \"keep\": 100}");
    ck_assert_str_ne(test_list_folder(in_run(BROKEN, "train/checkpoints")), "step-14");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, trial_set_up, NULL);
    tcase_add_loop_test(cases, checkpoints_follow_steps_and_epochs, 0, COUNT_OF(policies));
    tcase_add_test(cases, checkpoints_follow_the_clock);
}
