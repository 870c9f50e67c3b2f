/* The kernels over flat arrays, on CUDA against the CPU: conversions and the optimizer's step. */
#include <float.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/support/test.h"
#include "tests/worker/engine/rounding.h"
#include "tests/worker/engine/trial.h"

static const int conversion_counts[] = {0, 1, 7, 8, 257, 4104, 9001};

/* For both 16-bit formats: ties, the ends of the range, and fp16's subnormal numbers. The CPU
 * takes those of fp32 for zero. */
static const float awkward[] = {
    1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-11F, 1 + 0x3p-11F, 65504,     65519,
    -65520,      FLT_MAX,     0x1p-24F,     0x1p-25F,     -0x3p-25F, 0x1p-14F,
    -1,          0,           INFINITY,     -INFINITY,    NAN,
};

static void *draw_numbers(struct trial *trial, const char *name, enum format format, int64_t count)
{
    float *values = calloc((size_t)count + 1, sizeof *values);
    uint64_t key = random_purpose(0, name);

    ck_assert_ptr_nonnull(values);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = random_derive(key, (uint64_t)i);
        float ordinary = (float)(int32_t)bits * 0x1p-29F;

        values[i] = bits >> 62 == 0 ? awkward[bits % COUNT_OF(awkward)] : ordinary;
    }

    void *numbers = trial_numbers(trial, name, format, values, count);

    free(values);
    return numbers;
}

static void convert(struct trial *trial, const void *shape)
{
    const struct conversion *wanted = shape;
    struct conversion conversion = *wanted;

    trial_describe(trial, "convert%s, %lld elements from %s to %s",
                   wanted->accumulate ? " and accumulate" : "", (long long)wanted->count,
                   number_format_name(wanted->in_format), number_format_name(wanted->out_format));

    conversion.in = draw_numbers(trial, "in", wanted->in_format, wanted->count);
    conversion.in_format = trial_storage(trial, wanted->in_format);
    conversion.out = draw_numbers(trial, "out", wanted->out_format, wanted->count);
    conversion.out_format = trial_storage(trial, wanted->out_format);
    trial->kernels->convert(trial->device, &conversion);
    trial_expect_exact(trial, conversion.out, 1);
}

/* The trial's own format plays no part: every device converts bf16. */
START_TEST(conversions_are_exact)
{
    struct conversion conversion = {.in_format = _i / FORMAT_COUNT,
                                    .out_format = _i % FORMAT_COUNT};

    for (size_t i = 0; i < 2 * COUNT_OF(conversion_counts); i++) {
        conversion.count = conversion_counts[i / 2];
        conversion.accumulate = i % 2 == 1;
        trial_compare(convert, &conversion, FORMAT_FP32);
    }
}
END_TEST

START_TEST(conversions_are_exact_at_a_real_size)
{
    struct conversion narrowing = {.count = 5000008, .out_format = _i};
    struct conversion widening = {.count = 5000008, .in_format = _i, .accumulate = true};

    if (!trial_has_real_gpu("conversions of a real size"))
        return;

    trial_compare(convert, &narrowing, FORMAT_FP32);
    trial_compare(convert, &widening, FORMAT_FP32);
}
END_TEST

enum {
    MOST_UPDATES = 19
};

struct step {
    int updates;
    int stretch; /* multiplies their lengths */
    float gradient_factor;
    bool guarded;
    float guard;
    float clip_norm;
};

/* One launch takes 8 updates, and moves whole packs if all lengths are multiples of 8. */
static const struct step steps[] = {
    {0, 1, 1, false, 0, 0},
    {1, 8, 1, false, 0, 0},
    {5, 1, 0.25F, true, 3, 0},
    {5, 1, 0.25F, true, 1600, 2},
    {5, 8, 0.25F, true, 1600, 11},
    {8, 8, 1, false, 0, 0},
    {9, 1, 1, true, 0, 0},
    {MOST_UPDATES, 8, 0.125F, true, FLT_MAX, 0},
    {5, 8, 0.25F, true, INFINITY, 0},
    {MOST_UPDATES, 1, 1, true, NAN, 0},
};

static const struct step large_step = {11, 4096, 0.25F, true, 3, 0};

static int64_t length_of(const struct step *step, int update)
{
    static const int lengths[] = {33, 513, 1, 0, 128, 2, 37};

    return (int64_t)lengths[(size_t)update % COUNT_OF(lengths)] * step->stretch;
}

