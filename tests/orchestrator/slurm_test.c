/* The supervisor, between the real loop and ranks and a Slurm that does as it is told. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "orchestrator/launchers/slurm_queue.h"
#include "tests/orchestrator/fake_slurm.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define QUICK "'a': {'type': 'gang', 'max_restarts': 0}"
#define WAITING "'a': {'type': 'gang', 'await': 'go', 'max_restarts': 0}"
#define SUBMIT ON_SLURM("--device=cpu")

static void await_text(const char *path, const char *part)
{
    for (bool found = false; !found; usleep(20000)) {
        char *text = path_exists(path) ? test_read_file(path, NULL) : NULL;

        found = text != NULL && strstr(text, part) != NULL;
        free(text);
    }
}

static void await_event(const char *part)
{
    await_text("runs/r/events.jsonl", part);
}

START_TEST(a_wait_in_the_queue_shows_its_reason_and_can_be_stopped)
{
    write_recipe(QUICK);
    test_write_text("slurm/busy", "");

    struct program submit = program_start(SUBMIT);

    await_status("r", "queued as job 1 (Resources)");
    program_kill(&submit, SIGTERM);
    assert_ends_saying(submit, 75, "stopped");
    assert_file_has("slurm/job", "CANCELLED");
    assert_file_has("runs/r/events.jsonl", "\"released\"");

    submit = program_start(SUBMIT);
    await_status("r", "queued as job 2");
    unlink("slurm/busy");
    assert_ends_saying(submit, 0, "a: started on 1 rank, job 2 on n[1-2]");
}
END_TEST

static const struct {
    const char *fate;
    const char *nodes;
    int status;
    const char *words;
} endings[] = {
    {"COMPLETED|2026-01-01T00:00:00", "", 0, "job 1 was preempted"},
    {"TIMEOUT|N/A", "", 0, "job 1 reached its time limit"},
    {"NODE_FAIL|N/A", "", 0, "job 1 lost a node"},
    {"FAILED|N/A", "n1|idle||\nn2|allocated*||\n", 0, "job 1 lost a node, n2"},
    {"CANCELLED|N/A", "", 75, "job 1 was cancelled"},
};

START_TEST(ranks_that_slurm_sends_away_spend_no_restart)
{
    write_recipe("'a': {'type': 'gang', 'trouble': 'leave', 'max_restarts': 0}");
    test_write_text("slurm/fate", endings[_i].fate);
    test_write_text("slurm/nodes", endings[_i].nodes);
    expect(SUBMIT, endings[_i].status, endings[_i].words);
}
END_TEST

START_TEST(our_own_cancellation_after_a_fault_is_not_the_users)
{
    write_recipe("'a': {'type': 'gang', 'ranks': 2, 'trouble': 'die'}");
    test_write_text("slurm/fate", "CANCELLED|N/A");
    expect(SUBMIT, 0, "after 1 restart");
    ck_assert(!path_exists("slurm/fate"));
}
END_TEST

START_TEST(the_ranks_save_ahead_of_the_time_limit)
{
    write_recipe(WAITING);

    struct program submit = program_start(SUBMIT);

    rank_pid(0);
    test_write_text("slurm/clock", "0:20|1-00:00:00");
    await_event("\"timed_out\"");
    unlink("slurm/clock");
    test_write_text("go", "");
    assert_ends_saying(submit, 0, "job 1 reached its time limit");
    assert_file_has("runs/r/logs/a/attempt-1/rank-0.log", "left on request");
}
END_TEST

static const struct {
    const char *file;
    const char *said;
    int status;
    const char *words;
} troubles[] = {
    {"slurm/refusal", "srun: error: Unable to allocate resources: Invalid qos specification\n", 2,
     "refuses the job: Unable to allocate resources: Invalid qos specification; check"},
    {"slurm/failure", "srun: error: Application launch failed: Socket timed out on send/recv\n", 1,
     "Socket timed out"},
    {"slurm/failure", "srun: error: n2: task 0: Exited with exit code 72\n", 2,
     "node n2 cannot see the run's folder"},
    {"slurm/failure",
     "slurmstepd: error: execve(): /p: No such file or directory\n"
     "srun: error: n1: tasks 0-3: Exited with exit code 2\n",
     2, "node n1 cannot run ptflow"},
    {"slurm/failure", "srun: error: n1: task 0: Out Of Memory\n", 1, "Slurm says: Out Of Memory"},
    {"slurm/failure", "srun: error: n1: task 0: Segmentation fault (core dumped)\n", 1,
     "killed by signal 11"},
};

START_TEST(what_keeps_the_ranks_from_starting_is_named)
{
    write_recipe(QUICK);
    test_write_text(troubles[_i].file, troubles[_i].said);
    expect(SUBMIT, troubles[_i].status, troubles[_i].words);
}
END_TEST

START_TEST(a_later_stage_is_refused_before_any_has_started)
{
    write_recipe("'a': {'type': 'loose'}, 'b': {'type': 'gang', 'after': '@a'}");
    test_write_text("slurm/refusal", "allocation failure: Invalid partition name specified\n");
    expect(SUBMIT, 2, "stage 'b': srun says: allocation failure: Invalid partition name");
    ck_assert(!path_exists("runs/r/logs"));
}
END_TEST

START_TEST(a_rank_that_finds_no_job_says_so_by_its_status)
{
    expect(PTFLOW("_rank", "nowhere"), 72, "nowhere");
}
END_TEST

START_TEST(a_controller_that_falls_silent_disturbs_no_rank)
{
    write_recipe(WAITING);

    struct program submit = program_start(SUBMIT);

    rank_pid(0);
    test_write_text("slurm/mute", "");
    await_text("runs/r/logs/a/attempt-1/launcher.log", "Unable to contact");
    unlink("slurm/mute");
    test_write_text("go", "");
    assert_ends_saying(submit, 0, "0 restarts");
}
END_TEST

static const struct {
    const char *file;
    bool in_allocation;
} hiccups[] = {
    {"slurm/hiccup-squeue", false},
    {"slurm/hiccup-srun", false},
    {"slurm/hiccup-squeue", true},
    {"slurm/hiccup-sinfo", true},
};

START_TEST(a_busy_controller_only_delays_the_start)
{
    write_recipe(QUICK);
    if (hiccups[_i].in_allocation)
        fake_slurm_enter_allocation();

    test_write_text(hiccups[_i].file, "");
    expect(SUBMIT, 0, "0 restarts");
    ck_assert(!path_exists(hiccups[_i].file));
}
END_TEST

START_TEST(a_full_quota_of_jobs_is_a_wait_and_can_be_stopped)
{
    write_recipe(QUICK);
    test_write_text("slurm/refusal", "srun: error: QOSMaxSubmitJobPerUserLimit\n");

    struct program submit = program_start(SUBMIT);

    await_status("r", "QOSMaxSubmitJobPerUserLimit");
    program_kill(&submit, SIGTERM);
    assert_ends_saying(submit, 75, "stopped");
}
END_TEST

START_TEST(a_cancellation_is_not_lost_on_a_silent_controller)
{
    write_recipe(WAITING);

    struct program submit = program_start(SUBMIT);
    pid_t rank = rank_pid(0);

    test_write_text("slurm/mute", "");
    test_write_text("slurm/job", "1|gone|CANCELLED|N/A\n");
    kill(rank, SIGTERM);
    await_event("\"left\"");

    test_write_text("slurm/calls", "");
    await_text("slurm/calls", "squeue");
    unlink("slurm/mute");
    assert_ends_saying(submit, 75, "job 1 was cancelled");
}
END_TEST

START_TEST(an_enclosing_job_leaves_no_defaults_to_srun)
{
    static const char *const names[] = {"SLURM_JOBID", "SLURM_GPUS", "SLURM_MEM_PER_CPU",
                                        "SLURM_TRES_BIND", "SLURM_IMMEDIATE"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        setenv(names[i], "left over", 1);
    setenv("SLURM_ACCOUNT", "lab", 1);

    write_recipe(QUICK);
    expect(SUBMIT, 0, "a: done");

    char *variables = test_read_file("slurm/variables", NULL);

    assert_contains(variables, "SLURM_ACCOUNT=lab");
    ck_assert_ptr_null(strstr(variables, "=left over"));
    free(variables);
}
END_TEST

START_TEST(a_job_goes_with_its_orchestrator)
{
    write_recipe(QUICK);
    test_write_text("slurm/busy", "");

    struct program submit = program_start(SUBMIT);

    await_status("r", "queued as job 1");
    program_kill(&submit, SIGKILL);
    assert_ends_saying(submit, 128 + SIGKILL, "queued");
    await_text("slurm/job", "CANCELLED");
}
END_TEST

START_TEST(a_submit_cancels_what_its_run_left_and_nothing_else)
{
    write_recipe(QUICK);
    expect(SUBMIT, 0, "a: done");

    char *job = test_read_file("slurm/job", NULL);
    struct buffer left = {0};

    buffer_print(&left, "%.*s-of-an-old-recipe|PENDING|N/A\n",
                 (int)(strstr(job, "|COMPLETED") - job), job);
    test_write_text("slurm/job", buffer_text(&left));

    expect(ON_SLURM("--run=runs/other"), 0, "a: cached");
    assert_file_has("slurm/job", "PENDING");
    expect(SUBMIT, 0, "a: cached");
    assert_file_has("slurm/job", "CANCELLED");

    buffer_free(&left);
    free(job);
}
END_TEST

START_TEST(an_allocation_that_ends_stops_the_run)
{
    write_recipe("'a': {'type': 'gang', 'await': 'go'}");
    fake_slurm_enter_allocation();

    struct program submit = program_start(PTFLOW("submit", "r.json"));
    pid_t rank = rank_pid(1);

    test_write_text("slurm/job", "7|mine|RUNNING|2026-01-01T00:00:00\n");
    kill(rank, SIGTERM);
    assert_ends_saying(submit, 75, "the allocation was preempted");

    fake_slurm_enter_allocation();
    test_write_text("slurm/gres", "gres:gpu:1");
    test_write_text("slurm/nodes", "n1|down||\nn2|allocated||\n");
    expect(PTFLOW("submit", "r.json", "--ranks=2"), 75, "too few for 2 ranks");

    /* The allocation is the user's. */
    assert_file_has("slurm/job", "RUNNING");
}
END_TEST

