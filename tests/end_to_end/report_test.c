/* `ptflow report` on real runs. tests/orchestrator/report/ has the page's details. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/end_to_end/command_runs.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define REPORT(...) ARGUMENTS(PTFLOW_PROGRAM, "report", __VA_ARGS__)

static void assert_writes(const char *const *arguments, const char *printed)
{
    struct program report = program_run(arguments);

    assert_exit(report, 0);
    ck_assert_str_eq(report.out, printed);
    program_free(&report);
}

START_TEST(predictions_have_their_texts_and_names)
{
    const char *const *arguments = ARGUMENTS("--set", "data=rows.csv", "--set",
                                             "data_options.tst=0", "--set", "evaluate.split=trn");

    test_write_text("rows.csv", "text,labels\n"
                                "red apple,<b>fruit</b>\n"
                                "green pear,<b>fruit</b>\n"
                                "red apple,<b>fruit</b>\n"
                                "slow car,it's-a-thing\n"
                                "red apple,<b>fruit</b>\n");
    assert_ran(submit_tiny("a", arguments), "a", ALL_STAGES);
    assert_writes(REPORT("a/run"), "a/run/report.html\n");

    assert_file_has("a/run/report.html", ">red apple</td>");
    assert_file_has("a/run/report.html", "class='chip right' title='&lt;b&gt;fruit&lt;/b&gt;: ");
    assert_file_has("a/run/report.html", ">it&#39;s-a-thing</span>");
    assert_file_has("a/run/report.html", "Samples a second");
    assert_file_has("a/run/report.html", "<th>nDCG</th>");

    /* The graph keeps its arrows when all is cached. */
    assert_ran(submit_tiny("a", arguments), "a", "");
    assert_writes(REPORT("a/run"), "a/run/report.html\n");
    assert_file_has("a/run/report.html", "tokenize: cached\nreads vocab");
}
END_TEST

START_TEST(a_live_run_is_shown_and_then_its_failure)
{
    write_script_stage("touch $PTFLOW_OUT/begun; "
                       "until test -e $PTFLOW_OUT/go; do sleep 0.01; done; echo last words; exit 3",
                       "'max_restarts': 0");

    struct program submit = start_commands(NULL);

    await_file("a/run/s/begun", &submit);
    test_write_text("a/run/s/progress.jsonl", "{\"step\":1,\"loss\":0.75}\n{\"step\":2,\"lo");
    assert_writes(REPORT("a/run", "a/run/", "--output", "live.html"), "live.html\n");
    assert_file_has("live.html", "class='badge running'");
    assert_file_has("live.html", "<body class='one'>");
    assert_file_has("live.html", ">0.75</b>");

    test_write_text("a/run/s/go", "");
    assert_ends_saying(submit, 1, "last words");
    assert_writes(REPORT("a/run"), "a/run/report.html\n");
    assert_file_has("a/run/report.html", "| last words");
}
END_TEST

START_TEST(mistakes_are_refused)
{
    test_write_text("r/events.jsonl", "{\"type\":\"submitted\",\"time_s\":1,"
                                      "\"run\":{\"version\":1,\"cores\":1}}\n");
    test_write_text("bad/events.jsonl", "damage\n");
    ck_assert_int_eq(symlink("r/events.jsonl", "link"), 0);

    assert_ends_saying(program_start(REPORT("r", "nowhere")), 2, "there is no run");
    assert_ends_saying(program_start(REPORT("r", "bad")), 2, "bad/events.jsonl:1");
    assert_ends_saying(program_start(REPORT("r", "--output", "r")), 2, "not a plain file");
    assert_ends_saying(program_start(REPORT("r", "--output", "link")), 2, "not a plain file");
    assert_ends_saying(program_start(REPORT("r", "--output", "no/page")), 2, "no folder no");
    assert_listing("r", "events.jsonl");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, predictions_have_their_texts_and_names);
    tcase_add_test(cases, a_live_run_is_shown_and_then_its_failure);
    tcase_add_test(cases, mistakes_are_refused);
}