/* The CPU has no 16-bit format, and so keeps no rounded copy. This is what one has to hold. */
static void copy_weights(struct trial *trial, const struct update *update)
{
    if (update->rounded != NULL)
        trial->kernels->copy(trial->device, update->rounded, update->weights,
                             format_bytes(FORMAT_FP32, update->count));
}

/* An update within the arrays of `all`. Each has a rate of its own, to show a mix-up. */
static struct update carve(const struct update *all, enum format format, int index, int64_t start)
{
    struct update update = {.weights = all->weights + start, .gradients = all->gradients + start};
    float rate = 0.05F * (float)(index + 2);

    if (all->rounded != NULL && index % 4 != 3)
        update.rounded = format_at(format, all->rounded, start);

    if (index % 3 == 0) {
        update.rule.method = UPDATE_ADAMW;
        update.rule.adamw = (struct adamw_rule){rate / 8, 0.9F, 0.99F, 1e-3F, 0.05F, 3.7F, 33.6F};
        update.moments[0] = all->moments[0] + start;
        update.moments[1] = all->moments[1] + start;
    } else {
        bool has_velocity = index % 3 == 1;

        update.rule.method = UPDATE_SGD;
        update.rule.sgd = (struct sgd_rule){rate, has_velocity ? 0.9F : 0, 0.05F};
        update.moments[0] = has_velocity ? all->moments[0] + start : NULL;
    }
    return update;
}

static void optimize(struct trial *trial, const void *shape)
{
    const int64_t gap = 8; /* after each update, and never to be touched */
    const struct step *step = shape;
    struct update updates[MOST_UPDATES];
    struct optimization optimization = {.updates = updates,
                                        .count = step->updates,
                                        .gradient_factor = step->gradient_factor,
                                        .format = trial->format,
                                        .clip_norm = step->clip_norm};
    struct update all = {0};

    for (int i = 0; i < step->updates; i++)
        all.count += length_of(step, i) + gap;
    trial_describe(trial, "optimize, %d updates in %lld elements, factor %g, %s %g", step->updates,
                   (long long)all.count, step->gradient_factor,
                   step->guarded ? "guard" : "no guard", step->guard);

    all.weights = trial_random(trial, "weights", all.count);
    if (trial->tested != FORMAT_FP32)
        all.rounded = trial_activations(trial, "rounded", all.count);
    all.gradients = trial_random(trial, "gradients", all.count);
    all.moments[0] = trial_random(trial, "first moments", all.count);
    all.moments[1] = trial_between(trial, "second moments", all.count, 0.001, 0.01);
    optimization.guard = step->guarded ? trial_floats(trial, "guard", &step->guard, 1) : NULL;

    for (int64_t i = 0, start = 0; i < step->updates; start += updates[i++].count + gap) {
        updates[i] = carve(&all, trial->format, (int)i, start);
        updates[i].count = length_of(step, (int)i);
    }
    trial->kernels->optimize(trial->device, &optimization);

    trial_expect_exact(trial, all.gradients, 1);
    if (!isfinite(step->guard))
        trial_expect_exact(trial, all.weights, 1);
    else if (trial->format == FORMAT_FP32)
        for (int i = 0; i < step->updates; i++)
            copy_weights(trial, &updates[i]);
}

START_TEST(optimizers_match)
{
    trial_compare(optimize, &steps[_i / FORMAT_COUNT], _i % FORMAT_COUNT);
}
END_TEST

START_TEST(optimizers_match_at_a_real_size)
{
    if (trial_has_real_gpu("an optimizer's step of a real size"))
        trial_compare(optimize, &large_step, _i);
}
END_TEST

void test_add_cases(TCase *cases)
{
    trial_require_cuda();
    tcase_add_loop_test(cases, conversions_are_exact, 0, FORMAT_COUNT * FORMAT_COUNT);
    tcase_add_loop_test(cases, conversions_are_exact_at_a_real_size, FORMAT_BF16, FORMAT_COUNT);
    tcase_add_loop_test(cases, optimizers_match, 0, COUNT_OF(steps) * FORMAT_COUNT);
    tcase_add_loop_test(cases, optimizers_match_at_a_real_size, 0, FORMAT_COUNT);
}
