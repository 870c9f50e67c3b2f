/* Stages on many ranks, through kills, and shared between runs. */
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/end_to_end/command_runs.h"
#include "tests/faults/trial.h"
#include "tests/support/files.h"

static const struct plant killing = {.effect = EFFECT_KILL};

static const char *const sharding_stages[][2] = {
    {"tokenize", "tokenize.ranks=2"},
    {"labels", "labels.ranks=2"},
};

/* Rank 1 has the odd shards. A second kill waits for any rank that writes shard 1 again. */
START_TEST(preprocessing_keeps_its_finished_shards)
{
    const char *stage = sharding_stages[_i][0];
    struct plant rekilling = {.effect = EFFECT_KILL, .recurring = true, .passes = 1};

    run_unbroken(NULL);

    const struct plant *redo = plant_add(rekilling, "%s/? rename */trn-000001.tar", stage);
    const struct plant *kill = plant_add(killing, "%s/1 rename */trn-000005.tar", stage);

    assert_ends(trial_start(BROKEN, ARGUMENTS("--set", sharding_stages[_i][1])), 0, NULL);
    assert_landed(kill);
    ck_assert_int_eq(redo->matches, 1);
    ck_assert_int_eq(count_ranks(BROKEN, stage, 2), 2);

    assert_same_files(UNBROKEN, BROKEN, stage);
    assert_unharmed(TRIAL_STEPS);
}
END_TEST

/* Batches and shards both end at sample 8, and rank 0 saves there before its next batch. */
START_TEST(evaluation_keeps_its_finished_shards)
{
    run_unbroken(NULL);

    const struct plant *kill = plant_add(killing, "evaluate/0 sample 8");

    assert_ends(trial_start(BROKEN, NULL), 0, NULL);
    assert_landed(kill);
    assert_logged(BROKEN, "evaluate", "from sample 8");
    assert_unharmed(TRIAL_STEPS);
}
END_TEST

static void write_two_rows(const char *texts, const char *labels)
{
    test_write_text(texts, "the first row\nand a second\n");
    test_write_text(labels, "2 2\n0:1\n1:1\n");
}

/* Three ranks share one shard, two rows and two labels. One of them dies after a checkpoint. */
START_TEST(there_may_be_more_ranks_than_shards_rows_or_labels)
{
    const char *const *few = ARGUMENTS("--set", "data=few");
    const char *const *many = ARGUMENTS("--set", "data=few", "--ranks", "3", "--set",
                                        "tokenize.ranks=3", "--set", "labels.ranks=3");

    write_two_rows("few/trn_X.txt", "few/trn_X_Y.txt");
    write_two_rows("few/tst_X.txt", "few/tst_X_Y.txt");
    assert_ran(trial_submit("one", join_arguments(few, ARGUMENTS("--ranks", "1")).items), "one",
               ALL_STAGES);
    run_unbroken(many);

    const struct plant *kill = plant_add(killing, "train/2 step 10");

    assert_ran(trial_submit(BROKEN, many), BROKEN, ALL_STAGES);
    assert_landed(kill);
    assert_unharmed(TRIAL_STEPS);

    assert_same_files("one", BROKEN, "tokenize");
    assert_same_files("one", BROKEN, "labels");
    assert_same_steps("one", BROKEN, TRIAL_STEPS, 1e-3);
}
END_TEST

static void await_event(const char *log, const char *part)
{
    struct buffer events = {0};
    struct pt_error missing;

    while (strstr(buffer_text(&events), part) == NULL) {
        usleep(2000);
        buffer_truncate(&events, 0);
        file_read(log, SIZE_MAX, &events, &missing);
    }
    buffer_free(&events);
}

/* The other run lies beside the broken one, and so has the same store. It is training when the
 * broken one starts, and then either finishes or is killed. */
START_TEST(two_runs_share_a_stage)
{
    bool other_dies = _i == 1;

    run_unbroken(NULL);

    const struct plant *hold = plant_add((struct plant){.effect = EFFECT_HOLD}, "train/0 step 7");
    struct program other = trial_start(BROKEN, ARGUMENTS("--run", BROKEN "/other"));

    await_landing(hold, &other);

    struct program submit = trial_start(BROKEN, NULL);

    await_event(in_run(BROKEN, "events.jsonl"), "\"busy\"");
    await_event(BROKEN "/other/events.jsonl", "\"committed\"");
    if (other_dies)
        program_kill(&other, SIGKILL);
    plants_clear();

    assert_ends(other, other_dies ? 128 + SIGKILL : 0, NULL);
    assert_ends(submit, 0, NULL);
    ck_assert_int_eq(count_ranks(BROKEN, "train", 1), other_dies ? 2 : 0);

    /* Only its own next submit clears away a killed run's heartbeats. */
    assert_ends(trial_start(BROKEN, ARGUMENTS("--run", BROKEN "/other")), 0, NULL);
    assert_unharmed(TRIAL_STEPS);
}
END_TEST

/* The second attempt would undo the change, and so hide it from the check at the end. */
START_TEST(no_restart_reads_a_changed_input)
{
    test_write_text("input", "1\n");
    write_script_stage("test $PTFLOW_ATTEMPT = 1 && echo 22 >input && exit 1\n"
                       "echo 1 >input\n",
                       "'inputs': {'text': 'input'}");
    assert_ends_saying(start_commands(NULL), 2, "changed after the submit began");
    assert_file_is("input", "22\n");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, trial_set_up, NULL);
    tcase_add_loop_test(cases, preprocessing_keeps_its_finished_shards, 0,
                        COUNT_OF(sharding_stages));
    tcase_add_test(cases, evaluation_keeps_its_finished_shards);
    tcase_add_test(cases, there_may_be_more_ranks_than_shards_rows_or_labels);
    tcase_add_loop_test(cases, two_runs_share_a_stage, 0, 2);
    tcase_add_test(cases, no_restart_reads_a_changed_input);
}
