/* The shipped recipes for swin, on a few small fields and for a few steps. */
#include <stdlib.h>
#include <string.h>

#include "image/decode.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/test.h"

#define RECIPE (PTFLOW_SOURCE_DIR "/recipes/swin.json")
#define NOISE_RECIPE (PTFLOW_SOURCE_DIR "/recipes/swin_noise.json")
#define STEPS 4

static struct pt_error err;

static void run(const char *recipe, const char *folder, const char *const *arguments,
                const char *stages)
{
    const char *const *threads =
        ARGUMENTS("--set", "train.threads=1", "--set", "evaluate.threads=1");
    struct program submit = start_recipe(recipe, folder, join_arguments(threads, arguments).items);

    program_wait(&submit);
    assert_ran(submit, folder, stages);
}

/* A grid of 4 x 6 tokens, in two windows. */
static void forecast(const char *folder, const char *const *arguments)
{
    const char *model =
        "train.model={\"type\": \"swin\", \"encoder\": {\"layers\": 4, \"width\": 16}, "
        "\"patch_size\": 2, \"window_height\": 4, \"window_width\": 3, \"target_lead\": 1}";
    const char *const *tiny = ARGUMENTS(
        "--set", "shapes.count=40", "--set", "shapes.height=8", "--set", "shapes.width=12", "--set",
        model, "--set", "train.steps=4", "--set", "train.batch_size=5", "--set",
        "train.schedule.warmup_steps=0", "--set", "train.optimizer.default.lr=0.02");

    run(RECIPE, folder, join_arguments(tiny, arguments).items, "shapes images train evaluate");
}

static struct image read_picture(const char *folder)
{
    struct image picture = {0};
    size_t size = 0;
    char *file = test_read_file(in_run(folder, "train/pictures/step-4.png"), &size);

    assert_ok(image_decode(file, size, NULL, &picture, &err));
    free(file);
    return picture;
}

static void assert_same_picture(const char *first, const char *second)
{
    struct image expected = read_picture(first);
    struct image actual = read_picture(second);

    ck_assert_int_eq(image_values(&actual), image_values(&expected));
    for (int64_t i = 0; i < image_values(&expected); i++)
        if (abs(actual.bytes[i] - expected.bytes[i]) > 1)
            ck_abort_msg("the pictures differ at value %lld", (long long)i);

    image_free(&expected);
    image_free(&actual);
}

START_TEST(a_sequence_group_with_more_ranks_than_windows_forecasts_as_one_rank_does)
{
    forecast("one", ARGUMENTS("--ranks", "1"));
    forecast("three", ARGUMENTS("--ranks", "3", "--set", "train.parallel.sequence=3", "--set",
                                "evaluate.parallel.sequence=3"));

    /* The last of the four fields is only a target. */
    ck_assert_double_eq(read_metric("one", "samples"), 3);
    ck_assert_double_eq(read_metric("three", "samples"), 3);

    assert_same_steps("one", "three", STEPS, 1e-4);
    ck_assert_double_eq_tol(read_metric("three", "loss"), read_metric("one", "loss"), 1e-4);
    ck_assert_double_eq_tol(read_metric("three", "l1"), read_metric("one", "l1"), 1e-4);
    assert_same_picture("one", "three");
}
END_TEST

START_TEST(a_saved_model_that_does_not_fit_gets_no_advice_about_text)
{
    forecast("one", ARGUMENTS("--ranks", "1"));

    struct program submit = start_recipe(
        RECIPE, "other",
        ARGUMENTS("--set", "shapes.count=40", "--set", "train.init_from=one/run", "--ranks", "1"));

    program_wait(&submit);
    assert_exit(submit, 2);
    assert_contains(submit.log, "the saved model does not fit");
    ck_assert_ptr_null(strstr(submit.log, "tokenize"));
    program_free(&submit);
}
END_TEST

/* Blocks start as the identity, so the head gets vectors of variance 1 and gives a variance of 1/3.
 * The error is then nearly normal, with variance 4/3 and a mean size of sqrt(8 / (3 pi)). */
START_TEST(noise_gives_the_loss_that_the_first_weights_imply_and_counts_its_flops)
{
    const double layers = 2;
    const double width = 64;
    const double tokens = 4 * 8 * 8;
    const double patch_values = 64;

    run(NOISE_RECIPE, "noise",
        ARGUMENTS("--set", "noise.height=64", "--set", "noise.width=64", "--set", "noise.count=20",
                  "--set", "train.model.patch_size=8", "--set", "train.steps=1", "--set",
                  "train.model.encoder={\"layers\": 2, \"width\": 64}"),
        "noise train evaluate");
    ck_assert_double_eq_tol(read_figure("noise", 1, "loss"), 4.0 / 3, 0.05);
    ck_assert_double_eq_tol(read_figure("noise", 1, "l1"), 0.921, 0.02);

    /* One window covers the 64 tokens. Patches need no gradient, which saves a third of their
     * embedding's work. */
    double weights = layers * (12 * width * width + 2 * 64 * width) + 2 * patch_values * width;
    double flops = tokens * (6 * weights - 2 * patch_values * width);
    double counted = read_figure("noise", 1, "flops_per_s") * read_figure("noise", 1, "step_s");

    ck_assert_double_eq_tol(counted / flops, 1, 0.002);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_sequence_group_with_more_ranks_than_windows_forecasts_as_one_rank_does);
    tcase_add_test(cases, a_saved_model_that_does_not_fit_gets_no_advice_about_text);
    tcase_add_test(cases, noise_gives_the_loss_that_the_first_weights_imply_and_counts_its_flops);
}
