/* A command stage under failures, signals and kills. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/end_to_end/command_runs.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define OUTPUT(name) in_run(COMMAND_RUN, "s/" name)

/* Pieces of scripts. One that waits so takes its signals at once. */
#define DONE_AT_SECOND_TRY "test $PTFLOW_ATTEMPT = 1 || exit 0\n"
#define NOTE_FAMILY                                                                                \
    "parent() { cut -d' ' -f4 /proc/$1/stat; }\n"                                                  \
    "echo $$ >program; echo $PPID >keeper; parent $PPID >rank; parent $(cat rank) >launcher\n"
#define SAY_READY_AND_WAIT ": >ready-$RANK; while :; do sleep 600 & wait; done\n"

static pid_t noted_pid(const char *file)
{
    char *text = test_read_file(file, NULL);
    pid_t pid = (pid_t)strtol(text, NULL, 10);

    free(text);
    ck_assert_int_gt(pid, 1);
    return pid;
}

static void send_to(const char *file, int signal_number)
{
    ck_assert_int_eq(kill(noted_pid(file), signal_number), 0);
}

static void assert_attempts(int count)
{
    ck_assert_int_gt(count_ranks(COMMAND_RUN, "s", count), 0);
    ck_assert_int_eq(count_ranks(COMMAND_RUN, "s", count + 1), 0);
}

START_TEST(a_failure_restarts_with_the_folders_as_they_were)
{
    write_script_stage("echo $PTFLOW_ATTEMPT >>\"$PTFLOW_STATE/tries\"\n"
                       "echo $TORCHELASTIC_RESTART_COUNT >>\"$PTFLOW_OUT/tries\"\n"
                       ": >\"$PTFLOW_OUT/checkpoints\" # a folder in a trainer's output\n"
                       "test $PTFLOW_ATTEMPT = 3\n",
                       "");
    assert_ends_saying(start_commands(NULL), 0, "sh exited with status 1");
    assert_file_is(OUTPUT(".state/tries"), "1\n2\n3\n");
    assert_file_is(OUTPUT("tries"), "0\n1\n2\n");
}
END_TEST

START_TEST(a_program_that_keeps_failing_fails_the_run_with_its_last_words)
{
    write_script_stage("test $RANK = 1 || exec sleep 600\n"
                       "echo 'no such column' >&2; exit 3\n",
                       "'ranks': 2, 'max_restarts': 1");

    struct program submit = submit_commands(NULL);

    assert_exit(submit, 1);
    assert_contains(submit.log, "rank 1");
    assert_contains(submit.log, "sh exited with status 3");
    assert_contains(submit.log, "no such column");
    assert_attempts(2);
    program_free(&submit);
}
END_TEST

START_TEST(getting_further_renews_the_restarts)
{
    write_script_stage("echo \"{\\\"step\\\": $PTFLOW_ATTEMPT}\" >\"$PTFLOW_PROGRESS\"\n"
                       "test $PTFLOW_ATTEMPT = 4\n",
                       "'max_restarts': 1");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "s");
    assert_attempts(4);
}
END_TEST

static const struct {
    const char *option;
    const char *trap;
    const char *said;
} leavings[] = {
    {"SIGTERM", "trap 'save; exit 75' TERM", ""},
    {"SIGTERM", "trap 'save; exit 0' TERM", ""},
    {"SIGTERM", "save", ""},
    {"SIGTERM", "trap 'save; exit 9' TERM", "status 9 after it was asked to leave"},
    {"SIGUSR1", "trap 'save; exit 75' USR1", ""},
    {"SIGINT", "trap 'save; exit 75' INT", ""},
};

START_TEST(no_end_after_the_signal_counts_as_done_or_as_a_fault)
{
    char script[512];
    char options[128];

    snprintf(script, sizeof script,
             "save() { echo saved >\"$PTFLOW_STATE/$RANK\"; }\n"
             "test $PTFLOW_ATTEMPT = 1 || exec cp \"$PTFLOW_STATE/$RANK\" \"$PTFLOW_OUT\"\n"
             "%s\n" SAY_READY_AND_WAIT,
             leavings[_i].trap);
    snprintf(options, sizeof options, "'ranks': 2, 'max_restarts': 0, 'leave_signal': '%s'",
             leavings[_i].option);
    write_script_stage(script, options);

    struct program submit = start_commands(NULL);

    await_file("ready-0", &submit);
    await_file("ready-1", &submit);
    program_kill(&submit, SIGTERM);
    assert_ends_saying(submit, 75, leavings[_i].said);

    assert_ran(submit_commands(NULL), COMMAND_RUN, "s");
    assert_file_is(OUTPUT("0"), "saved\n");
    assert_file_is(OUTPUT("1"), "saved\n");
}
END_TEST

/* As Slurm does at some sites: to every process of the job, and to the rank last. */
START_TEST(a_signal_to_all_processes_saves_and_spends_no_restart)
{
    int signal_number = _i == 0 ? SIGTERM : SIGUSR1;

    write_script_stage(DONE_AT_SECOND_TRY NOTE_FAMILY
                       "trap ': >saved; exit 0' TERM\n" SAY_READY_AND_WAIT,
                       "'max_restarts': 0");

    struct program submit = start_commands(NULL);

    await_file("ready-0", &submit);

    pid_t family[] = {noted_pid("keeper"), noted_pid("program"), noted_pid("rank")};

    for (size_t i = 0; i < COUNT_OF(family); i++)
        kill(family[i], signal_number);

    assert_ends_saying(submit, 0, "");
    ck_assert(path_exists("saved"));
    assert_attempts(2);
}
END_TEST

