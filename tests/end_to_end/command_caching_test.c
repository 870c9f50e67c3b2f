/* What reruns a command stage, and what does not. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/end_to_end/command_runs.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define COPY_SCRIPT "cat \"$PTFLOW_INPUT_ONE\" \"$PTFLOW_INPUT_MANY/b/c\" >\"$PTFLOW_OUT/all\"\n"
#define COUNT_SCRIPT "#!/bin/sh\nwc -c <\"$1/all\" >\"$PTFLOW_OUT/count\"\n"

static void run_pipeline(void)
{
    test_write_text("copy.sh", COPY_SCRIPT);
    test_write_text("count", COUNT_SCRIPT);
    test_write_text("one.txt", "1");
    test_write_text("many/b/c", "22");
    test_write_text("elsewhere/d", "3");
    ck_assert_int_eq(chmod("count", 0755), 0);
    ck_assert_int_eq(symlink("../elsewhere", "many/link"), 0);
    ck_assert_int_eq(symlink("..", "many/b/loop"), 0);
    ck_assert_int_eq(symlink("nowhere", "many/.#lock"), 0);

    write_stages("'count': {'type': 'command', 'argv': ['./count', '$(PTFLOW_INPUT_COPY)'],"
                 "          'inputs': {'copy': '@copy'}},"
                 "'copy': {'type': 'command', 'argv': ['sh', '-e', 'copy.sh', 'notes.txt'],"
                 "         'inputs': {'one': 'one.txt', 'many': 'many'}}");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "copy count");
    assert_file_is(in_run(COMMAND_RUN, "count/count"), "3\n");
}

static const struct {
    const char *file;
    const char *content;
    const char *ran;
    const char *reason;
} edits[] = {
    {"copy.sh", COPY_SCRIPT "# edited\n", "copy count", "copy.sh changed"},
    {"count", COUNT_SCRIPT "# edited\n", "count", "./count changed"},
    {"one.txt", "2", "copy count", "inputs.one changed"},
    {"many/b/c", "23", "copy count", "inputs.many changed"},
    {"many/.hidden", "", "copy count", "inputs.many changed"},
    {"elsewhere/d", "4", "copy count", "inputs.many changed"},
    {"many/b/c", "22", "", ""},
    {"many/__pycache__/c.pyc", "", "", ""},
    {"many/.git/index", "", "", ""},
    {"notes.txt", "named in argv, but neither declared nor a script", "", ""},
};

START_TEST(only_an_edit_to_what_it_reads_reruns_it)
{
    run_pipeline();
    test_write_text(edits[_i].file, edits[_i].content);
    assert_ends_saying(start_commands(ARGUMENTS("--dry-run")), 0, edits[_i].reason);
    assert_ran(submit_commands(NULL), COMMAND_RUN, edits[_i].ran);
}
END_TEST

static const struct {
    const char *assignment;
    const char *ran;
} settings[] = {
    {"copy.argv.3=other", "copy count"},
    {"count.env.LC_ALL=C", "count"},
    {"count.ranks=2", ""},
    {"count.leave_signal=SIGINT", ""},
};

START_TEST(arguments_and_variables_are_keyed_and_settings_are_not)
{
    run_pipeline();
    assert_ran(submit_commands(ARGUMENTS("--set", settings[_i].assignment)), COMMAND_RUN,
               settings[_i].ran);
}
END_TEST

START_TEST(a_moved_folder_reruns_nothing_and_a_renamed_file_in_it_does)
{
    const char *const *moved = ARGUMENTS("--set", "copy.inputs.many=moved");

    run_pipeline();
    ck_assert_int_eq(rename("many", "moved"), 0);
    assert_ran(submit_commands(moved), COMMAND_RUN, "");

    ck_assert_int_eq(rename("elsewhere/d", "elsewhere/e"), 0);
    assert_ran(submit_commands(moved), COMMAND_RUN, "copy count");
}
END_TEST

START_TEST(an_input_may_hold_the_run_and_the_store)
{
    write_script_stage("echo made >\"$PTFLOW_OUT/file\"", "'inputs': {'project': '.'}");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "s");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "");
}
END_TEST

START_TEST(a_program_may_run_in_another_stages_output)
{
    test_write_text("s.sh", "echo 'echo inner >\"$PTFLOW_OUT/file\"' >\"$PTFLOW_OUT/inner.sh\"");
    write_stages("'use': {'type': 'command', 'argv': ['sh', 'inner.sh'], 'directory': '@s'},"
                 "'s': {'type': 'command', 'argv': ['sh', 's.sh']}");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "s use");
    assert_file_is(in_run(COMMAND_RUN, "use/file"), "inner\n");
}
END_TEST

START_TEST(the_resolved_recipe_gives_the_same_keys)
{
    write_echo_recipe();
    assert_ran(program_run(ARGUMENTS(PTFLOW_PROGRAM, "submit", ECHO_RECIPE, "--run", "a/run")), "a",
               "echo");
    assert_ran(
        program_run(ARGUMENTS(PTFLOW_PROGRAM, "submit", "a/run/recipe.json", "--run", "a/run")),
        "a", "");
}
END_TEST

START_TEST(an_edit_during_the_run_keeps_the_output_and_never_reuses_it)
{
    test_write_text("data/a", "1");
    write_script_stage("echo $PTFLOW_ATTEMPT >>\"$PTFLOW_OUT/file\"\n"
                       "test $PTFLOW_ATTEMPT = 2 || echo 2 >data/a\n",
                       "'inputs': {'data': 'data'}");
    assert_ends_saying(start_commands(NULL), 2, "inputs.data changed after the submit began");
    assert_file_is(in_run(COMMAND_RUN, "s/file"), "1\n");

    test_write_text("data/a", "1");
    assert_ends_saying(start_commands(NULL), 0, "what it reads changed under it");
    assert_file_is(in_run(COMMAND_RUN, "s/file"), "2\n");
}
END_TEST

START_TEST(stages_in_different_folders_never_share_an_output_by_accident)
{
    test_write_text("x/text", "1");
    test_write_text("y/text", "2");
    write_stages("'x': {'type': 'command', 'argv': ['cat', 'text'], 'directory': 'x'},"
                 "'y': {'type': 'command', 'argv': ['cat', 'text'], 'directory': 'y'}");
    assert_ends_saying(start_commands(NULL), 2, "'x' and 'y' differ only in their directory");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, only_an_edit_to_what_it_reads_reruns_it, 0, COUNT_OF(edits));
    tcase_add_loop_test(cases, arguments_and_variables_are_keyed_and_settings_are_not, 0,
                        COUNT_OF(settings));
    tcase_add_test(cases, a_moved_folder_reruns_nothing_and_a_renamed_file_in_it_does);
    tcase_add_test(cases, an_input_may_hold_the_run_and_the_store);
    tcase_add_test(cases, a_program_may_run_in_another_stages_output);
    tcase_add_test(cases, the_resolved_recipe_gives_the_same_keys);
    tcase_add_test(cases, an_edit_during_the_run_keeps_the_output_and_never_reuses_it);
    tcase_add_test(cases, stages_in_different_folders_never_share_an_output_by_accident);
}