START_TEST(only_idle_nodes_that_suit_the_job_are_on_offer)
{
    struct resources wanted = {.gpus = 4, .gpu_type = "h100", .constraint = "ib&big"};
    struct pt_error err;

    test_write_text("slurm/nodes", "a|idle|gpu:h100:4(S:0-1)|ib,big\n"
                                   "a|idle|gpu:h100:4(S:0-1)|ib,big\n"
                                   "b|idle~|nic:1,gpu:h100:8|big,ib\n"
                                   "c|idle*|gpu:h100:4|ib,big\n"
                                   "d|mixed|gpu:h100:4|ib,big\n"
                                   "e|idle|gpu:h100:2|ib,big\n"
                                   "f|idle|gpu:a100:4|ib,big\n"
                                   "g|idle|gpu:h100:4|ib,bigger\n"
                                   "h|idle|(null)|(null)\n");
    ck_assert_int_eq(slurm_count_idle(NULL, "low", &wanted, "", &err), 2);
    ck_assert_int_eq(slurm_count_idle(NULL, "low", &wanted, "ab,b", &err), 1);
    ck_assert_int_eq(slurm_count_idle(NULL, "low", &wanted, "[a-h]", &err), 0);

    wanted.constraint = "big|bigger";
    ck_assert_int_eq(slurm_count_idle(NULL, "low", &wanted, "", &err), 3);
    ck_assert_int_eq(slurm_count_idle(NULL, "low", &(struct resources){0}, "", &err), 6);
}
END_TEST

