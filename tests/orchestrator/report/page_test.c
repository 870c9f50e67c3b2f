#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "image/encode.h"
#include "tests/orchestrator/report/pages.h"
#include "tests/support/test.h"

#define TWO_STEPS "{\"step\":1,\"loss\":2}\n{\"step\":100,\"loss\":1}\n"

static void write_in(const char *run, const char *stage, const char *name, const char *format, ...)
    PT_PRINTF(4, 5);

static void write_in(const char *run, const char *stage, const char *name, const char *format, ...)
{
    char path[PATH_MAX];
    struct buffer text = {0};
    struct pt_error err;
    va_list arguments;

    va_start(arguments, format);
    buffer_print_list(&text, format, arguments);
    va_end(arguments);

    assert_ok(path_format(path, &err, "%s/%s/%s", run, stage, name));
    test_write_text(path, buffer_text(&text));
    buffer_free(&text);
}

static void log_resume(const char *stage, int64_t step, int64_t discarded)
{
    log_report(stage,
               (struct report){.kind = REPORT_RESUMED, .step = step, .discarded = discarded});
}

/* Has the text in every place that a user has a say in. */
static void make_up_run(const char *text)
{
    struct buffer quoted = {0};
    char stage[64];

    /* The log holds only UTF-8. */
    snprintf(stage, sizeof stage, "%.*s", (int)strcspn(text, "\xff"), text);
    json_print_string(&quoted, stage);

    const char *q = quoted.data;

    log_submit(text, 2);
    log_plan(stage, (struct stage_facts){.verdict = PLAN_RUN, .max_restarts = 1});
    log_plan("last", (struct stage_facts){.verdict = PLAN_RUN, .needs = {1, {0}}});
    log_start(stage, 1, 1);
    log_end(stage, REPORT_FAILED, text);
    log_start(stage, 2, 1);
    log_end(stage, REPORT_DONE, "");
    log_start("last", 1, 1);
    log_end("last", REPORT_FAILED, text);

    write_in(text, "logs/last/attempt-1", "rank-0.log", "%s\n", text);
    write_in(text, ".", "recipe.json", "{\"stages\":{%s:{\"type\":%s,%s:[%s]}}}", q, q, q, q);
    write_in(text, stage, "metrics.jsonl", "{\"step\":1,%s:1}\n%s\n", q, text);
    write_in(text, stage, "metrics.json", "{%s:%s,%.*s@5\":1}", q, q, (int)quoted.size - 1, q);
    write_in(text, stage, "captions.jsonl", "{\"clip\":%s,\"caption\":%s,\"references\":[%s]}\n", q,
             q, q);
    write_in(text, stage, "pictures/step-1.png", "%s", text);
    buffer_free(&quoted);
}

START_TEST(users_text_never_changes_the_markup)
{
    const char *awkward = "'\"><x y='&lt;<!--%s\x1b\xff";

    make_up_run("plain");
    make_up_run(awkward);
    log_success("other", "last");
    write_in("other", ".", "recipe.json", "{\"stages\":{}}");

    char *expected = skeleton_of(page_of("plain", "other"));
    const char *page = page_of(awkward, "other");
    char *actual = skeleton_of(page);

    ck_assert(strcmp(actual, expected) == 0);
    ck_assert_int_ge(count_in(page, "&#39;&quot;&gt;&lt;x y=&#39;&amp;lt;&lt;!--%s\\x1b"), 20);
    assert_contains(page, "\\x1b\\xff</h1>");
    assert_contains(page, "default-src 'none'");
    assert_lacks(page, "<x");
    assert_lacks(page, "<script");
    assert_lacks(page, "://");
    ck_assert_int_eq(count_in(page, "<section"), 9);
    free(expected);
    free(actual);
}
END_TEST

