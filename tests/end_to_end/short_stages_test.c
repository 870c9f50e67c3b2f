/* Runs of many short stages, which share their launchers and ranks. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/buffer.h"
#include "tests/end_to_end/command_runs.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

/* Notes its rank, its launcher, and which files it has open. Then it does what its arguments say.
 */
static const char script[] = "parent() { cut -d' ' -f4 /proc/$1/stat; }\n"
                             "parent $PPID >\"$PTFLOW_OUT/rank\"\n"
                             "parent $(parent $PPID) >\"$PTFLOW_OUT/launcher\"\n"
                             "readlink /proc/$$/fd/3 >\"$PTFLOW_OUT/lock\"\n"
                             "test -e /proc/$$/fd/4 && exit 1\n"
                             "echo \"this is $1\"\n"
                             "eval \"$2\"\n";

static void write_pair(const char *first_does, int second_ranks)
{
    test_write_text("s.sh", script);
    write_stages("'a': {'type': 'command', 'argv': ['sh', 's.sh', 'a', '%s'], 'max_restarts': 1},"
                 "'b': {'type': 'command', 'argv': ['sh', 's.sh', 'b', ''], 'max_restarts': 0,"
                 "      'inputs': {'a': '@a'}, 'ranks': %d}",
                 first_does, second_ranks);
}

START_TEST(a_launcher_serves_the_next_stage_with_the_files_of_that_one)
{
    write_pair("", 1 + _i);
    assert_ran(submit_commands(NULL), COMMAND_RUN, "a b");

    char *launcher = test_read_file(in_run(COMMAND_RUN, "a/launcher"), NULL);
    char *lock = realpath(in_run(COMMAND_RUN, "b/../lock"), NULL);

    assert_file_is(in_run(COMMAND_RUN, "b/launcher"), launcher);
    assert_file_has(in_run(COMMAND_RUN, "b/lock"), lock);
    assert_file_has(in_run(COMMAND_RUN, "logs/b/attempt-1/rank-0.log"), "this is b");
    free(launcher);
    free(lock);
}
END_TEST

START_TEST(a_rank_that_serves_again_still_leaves_no_descendant)
{
    write_stages(
        "'a': {'type': 'command', 'argv': ['sh', 's.sh', 'a', '']},"
        "'b': {'type': 'command', 'inputs': {'a': '@a'}, 'max_restarts': 0, 'argv': "
        "['sh', 's.sh', 'b', 'sleep 600 & echo $! >child; kill -9 $(parent $PPID); wait']}");
    test_write_text("s.sh", script);
    assert_ends_saying(start_commands(NULL), 1, "rank 0: killed by signal 9");

    char *rank = test_read_file(in_run(COMMAND_RUN, "a/rank"), NULL);
    char *child = test_read_file("child", NULL);

    assert_file_is(in_run(COMMAND_RUN, "b/rank"), rank);
    ck_assert_int_eq(kill((pid_t)strtol(child, NULL, 10), 0), -1);
    free(rank);
    free(child);
}
END_TEST

/* The kill that answers the fault may reach the launcher after its rank has gone. */
START_TEST(a_fault_does_not_pass_to_the_next_attempt)
{
    write_pair("test $PTFLOW_ATTEMPT = 2", 1);
    assert_ran(submit_commands(NULL), COMMAND_RUN, "a b");
    ck_assert_int_eq(count_ranks(COMMAND_RUN, "a", 3), 0);
    ck_assert_int_eq(count_ranks(COMMAND_RUN, "b", 2), 0);
}
END_TEST

START_TEST(there_may_be_more_ready_stages_than_descriptors)
{
    const struct rlimit limit = {64, 64};
    struct buffer stages = {0};
    cpu_set_t core;

    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    ck_assert_int_eq(sched_setaffinity(0, sizeof core, &core), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);

    for (int i = 0; i < 70; i++)
        buffer_print(&stages, "%s's%d': {'type': 'command', 'argv': ['true', '%d']}",
                     i > 0 ? "," : "", i, i);
    write_stages("%s", buffer_text(&stages));
    assert_ends_saying(start_commands(NULL), 0, "s69: done");
    buffer_free(&stages);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_launcher_serves_the_next_stage_with_the_files_of_that_one, 0, 2);
    tcase_add_test(cases, a_rank_that_serves_again_still_leaves_no_descendant);
    tcase_add_test(cases, a_fault_does_not_pass_to_the_next_attempt);
    tcase_add_test(cases, there_may_be_more_ready_stages_than_descriptors);
}
