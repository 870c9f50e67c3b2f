/* What a user's program is given, and what it can say back. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/end_to_end/command_runs.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define OUTPUT(name) in_run(COMMAND_RUN, "s/" name)

START_TEST(an_mpi_program_sums_over_three_ranks)
{
    struct program submit =
        program_run(ARGUMENTS(PTFLOW_PROGRAM, "submit", MPI_RECIPE, "--run", in_run("mpi", "")));

    assert_contains(submit.out, "ranks 3, sum 6");
    assert_ran(submit, "mpi", "build sum");
    assert_mpi_sum("mpi", 3);
}
END_TEST

/* Under the variables of another server, and the second time as if inside a step of a Slurm job. */
START_TEST(an_mpi_program_runs_alone)
{
    setenv("PMIX_RANK", "5", 1);
    if (_i == 1) {
        setenv("SLURM_JOB_ID", "7", 1);
        setenv("SLURM_STEP_ID", "0", 1);
        setenv("SLURM_NODELIST", "n1", 1);
    }

    assert_ran(program_run(ARGUMENTS(PTFLOW_PROGRAM, "submit", MPI_RECIPE, "--launcher", "local",
                                     "--run", in_run("mpi", ""), "--set", "sum.ranks=1")),
               "mpi", "build sum");
    assert_mpi_sum("mpi", 1);
}
END_TEST

START_TEST(mpi_abort_ends_all_ranks)
{
    assert_ends_saying(
        program_start(ARGUMENTS(PTFLOW_PROGRAM, "submit", MPI_RECIPE, "--run", in_run("mpi", ""),
                                "--set", "sum.argv.1=$(PTFLOW_OUT)/no/such/folder", "--set",
                                "sum.max_restarts=0")),
        1, "all_reduce exited with status 1");
}
END_TEST

START_TEST(awkward_paths_and_words_arrive_unchanged)
{
    write_echo_recipe();
    assert_ran(program_run(
                   ARGUMENTS(PTFLOW_PROGRAM, "submit", ECHO_RECIPE, "--run", in_run(ECHO_RUN, ""))),
               ECHO_RUN, "echo");
    assert_echoed();
}
END_TEST

/* The first stage plays the user, who adds to the second's output after the plan was made. */
START_TEST(force_spares_a_file_that_came_while_the_stage_waited)
{
    test_write_text("r.json", "{\"version\": 1, \"stages\": {"
                              "\"a\": {\"type\": \"command\", \"argv\": [\"sh\", \"-c\", "
                              "\"test ! -d runs/r/b || touch runs/r/b/mine\"]}, "
                              "\"b\": {\"type\": \"command\", \"argv\": [\"true\"], "
                              "\"inputs\": {\"first\": \"@a\"}}}}");
    assert_ends_saying(program_start(ARGUMENTS(PTFLOW_PROGRAM, "submit", "r.json")), 0, "b: done");
    assert_ends_saying(program_start(ARGUMENTS(PTFLOW_PROGRAM, "submit", "r.json", "--force", "a")),
                       2, "mine, and redoing stage 'b' would delete it");
    ck_assert(path_exists("runs/r/b/mine"));
}
END_TEST

START_TEST(variables_and_set_reach_single_arguments)
{
    test_write_text(COMMAND_RECIPE,
                    "{\"version\": 1, \"vars\": {\"n\": 3, \"rate\": 0.5}, \"stages\": {\"s\": {"
                    "\"type\": \"command\", \"argv\": [\"echo\", \"${n}\", \"${rate}\", \"${n}\", "
                    "true, \"n=${n}\"]}}}");
    assert_ran(submit_commands(ARGUMENTS("--set", "rate=1.50", "--set", "s.argv.3=a b")),
               COMMAND_RUN, "s");
    assert_logged(COMMAND_RUN, "s", "\n3 1.50 a b true n=3\n");

    assert_ends_saying(start_commands(ARGUMENTS("--set", "s.argv.6=x")), 2, "count from 0 to 5");
    assert_ends_saying(start_commands(ARGUMENTS("--set", "s.argv.1=[]")), 2,
                       "with --set s.argv.1=[]: s.argv.1: found a list");
}
END_TEST

