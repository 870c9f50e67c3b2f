/* xc with its encoder divided or frozen. A sum of two terms has no order, so on two ranks ZeRO may
 * not change a bit, in any precision. */
#include <stdlib.h>

#include "base/memory.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/device.h"
#include "tests/support/test.h"

#define STATE_LINE "peak model and optimizer state: "

/* On the host module, kernels lag in the order "forward", and collectives in "reverse". */
static const struct {
    const char *zero;
    const char *precision; /* on a GPU */
    const char *order;
    double most_state; /* as a share of that without ZeRO */
} stages[] = {
    {"train.parallel.zero=1", "train.precision=bf16", "reverse", 0.8},
    {"train.parallel.zero=3", "train.precision=fp16", "forward", 0.7},
    {"train.parallel.zero=3", "train.precision=bf16", "reverse", 0.7},
};

static double read_state_bytes(const char *folder)
{
    char *log = test_read_file(in_run(folder, "logs/train/attempt-1/rank-0.log"), NULL);

    assert_contains(log, STATE_LINE);

    double bytes = strtod(strstr(log, STATE_LINE) + strlen(STATE_LINE), NULL);

    free(log);
    return bytes;
}

/* The first steps in fp16 overflow. */
START_TEST(zero_changes_no_bit_on_two_ranks)
{
    const char *const *plain =
        ARGUMENTS("--ranks", "2", "--until", "train", "--set", "train.validation.split=tst",
                  "--set", test_on_cuda() ? stages[_i].precision : "train.precision=fp32");

    setenv("PTFLOW_HOST_ORDER", stages[_i].order, 1);

    struct program undivided = start_tiny("plain", plain);
    struct program divided =
        submit_tiny("zero", join_arguments(plain, ARGUMENTS("--set", stages[_i].zero)).items);

    program_wait(&undivided);
    assert_ran(undivided, "plain", "vocab tokenize labels train");
    assert_ran(divided, "zero", "vocab tokenize labels train");

    assert_same_steps("plain", "zero", 5, 0);
    assert_same_files("plain", "zero", "train/model");
    assert_same_files("plain", "zero", "train/validation.jsonl");
    ck_assert_double_lt(read_state_bytes("zero") / read_state_bytes("plain"),
                        stages[_i].most_state);
}
END_TEST

static const struct {
    const char *frozen;
    const char *still;
    double most_flops; /* as a share of those with a rate of 0 */
} groups[] = {
    {"train.optimizer.encoder={\"type\": \"frozen\"}", "train.optimizer.encoder.lr=0", 0.4},
    {"train.optimizer.classifier={\"type\": \"frozen\"}", "train.optimizer.classifier.lr=0", 1.001},
};

static double count_flops(const char *folder)
{
    return read_figure(folder, 1, "flops_per_s") / read_figure(folder, 1, "samples_per_s");
}

START_TEST(a_frozen_group_is_as_one_with_a_rate_of_0_and_costs_less)
{
    assert_ran(submit_tiny("still", ARGUMENTS("--set", groups[_i].still)), "still", ALL_STAGES);
    assert_ran(submit_tiny("frozen", ARGUMENTS("--set", groups[_i].frozen)), "frozen", ALL_STAGES);

    assert_same_steps("still", "frozen", 5, 0);
    assert_same_files("still", "frozen", "train/model");
    ck_assert_double_gt(read_figure("frozen", 3, "lr"), 0);
    ck_assert_double_lt(read_state_bytes("frozen"), read_state_bytes("still"));
    ck_assert_double_lt(count_flops("frozen") / count_flops("still"), groups[_i].most_flops);
}
END_TEST

/* On the CPU, the last row of the stages would only repeat the one before. */
void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, write_tiny_data, NULL);
    tcase_add_loop_test(cases, zero_changes_no_bit_on_two_ranks, 0,
                        COUNT_OF(stages) - !test_on_cuda());
    if (!test_on_cuda())
        tcase_add_loop_test(cases, a_frozen_group_is_as_one_with_a_rate_of_0_and_costs_less, 0,
                            COUNT_OF(groups));
}
