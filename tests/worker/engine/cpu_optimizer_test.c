/* The CPU's optimizer step against the formulas of SGD and AdamW, in double precision. */
#include "base/memory.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "tests/worker/engine/cpu_fixture.h"

#define GRADIENT_FACTOR 0.25F

/* Several updates share a task, and several tasks an update. */
static const struct update shapes[] = {
    {5, .rule = {UPDATE_ADAMW, .adamw = {0.5F, 0.9F, 0.99F, 1e-3F, 0.1F, 3, 7}}},
    {0, .rule = {UPDATE_SGD, .sgd = {1, 0.5F, 0}}},
    {20011, .rule = {UPDATE_SGD, .sgd = {0.5F, 0.75F, 0.125F}}},
    {1, .rule = {UPDATE_SGD, .sgd = {0.25F, 0, 0}}},
    {9001, .rule = {UPDATE_SGD, .sgd = {0.125F, 0, 0.5F}}},
    {17003, .rule = {UPDATE_ADAMW, .adamw = {0.25F, 0.8F, 0.95F, 1e-8F, 0, 2, 5}}},
};

static int moment_count(const struct update *update)
{
    if (update->rule.method == UPDATE_ADAMW)
        return 2;
    return update->rule.sgd.momentum > 0 ? 1 : 0;
}

static struct update random_update(struct update update)
{
    update.weights = random_array(update.count);
    update.gradients = random_array(update.count);
    for (int i = 0; i < moment_count(&update); i++)
        update.moments[i] = random_array(update.count);

    for (int64_t i = 0; i < update.count && update.moments[1] != NULL; i++)
        update.moments[1][i] = 1 + fabsf(update.moments[1][i]);
    return update;
}

static struct update copied_update(struct update update)
{
    update.weights = copied_array(update.weights, update.count);
    update.gradients = copied_array(update.gradients, update.count);
    for (int i = 0; i < moment_count(&update); i++)
        update.moments[i] = copied_array(update.moments[i], update.count);
    return update;
}

static void work_out_sgd(const struct update *update, int64_t i, double gradient)
{
    struct sgd_rule rule = update->rule.sgd;
    double velocity = gradient + (double)rule.decay * update->weights[i];

    if (update->moments[0] != NULL) {
        velocity += (double)rule.momentum * update->moments[0][i];
        update->moments[0][i] = (float)velocity;
    }
    update->weights[i] = (float)(update->weights[i] - rule.rate * velocity);
}

static void work_out_adamw(const struct update *update, int64_t i, double gradient)
{
    struct adamw_rule rule = update->rule.adamw;
    double first = gradient + rule.beta1 * (update->moments[0][i] - gradient);
    double second =
        gradient * gradient + rule.beta2 * (update->moments[1][i] - gradient * gradient);
    double decayed = update->weights[i] * (1.0 - rule.rate * rule.decay);
    double direction =
        first * rule.first_correction / (sqrt(second * rule.second_correction) + rule.epsilon);

    update->moments[0][i] = (float)first;
    update->moments[1][i] = (float)second;
    update->weights[i] = (float)(decayed - rule.rate * direction);
}

static void work_out_step(const struct update *update, bool taken, double clipping)
{
    for (int64_t i = 0; i < update->count; i++) {
        double gradient = (double)update->gradients[i] * GRADIENT_FACTOR * clipping;

        if (taken && update->rule.method == UPDATE_ADAMW)
            work_out_adamw(update, i, gradient);
        else if (taken)
            work_out_sgd(update, i, gradient);
        update->gradients[i] = 0;
    }
}

static void assert_update_close(const struct update *actual, const struct update *expected)
{
    assert_close("weights", actual->weights, expected->weights, expected->count);
    assert_close("gradients", actual->gradients, expected->gradients, expected->count);
    for (int i = 0; i < moment_count(expected); i++)
        assert_close("moments", actual->moments[i], expected->moments[i], expected->count);
}

static const struct guard_case {
    const float *guard;
    bool taken;
    float clip_norm;
    double clipping;
} guards[] = {
    {NULL, true, 0, 1},
    {&(const float){3e38F}, true, 0, 1},
    {&(const float){1600}, true, 11, 1}, /* a norm of 10, after the factor */
    {&(const float){1600}, true, 2, 0.2},
    {&(const float){INFINITY}, false, 2, 1},
    {&(const float){NAN}, false, 0, 1},
};

START_TEST(each_update_follows_its_rule_unless_the_guard_is_not_finite)
{
    struct guard_case guard = guards[_i / KERNEL_SETS];
    struct device *device = open_set(_i);
    struct update updates[COUNT_OF(shapes)];
    struct update expected[COUNT_OF(shapes)];
    struct optimization optimization = {updates,     COUNT_OF(shapes), GRADIENT_FACTOR,
                                        guard.guard, FORMAT_FP32,      guard.clip_norm};

    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        updates[i] = random_update(shapes[i]);
        expected[i] = copied_update(updates[i]);
        work_out_step(&expected[i], guard.taken, guard.clipping);
    }

    device->kernels->optimize(device, &optimization);
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        assert_update_close(&updates[i], &expected[i]);
    close_set(device);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, each_update_follows_its_rule_unless_the_guard_is_not_finite, 0,
                        KERNEL_SETS * COUNT_OF(guards));
}
