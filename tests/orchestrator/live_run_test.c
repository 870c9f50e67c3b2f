/* Runs that are watched, signalled or killed while they work. Each lasts until "go" exists. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "orchestrator/request.h"
#include "orchestrator/run_folder.h"
#include "tests/orchestrator/fake_run.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

/* Returns once rank 0 is counting steps. */
static struct program start_run(const char *options)
{
    write_recipe("'a': {'type': 'gang', 'ranks': 2, 'await': 'go', %s}", options);

    struct program submit = program_start(PTFLOW("submit", "r.json"));

    await_status("r", "\"steps\":1000");
    return submit;
}

static void let_go(void)
{
    test_write_text("go", "");
}

static void await_path(const char *path)
{
    while (!path_exists(path))
        usleep(10000);
}

static bool has_scratch(pid_t host)
{
    char pattern[64];
    glob_t found = {0};

    snprintf(pattern, sizeof pattern, "/dev/shm/ptflow-attempt-%d-*", host);

    bool exists = glob(pattern, 0, NULL, &found) == 0;

    globfree(&found);
    return exists;
}

static const int stop_signals[] = {SIGINT, SIGTERM, SIGUSR1};

START_TEST(a_signal_stops_the_run_and_the_next_submit_continues)
{
    struct program submit = start_run("'save': true, 'max_restarts': 0");

    program_kill(&submit, stop_signals[_i]);
    assert_ends_saying(submit, 75, "a: stopped, with step 1 saved");
    expect(PTFLOW("status", "--json"), 0, "{\"state\":\"stopped\"");
    assert_file_has("runs/r/logs/a/attempt-1/rank-1.log", "left on request");

    let_go();
    expect(PTFLOW("submit", "r.json"), 0, "a: done");
    ck_assert(path_exists("runs/r/a/checkpoints/step-1"));
}
END_TEST

START_TEST(a_second_ctrl_c_does_not_wait)
{
    struct program submit = start_run("'deaf': true");
    pid_t rank = rank_pid(1);

    program_kill(&submit, SIGINT);
    await_status("r", "saving and leaving");
    usleep(50000);
    program_kill(&submit, SIGINT);
    assert_ends_saying(submit, 75, "leaving at once");
    ck_assert_int_eq(kill(rank, 0), -1);
}
END_TEST

START_TEST(ranks_that_outstay_their_grace_are_killed)
{
    struct program submit = start_run("'deaf': true, 'save': true, 'grace_s': 0.2");

    await_path("runs/r/a/checkpoints/step-1");
    expect(PTFLOW("stop", "r"), 0, "killed after its grace period");
    assert_ends_saying(submit, 75,
                       "(grace_s 0.2), and were killed; the checkpoint of step 1 stands");
}
END_TEST

START_TEST(a_resize_goes_on_after_the_grace_and_says_what_stands)
{
    struct program submit = start_run("'deaf': true, 'save': true, 'grace_s': 0.2");

    await_path("runs/r/a/checkpoints/step-1");
    expect(PTFLOW("resize", "r", "1"), 0, "a: 1 rank");
    let_go();
    assert_ends_saying(submit, 0, "and were killed; the checkpoint of step 1 stands");
}
END_TEST

START_TEST(a_stop_is_waited_for_and_binds_only_its_own_submit)
{
    struct program submit = start_run("'save': true");

    expect(PTFLOW("stop", "r"), 0, "a: stopped, with step 1 saved");
    assert_ends_saying(submit, 75, "submit again");
    expect(PTFLOW("stop", "r"), 0, "is not running (its state is stopped)");
    expect(PTFLOW("resize", "r", "3"), 2, "submit it with --ranks 3");

    struct run_state state = {0};
    struct pt_error err;
    char stale[PATH_MAX];

    assert_ok(run_folder_read_state("runs/r", &state, &err));
    assert_ok(request_send(stale, "runs/r", &state, 0, &err));
    state_free(&state);

    let_go();
    expect(PTFLOW("submit", "r.json"), 0, "a: done");
    ck_assert(!path_exists(stale));
}
END_TEST