static const char batch_script[] = PTFLOW_SOURCE_DIR "/recipes/slurm/submit.sbatch";

/* Its last call, around a ptflow that exits like this in a job that stands so. */
static const struct {
    const char *status;
    const char *standing;
    const char *last_call;
} batches[] = {
    {"75", "7 RUNNING None", "scontrol requeue 7\n"},
    {"75", "7 COMPLETING TimeLimit", "scontrol requeue 7\n"},
    {"75", "7 COMPLETING None", "%r\n"},
    {"1", "7 RUNNING None", ""},
};

START_TEST(the_batch_script_queues_again_only_when_work_is_saved_and_wanted)
{
    fake_slurm_enter_allocation();
    test_write_text("slurm/standing", batches[_i].standing);
    test_write_text("submit", "echo \"$2\"; exit $1");
    setenv("PTFLOW", "sh", 1);
    expect(ARGUMENTS(batch_script, batches[_i].status, "a b;$c"),
           (int)strtol(batches[_i].status, NULL, 10), "a b;$c\n");

    char *calls = test_read_file("slurm/calls", NULL);

    ck_assert_msg(text_ends_with(calls, batches[_i].last_call), "%s", calls);
    ck_assert_int_eq(calls[0] == '\0', batches[_i].last_call[0] == '\0');
    free(calls);
}
END_TEST

