/* The state machine under a scheduler, and what users are shown of that. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/lease.h"
#include "base/memory.h"
#include "orchestrator/describe.h"
#include "orchestrator/display.h"
#include "orchestrator/event_log.h"
#include "orchestrator/live_line.h"
#include "orchestrator/run_folder.h"
#include "orchestrator/schedule.h"
#include "tests/orchestrator/drive.h"
#include "tests/orchestrator/fake_run.h"
#include "tests/support/test.h"

#define ELASTIC .on_device = true, .least_ranks = 2, .ranks = 4
#define DAY_S 86400.0

static struct stage_state *stage_a(const struct drive *drive)
{
    return drive_stage(drive, "a");
}

static struct drive submit(struct stage_facts stage)
{
    struct drive drive = drive_start_scheduled(&stage, 1);

    drive_tell(&drive, EVENT_LOCKED, "a");
    assert_actions(&drive, "lock a; launch a");
    return drive;
}

static void queue(struct drive *drive, const char *reason)
{
    struct report queued = {.kind = REPORT_QUEUED, .job = "12"};

    snprintf(queued.text, sizeof queued.text, "%s", reason);
    drive_report_job(drive, "a", queued);
}

static void grant(struct drive *drive)
{
    drive_report_job(drive, "a", (struct report){REPORT_GRANTED, .job = "12", .text = "n[0-2]"});
}

/* Rank 1 is on host n1, and they start from the last. */
static void start(struct drive *drive, int ranks)
{
    grant(drive);
    for (int rank = ranks - 1; rank >= 0; rank--) {
        struct report started = {REPORT_STARTED, .rank = rank, .pid = 1, .ranks = ranks};

        snprintf(started.host, sizeof started.host, "n%d", rank);
        drive_report(drive, "a", started);
    }
}

static void say_all(struct drive *drive, enum report_kind kind)
{
    for (int rank = 0; rank < stage_a(drive)->attempt.rank_count; rank++)
        drive_report(drive, "a", (struct report){.kind = kind, .rank = rank, .step = 100});
}

static void release(struct drive *drive, enum release_cause cause, const char *host,
                    const char *text)
{
    struct report released = {.kind = REPORT_RELEASED, .cause = cause};

    snprintf(released.host, sizeof released.host, "%s", host);
    snprintf(released.text, sizeof released.text, "%s", text);
    drive_report_job(drive, "a", released);
    drive_tell(drive, EVENT_EXITED, "a");
    drive_wait(drive, 0);
}

static void commit(struct drive *drive, int64_t step)
{
    drive_post(drive, (struct event){.type = EVENT_COMMITTED, .stage = "a", .step = step});
}

static void resize(struct drive *drive, int ranks)
{
    drive_post(drive, (struct event){.type = EVENT_RESIZED, .ranks = ranks});
}

static void assert_described(const struct drive *drive, const char *expected)
{
    struct buffer out = {0};

    describe_stage(&out, stage_a(drive));
    ck_assert_str_eq(buffer_text(&out), expected);
    buffer_free(&out);
}

START_TEST(stages_are_not_limited_by_the_login_node)
{
    const struct stage_facts stages[] = {{ELASTIC}, {.least_ranks = 64, .ranks = 64, .threads = 8}};
    struct drive drive = drive_start_scheduled(stages, 2);

    drive_tell(&drive, EVENT_LOCKED, "a");
    drive_tell(&drive, EVENT_LOCKED, "b");
    assert_actions(&drive, "lock a; lock b; launch a; launch b");
    ck_assert_int_eq(stage_a(&drive)->attempt.least_ranks, 2);
    ck_assert_int_eq(stage_a(&drive)->attempt.most_ranks, 4);
    ck_assert_int_eq(drive_stage(&drive, "b")->attempt.least_ranks, 64);
    drive_free(&drive);
}
END_TEST

