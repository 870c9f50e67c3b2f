/* Schedules, against values worked out by hand and those of the original masked auto-encoder. */
#include "worker/train/schedule.h"

#include "base/memory.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"

/* Ugenteraan/Masked-AutoEncoder-PyTorch's rates, in cycles of a few steps. */
#define PEAK_RATE 1e-4
#define RESTARTS                                                                                   \
    "{'type': 'warm_restarts', 'warmup_steps': 2, 'warmup_from': 0.005, 'floor': 0.01, "           \
    "'weight_decay_floor': 0.01, 'later_peak': 0.8, "

static struct pt_error err;

/* Takes ' for ". Returns whether the options were accepted. */
static bool try_schedule(const char *options, int64_t steps, int64_t epoch_steps,
                         struct schedule *schedule)
{
    static const struct option option = {
        .type = OPTION_VARIANT, .variants = schedule_types, .fields = schedule_options};
    cJSON *written = parse_quoted_json(options);
    cJSON *resolved = options_resolve(&option, written, "schedule", &err);
    bool is_accepted =
        resolved != NULL && schedule_check(options_choice(schedule_types, resolved), &err) == 0;

    if (is_accepted)
        *schedule = schedule_from(options_choice(schedule_types, resolved), steps, epoch_steps);
    cJSON_Delete(resolved);
    cJSON_Delete(written);
    return is_accepted;
}

static struct schedule make_schedule(const char *options, int64_t steps, int64_t epoch_steps)
{
    struct schedule schedule = {0};

    ck_assert_msg(try_schedule(options, steps, epoch_steps, &schedule), "%s", err.text);
    return schedule;
}

/* Six steps, in epochs of four. */
static const struct {
    const char *options;
    double rates[6];
} curves[] = {
    {"{'type': 'cosine', 'warmup_steps': 2}", {0, 0.5, 1, 0.8536, 0.5, 0.1464}},
    {"{'type': 'cosine', 'warmup_epochs': 0.5, 'floor': 0.2}", {0, 0.5, 1, 0.8828, 0.6, 0.3172}},
    {"{'type': 'linear', 'warmup_steps': 2}", {0, 0.5, 1, 0.75, 0.5, 0.25}},
    {"{'type': 'linear', 'floor': 0.4}", {1, 0.9, 0.8, 0.7, 0.6, 0.5}},
    {"{'type': 'constant'}", {1, 1, 1, 1, 1, 1}},
    {"{'type': 'constant', 'warmup_epochs': 1, 'warmup_from': 0.2}", {0.2, 0.4, 0.6, 0.8, 1, 1}},
    {"{'type': 'linear', 'warmup_steps': 10}", {0, 0.1, 0.2, 0.3, 0.4, 0.5}},
    {"{'type': 'warm_restarts', 'period_epochs': 0.75}", {1, 0.75, 0.25, 0, 0.75, 0.25}},
    {"{'type': 'warm_restarts', 'period_epochs': 0.5, 'change_epoch': 0.5, 'later_peak': 0.5}",
     {1, 0.5, 0, 0.25, 0, 0.25}},
};

START_TEST(the_rate_follows_its_curve_and_the_decay_stays)
{
    struct schedule schedule = make_schedule(curves[_i].options, 6, 4);

    for (int step = 1; step <= 6; step++) {
        ck_assert_double_eq_tol(schedule_at(&schedule, step).rate, curves[_i].rates[step - 1],
                                1e-4);
        ck_assert_double_eq(schedule_at(&schedule, step).weight_decay, 1);
    }
}
END_TEST

/* The rates up to step 9 are the original's. It then changes its period in the middle of a cycle,
 * so the later ones follow from its formula, for a cycle that starts after step 10. */
static const struct {
    int64_t after_step;
    double rate;
    double weight_decay; /* of a peak of 1e-2 */
} restarts[] = {
    {0, 5e-7, 1e-2},
    {1, 5.025e-5, 1e-2},
    {2, 1e-4, 1e-2},
    {5, 1.54982e-5, 1.54982e-3},
    {6, 1e-6, 1e-4},
    {7, 8.55018e-5, 8.55018e-3},
    {9, 1.54982e-5, 1.54982e-3},
    {10, 1e-6, 1e-4},
    {11, 7.69932e-5, 9.62320e-3},
    {14, 4.05e-5, 5.05e-3},
    {18, 1e-6, 1e-4},
    {22, 4.05e-5, 5.05e-3},
    {8000000014, 4.05e-5, 5.05e-3},
};