/* Fails, rolls back, is stopped, and goes on in another submit with more ranks. */
static void log_eventful_run(void)
{
    log_submit("r", 1);
    log_plan("t", (struct stage_facts){.verdict = PLAN_RUN, .max_restarts = 1});
    log_start("t", 1, 1);
    log_resume("t", 0, 0);
    log_end("t", REPORT_FAILED, "out of luck");
    log_start("t", 2, 1);
    log_resume("t", 20, 7);
    log_resume("t", 40, 3);
    log_event(event_of(EVENT_INTERRUPTED, ""));
    log_end("t", REPORT_LEFT, "");

    log_submit("r", 1);
    log_plan("t", (struct stage_facts){.verdict = PLAN_RUN, .ranks = 2, .earlier_attempts = 2});
    log_start("t", 3, 2);
    log_resume("t", 75, 0);
    log_end("t", REPORT_DONE, "");
    write_in("r", "t", "metrics.jsonl", TWO_STEPS);
}

START_TEST(interruptions_of_all_submits_are_marked_at_their_steps)
{
    log_eventful_run();
    log_submit("r", 1);
    log_plan("t", (struct stage_facts){.verdict = PLAN_CACHED});

    const char *page = page_of("r", NULL);

    assert_contains(page, "x='20.0%'><title>restart at step 20: rank 0: out of luck<");
    assert_contains(page, "x='40.0%'><title>rollback at step 40");
    assert_contains(page, "x='75.0%'><title>resize at step 75: the run was stopped<");
    assert_contains(page, "1 → 2 ranks");
    assert_contains(page, "<dt>Steps redone</dt><dd>10<");
    assert_contains(page, "cached, took 16 s");
}
END_TEST

START_TEST(an_output_that_starts_afresh_has_no_past)
{
    /* It is forced, changed, or made again because the store has lost it. */
    static const struct stage_facts plans[] = {
        {.verdict = PLAN_FORCED},
        {.verdict = PLAN_RUN, .key = "another"},
        {.verdict = PLAN_RUN},
    };

    log_eventful_run();
    log_submit("r", 1);
    log_plan("t", plans[_i]);
    log_start("t", 1, 1);

    const char *page = page_of("r", NULL);

    assert_lacks(page, "class='incident'");
    assert_contains(page, "its process has died");
}
END_TEST

START_TEST(stages_that_share_an_output_count_its_interruptions_once)
{
    log_eventful_run();
    log_submit("r", 2);
    log_plan("t", (struct stage_facts){.verdict = PLAN_CACHED});
    log_plan("twin", (struct stage_facts){.verdict = PLAN_CACHED, .key = "t"});

    const char *page = page_of("r", NULL);

    assert_contains(page, "<dt>Restarts</dt><dd>1<");
    ck_assert_int_eq(count_in(page, "restart</th>"), 1);
}
END_TEST

START_TEST(an_earlier_recipes_output_is_not_shown)
{
    write_in(".", "train-old/output", "metrics.jsonl", TWO_STEPS);
    log_submit("r", 1);
    log_plan("t", (struct stage_facts){.verdict = PLAN_RUN, .key = "old"});
    ck_assert_int_eq(symlink("../train-old/output", "r/t"), 0);
    assert_contains(page_of("r", NULL), "Loss");

    log_submit("r", 1);
    log_plan("t", (struct stage_facts){.verdict = PLAN_RUN, .key = "new"});
    assert_lacks(page_of("r", NULL), "Loss");
}
END_TEST

START_TEST(a_spike_and_a_gap_show_in_a_long_curve)
{
    struct buffer lines = {0};

    for (int step = 1; step <= 10000; step++) {
        const char *loss = step == 2500 ? "10" : step > 5000 && step <= 6000 ? "null" : "2";

        buffer_print(&lines, "{\"step\":%d,\"loss\":%s,\"own\":null}\n", step, loss);
    }
    log_success("r", "t");
    write_in("r", "t", "metrics.jsonl", "%s{\"step\":10001,\"lo", lines.data);
    buffer_free(&lines);

    const char *page = page_of("r", NULL);

    /* A quarter of the way along, at the very top. */
    assert_contains(page, " 251,0 ");
    assert_contains(page, ">1,000 not finite");
    assert_contains(page, ">10,000 not finite");
    ck_assert_int_eq(count_in(page, "class='line'"), 2);
    ck_assert_uint_lt(strlen(page), 40000);
}
END_TEST

