/* A whole pass on CUDA in each format, against the CPU's in fp32. The kernels have suites of their
 * own; this one is for the operations, which must give each kernel the right format and sizes. */
#include <stdio.h>

#include "tests/support/test.h"
#include "tests/worker/engine/cpu_fixture.h"
#include "tests/worker/engine/rounding.h"
#include "tests/worker/engine/small_model.h"
#include "tests/worker/engine/trial.h"

#define LOSS_SCALE 64

/* A gradient has some fifty roundings behind it, and their errors add up like a random walk. */
#define ALLOWED_ROUNDOFFS 16

static void assert_near(const float *actual, const float *expected, int count, enum format format)
{
    ck_assert_double_le(number_distance(actual, expected, count),
                        ALLOWED_ROUNDOFFS * number_roundoff(format) + 1e-4);
}

/* Returns false if the device lacks the format. */
static bool run_on(struct device *device, enum format format, bool recomputes,
                   struct small_pass *pass)
{
    struct small_model model;

    if (!device->has_format[format]) {
        printf("left out: %s has no %s\n", device->name, number_format_name(format));
        device->kernels->close(device);
        return false;
    }

    small_model_open(&model, device, format);
    model.graph.loss_scale = LOSS_SCALE;
    model.graph.recomputes = recomputes;
    small_model_run(&model, pass);
    small_model_close(&model);
    return true;
}

START_TEST(a_pass_follows_the_cpu_s_and_recomputation_changes_no_bit)
{
    static struct small_pass expected;
    static struct small_pass plain;
    static struct small_pass recomputed;

    if (!run_on(trial_open_cuda(), _i, false, &plain))
        return;
    run_on(trial_open_cuda(), _i, true, &recomputed);
    run_on(open_set(KERNEL_SETS - 1), FORMAT_FP32, false, &expected);

    assert_near(plain.out, expected.out, SMALL_OUTPUTS, _i);
    for (int i = 0; i < SMALL_PARAMETERS; i++)
        assert_near(plain.gradients[i], expected.gradients[i], SMALL_MOST_ELEMENTS, _i);

    ck_assert_int_gt(recomputed.block_calls, plain.block_calls);
    ck_assert_mem_eq(recomputed.out, plain.out, sizeof plain.out);
    ck_assert_mem_eq(recomputed.gradients, plain.gradients, sizeof plain.gradients);
}
END_TEST

void test_add_cases(TCase *cases)
{
    trial_require_cuda();
    tcase_add_loop_test(cases, a_pass_follows_the_cpu_s_and_recomputation_changes_no_bit, 0,
                        FORMAT_COUNT);
}
