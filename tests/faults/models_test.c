/* For every registered model, neither ranks nor a kill change the result. A new model gets a row in
 * zoo.c. */
#include <signal.h>
#include <stdio.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/faults/zoo.h"
#include "tests/support/boards.h"
#include "worker/train/measurement.h"

#define ONE "one"
#define TWO "two"
#define THREE "three"
#define FOUR "four"
#define TOLERANCE 1e-3

/* Both are within the first epoch, and the step between them is lost. */
#define SAVED_STEP 2
#define KILLED_STEP 4

_Static_assert(ZOO_BATCH == 3 * ZOO_MICRO_BATCH, "each of three ranks needs a micro-batch");

static struct pt_error err;

static void assert_close(const char *what, double expected, double actual)
{
    ck_assert_msg(fabs(actual - expected) <= TOLERANCE * fabs(expected) + 1e-9,
                  "%s is %.9g, not %.9g", what, actual, expected);
}

static void run_on_one_rank(const struct model_type *type, const char *const *arguments)
{
    const struct metric *metric = NULL;

    zoo_run(ONE, arguments, type->embedder != NULL ? "train evaluate embed" : "train evaluate");
    ck_assert_double_eq(read_figure(ONE, KILLED_STEP, "epoch"), 1);

    /* The export holds all that the model was, and its evaluation has other batches. */
    for (size_t i = 0; (metric = measurement_metric_at(type, i)) != NULL; i++)
        if (type->evaluator == NULL || i == 0)
            assert_close(metric->name, zoo_validated(ONE, metric->name),
                         read_metric(ONE, metric->name));
}

/* The validation's loss also answers for the last update, and for running statistics. */
static void run_like_one_rank(const char *folder, int ranks, const char *const *arguments)
{
    zoo_run(folder, arguments, "train");
    ck_assert_int_eq(count_ranks(folder, "train", 1), ranks);
    assert_same_steps(ONE, folder, ZOO_STEPS, TOLERANCE);
    assert_close("the first gradient's norm", read_figure(ONE, 1, "gradient_norm"),
                 read_figure(folder, 1, "gradient_norm"));
    assert_close("the validation's loss", zoo_validated(ONE, "loss"),
                 zoo_validated(folder, "loss"));
}

static void run_and_kill(const char *unbroken, const char *const *arguments)
{
    const struct plant *hold =
        plant_add((struct plant){.effect = EFFECT_HOLD}, "train/0 step %d", KILLED_STEP);
    struct program submit =
        zoo_start(BROKEN, join_arguments(arguments, ARGUMENTS("--until", "train", "--set",
                                                              "train.checkpoint.every_steps=2"))
                              .items);

    await_landing(hold, &submit);
    await_checkpoint(SAVED_STEP, &submit);
    ck_assert_int_eq(kill(hold->pid, SIGKILL), 0);
    plants_clear();

    program_wait(&submit);
    assert_ran(submit, BROKEN, "train");
    assert_resumed_from(SAVED_STEP);
    assert_same_steps(unbroken, BROKEN, ZOO_STEPS, 0);
    assert_same_files(unbroken, BROKEN, "train/model");
    assert_same_files(unbroken, BROKEN, "train/validation.jsonl");
    assert_board_agrees(in_run(BROKEN, "train"));
}

/* Unless its samples are coupled, a model on one rank takes each batch whole, and is killed there,
 * which is cheapest. Each of up to three ranks has samples in a step, and a fourth has none. */
static void try_model(const struct model_type *type, const struct specimen *specimen)
{
    static const char *const folders[] = {ONE, TWO, BROKEN, THREE, FOUR};
    const char *const *whole = ARGUMENTS("--set", "train.micro_batch_size=null");
    const char *const *one = type->couples_samples ? NULL : whole;
    const char *const *two = ARGUMENTS("--ranks", "2", "--until", "train");
    const char *const *three = ARGUMENTS("--ranks", "3", "--until", "train", "--set",
                                         "train.parallel.zero=3", "--set", "train.recompute=true");
    const char *const *four =
        ARGUMENTS("--ranks", "4", "--until", "train", "--set", "train.parallel.zero=3");
    const char *images = specimen->diet == DIET_CLIPS
                             ? "\"images\": \"@frames\", \"split\": \"val\""
                             : "\"images\": \"@images\"";

    printf("%s\n", specimen->type);
    fflush(stdout);
    zoo_write_recipe(specimen, type->embedder != NULL ? images : NULL);

    run_on_one_rank(type, one);
    run_like_one_rank(TWO, 2, two);
    run_like_one_rank(THREE, 3, three);
    if (type->couples_samples)
        run_like_one_rank(FOUR, 4, four);
    run_and_kill(type->couples_samples ? TWO : ONE, type->couples_samples ? two : one);

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        assert_ok(path_remove(folders[i], &err));
}

START_TEST(ranks_and_kills_change_no_model)
{
    zoo_feed(_i);
    for (const struct option_variant *const *each = model_types; *each != NULL; each++) {
        const struct specimen *specimen = zoo_find((*each)->name);

        if (specimen->diet == (enum diet)_i)
            try_model((const struct model_type *)*each, specimen);
    }
}
END_TEST

void test_add_cases(TCase *cases)
{
    test_need_video();
    tcase_add_checked_fixture(cases, trial_set_up, NULL);
    tcase_add_loop_test(cases, ranks_and_kills_change_no_model, DIET_TEXT, DIET_CLIPS + 1);
}