START_TEST(ranks_get_the_variables_of_torchrun)
{
    unsetenv("OMP_NUM_THREADS");
    setenv("RANK", "stale", 1);
    write_script_stage("cd \"$PTFLOW_OUT\"\n"
                       "echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $GROUP_RANK"
                       " $MASTER_ADDR $OMP_NUM_THREADS \"[$CUDA_VISIBLE_DEVICES]\" >rank-$RANK\n"
                       "echo $MASTER_PORT >port-$RANK\n",
                       "'ranks': 2, 'threads': 3");
    assert_ran(submit_commands(ARGUMENTS("--ranks", "1")), COMMAND_RUN, "s");
    assert_file_is(OUTPUT("rank-0"), "0 2 0 2 0 127.0.0.1 3 []\n");
    assert_file_is(OUTPUT("rank-1"), "1 2 1 2 0 127.0.0.1 3 []\n");

    char *port = test_read_file(OUTPUT("port-0"), NULL);

    ck_assert_int_ge(strtol(port, NULL, 10), 1024);
    assert_file_is(OUTPUT("port-1"), port);
    free(port);
}
END_TEST

START_TEST(each_attempt_has_a_port_of_its_own)
{
    write_script_stage("echo $MASTER_PORT >>\"$PTFLOW_STATE/ports\"\n"
                       "test $(sort -u \"$PTFLOW_STATE/ports\" | wc -l) = 3 || exit 75\n",
                       "");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "s");
    ck_assert_int_eq(count_ranks(COMMAND_RUN, "s", 3), 1);
}
END_TEST

START_TEST(its_output_goes_to_its_log_and_is_never_taken_for_a_report)
{
    write_script_stage("cat\n"
                       "echo '@ptflow/1 {\"kind\":\"failed\",\"attempt\":1,\"rank\":0}'\n"
                       "echo complaint >&2\n",
                       "'max_restarts': 0");

    struct program submit = submit_commands(NULL);

    ck_assert_ptr_null(strstr(submit.log, "complaint"));
    assert_ran(submit, COMMAND_RUN, "s");
    assert_logged(COMMAND_RUN, "s", "\"rank\":0}\ncomplaint\n");
}
END_TEST

static double status_figure(const char *key)
{
    cJSON *status = read_status(COMMAND_RUN);
    double figure =
        cJSON_GetNumberValue(json_member(json_member(json_member(status, "stages"), "s"), key));

    cJSON_Delete(status);
    return figure;
}

START_TEST(progress_reaches_the_status_and_each_step_is_kept_once)
{
    write_script_stage(
        "say() { echo \"{\\\"step\\\": $1, \\\"steps\\\": 4, \\\"try\\\": $PTFLOW_ATTEMPT}\"; }\n"
        "exec >\"$PTFLOW_PROGRESS\"\n"
        "test $RANK = 0 || { say 9; exit; }\n"
        "test $PTFLOW_ATTEMPT = 2 || { say 1; say 2; say 3; exit 1; }\n"
        "say 2; say 3; say 4\n",
        "'ranks': 2");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "s");

    ck_assert_double_eq(status_figure("step"), 4);
    ck_assert_double_eq(status_figure("steps"), 4);
    assert_file_is(OUTPUT("progress.jsonl"), "{\"step\":1,\"steps\":4,\"try\":1}\n"
                                             "{\"step\":2,\"steps\":4,\"try\":2}\n"
                                             "{\"step\":3,\"steps\":4,\"try\":2}\n"
                                             "{\"step\":4,\"steps\":4,\"try\":2}\n");
}
END_TEST