START_TEST(a_day_in_the_queue_is_no_hang_and_costs_no_goodput)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .hang_timeout_s = 5});

    queue(&drive, "Priority\033[2J");
    drive_wait(&drive, DAY_S);
    assert_actions(&drive, "");
    assert_described(&drive, "queued as job 12 (Priority\\x1b[2J)");
    ck_assert_str_eq(describe_stage_status(stage_a(&drive)), "pending");

    start(&drive, 3);
    ck_assert_str_eq(describe_stage_status(stage_a(&drive)), "running");
    drive_report(&drive, "a", (struct report){.kind = REPORT_RESUMED});
    drive_wait(&drive, 4);
    say_all(&drive, REPORT_LEFT);
    release(&drive, RELEASE_PREEMPTED, "", "");

    drive_wait(&drive, DAY_S);
    start(&drive, 2);
    drive_wait(&drive, 2);
    drive_report(&drive, "a", (struct report){.kind = REPORT_RESUMED});
    drive_wait(&drive, 4);
    say_all(&drive, REPORT_DONE);
    release(&drive, RELEASE_NONE, "", "");
    drive_tell(&drive, EVENT_FINISHED, "a");

    assert_described(&drive, "done in 48 h 00 min, of which 48 h 00 min queued, after 1 restart");
    ck_assert_double_eq_tol(state_tally(&drive.state).goodput, 0.8, 1e-9);
    drive_free(&drive);
}
END_TEST

START_TEST(neither_is_a_day_of_suspension)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .hang_timeout_s = 5});

    start(&drive, 2);
    drive_report(&drive, "a", (struct report){.kind = REPORT_RESUMED});
    drive_wait(&drive, 4);
    queue(&drive, "SUSPENDED");
    drive_wait(&drive, DAY_S);
    assert_described(&drive, "queued as job 12 (SUSPENDED)");

    grant(&drive);
    drive_wait(&drive, 4);
    commit(&drive, 1);
    assert_actions(&drive, "");
    ck_assert_double_eq(state_tally(&drive.state).goodput, 1);
    drive_wait(&drive, 5);
    assert_actions(&drive, "kill a");
    drive_free(&drive);
}
END_TEST

START_TEST(suspended_ranks_are_given_up_for_a_stop_and_not_for_a_resize)
{
    struct drive drive = submit((struct stage_facts){ELASTIC});

    start(&drive, 3);
    queue(&drive, "SUSPENDED");
    resize(&drive, 2);
    drive_wait(&drive, DAY_S);
    assert_actions(&drive, "ask a");
    assert_described(&drive, "waiting for job 12 to be resumed, to save and leave");

    drive_tell(&drive, EVENT_INTERRUPTED, "");
    drive_wait(&drive, ATTEMPT_SCHEDULER_PATIENCE_S);
    assert_actions(&drive, "kill a");
    drive_free(&drive);
}
END_TEST

START_TEST(ranks_that_do_not_start_on_their_nodes_are_a_hang_in_the_end)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .hang_timeout_s = 5});

    grant(&drive);
    drive_wait(&drive, ATTEMPT_SCHEDULER_PATIENCE_S - 1);
    assert_actions(&drive, "");
    drive_wait(&drive, 1);
    assert_actions(&drive, "kill a");
    assert_contains(stage_a(&drive)->attempt.fault.text, "never started");
    drive_free(&drive);
}
END_TEST

START_TEST(the_grace_period_starts_with_the_grant)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .grace_s = 5});

    drive_tell(&drive, EVENT_INTERRUPTED, "");
    drive_wait(&drive, 60);
    assert_actions(&drive, "ask a");
    assert_described(&drive, "leaving the queue");

    start(&drive, 2);
    drive_wait(&drive, 4);
    assert_actions(&drive, "");
    drive_wait(&drive, 1);
    assert_actions(&drive, "kill a");
    drive_free(&drive);
}
END_TEST

START_TEST(a_job_that_will_not_end_does_not_undo_finished_work)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .hang_timeout_s = 5});

    start(&drive, 2);
    say_all(&drive, REPORT_DONE);
    drive_wait(&drive, ATTEMPT_SCHEDULER_PATIENCE_S - 1);
    assert_actions(&drive, "");
    assert_described(&drive, "waiting for job 12 to end");

    drive_wait(&drive, 1);
    drive_tell(&drive, EVENT_EXITED, "a");
    assert_actions(&drive, "kill a; finish a");
    drive_free(&drive);
}
END_TEST

START_TEST(the_granted_ranks_are_enough_for_a_commit)
{
    struct drive drive = submit((struct stage_facts){ELASTIC});

    start(&drive, 3);
    say_all(&drive, REPORT_SAVED);
    ck_assert_int_eq(stage_a(&drive)->attempt.rank_count, 3);
    assert_actions(&drive, "commit a 100");
    drive_free(&drive);
}
END_TEST

START_TEST(a_rank_count_outside_the_range_fails_the_stage)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .max_restarts = 9});

    start(&drive, _i == 0 ? 1 : 5);
    assert_actions(&drive, "kill a");
    release(&drive, RELEASE_NONE, "", "");
    assert_contains(stage_a(&drive)->attempt.fault.text, "asked for 2 to 4");
    ck_assert_int_eq(state_exit_status(&drive.state), STATUS_FAILED);
    drive_free(&drive);
}
END_TEST