/* The same steps, in epochs of one and of two. */
static const char *const restart_options[] = {
    [1] = RESTARTS "'period_epochs': 4, 'later_period_epochs': 8, 'change_epoch': 8}",
    [2] = RESTARTS "'period_epochs': 2, 'later_period_epochs': 4, 'change_epoch': 5}",
};

START_TEST(warm_restarts_change_between_cycles_and_keep_the_decay_in_phase)
{
    struct schedule schedule = make_schedule(restart_options[_i], 30, _i);

    for (size_t i = 0; i < COUNT_OF(restarts); i++) {
        struct schedule_factors factors = schedule_at(&schedule, restarts[i].after_step + 1);

        ck_assert_double_eq_tol(factors.rate * PEAK_RATE / restarts[i].rate, 1, 1e-5);
        ck_assert_double_eq_tol(factors.weight_decay * 1e-2 / restarts[i].weight_decay, 1, 1e-5);
    }
}
END_TEST

START_TEST(weight_decay_and_beta2_move_apart_from_the_rate)
{
    static const double decays[] = {1, 1.2929, 2, 2.7071};
    static const double pulls[] = {1, 0.5, 0, 0};
    struct schedule schedule = make_schedule("{'type': 'linear', 'warmup_steps': 2, "
                                             "'final_weight_decay': 3, 'beta2_from': 0.5, "
                                             "'beta2_steps': 2}",
                                             4, 4);
    struct schedule whole_run = make_schedule("{'type': 'constant', 'beta2_from': 0}", 4, 4);
    struct schedule plain = make_schedule("{'type': 'constant'}", 4, 4);

    for (int step = 1; step <= 4; step++) {
        struct schedule_factors factors = schedule_at(&schedule, step);

        ck_assert_double_eq_tol(factors.weight_decay, decays[step - 1], 1e-4);
        ck_assert_double_eq(factors.beta2_pull, pulls[step - 1]);
        ck_assert_double_eq(factors.beta2_from, 0.5);
        ck_assert_double_eq(schedule_at(&whole_run, step).beta2_pull, 1.25 - 0.25 * step);
        ck_assert_double_eq(schedule_at(&plain, step).beta2_pull, 0);
    }
}
END_TEST

static const char *const mistakes[][2] = {
    {"{'type': 'cosine', 'beta2_steps': 5}", "give beta2_from"},
    {"{'type': 'cosine', 'warmup_steps': 1, 'warmup_epochs': 1}", "set one of them to 0"},
    {"{'type': 'constant', 'floor': 0.5}", "schedule.floor"},
    {"{'type': 'warm_restarts'}", "period_epochs"},
    {"{'type': 'warm_restarts', 'period_epochs': 1, 'later_peak': 0.5}", "give change_epoch"},
    {"{'type': 'warm_restarts', 'period_epochs': 1, 'later_period_epochs': 2}", "change_epoch"},
    {"{'type': 'warm_restarts', 'period_epochs': 1, 'change_epoch': 1, 'later_peak': 0.1, "
     "'floor': 0.2}",
     "below the floor"},
};

START_TEST(options_that_contradict_each_other_are_refused)
{
    struct schedule schedule;

    ck_assert(!try_schedule(mistakes[_i][0], 1, 1, &schedule));
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, mistakes[_i][1]);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, the_rate_follows_its_curve_and_the_decay_stays, 0, COUNT_OF(curves));
    tcase_add_loop_test(cases, warm_restarts_change_between_cycles_and_keep_the_decay_in_phase, 1,
                        COUNT_OF(restart_options));
    tcase_add_test(cases, weight_decay_and_beta2_move_apart_from_the_rate);
    tcase_add_loop_test(cases, options_that_contradict_each_other_are_refused, 0,
                        COUNT_OF(mistakes));
}
