/* train.clip_norm, seen in the weights: a step of plain SGD at rate 1 is the gradient itself. */
#include <math.h>
#include <stdlib.h>

#include "ckpt/safetensors.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/device.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"

#define CLIP_NORM 0.5

static struct pt_error err;

/* Returns the encoder's weights. All steps are one run's, so that the data is prepared once. */
static struct safetensors *take_step(const char *stages, const char *const *arguments)
{
    const char *const *step =
        ARGUMENTS("--until", "train", "--set", "train.steps=1", "--set",
                  "train.schedule.warmup_steps=0", "--set", "train.precision=fp32", "--set",
                  "train.optimizer.encoder={\"type\": \"sgd\", \"lr\": 1, \"momentum\": 0}",
                  "--set", "train.clip_norm=0.5");

    assert_ran(submit_tiny("a", join_arguments(step, arguments).items), "a", stages);

    struct safetensors *weights =
        safetensors_open(in_run("a", "train/model/encoder/model.safetensors"), &err);

    assert_made(weights);
    return weights;
}

static float *read_values(const struct safetensors *file, const struct safetensors_entry *entry)
{
    struct span all = {0, shape_elements(&entry->shape)};
    float *values = test_random_floats(0, all.count, 0);

    assert_ok(safetensors_read(file, entry->name, &entry->shape, all, values, &err));
    return values;
}

static double distance(const struct safetensors *first, const struct safetensors *second)
{
    double squares = 0;

    for (size_t i = 0; i < safetensors_count(first); i++) {
        const struct safetensors_entry *entry = safetensors_at(first, i);
        float *from = read_values(first, entry);
        float *to = read_values(second, entry);

        for (int64_t j = 0; j < shape_elements(&entry->shape); j++)
            squares += pow((double)to[j] - from[j], 2);
        free(to);
        free(from);
    }
    return sqrt(squares);
}

/* On a GPU the two ranks scale their loss too, which the limit must not notice. */
START_TEST(a_step_is_as_long_as_the_limit_on_any_number_of_ranks)
{
    const char *precision = test_on_cuda() ? "train.precision=fp16" : "train.precision=fp32";
    double tolerance = test_on_cuda() ? 1e-2 : 1e-4;

    write_tiny_data();

    struct safetensors *start =
        take_step("vocab tokenize labels train",
                  ARGUMENTS("--device", "cpu", "--set", "train.optimizer.encoder.lr=0"));
    struct safetensors *one = take_step("train", ARGUMENTS("--device", "cpu"));
    double norm = read_figure("a", 1, "gradient_norm");
    struct safetensors *two = take_step("train", ARGUMENTS("--ranks", "2", "--set", precision,
                                                           "--set", "train.loss_scale.initial=16"));

    ck_assert_int_eq(count_ranks("a", "train", 3), 2);
    ck_assert_double_gt(norm, 2 * CLIP_NORM);
    ck_assert_double_eq_tol(distance(start, one) / CLIP_NORM, 1, 1e-4);
    ck_assert_double_eq_tol(distance(start, two) / CLIP_NORM, 1, 1e-4);
    ck_assert_double_lt(distance(one, two) / CLIP_NORM, tolerance);

    safetensors_close(two);
    safetensors_close(one);
    safetensors_close(start);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_step_is_as_long_as_the_limit_on_any_number_of_ranks);
}