static const struct {
    enum release_cause cause;
    enum report_kind last_report;
    int most;
    const char *complaint;
} free_ends[] = {
    {RELEASE_PREEMPTED, REPORT_LEFT, 100, "preempted 100 times"},
    {RELEASE_PREEMPTED, REPORT_FAILED, 100, "preempted 100 times"},
    {RELEASE_TIMED_OUT, REPORT_LEFT, 10, "time limit 10 times"},
    {RELEASE_TIMED_OUT, REPORT_BEAT, 10, "time limit 10 times"},
    {RELEASE_NODE_LOST, REPORT_FAILED, 10, "lost a node 10 times"},
};

/* The stage has no restart to spend, and its first 150 attempts get somewhere. */
START_TEST(the_schedulers_doing_is_free_but_not_for_ever)
{
    struct drive drive = submit((struct stage_facts){ELASTIC});

    for (int round = 0; round < 1000 && drive.state.status == RUN_RUNNING; round++) {
        start(&drive, 2 + round % 3);
        if (round < 150)
            commit(&drive, round);
        say_all(&drive, free_ends[_i].last_report);
        release(&drive, free_ends[_i].cause, "", "");
    }

    ck_assert_int_eq(stage_a(&drive)->launches, 149 + free_ends[_i].most);
    assert_contains(stage_a(&drive)->attempt.fault.text, free_ends[_i].complaint);
    ck_assert_int_eq(state_exit_status(&drive.state), STATUS_FAILED);
    drive_free(&drive);
}
END_TEST

START_TEST(a_preemption_does_not_excuse_bad_input)
{
    struct drive drive = submit((struct stage_facts){ELASTIC});

    start(&drive, 2);
    say_all(&drive, REPORT_REJECTED);
    release(&drive, RELEASE_PREEMPTED, "", "");
    ck_assert_int_eq(state_exit_status(&drive.state), STATUS_BAD_INPUT);
    drive_free(&drive);
}
END_TEST

START_TEST(a_cancelled_job_stops_the_whole_run)
{
    const struct stage_facts stages[] = {{ELASTIC}, {0}};
    struct drive drive = drive_start_scheduled(stages, 2);

    drive_tell(&drive, EVENT_LOCKED, "a");
    drive_tell(&drive, EVENT_LOCKED, "b");
    drive_take(&drive);
    start(&drive, 2);
    commit(&drive, 7);
    say_all(&drive, REPORT_LEFT);
    release(&drive, RELEASE_CANCELLED, "", "by ada");
    assert_actions(&drive, "ask a; ask b");

    drive_tell(&drive, EVENT_EXITED, "b");
    assert_described(&drive, "stopped, with step 7 saved; job 12 was cancelled (by ada)");
    ck_assert_int_eq(drive.state.status, RUN_STOPPED);
    drive_free(&drive);
}
END_TEST

START_TEST(a_refusal_is_bad_input_in_the_schedulers_words)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .max_restarts = 9});

    release(&drive, RELEASE_REFUSED, "", "invalid partition specified: gpus");
    assert_actions(&drive, "");
    ck_assert_str_eq(stage_a(&drive)->attempt.fault.text, "invalid partition specified: gpus");
    ck_assert_int_eq(state_exit_status(&drive.state), STATUS_BAD_INPUT);
    drive_free(&drive);
}
END_TEST

/* Rank 1 complains. culprit is the host that the launcher blames. */
static void fail_on(struct drive *drive, const char *culprit)
{
    start(drive, 3);
    drive_report(drive, "a", (struct report){.kind = REPORT_FAILED, .rank = 1, .text = "oops"});
    release(drive, RELEASE_NONE, culprit, "");
    drive_wait(drive, 10);
}

static const struct {
    const char *culprit;
    double apart_s;
    const char *excluded;
} strikes[] = {{"", 0, "n1"}, {"n2", 0, "n2"}, {"n2", DAY_S, ""}, {"./n[0-9]", 0, ""}};

START_TEST(a_host_that_keeps_failing_is_excluded)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .max_restarts = 3});

    for (int round = 0; round < 3; round++) {
        ck_assert_str_eq(stage_a(&drive)->attempt.excluded, "");
        drive_wait(&drive, strikes[_i].apart_s);
        fail_on(&drive, strikes[_i].culprit);
    }
    ck_assert(state_is_queued(stage_a(&drive)));
    ck_assert_str_eq(stage_a(&drive)->attempt.excluded, strikes[_i].excluded);
    drive_free(&drive);
}
END_TEST