START_TEST(a_rank_that_still_has_the_history_open_cannot_add_to_it)
{
    write_script_stage("echo \"{\\\"step\\\": $PTFLOW_ATTEMPT}\" >\"$PTFLOW_PROGRESS\"\n"
                       "test $PTFLOW_ATTEMPT = 1 || exit 0\n"
                       "until ln \"$PTFLOW_OUT/progress.jsonl\" held; do sleep 0.01; done\n"
                       "exit 75\n",
                       "");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "s");
    assert_file_is(OUTPUT("progress.jsonl"), "{\"step\":1}\n{\"step\":2}\n");
    ck_assert(path_exists("held") && !path_is_same("held", OUTPUT("progress.jsonl")));
}
END_TEST

/* A link to itself stands for any file that is there and cannot be opened. */
START_TEST(a_history_that_cannot_be_read_is_not_replaced)
{
    write_script_stage("ln -s progress.jsonl \"$PTFLOW_OUT/progress.jsonl\"\n"
                       "echo '{}' >\"$PTFLOW_PROGRESS\"\n",
                       "'max_restarts': 0");
    assert_ends_saying(start_commands(NULL), 1, "progress.jsonl: Too many levels");
}
END_TEST

static const struct {
    const char *written;
    const char *kept;
    const char *warning;
} feeds[] = {
    {"\xef\xbb\xbf{\"step\": 1.0}\r\n\r\n{\"step\": 2}", "{\"step\":1}\n{\"step\":2}\n", ""},
    {"{\"loss\": NaN, \"a\": -Infinity, \"b\": \"\\\"NaN\"}\n",
     "{\"loss\":null,\"a\":null,\"b\":\"\\\"NaN\"}\n", ""},
    {"{\"step\": 1}\nstep 2\n{}\n", "{\"step\":1}\n{}\n", "line 2 of $PTFLOW_PROGRESS"},
    {"[1]\n{}\n", "{}\n", "it is not an object"},
    {"{\"step\": \"1\"}\n{}\n", "{}\n", "step: "},
    {"{\"step\": 1, \"steps\": -1}\n{}\n", "{}\n", "steps: "},
};

START_TEST(a_mistaken_line_of_progress_is_only_a_warning)
{
    test_write_text("lines", feeds[_i].written);
    write_script_stage("cat lines >\"$PTFLOW_PROGRESS\"", "");

    struct program submit = submit_commands(NULL);

    assert_contains(submit.log, feeds[_i].warning);
    ck_assert_int_eq(strstr(submit.log, "passed over") != NULL, *feeds[_i].warning != '\0');
    assert_ran(submit, COMMAND_RUN, "s");
    assert_file_is(OUTPUT("progress.jsonl"), feeds[_i].kept);
}
END_TEST

START_TEST(a_flood_of_progress_is_taken_in)
{
    write_script_stage("exec >\"$PTFLOW_PROGRESS\"\n"
                       "head -c 1000000 /dev/zero; echo\n"
                       "seq -f '{\"step\": %g}' 50000\n",
                       "");
    assert_ends_saying(start_commands(NULL), 0, "it is longer than");
    ck_assert_double_eq(status_figure("step"), 50000);
}
END_TEST