START_TEST(the_batch_script_asks_a_busy_controller_again)
{
    fake_slurm_enter_allocation();
    test_write_text("slurm/standing", "7 RUNNING None");
    test_write_text("slurm/hiccup-squeue", "");
    test_write_text("submit", "exit 75");
    setenv("PTFLOW", "sh", 1);

    expect(ARGUMENTS(batch_script), 75, "Socket timed out");
    assert_file_has("slurm/calls", "scontrol requeue 7");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, fake_slurm_set_up, NULL);
    tcase_add_test(cases, a_wait_in_the_queue_shows_its_reason_and_can_be_stopped);
    tcase_add_loop_test(cases, ranks_that_slurm_sends_away_spend_no_restart, 0, COUNT_OF(endings));
    tcase_add_test(cases, our_own_cancellation_after_a_fault_is_not_the_users);
    tcase_add_test(cases, the_ranks_save_ahead_of_the_time_limit);
    tcase_add_loop_test(cases, what_keeps_the_ranks_from_starting_is_named, 0, COUNT_OF(troubles));
    tcase_add_test(cases, a_later_stage_is_refused_before_any_has_started);
    tcase_add_test(cases, a_rank_that_finds_no_job_says_so_by_its_status);
    tcase_add_test(cases, a_controller_that_falls_silent_disturbs_no_rank);
    tcase_add_loop_test(cases, a_busy_controller_only_delays_the_start, 0, COUNT_OF(hiccups));
    tcase_add_test(cases, a_full_quota_of_jobs_is_a_wait_and_can_be_stopped);
    tcase_add_test(cases, a_cancellation_is_not_lost_on_a_silent_controller);
    tcase_add_test(cases, an_enclosing_job_leaves_no_defaults_to_srun);
    tcase_add_test(cases, a_job_goes_with_its_orchestrator);
    tcase_add_test(cases, a_submit_cancels_what_its_run_left_and_nothing_else);
    tcase_add_test(cases, an_allocation_that_ends_stops_the_run);
    tcase_add_test(cases, only_idle_nodes_that_suit_the_job_are_on_offer);
    tcase_add_loop_test(cases, the_batch_script_queues_again_only_when_work_is_saved_and_wanted, 0,
                        COUNT_OF(batches));
    tcase_add_test(cases, the_batch_script_asks_a_busy_controller_again);
}