START_TEST(many_suspects_do_not_crowd_out_the_excluded)
{
    struct suspects suspects = {0};
    char hosts[6];

    for (int i = 0; i < 3 * SUSPECTS_MOST_STRIKES; i++)
        suspects_strike(&suspects, (const char *[]){"n1", "n2", "n3"}[i % 3], 0);
    for (int i = 0; i < 2 * SUSPECTS_CAPACITY; i++) {
        snprintf(hosts, sizeof hosts, "m%d", i);
        suspects_strike(&suspects, hosts, i);
    }

    suspects_list_excluded(&suspects, hosts, sizeof hosts);
    ck_assert_str_eq(hosts, "n1,n2");
}
END_TEST

/* Starts in 5 s, and takes a step a second until it is asked to leave. Returns how many. */
static int work(struct drive *drive, int ranks, int offered, int steps)
{
    struct report beat = {REPORT_BEAT, .progress = {.unit = "steps", .total = steps}};

    start(drive, ranks);
    drive_report_job(drive, "a", (struct report){.kind = REPORT_OFFERED, .ranks = offered});
    drive_report(drive, "a", (struct report){.kind = REPORT_RESUMED});
    drive_wait(drive, 5);

    for (; beat.progress.done < 1000; beat.progress.done++) {
        drive_report(drive, "a", beat);
        drive_wait(drive, 0);
        if (stage_a(drive)->attempt.asked_to_leave)
            break;
        drive->now_s += 1;
    }
    return (int)beat.progress.done;
}

static void leave(struct drive *drive)
{
    drive_wait(drive, 5);
    say_all(drive, REPORT_LEFT);
    release(drive, RELEASE_NONE, "", "");
}

/* A restart is taken to cost 10 s, so it has to save 20 s, after 10 s of work. */
static const struct {
    struct stage_facts stage;
    int offered;
    int steps;
    bool grows;
} offers[] = {
    {{ELASTIC}, 4, 51, true},
    {{ELASTIC}, 4, 50, false},
    {{ELASTIC}, 99, 50, false},
    {{ELASTIC}, 3, 69, false},
    {{ELASTIC}, 3, 72, true},
    {{ELASTIC}, 0, 9999, false},
    {{ELASTIC}, 4, 0, false},
    {{ELASTIC, .rank_step = 2}, 3, 9999, false},
    {{ELASTIC, .rank_multiple = 2}, 3, 9999, false},
    {{ELASTIC, .rank_multiple = 2}, 4, 9999, true},
    {{ELASTIC, .keeps_ranks = true}, 4, 9999, false},
};

START_TEST(a_stage_grows_only_when_that_pays)
{
    struct drive drive = submit(offers[_i].stage);

    ck_assert_int_eq(work(&drive, 2, offers[_i].offered, offers[_i].steps),
                     offers[_i].grows ? 10 : 1000);
    assert_actions(&drive, offers[_i].grows ? "ask a" : "");
    drive_free(&drive);
}
END_TEST

START_TEST(offers_that_come_to_nothing_are_taken_up_ever_later)
{
    struct drive drive = submit((struct stage_facts){ELASTIC});

    for (int round = 0; round < 4; round++) {
        ck_assert_int_eq(work(&drive, 2, 4, 9999), 10 << round);
        commit(&drive, round);
        leave(&drive);
    }

    /* This one wins its cost back. */
    ck_assert_int_eq(work(&drive, 3, 4, 9999), 160);
    commit(&drive, 4);
    leave(&drive);
    ck_assert_int_eq(work(&drive, 3, 4, 9999), 20);

    /* Here nothing is saved, so to grow again could go on for ever. */
    leave(&drive);
    ck_assert_int_eq(work(&drive, 2, 4, 9999), 1000);
    drive_free(&drive);
}
END_TEST

/* With no ranks, it is still queued. */
static const struct {
    int ranks;
    int resized;
    int least; /* of the next attempt, or zero if this one stays */
} resizes[] = {{0, 8, 2}, {0, 4, 0}, {3, 3, 0}, {3, 4, 0}, {3, 2, 2}, {3, 1, 1}, {4, 8, 2}};

