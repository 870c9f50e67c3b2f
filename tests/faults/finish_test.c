/* What a power cut would find: the order in which an entry, its output and its mark are synced. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/end_to_end/command_runs.h"
#include "tests/faults/trial.h"
#include "tests/support/files.h"

/* Between the end of a user's program and the start of the next. */
static const struct {
    const char *point;
    bool is_marked; /* by then */
} waits[] = {
    {"orchestrator sync-disk */command-*", false},
    {"orchestrator rename */finishing */finished", false},
    {"orchestrator sync */command-*", true},
};

/* Plants land only in their order, so the last shows that all have come before it. */
static const struct plant *expect_point(const char *point)
{
    return plant_add((struct plant){.effect = EFFECT_DELAY}, "%s", point);
}

static struct program start_pair(void)
{
    write_stages("'a': {'type': 'command', 'argv': ['sh', '-c', 'echo a >$PTFLOW_OUT/line']},"
                 "'b': {'type': 'command', 'argv': ['cp', '$(PTFLOW_INPUT_A)/line', "
                 "'$(PTFLOW_OUT)'], 'inputs': {'a': '@a'}}");
    return start_recipe(COMMAND_RECIPE, BROKEN, NULL);
}

static void assert_pair_ends(const char *ran)
{
    struct program submit = start_pair();

    program_wait(&submit);
    assert_ran(submit, BROKEN, ran);
    assert_file_is(in_run(BROKEN, "b/line"), "a\n");
}

START_TEST(a_programs_output_and_then_its_mark_are_synced_before_it_is_read)
{
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        expect_point(waits[i].point);

    const struct plant *last = expect_point("b/0 start");

    assert_pair_ends("a b");
    assert_landed(last);
}
END_TEST

START_TEST(a_kill_or_an_error_in_a_wait_leaves_the_stage_whole_or_to_be_redone)
{
    bool kills = _i % 2 == 0;
    struct plant fault = {.effect = kills ? EFFECT_KILL : EFFECT_FAIL, .error = EIO};
    const struct plant *plant = plant_add(fault, "%s", waits[_i / 2].point);

    assert_ends(start_pair(), kills ? 128 + SIGKILL : 1, kills ? NULL : ARGUMENTS(strerror(EIO)));
    assert_landed(plant);
    ck_assert_int_eq(count_ranks(BROKEN, "b", 1), 0);

    plants_clear();
    assert_pair_ends(waits[_i / 2].is_marked ? "b" : "a b");
}
END_TEST

START_TEST(what_was_not_synced_may_come_back_empty)
{
    static const char *const files[] = {"a/../key.json", "a/../finishing", "a/line",
                                        "logs/a/attempt-1/job.json"};
    struct pt_error err;

    plant_add((struct plant){.effect = EFFECT_KILL}, "%s", waits[0].point);
    assert_ends(start_pair(), 128 + SIGKILL, NULL);
    plants_clear();

    for (size_t i = 0; i < COUNT_OF(files); i++)
        ck_assert_int_eq(truncate(in_run(BROKEN, files[i]), 0), 0);
    assert_pair_ends("a b");

    cJSON *key = json_load(in_run(BROKEN, "a/../key.json"), &err);

    ck_assert_ptr_nonnull(key);
    cJSON_Delete(key);
}
END_TEST

START_TEST(an_entry_is_synced_before_its_first_checkpoint_and_its_mark)
{
    static const char *const points[] = {
        "orchestrator sync */train-*/key.json",
        "orchestrator sync */train-*/output",
        "orchestrator sync */.store",
        "orchestrator sync */run",
        "orchestrator rename */checkpoints/step-4",
        "orchestrator sync */train-*/finishing",
        "orchestrator sync */train-*/output",
        "orchestrator rename */train-*/finished",
        "orchestrator sync */train-*",
        "evaluate/0 start",
    };
    const struct plant *last = NULL;

    for (size_t i = 0; i < COUNT_OF(points); i++)
        last = expect_point(points[i]);

    assert_ran(trial_submit(BROKEN, NULL), BROKEN, ALL_STAGES);
    assert_landed(last);
}
END_TEST

START_TEST(the_entry_of_a_long_program_is_synced_while_it_runs)
{
    const struct plant *sync = expect_point("orchestrator sync */command-*/output");

    write_script_stage("until test -e go; do sleep 0.02; done", "");

    struct program submit = start_recipe(COMMAND_RECIPE, BROKEN, NULL);

    await_landing(sync, &submit);
    test_write_text("go", "");
    assert_ends(submit, 0, NULL);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, trial_set_up, NULL);
    tcase_add_test(cases, a_programs_output_and_then_its_mark_are_synced_before_it_is_read);
    tcase_add_loop_test(cases, a_kill_or_an_error_in_a_wait_leaves_the_stage_whole_or_to_be_redone,
                        0, 2 * COUNT_OF(waits));
    tcase_add_test(cases, what_was_not_synced_may_come_back_empty);
    tcase_add_test(cases, an_entry_is_synced_before_its_first_checkpoint_and_its_mark);
    tcase_add_test(cases, the_entry_of_a_long_program_is_synced_while_it_runs);
}