START_TEST(the_child_of_a_wrapper_gets_to_save)
{
    test_write_text("child.sh", "trap 'sleep 0.2; : >saved; exit 75' TERM\n" SAY_READY_AND_WAIT);
    write_script_stage(DONE_AT_SECOND_TRY NOTE_FAMILY "sh child.sh; exit\n", "'max_restarts': 0");

    struct program submit = start_commands(NULL);

    await_file("ready-0", &submit);
    send_to("rank", SIGTERM);
    assert_ends_saying(submit, 0, "");
    ck_assert(path_exists("saved"));
    assert_attempts(2);
}
END_TEST

START_TEST(a_child_may_finish_the_output_just_after_the_program)
{
    write_script_stage(
        "(while kill -0 $$; do :; done; sleep 0.05; echo late >\"$PTFLOW_OUT/file\") &", "");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "s");
    assert_file_is(OUTPUT("file"), "late\n");
}
END_TEST

START_TEST(a_quiet_program_never_hangs)
{
    write_script_stage("sleep 1.5", "'hang_timeout_s': 0.5, 'max_restarts': 0");
    assert_ran(submit_commands(NULL), COMMAND_RUN, "s");
}
END_TEST

START_TEST(a_program_that_stops_reporting_is_hung)
{
    write_script_stage("echo '{}' >\"$PTFLOW_PROGRESS\"; sleep 600",
                       "'hang_timeout_s': 0.5, 'max_restarts': 0");
    assert_ends_saying(start_commands(NULL), 1, "hung: no progress");
}
END_TEST

/* A child, and a daemon in a session of its own whose parent has gone. None heeds SIGTERM. */
#define BREED                                                                                      \
    "trap '' TERM\n"                                                                               \
    "sleep 600 & echo $! >child\n"                                                                 \
    "(setsid sh -c 'echo $$ >daemon; exec sleep 600' &)\n"                                         \
    "until test -s daemon; do sleep 0.01; done\n"

static bool is_gone(const char *file)
{
    return kill(noted_pid(file), 0) < 0 && errno == ESRCH;
}

static bool are_descendants_gone(void)
{
    return is_gone("program") && is_gone("child") && is_gone("daemon");
}

static struct program start_breeding(void)
{
    write_script_stage(NOTE_FAMILY BREED SAY_READY_AND_WAIT, "'max_restarts': 0, 'grace_s': 0.2");

    struct program submit = start_commands(NULL);

    await_file("ready-0", &submit);
    ck_assert(!is_gone("child") && !is_gone("daemon"));
    return submit;
}

static const struct {
    const char *victim;
    const char *said;
} kills[] = {
    {"program", "sh was killed by signal 9"},
    {"keeper", "the program's parent process was killed"},
    {"rank", "killed by signal 9"},
    {"launcher", "killed by signal 9"},
};

START_TEST(no_descendant_outlives_a_kill)
{
    struct program submit = start_breeding();

    send_to(kills[_i].victim, SIGKILL);
    assert_ends_saying(submit, 1, kills[_i].said);
    ck_assert(are_descendants_gone());
}
END_TEST

START_TEST(no_descendant_outlives_both_its_rank_and_its_keeper)
{
    struct program submit = start_breeding();

    send_to("rank", SIGSTOP);
    send_to("keeper", SIGKILL);
    send_to("rank", SIGKILL);
    assert_ends_saying(submit, 1, "killed by signal 9");
    ck_assert(are_descendants_gone());
}
END_TEST

START_TEST(no_descendant_outlives_the_orchestrator)
{
    struct program submit = start_breeding();

    send_to("keeper", SIGSTOP);
    program_kill(&submit, SIGKILL);
    assert_ends_saying(submit, 128 + SIGKILL, "");
    while (!are_descendants_gone())
        usleep(10000);
}
END_TEST

START_TEST(no_descendant_outlives_the_grace)
{
    struct program submit = start_breeding();

    program_kill(&submit, SIGTERM);
    assert_ends_saying(submit, 75, "");
    ck_assert(are_descendants_gone());
}
END_TEST

START_TEST(no_descendant_outlives_a_success)
{
    write_script_stage(NOTE_FAMILY BREED, "");
    assert_ends_saying(start_commands(NULL), 0, "sh left processes running, which were killed");
    ck_assert(are_descendants_gone());
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_failure_restarts_with_the_folders_as_they_were);
    tcase_add_test(cases, a_program_that_keeps_failing_fails_the_run_with_its_last_words);
    tcase_add_test(cases, getting_further_renews_the_restarts);
    tcase_add_loop_test(cases, no_end_after_the_signal_counts_as_done_or_as_a_fault, 0,
                        COUNT_OF(leavings));
    tcase_add_loop_test(cases, a_signal_to_all_processes_saves_and_spends_no_restart, 0, 2);
    tcase_add_test(cases, the_child_of_a_wrapper_gets_to_save);
    tcase_add_test(cases, a_child_may_finish_the_output_just_after_the_program);
    tcase_add_test(cases, a_quiet_program_never_hangs);
    tcase_add_test(cases, a_program_that_stops_reporting_is_hung);
    tcase_add_loop_test(cases, no_descendant_outlives_a_kill, 0, COUNT_OF(kills));
    tcase_add_test(cases, no_descendant_outlives_both_its_rank_and_its_keeper);
    tcase_add_test(cases, no_descendant_outlives_the_orchestrator);
    tcase_add_test(cases, no_descendant_outlives_the_grace);
    tcase_add_test(cases, no_descendant_outlives_a_success);
}