START_TEST(a_resize_sets_the_most_that_is_asked_for)
{
    struct drive drive = submit((struct stage_facts){ELASTIC});

    if (resizes[_i].ranks > 0)
        start(&drive, resizes[_i].ranks);
    resize(&drive, resizes[_i].resized);
    assert_actions(&drive, resizes[_i].least > 0 ? "ask a" : "");

    if (resizes[_i].least > 0) {
        if (resizes[_i].ranks > 0)
            say_all(&drive, REPORT_LEFT);
        release(&drive, RELEASE_NONE, "", "");
        assert_actions(&drive, "launch a");
        ck_assert_int_eq(stage_a(&drive)->attempt.least_ranks, resizes[_i].least);
        ck_assert_int_eq(stage_a(&drive)->attempt.most_ranks, resizes[_i].resized);
    }
    drive_free(&drive);
}
END_TEST

START_TEST(a_resize_has_to_fill_whole_nodes)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .rank_step = 2});
    struct pt_error err;

    assert_ok(schedule_check_resize(&drive.state, 6, &err));
    ck_assert_int_eq(schedule_check_resize(&drive.state, 3, &err), -1);
    assert_contains(err.text, "2 ranks on each node");
    drive_free(&drive);
}
END_TEST

/* The plain lines that a submit would have printed, for the caller to free. */
static char *show(const struct drive *drive)
{
    const struct event *events = (const struct event *)drive->history.data;
    struct drive viewer = {0};
    struct pt_error err;

    ck_assert_ptr_nonnull(freopen("shown", "w", stderr));

    struct display *display = display_create(1, &err);

    assert_made(display);
    for (size_t i = 0; i < drive->history.size / sizeof *events; i++) {
        viewer.now_s = events[i].time_s;
        drive_post(&viewer, events[i]);
        display_event(display, &viewer.state, &events[i]);
        display_refresh(display, &viewer.state, 0);
    }

    fflush(stderr);
    display_destroy(display);
    drive_free(&viewer);
    return test_read_file("shown", NULL);
}

START_TEST(plain_lines_tell_the_story)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .reason = "it is new"});

    queue(&drive, "Priority");
    queue(&drive, "Priority");
    queue(&drive, "Resources");
    work(&drive, 2, 4, 9999);
    leave(&drive);
    for (int round = 0; round < 3; round++) {
        start(&drive, 3);
        say_all(&drive, REPORT_FAILED);
        release(&drive, RELEASE_NODE_LOST, "n2", "NODE_FAIL");
    }
    release(&drive, RELEASE_REFUSED, "", "too few nodes");

    char *shown = show(&drive);

    assert_contains(shown, "a: queued as job 12 (Priority)\n"
                           "a: queued as job 12 (Resources)\n"
                           "a: started on 2 ranks, job 12 on n[0-2] (it is new)\n"
                           "a: growing from 2 to 4 ranks\n"
                           "a: restarted on 3 ranks, job 12 on n[0-2]\n");
    assert_contains(shown, "a: job 12 lost a node, n2 (NODE_FAIL)\n"
                           "excluding n2, where attempts keep failing\n"
                           "no longer excluding n2, as too few nodes are left\n");
    ck_assert_ptr_null(strstr(shown, "failed"));
    ck_assert_ptr_null(strstr(shown + strlen("a: queued as job 12 (Priority)"), "Priority"));
    ck_assert_str_eq(stage_a(&drive)->attempt.excluded, "");
    ck_assert(state_is_queued(stage_a(&drive)));
    free(shown);
    drive_free(&drive);
}
END_TEST

START_TEST(what_follows_from_a_last_fault_is_not_told)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .max_restarts = 2});

    for (int round = 0; round < 3; round++) {
        start(&drive, 2);
        drive_report(&drive, "a", (struct report){.kind = REPORT_FAILED, .rank = 1});
        drive_report(&drive, "a", (struct report){.kind = REPORT_LEFT, .rank = 0});
        release(&drive, RELEASE_NONE, "", "");
        drive_wait(&drive, 10);
    }

    char *shown = show(&drive);

    assert_contains(shown, "a: failed\n");
    ck_assert_ptr_null(strstr(shown, "save and leave"));
    ck_assert_ptr_null(strstr(shown, "excluding"));
    free(shown);
    drive_free(&drive);
}
END_TEST

START_TEST(a_terminal_shows_the_reason_in_place_of_the_bar)
{
    struct drive drive = submit((struct stage_facts){ELASTIC});
    struct buffer line = {0};

    work(&drive, 2, 0, 9999);
    commit(&drive, 999);
    release(&drive, RELEASE_PREEMPTED, "", "");
    queue(&drive, "Resources");

    live_line_print(&line, stage_a(&drive), &(struct line_style){.columns = 120});
    ck_assert_str_eq(buffer_text(&line), "a  queued as job 12 (Resources), with step 999 saved");
    buffer_free(&line);
    drive_free(&drive);
}
END_TEST

