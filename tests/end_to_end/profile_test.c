/* The profile option, and the share of time that goes to waiting for data. */
#include <fnmatch.h>
#include <math.h>

#include "tests/end_to_end/runs.h"
#include "tests/support/test.h"

#define STEPS 5
#define TRAINING "vocab tokenize labels train"

static struct pt_error err;

static cJSON *load(const char *folder, const char *path)
{
    cJSON *document = json_load(in_run(folder, path), &err);

    assert_made(document);
    return document;
}

static double number(const cJSON *object, const char *key)
{
    double value = 0;

    assert_ok(json_get_number(object, key, &value, &err));
    return value;
}

static double sum_operations(const cJSON *rank, const char *key)
{
    const cJSON *operation = NULL;
    double sum = 0;

    cJSON_ArrayForEach(operation, json_member(rank, "operations"))
        sum += number(operation, key);
    return sum;
}

/* The kernels' FLOPs are counted from their arguments, and the useful ones by the operations. */
static void check_totals(void)
{
    cJSON *totals = load("on", "train/profile.json");
    const cJSON *rank = NULL;
    double flops = 0;

    ck_assert_double_eq(number(totals, "first_step"), 2);
    ck_assert_double_eq(number(totals, "steps"), STEPS - 1);
    ck_assert_int_eq(cJSON_GetArraySize(json_member(totals, "ranks")), 2);

    cJSON_ArrayForEach(rank, json_member(totals, "ranks")) {
        const cJSON *operations = json_member(rank, "operations");

        ck_assert_double_eq_tol(sum_operations(rank, "seconds"), number(rank, "step_s"), 1e-9);
        ck_assert_double_ge(number(json_member(operations, "other"), "seconds"), 0);
        ck_assert_double_eq(number(json_member(operations, "data_wait"), "calls"), 1);
        ck_assert_double_eq(number(json_member(operations, "optimize"), "calls"), 1);
        ck_assert_double_gt(number(json_member(operations, "checkpoint"), "calls"), 0);
        ck_assert_double_gt(number(json_member(operations, "all_reduce"), "bytes"), 0);
        flops += sum_operations(rank, "flops");
    }

    ck_assert_double_eq_tol(flops / number(totals, "useful_flops"), 1, 1e-6);
    cJSON_Delete(totals);
}

static void check_trace(void)
{
    cJSON *trace = load("on", "train/trace.json");
    const cJSON *event = NULL;
    const cJSON *step = NULL;
    int steps = 0;

    cJSON_ArrayForEach(event, json_member(trace, "traceEvents")) {
        if (strcmp(json_get_string(event, "ph", &err), "M") == 0)
            continue;

        if (strcmp(json_get_string(event, "name", &err), "step") == 0) {
            step = event;
            ck_assert_int_eq(number(step, "pid"), steps / STEPS + 1);
            ck_assert_int_eq(number(json_member(step, "args"), "step"), steps % STEPS + 1);
            steps++;
        }
        ck_assert_double_ge(number(event, "ts"), number(step, "ts"));
        ck_assert_double_le(number(event, "ts") + number(event, "dur"),
                            number(step, "ts") + number(step, "dur"));
    }

    ck_assert_int_eq(steps, 2 * (int64_t)STEPS);
    cJSON_Delete(trace);
}

static void check_waits(void)
{
    cJSON *summary = load("off", "train/metrics.json");
    double waited_s = 0;
    double steps_s = 0;

    for (int step = 1; step <= STEPS; step++) {
        double wait_s = read_figure("off", step, "data_wait_s");
        double step_s = read_figure("off", step, "step_s");

        ck_assert_double_eq_tol(read_figure("off", step, "data_wait_share"),
                                fmin(wait_s / step_s, 1), 1e-4 + 1e-6 / step_s);
        waited_s += wait_s;
        steps_s += step_s;
    }

    ck_assert_double_gt(waited_s, 0);
    ck_assert_double_eq(number(summary, "steps"), STEPS);
    ck_assert_double_eq_tol(number(summary, "data_wait_percent"), 100 * waited_s / steps_s, 1e-3);
    cJSON_Delete(summary);
}

START_TEST(a_profile_accounts_for_the_step_and_changes_no_bit)
{
    const char *const *plain = ARGUMENTS("--ranks", "2", "--until", "train");
    struct arguments profiled = join_arguments(plain, ARGUMENTS("--set", "train.profile=true"));
    struct program off = start_tiny("off", plain);
    struct program on = submit_tiny("on", profiled.items);

    program_wait(&off);
    assert_contains(on.log, "train: classifier_train ");
    assert_contains(off.out, "data_wait_percent");
    assert_ran(off, "off", TRAINING);
    assert_ran(on, "on", TRAINING);

    assert_same_steps("off", "on", STEPS, 0);
    assert_same_files("off", "on", "train/model");
    ck_assert_int_eq(fnmatch("checkpoints events.*.ptflow metrics.json metrics.jsonl model",
                             test_list_folder(in_run("off", "train")), 0),
                     0);
    check_totals();
    check_trace();
    check_waits();

    struct program again = submit_tiny("off", profiled.items);

    assert_contains(again.log, "train is cached, so no step was profiled. --force train");
    assert_ran(again, "off", "");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, write_tiny_data, NULL);
    tcase_add_test(cases, a_profile_accounts_for_the_step_and_changes_no_bit);
}