START_TEST(lines_that_give_no_chart_leave_no_empty_section)
{
    log_success("r", "t");
    write_in("r", "t", "progress.jsonl", "{\"step\":1,\"steps\":9}\n");
    assert_lacks(page_of("r", NULL), "Training");

    write_in("r", "t", "metrics.jsonl", "{\"iteration\":1,\"loss\":2}\n");
    assert_contains(page_of("r", NULL), "metrics.jsonl: a chart needs lines");
}
END_TEST

START_TEST(runs_share_charts_and_tables_and_list_their_differences)
{
    const char *recipe = "{\"stages\":{\"t\":{\"seed\":1,\"optimizer\":{\"lr\":%s}}%s}}";

    log_success("a/r", "t");
    log_success("b/r", "t");
    write_in("a/r", ".", "recipe.json", recipe, "0.5", "");
    write_in("b/r", ".", "recipe.json", recipe, "0.25", ",\"more\":{\"x\":1}");
    write_in("a/r", "t", "metrics.jsonl", TWO_STEPS);
    write_in("b/r", "t", "progress.jsonl", TWO_STEPS);
    write_in("a/r", "t", "metrics.json", "{\"P@5\":40,\"P@1\":80.126,\"loss\":0.5}");
    write_in("b/r", "t", "metrics.json", "{\"P@5\":41,\"loss\":0.25}");

    const char *page = page_of("a/r", "b/r");

    assert_contains(page,
                    "<code>t.optimizer.lr</code></th><td><code>0.5</code></td><td><code>0.25");
    assert_contains(page, "<code>more</code></th><td class='absent'>");
    assert_lacks(page, "t.seed");
    ck_assert_int_eq(count_in(page, "<figure"), 1);
    ck_assert_int_eq(count_in(page, "class='line'"), 2);
    assert_contains(page, "a/r</span></th><td>80.13</td><td>40.00</td>");
    assert_contains(page, "b/r</span></th><td class='absent'>–</td><td>41.00</td>");
    assert_contains(page, ">0.5</td><td title='0.25'>0.25</td>");
}
END_TEST

static void log_cached(int index, struct record_list needs)
{
    char name[16];

    snprintf(name, sizeof name, "s%d", index);
    log_plan(name, (struct stage_facts){.verdict = PLAN_CACHED, .needs = needs});
}

START_TEST(a_small_graph_has_boxes_and_no_implied_arrows)
{
    log_submit("r", 4);
    log_cached(0, (struct record_list){0});
    log_cached(1, (struct record_list){1, {0}});
    log_cached(2, (struct record_list){0});
    log_cached(3, (struct record_list){3, {0, 1, 2}});

    const char *page = page_of("r", NULL);

    ck_assert_int_eq(count_in(page, "class='box cached'"), 4);
    ck_assert_int_eq(count_in(page, "class='arrow'"), 3);
    assert_contains(page, "translate(200,62)'><title>s2");
    assert_contains(page, "reads s0, s1, s2");
}
END_TEST

START_TEST(a_sweep_of_200_stages_takes_two_lanes)
{
    struct record_list gathered = {0};

    log_submit("r", 200);
    log_cached(0, (struct record_list){0});
    for (int i = 1; i < 199; i++) {
        log_cached(i, (struct record_list){1, {0}});
        if (i % 4 == 0)
            gathered.items[gathered.count++] = i;
    }
    log_cached(199, gathered);

    const char *page = page_of("r", NULL);

    assert_lacks(page, "class='diagram'");
    ck_assert_int_eq(count_in(page, "<li class='cached'"), 200);
    assert_contains(page, "<svg width='42' height='5600'");
}
END_TEST

