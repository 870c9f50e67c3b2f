#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "orchestrator/report/axis.h"
#include "orchestrator/report/curve_set.h"
#include "orchestrator/report/html.h"
#include "tests/support/test.h"

#define assert_prints(expected, ...)                                                               \
    do {                                                                                           \
        struct buffer out = {0};                                                                   \
        html_print(&out, __VA_ARGS__);                                                             \
        ck_assert_str_eq(buffer_text(&out), expected);                                             \
        buffer_free(&out);                                                                         \
    } while (0)

START_TEST(text_is_escaped_and_cut_between_characters)
{
    assert_prints("<b>&lt;&amp;&gt;&quot;&#39;%s</b>", "<b>%s</b>", "<&>\"'%s");
    assert_prints("é\\xff\\x1b\\xc3&lt;", "%s", "é\xff\x1b\xc3<");
    assert_prints("éé… &lt;&lt;&lt; 5%", "%.*s %.*s %d%%", 3, "éééé", 3, "<<<", 5);
}
END_TEST

START_TEST(numbers_are_short)
{
    assert_prints("0 0.01536 85.9 999", "%g %g %g %g", -0.0, 0.015362, 85.9, 999.0);
    assert_prints("4,618 -1,002 1,000,000", "%g %g %g", 4618.0, -1001.7, 1e6);
    assert_prints("41.23G 2e-5 1e300 – –", "%g %g %g %g %g", 41.234e9, 2e-5, 1e300, NAN, INFINITY);
}
END_TEST

START_TEST(a_million_steps_keep_their_extremes_and_their_mean)
{
    static struct curve curve;
    double sum = 0;

    for (int64_t step = 1; step <= 1000000; step++) {
        double value = step == 654321 ? 1e4 : step == 77 ? -3 : 1 / (double)step;

        curve_add(&curve, step, value);
        sum += value;
    }
    curve_add(&curve, 1000001, NAN);

    struct bin total = curve_total(&curve);

    ck_assert_int_eq(total.count, 1000000);
    ck_assert_int_eq(total.missing, 1);
    ck_assert_double_eq_tol(total.value, sum / 1e6, 1e-12);
    ck_assert_double_eq(curve.bins[654320 / curve.bin_steps].most, 1e4);
    ck_assert_double_eq(curve.bins[0].least, -3);
    ck_assert_double_nan(curve.last_value);
    ck_assert_int_ge(1000000 / curve.bin_steps, CURVE_BINS / 2);
}
END_TEST

START_TEST(a_file_gives_what_can_be_read_of_it)
{
    struct curve_set set = {0};
    struct pt_error err;

    test_write_text("m.jsonl", "{\"step\":5,\"loss\":4,\"batch\":\"0f\",\"skipped\":true}\n"
                               "{\"step\": 6, \"loss\": NaN, \"own\": -Infinity, \"lr\": 1}\n"
                               "not JSON\n"
                               "{}\n"
                               " \r\n"
                               "{\"step\":-1,\"loss\":100}\n"
                               "{\"lr\":3,\"loss\":null,\"step\":2}\n"
                               "{\"step\":9007199254740992,\"loss\":2}\n"
                               "{\"step\":8,\"loss\":100");
    assert_ok(curve_set_read(&set, "m.jsonl", &err));
    assert_ok(curve_set_read(&set, "gone.jsonl", &err));

    struct bin loss = curve_total(curve_set_find(&set, "loss"));

    ck_assert_int_eq(set.count, 3);
    ck_assert_int_eq(set.damaged_lines, 1);
    ck_assert(loss.count == 2 && loss.missing == 2 && loss.most == 4);
    ck_assert_double_eq(curve_set_find(&set, "lr")->last_value, 1);
    curve_set_free(&set);
}
END_TEST

START_TEST(a_last_line_needs_no_newline)
{
    struct curve_set set = {0};
    struct pt_error err;

    test_write_text("m.jsonl", "{\"step\":1,\"loss\":4}\n{\"step\":2,\"loss\":3}");
    assert_ok(curve_set_read(&set, "m.jsonl", &err));
    ck_assert_double_eq(curve_set_find(&set, "loss")->last_value, 3);
    curve_set_free(&set);
}
END_TEST