START_TEST(a_resize_moves_this_stage_and_those_to_come)
{
    setenv("FAKE_GPUS", "3", 1);

    struct program submit =
        start_run("'save': true, 'max_restarts': 0}, 'b': {'type': 'gang', 'after': '@a'},"
                  "'c': {'type': 'loose', 'after': '@a'");

    expect(PTFLOW("resize", "r", "4"), 2, "4 ranks need a GPU each, and it has 3");
    expect(PTFLOW("resize", "r", "2"), 0, "a: 2 ranks");
    expect(PTFLOW("resize", "r", "3"), 0, "a: 3 ranks");
    expect(PTFLOW("status", "--json"), 0, "{\"rank\":2,");
    expect(PTFLOW("resize", "r", "1"), 0, "a: 1 rank,");

    let_go();
    assert_ends_saying(submit, 0, "after 2 restarts");
    assert_file_has("runs/r/b/rank-0.txt", "attempt 1, ranks 1");
    ck_assert(path_exists("runs/r/a/checkpoints/step-2"));
}
END_TEST

START_TEST(a_detached_run_goes_on_in_its_own_session)
{
    write_recipe("'a': {'type': 'gang', 'await': 'go'}");
    expect(PTFLOW("submit", "r.json", "--detach", "--set", "a.lable=x"), 2, "lable");

    /* Through a pipe, which must end with the command. */
    expect(ARGUMENTS("sh", "-c", "\"$0\" submit r.json --detach 2>&1 | cat", fake_ptflow), 0,
           "ptflow stop runs/r");

    struct run_state state = {0};
    struct pt_error err;

    assert_ok(run_folder_read_state("runs/r", &state, &err));
    ck_assert_int_eq(state.status, RUN_RUNNING);
    ck_assert_int_eq(getsid(state.facts.pid), state.facts.pid);

    expect(PTFLOW("submit", "r.json", "--detach"), 2, "in use by process");
    expect(PTFLOW("stop", "r"), 0, "runs/r: stopped");
    await_death(state.facts.pid);
    assert_file_has("runs/r/submit.log", "stopped; submit again");
    state_free(&state);
}
END_TEST

START_TEST(a_run_whose_log_cannot_grow_saves_and_fails)
{
    struct program submit = start_run("'save': true");
    struct stat log;

    await_path("runs/r/a/checkpoints/step-1");
    ck_assert_int_eq(stat("runs/r/events.jsonl", &log), 0);

    struct rlimit limit = {(rlim_t)log.st_size + 5, (rlim_t)log.st_size + 5};

    ck_assert_int_eq(prlimit(submit.pid, RLIMIT_FSIZE, &limit, NULL), 0);
    kill(rank_pid(1), SIGTERM);
    assert_ends_saying(submit, 1, "events.jsonl: File too large");
    assert_file_has("runs/r/logs/a/attempt-1/rank-0.log", "left on request");

    let_go();
    expect(PTFLOW("submit", "r.json"), 0, "a: done");
}
END_TEST

START_TEST(a_signal_to_one_rank_costs_no_restart)
{
    struct program submit = start_run("'max_restarts': 0");

    kill(rank_pid(1), SIGTERM);
    await_status("r", "\"restarts\":1");
    let_go();
    assert_ends_saying(submit, 0, "a: a rank has left, so all save and leave");
    expect(PTFLOW("status"), 0, "after 1 restart");
}
END_TEST

START_TEST(a_killed_orchestrator_leaves_nothing_behind)
{
    struct program submit = start_run("'communicate': true");
    pid_t ranks[] = {rank_pid(0), rank_pid(1)};
    pid_t host = getpgid(ranks[0]);

    ck_assert(has_scratch(host));

    /* Nothing, one rank, or the launcher with all its ranks. */
    if (_i > 0)
        kill(_i == 1 ? ranks[1] : -host, SIGSTOP);
    program_kill(&submit, SIGKILL);
    assert_ends_saying(submit, 128 + SIGKILL, "");

    await_death(ranks[0]);
    await_death(ranks[1]);
    await_death(host);
    ck_assert(!has_scratch(host));
    expect(PTFLOW("status"), 0, "has died; submit again");

    let_go();
    expect(PTFLOW("submit", "r.json"), 0, "a: done");
}
END_TEST