/* Logs what has happened since the last call. */
static void publish(struct drive *drive, struct event_log *log)
{
    struct pt_error err;

    for (size_t i = 0; i < drive->history.size / sizeof(struct event); i++)
        assert_ok(event_log_append(log, (struct event *)drive->history.data + i, &err));
    assert_ok(event_log_publish(log, &err));
    buffer_truncate(&drive->history, 0);
}

START_TEST(status_shows_the_queue_the_job_and_the_excluded)
{
    struct drive drive = submit((struct stage_facts){ELASTIC, .max_restarts = 3});
    struct pt_error err;

    assert_ok(folder_create("runs/r", &err));

    int lock = run_folder_lock("runs/r", &err);
    struct event_log *log = lock < 0 ? NULL : event_log_create("runs/r", &err);

    assert_made(log);
    for (int round = 0; round < 3; round++)
        fail_on(&drive, "n3");
    queue(&drive, "Resources");
    publish(&drive, log);
    expect(PTFLOW("status"), 0, "  a  queued as job 12 (Resources)\nexcluded: n3\n");
    expect(PTFLOW("status", "--json"), 0, "\"a\":{\"state\":\"pending\"");
    expect(PTFLOW("status", "--json"), 0,
           "\"queued\":true,\"queue_reason\":\"Resources\",\"job\":\"12\",\"nodes\":\"\"");
    expect(PTFLOW("status", "--json"), 0, "\"excluded\":[\"n3\"]");

    drive_wait(&drive, DAY_S);
    publish(&drive, log);
    expect(PTFLOW("status", "--json"), 0, "\"queued_s\":864");

    start(&drive, 3);
    publish(&drive, log);
    expect(PTFLOW("status"), 0, "  a  starting\n     3 ranks, job 12 on n[0-2]\n");
    expect(PTFLOW("status", "--json"), 0,
           "\"queued\":false,\"queue_reason\":\"\",\"job\":\"12\",\"nodes\":\"n[0-2]\"");

    event_log_destroy(log);
    lease_release(lock);
    drive_free(&drive);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, stages_are_not_limited_by_the_login_node);
    tcase_add_test(cases, a_day_in_the_queue_is_no_hang_and_costs_no_goodput);
    tcase_add_test(cases, neither_is_a_day_of_suspension);
    tcase_add_test(cases, suspended_ranks_are_given_up_for_a_stop_and_not_for_a_resize);
    tcase_add_test(cases, ranks_that_do_not_start_on_their_nodes_are_a_hang_in_the_end);
    tcase_add_test(cases, the_grace_period_starts_with_the_grant);
    tcase_add_test(cases, a_job_that_will_not_end_does_not_undo_finished_work);
    tcase_add_test(cases, the_granted_ranks_are_enough_for_a_commit);
    tcase_add_loop_test(cases, a_rank_count_outside_the_range_fails_the_stage, 0, 2);
    tcase_add_loop_test(cases, the_schedulers_doing_is_free_but_not_for_ever, 0,
                        COUNT_OF(free_ends));
    tcase_add_test(cases, a_preemption_does_not_excuse_bad_input);
    tcase_add_test(cases, a_cancelled_job_stops_the_whole_run);
    tcase_add_test(cases, a_refusal_is_bad_input_in_the_schedulers_words);
    tcase_add_loop_test(cases, a_host_that_keeps_failing_is_excluded, 0, COUNT_OF(strikes));
    tcase_add_test(cases, many_suspects_do_not_crowd_out_the_excluded);
    tcase_add_loop_test(cases, a_stage_grows_only_when_that_pays, 0, COUNT_OF(offers));
    tcase_add_test(cases, offers_that_come_to_nothing_are_taken_up_ever_later);
    tcase_add_loop_test(cases, a_resize_sets_the_most_that_is_asked_for, 0, COUNT_OF(resizes));
    tcase_add_test(cases, a_resize_has_to_fill_whole_nodes);
    tcase_add_test(cases, plain_lines_tell_the_story);
    tcase_add_test(cases, what_follows_from_a_last_fault_is_not_told);
    tcase_add_test(cases, a_terminal_shows_the_reason_in_place_of_the_bar);
    tcase_add_test(cases, status_shows_the_queue_the_job_and_the_excluded);
}