static void assert_readings_match(const struct readings *readings, const cJSON *object)
{
    const struct reading *reading = readings->list;
    const cJSON *member = NULL;

    cJSON_ArrayForEach(member, object) {
        if (!cJSON_IsNumber(member) && !cJSON_IsNull(member))
            continue;

        bool is_step = strcmp(member->string, "step") == 0;
        double value = is_step ? readings->step : reading->value;

        if (!is_step && strcmp(reading++->name, member->string) != 0)
            ck_abort_msg("'%s' is missing", member->string);
        if (cJSON_IsNull(member) ? !isnan(value) : value != member->valuedouble)
            ck_abort_msg("'%s' is %g", member->string, value);
    }
    if (reading != readings->list + readings->count)
        ck_abort_msg("there are too many");
}

START_TEST(readings_agree_with_the_strict_parser_on_mangled_lines)
{
    static const char sound[] = "{\"a\\u00e9\\\"\": -1.5e-3 ,\"in\":[{\"x\":1},\"]\\\\\"],"
                                "\"step\":12,\"t\":true,\"f\":false,\"n\":null,\"s\":\"}\"}\n";
    static const char spice[] = "{}[]\",:\\ -.e19tn";
    uint32_t state = 1;
    int compared = 0;

    for (int round = 0; round < 10000; round++) {
        char *line = strdup(sound);
        struct readings readings;
        struct pt_error err;

        /* The NUL that ends spice cuts the line. */
        for (int i = 0; i < round % 4; i++) {
            state = state * 1664525 + 1013904223;
            line[(state >> 8) % (sizeof sound - 1)] = spice[(state >> 24) % sizeof spice];
        }

        bool is_read = readings_parse(&readings, line);
        cJSON *object = json_parse(line, strlen(line), "line", &err);

        if (cJSON_IsObject(object)) {
            if (!is_read)
                ck_abort_msg("%s is refused", line);
            assert_readings_match(&readings, object);
            compared += round % 4 > 0;
        }
        cJSON_Delete(object);
        free(line);
    }
    ck_assert_int_gt(compared, 500);
}
END_TEST

static void assert_covers(struct axis axis, double least, double most)
{
    ck_assert_msg(axis.tick_count >= 2, "%g to %g has too few ticks", least, most);
    for (int i = 1; i < axis.tick_count; i++)
        ck_assert(axis_place(&axis, axis.ticks[i]) > axis_place(&axis, axis.ticks[i - 1]));

    if (axis.is_logarithmic) {
        least = log10(least);
        most = log10(most);
    }

    double slack = 1e-9 * (axis.high - axis.low);

    ck_assert(axis.low <= least + slack && axis.high >= most - slack);
}

START_TEST(axes_cover_any_range_with_distinct_ticks)
{
    static const double values[] = {-9e299, -2.5, 0,         5e-324, 1e-30,
                                    0.3,    1,    1 + 1e-12, 1.001,  9e299};

    for (size_t i = 0; i < COUNT_OF(values); i++) {
        for (size_t j = i; j < COUNT_OF(values); j++) {
            assert_covers(axis_linear(values[i], values[j]), values[i], values[j]);
            if (values[i] > 0 && values[j] >= 10 * values[i])
                assert_covers(axis_logarithmic(values[i], values[j]), values[i], values[j]);
        }
    }

    assert_covers(axis_of_steps(0, 0), 0, 0);
    assert_covers(axis_of_steps(7, 7), 7, 7);
    assert_covers(axis_of_steps(1e9, 1e9 + 3), 1e9, 1e9 + 3);
    ck_assert_double_eq(axis_of_steps(1, 495).ticks[1], 100);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, text_is_escaped_and_cut_between_characters);
    tcase_add_test(cases, numbers_are_short);
    tcase_add_test(cases, a_million_steps_keep_their_extremes_and_their_mean);
    tcase_add_test(cases, a_file_gives_what_can_be_read_of_it);
    tcase_add_test(cases, a_last_line_needs_no_newline);
    tcase_add_test(cases, readings_agree_with_the_strict_parser_on_mangled_lines);
    tcase_add_test(cases, axes_cover_any_range_with_distinct_ticks);
}