START_TEST(any_later_run_clears_what_a_wholly_killed_one_left)
{
    struct program submit = start_run("'communicate': true");
    pid_t host = getpgid(rank_pid(0));

    /* Stopped first, so that it cannot clean up after its launcher. */
    ck_assert(has_scratch(host));
    program_kill(&submit, SIGSTOP);
    kill(-host, SIGKILL);
    program_kill(&submit, SIGKILL);
    assert_ends_saying(submit, 128 + SIGKILL, "");
    await_death(host);

    let_go();
    expect(PTFLOW("submit", "r.json", "--run", "other"), 0, "a: done");
    ck_assert(!has_scratch(host));
}
END_TEST

START_TEST(the_next_submit_waits_for_the_last_process_of_a_killed_one)
{
    write_recipe("'a': {'type': 'gang', 'trouble': 'straggle', 'await': 'go'}");

    struct program submit = program_start(PTFLOW("submit", "r.json"));
    pid_t host = getpgid(rank_pid(0));

    /* The launcher goes too, unseen, since it would end the straggler. */
    await_path("straggling");
    program_kill(&submit, SIGSTOP);
    kill(host, SIGKILL);
    program_kill(&submit, SIGKILL);
    assert_ends_saying(submit, 128 + SIGKILL, "");
    await_death(host);

    submit = program_start(PTFLOW("submit", "r.json"));
    await_status("r", "waiting for another run");
    let_go();
    assert_ends_saying(submit, 0, "a: done");
}
END_TEST

START_TEST(a_killed_host_is_a_fault_like_any_other)
{
    struct program submit = start_run("'communicate': true");
    pid_t host = getpgid(rank_pid(0));

    ck_assert(has_scratch(host));
    kill(host, SIGKILL);
    await_status("r", "\"restarts\":1");
    ck_assert(!has_scratch(host));

    let_go();
    assert_ends_saying(submit, 0, "the launcher: killed by signal 9");
}
END_TEST

START_TEST(a_live_run_refuses_a_second_submit_and_shares_its_stage)
{
    struct program submit = start_run("'label': 'shared'");
    struct program other = program_start(PTFLOW("submit", "r.json", "--run", "runs/other"));
    struct program logs = program_start(PTFLOW("logs", "r", "--follow"));
    char owner[64];

    snprintf(owner, sizeof owner, "in use by process %d on ", submit.pid);
    expect(PTFLOW("submit", "r.json"), 2, owner);
    await_status("other", "waiting for another run");

    let_go();
    assert_ends_saying(submit, 0, "a: done");
    assert_ends_saying(other, 0, "a: cached");
    assert_ends_saying(logs, 0, "done\n");
    assert_file_has("runs/other/a/rank-0.txt", "attempt 1");
}
END_TEST

START_TEST(a_closed_pipe_does_not_end_the_run)
{
    /* The stage cannot end, and so cannot print its last lines, before the reader has gone. */
    const char *script = "(\"$0\" submit r.json 2>&1; echo status $? >end) | (exec <&-; : >go)";

    write_recipe("'a': {'type': 'loose', 'await': 'go'}");
    expect(ARGUMENTS("sh", "-c", script, fake_ptflow), 0, "");
    assert_file_has("end", "status 0");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_signal_stops_the_run_and_the_next_submit_continues, 0,
                        COUNT_OF(stop_signals));
    tcase_add_test(cases, a_second_ctrl_c_does_not_wait);
    tcase_add_test(cases, ranks_that_outstay_their_grace_are_killed);
    tcase_add_test(cases, a_resize_goes_on_after_the_grace_and_says_what_stands);
    tcase_add_test(cases, a_stop_is_waited_for_and_binds_only_its_own_submit);
    tcase_add_test(cases, a_resize_moves_this_stage_and_those_to_come);
    tcase_add_test(cases, a_detached_run_goes_on_in_its_own_session);
    tcase_add_test(cases, a_run_whose_log_cannot_grow_saves_and_fails);
    tcase_add_test(cases, a_signal_to_one_rank_costs_no_restart);
    tcase_add_loop_test(cases, a_killed_orchestrator_leaves_nothing_behind, 0, 3);
    tcase_add_test(cases, any_later_run_clears_what_a_wholly_killed_one_left);
    tcase_add_test(cases, the_next_submit_waits_for_the_last_process_of_a_killed_one);
    tcase_add_test(cases, a_killed_host_is_a_fault_like_any_other);
    tcase_add_test(cases, a_live_run_refuses_a_second_submit_and_shares_its_stage);
    tcase_add_test(cases, a_closed_pipe_does_not_end_the_run);
}
