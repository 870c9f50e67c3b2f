/* Validation, the best model and early stopping, through every kind of interruption. */
#include <signal.h>

#include "tests/faults/trial.h"

/* There are fewer than 100 labels, so P@100 never changes: step 3 is best, and step 9 is last.
 * A validation has two batches. */
#define EARLY_STOP                                                                                 \
    "--set", "train.validation.split=tst", "--set", "train.validation.every_steps=3", "--set",     \
        "train.validation.keep_best=P@100", "--set", "train.validation.patience=2", "--set",       \
        "train.checkpoint.keep=1", "--set", "evaluate.batch_size=10"
#define LAST_STEP 9

static void assert_best_was_exported(void)
{
    cJSON *lines = read_lines(BROKEN, "train/validation.jsonl");
    double exported = read_metric(BROKEN, "loss");

    ck_assert_int_eq(cJSON_GetArraySize(lines), 3);
    for (int i = 0; i < 3; i++) {
        const cJSON *line = cJSON_GetArrayItem(lines, i);

        ck_assert_int_eq(json_member(line, "step")->valueint, 3L * (i + 1));
        ck_assert_int_eq(json_member(line, "best_step")->valueint, 3);
        ck_assert((json_member(line, "loss")->valuedouble == exported) == (i == 0));
    }
    cJSON_Delete(lines);
}

static int count_validations(void)
{
    cJSON *lines = read_lines(BROKEN, "train/validation.jsonl");
    int count = cJSON_GetArraySize(lines);

    cJSON_Delete(lines);
    return count;
}

static const struct plant *plant_divergence(void)
{
    return plant_add((struct plant){.effect = EFFECT_SPOIL_LOSS}, "train/0 step 7");
}

START_TEST(interruptions_change_nothing)
{
    const struct plant *divergence = plant_divergence();

    run_unbroken(ARGUMENTS(EARLY_STOP));
    assert_landed(divergence);
    plants_clear();

    /* A stop as the second validation begins, which is dropped after one batch. */
    const struct plant *hold =
        plant_add((struct plant){.effect = EFFECT_AWAIT_LEAVE, .passes = 1}, "train/0 sample 0");
    struct program submit = trial_start(BROKEN, ARGUMENTS(EARLY_STOP));

    await_landing(hold, &submit);
    program_kill(&submit, SIGTERM);
    assert_ends(submit, 75, ARGUMENTS("step 3 on tst: loss", "the best P@100 so far"));
    ck_assert_int_eq(newest_checkpoint(), 6);
    ck_assert_int_eq(count_validations(), 1);

    /* A roll-back to a validated step, a kill within a validation, and one in the export. */
    const struct plant *plants[3];

    plants[0] = plant_divergence();
    plants[1] = plant_add((struct plant){.effect = EFFECT_KILL}, "train/1 sample 10");
    plants[2] = plant_add((struct plant){.effect = EFFECT_KILL}, "train/0 mkdir */model");

    assert_ends(trial_submit(BROKEN, ARGUMENTS(EARLY_STOP)), 0,
                ARGUMENTS("stopping early at step 9 of 14", "the model is that of step 3"));
    for (int i = 0; i < 3; i++)
        assert_landed(plants[i]);

    assert_unharmed(LAST_STEP);
    assert_same_files(UNBROKEN, BROKEN, "train/validation.jsonl");
    assert_listing(in_run(BROKEN, "train/checkpoints"), "step-3 step-9");
    assert_best_was_exported();
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, trial_set_up, NULL);
    tcase_add_test(cases, interruptions_change_nothing);
}