static void write_noise(const char *path, int64_t side)
{
    struct image image = {0};
    struct buffer file = {0};
    struct pt_error err;
    uint32_t state = 1;

    assert_ok(image_reserve(&image, side, side, 3, IMAGE_BYTES, &err));
    for (int64_t i = 0; i < image_values(&image); i++) {
        state = state * 1664525 + 1013904223;
        image.bytes[i] = (uint8_t)(state >> 24);
    }
    assert_ok(image_encode_png(&image, &file, &err));
    test_write_bytes(path, file.data, file.size);
    buffer_free(&file);
    image_free(&image);
}

START_TEST(the_first_middle_and_latest_pictures_are_embedded)
{
    log_success("r", "t");
    write_noise("r/t/pictures/step-0005.png", 2);
    write_noise("r/t/pictures/step-10.png", 2);
    write_in("r", "t", "pictures/step-20.png", "damaged");
    write_noise("r/t/pictures/step-30.png", 2);
    write_noise("r/t/pictures/step-100.png", 400);
    write_in("r", "t", "pictures/.step-200.png", "unfinished");
    write_in("r", "t", "pictures/step--1.png", "of no step");

    const char *page = page_of("r", NULL);

    assert_contains(page, "3 of 5");
    assert_contains(page, "step 5' src='data:image/png;base64,iVBORw0KGgo");
    assert_contains(page, "step-20.png: is not a PNG file");
    assert_contains(page, "step 100' src='data:image/jpeg;base64,/9j/");
}
END_TEST

START_TEST(damaged_files_cost_only_their_own_part)
{
    write_in("r", ".", "events.jsonl", "{\"type\":\"launched\"}\ndamage\n");
    log_success("r", "t");
    write_in("r", "t", "metrics.json", "[1]");
    write_in("r", "t", "metrics.jsonl/folder", "%s", "");
    write_in("r", "t", "validation.jsonl", TWO_STEPS);
    write_in("r", "t", "predictions.txt", "3 9\n7:1.5 2:-1 x\n\n4:");
    write_in("r", "t", "captions.jsonl", "{\"caption\":\"no newline follows\"}");

    const char *page = page_of("r", NULL);

    assert_contains(page, "class='note'>r/t/metrics.json: is not an object");
    assert_contains(page, "class='note'>r/t/metrics.jsonl");
    assert_contains(page, "r/recipe.json");
    assert_contains(page, "Validation loss");
    assert_contains(page, "title='7: score 1.5'>7<");
    ck_assert_int_eq(count_in(page, "class='chip'"), 2);
    assert_contains(page, "no newline follows");

    log_success("other", "t");
    assert_contains(page_of("r", "other"), "Options cannot be compared");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, users_text_never_changes_the_markup);
    tcase_add_test(cases, interruptions_of_all_submits_are_marked_at_their_steps);
    tcase_add_loop_test(cases, an_output_that_starts_afresh_has_no_past, 0, 3);
    tcase_add_test(cases, stages_that_share_an_output_count_its_interruptions_once);
    tcase_add_test(cases, an_earlier_recipes_output_is_not_shown);
    tcase_add_test(cases, a_spike_and_a_gap_show_in_a_long_curve);
    tcase_add_test(cases, lines_that_give_no_chart_leave_no_empty_section);
    tcase_add_test(cases, runs_share_charts_and_tables_and_list_their_differences);
    tcase_add_test(cases, a_small_graph_has_boxes_and_no_implied_arrows);
    tcase_add_test(cases, a_sweep_of_200_stages_takes_two_lanes);
    tcase_add_test(cases, the_first_middle_and_latest_pictures_are_embedded);
    tcase_add_test(cases, damaged_files_cost_only_their_own_part);
}