static const struct {
    const char *stage;
    const char *message;
    bool needs_node; /* or else it is refused before anything starts */
} mistakes[] = {
    {"'argv': 'ls -l'", "s.argv: found the string \"ls -l\"; it has to be a list", false},
    {"'argv': []", "argv: names no program", false},
    {"'argv': ['ls', null]", "s.argv.1: is null", false},
    {"'argv': ['ls', '$(PTFLOW_OTU)']", "did you mean 'PTFLOW_OUT'?", false},
    {"'argv': ['ls', '$(PTFLOW_OUT']", "argv.1: \"$(PTFLOW_\" is not closed", false},
    {"'argv': ['ls'], 'inputs': {'x': 'gone'}", "gone does not exist", false},
    {"'argv': ['ls'], 'inputs': {'x': 'plain', 'X': 'plain'}", "both be $PTFLOW_INPUT_X", false},
    {"'argv': ['ls'], 'inputs': {'x y': 'plain'}", "'x y' cannot name a variable", false},
    {"'argv': ['ls'], 'env': {'A=B': 'c'}", "'A=B' cannot name a variable", false},
    {"'argv': ['ls'], 'env': {'PTFLOW_OUT': 'c'}", "ptflow sets this variable", false},
    {"'argv': ['ls'], 'directory': 'plain'", "plain is not a folder", false},
    {"'argv': ['ls'], 'leave_signal': 'SIGKILL'", "choose from SIGTERM", false},
    {"'argv': ['./gone']", "gone does not exist; correct argv.0", false},
    {"'argv': ['/no/such/program']", "/no/such/program does not exist", true},
    {"'argv': ['no-such-program']", "'no-such-program' is not in $PATH; install it", true},
    {"'argv': ['ls'], 'env': {'PATH': '/no/such'}", "'ls' is not in $PATH", true},
    {"'argv': ['ls -l']", "no shell splits it", true},
    {"'argv': ['bare']", "write \"./bare\"", true},
    {"'argv': ['./plain']", "use chmod +x", true},
    {"'argv': ['./bare']", "start a script with a \"#!\" line", true},
    {"'argv': ['./orphan']", "its interpreter is missing", true},
    {"'argv': ['./windows']", "Windows line ends", true},
    {"'argv': ['./windows-env']", "Windows line ends", true},
    {"'argv': ['./marked']", "byte-order mark", true},
};

static void write_executable(const char *path, const char *text)
{
    test_write_text(path, text);
    ck_assert_int_eq(chmod(path, 0755), 0);
}

START_TEST(a_mistake_is_explained_and_not_retried)
{
    test_write_text("plain", "#!/bin/sh\n");
    write_executable("bare", "true\n");
    write_executable("orphan", "#!/no/such/shell\n");
    write_executable("windows", "#!/bin/sh\r\n");
    write_executable("windows-env", "#!/usr/bin/env sh\r\n");
    write_executable("marked", "\xef\xbb\xbf#!/bin/sh\n");
    write_stages("'s': {'type': 'command', %s}", mistakes[_i].stage);

    assert_ends_saying(start_commands(NULL), 2, mistakes[_i].message);
    ck_assert_int_eq(count_ranks(COMMAND_RUN, "s", 1), mistakes[_i].needs_node);
    ck_assert_int_eq(count_ranks(COMMAND_RUN, "s", 2), 0);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, an_mpi_program_sums_over_three_ranks);
    tcase_add_loop_test(cases, an_mpi_program_runs_alone, 0, 2);
    tcase_add_test(cases, mpi_abort_ends_all_ranks);
    tcase_add_test(cases, awkward_paths_and_words_arrive_unchanged);
    tcase_add_test(cases, force_spares_a_file_that_came_while_the_stage_waited);
    tcase_add_test(cases, variables_and_set_reach_single_arguments);
    tcase_add_test(cases, ranks_get_the_variables_of_torchrun);
    tcase_add_test(cases, each_attempt_has_a_port_of_its_own);
    tcase_add_test(cases, its_output_goes_to_its_log_and_is_never_taken_for_a_report);
    tcase_add_test(cases, progress_reaches_the_status_and_each_step_is_kept_once);
    tcase_add_test(cases, a_rank_that_still_has_the_history_open_cannot_add_to_it);
    tcase_add_test(cases, a_history_that_cannot_be_read_is_not_replaced);
    tcase_add_loop_test(cases, a_mistaken_line_of_progress_is_only_a_warning, 0, COUNT_OF(feeds));
    tcase_add_test(cases, a_flood_of_progress_is_taken_in);
    tcase_add_loop_test(cases, a_mistake_is_explained_and_not_retried, 0, COUNT_OF(mistakes));
}
