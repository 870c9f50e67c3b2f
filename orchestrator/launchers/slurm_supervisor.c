/* The process that stands between the orchestrator and Slurm for one attempt. It makes way for the
 * job, starts it, waits, sees it out of the queue, and reports why it ended.
 *
 * A controller that is busy or out of reach only delays these steps. */
#include "orchestrator/launchers/slurm.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "orchestrator/launchers/slurm_release.h"
#include "orchestrator/launchers/slurm_request.h"
#include "orchestrator/launchers/slurm_watch.h"

/* How long a job may take to leave the queue: while that could still matter, and otherwise. */
#define DEPARTURE_S 120.0
#define CLEAN_DEPARTURE_S 10.0

struct supervisor {
    char program[PATH_MAX];
    struct job job;
    struct launch launch;
    struct slurm_children children;
    struct slurm_watch watch;

    /* They differ in how long they insist on an answer. */
    struct slurm_client once;
    struct slurm_client for_start;
    struct slurm_client for_verdict;

    double ending_s; /* when we began to end the job */
    struct slurm_ending ending;
};

static void attend(void *context)
{
    struct supervisor *supervisor = context;

    slurm_children_attend(&supervisor->children);
}

static bool must_end(const struct supervisor *supervisor)
{
    return slurm_children_must_end(&supervisor->children);
}

static bool is_in_allocation(const struct supervisor *supervisor)
{
    return supervisor->job.allocation[0] != '\0';
}

/* Only Slurm can tell a user's scancel from a preemption, and either from a fault. */
static bool needs_verdict(const struct supervisor *supervisor)
{
    return !slurm_output_all_are_done(&supervisor->children.output) &&
           !supervisor->children.is_dismissed && !slurm_children_are_orphans(&supervisor->children);
}

static bool insists_on_start(void *context, const char *trouble)
{
    struct supervisor *supervisor = context;

    slurm_watch_tell_queued(&supervisor->watch, trouble);
    return !must_end(supervisor);
}

static bool insists_on_verdict(void *context, const char *trouble)
{
    const struct supervisor *supervisor = context;

    (void)trouble;
    return needs_verdict(supervisor) && machine_time_s() < supervisor->ending_s + DEPARTURE_S;
}

/* Returns whether there is still a reason to start. */
static bool wait_to_start(struct supervisor *supervisor, double since_s, const char *reason)
{
    double until_s = slurm_next_try_s(since_s);

    slurm_watch_tell_queued(&supervisor->watch, reason);
    while (machine_time_s() < until_s && !must_end(supervisor))
        attend(supervisor);
    return !must_end(supervisor);
}

/* Returns how many jobs or steps of our name were still in the queue. id may be NULL for any. */
static int clear_queue(const struct supervisor *supervisor, const struct slurm_client *client,
                       const char *id, struct pt_error *err)
{
    const struct job *job = &supervisor->job;

    if (is_in_allocation(supervisor))
        return slurm_cancel_steps(client, job->allocation, job->name, err);
    return slurm_cancel_jobs(client, id, job->name, err);
}

/* Waits for an earlier attempt to be gone. One that is stuck on a dead node is not waited for
 * without end: its ranks can commit nothing. */
static int make_way(struct supervisor *supervisor, struct pt_error *err)
{
    double since_s = machine_time_s();

    while (clear_queue(supervisor, &supervisor->for_start, NULL, err) > 0)
        if (machine_time_s() > since_s + DEPARTURE_S ||
            !wait_to_start(supervisor, since_s, "an earlier attempt is still ending"))
            break;

    return must_end(supervisor)
               ? 0
               : slurm_watch_begin(&supervisor->watch, &supervisor->for_start, err);
}

static void tell_spare_ranks(const struct supervisor *supervisor, const struct slurm_place *place)
{
    const struct job *job = &supervisor->job;
    int ranks = slurm_request_ranks_on(job, place->node_count);
    int spare = slurm_request_spare_ranks(job, place);
    struct report notice = {.kind = REPORT_NOTICE};

    if (spare == 0)
        return;

    snprintf(notice.text, sizeof notice.text,
             "its parallel layout needs a multiple of %d ranks, so it takes %d of the %d that its "
             "nodes could hold",
             job->rank_multiple, ranks, ranks + spare);
    slurm_output_tell(&supervisor->children.output, notice);
}

/* A user's allocation that has become too small is PT_LASTING. words is the caller's to free. */
static int start_step(struct supervisor *supervisor, struct buffer *words, struct pt_error *err)
{
    struct slurm_watch *watch = &supervisor->watch;
    struct slurm_place place;

    attend(supervisor);
    if (must_end(supervisor) || !slurm_job_is_alive(&watch->seen) || watch->seen.preempted)
        return 0;

    if (slurm_find_place(&supervisor->for_start, &watch->seen, supervisor->job.excluded,
                         &watch->step_nodes, &place, err) < 0)
        return must_end(supervisor) ? 0 : -1;
    if (slurm_request_step(&supervisor->launch, &place, words, err) < 0)
        return is_in_allocation(supervisor) ? pt_give_up(err, "%s", err->text) : -1;

    tell_spare_ranks(supervisor, &place);
    buffer_truncate(&watch->step_nodes, slurm_request_step_nodes(&supervisor->job, &place));
    return slurm_children_start_srun(&supervisor->children, words, err);
}

static int start_held_step(struct supervisor *supervisor, struct buffer *words,
                           struct pt_error *err)
{
    struct slurm_children *children = &supervisor->children;

    slurm_request_holder(&supervisor->job, words);
    if (slurm_children_start_holder(children, words, err) < 0)
        return -1;

    while (children->holder != 0 && !slurm_watch_sees_it_running(&supervisor->watch) &&
           !must_end(supervisor))
        slurm_watch_tick(&supervisor->watch);

    buffer_truncate(words, 0);
    return children->holder != 0 ? start_step(supervisor, words, err) : 0;
}

static int start_ranks(struct supervisor *supervisor, struct pt_error *err)
{
    struct buffer words = {0};
    int result;

    if (is_in_allocation(supervisor)) {
        result = start_step(supervisor, &words, err);
    } else if (slurm_request_needs_holder(&supervisor->job)) {
        result = start_held_step(supervisor, &words, err);
    } else {
        slurm_request_job(&supervisor->launch, &words);
        result = slurm_children_start_srun(&supervisor->children, &words, err);
    }

    buffer_free(&words);
    return result;
}

/* A job shows why it ended only after its nodes' epilogs; until then it is just COMPLETING. */
static bool may_still_wait(const struct supervisor *supervisor)
{
    const struct slurm_output *output = &supervisor->children.output;
    bool is_clean = output->done + output->left == output->ranks && !needs_verdict(supervisor);

    return machine_time_s() < supervisor->ending_s + (is_clean ? CLEAN_DEPARTURE_S : DEPARTURE_S);
}

/* By its id, because after the orchestrator's death a successor's job may have the same name. */
static void await_departure(struct supervisor *supervisor)
{
    const char *id = supervisor->watch.seen.id;
    double since_s = machine_time_s();
    struct pt_error err;

    for (;;) {
        int left = clear_queue(supervisor, &supervisor->once, id[0] != '\0' ? id : NULL, &err);
        double until_s = slurm_next_try_s(since_s);

        if (left == 0 || (left < 0 && !slurm_trouble_will_pass(err.text)))
            return;

        while (machine_time_s() < until_s && may_still_wait(supervisor))
            attend(supervisor);
        if (!may_still_wait(supervisor))
            return;
    }
}

/* The job is looked at first, as afterwards our own cancellation looks just like a user's. */
static void end_job(struct supervisor *supervisor)
{
    struct slurm_children *children = &supervisor->children;
    struct slurm_watch *watch = &supervisor->watch;

    children->leave_s = INFINITY;
    supervisor->ending_s = machine_time_s();
    supervisor->ending.was_recalled = children->must_leave || children->must_kill;
    supervisor->ending.ended_by_us =
        !slurm_watch_look(watch, &supervisor->for_verdict) || slurm_job_is_alive(&watch->seen);

    slurm_children_end(children);
    if (children->reports_wait)
        slurm_watch_tell_granted(watch);
    slurm_output_drain(&children->output);
    await_departure(supervisor);
}

static struct report judge(struct supervisor *supervisor)
{
    struct slurm_ending *ending = &supervisor->ending;
    struct slurm_watch *watch = &supervisor->watch;
    struct buffer lost = {0};
    struct pt_error ignored;

    if (!slurm_output_all_are_done(&supervisor->children.output)) {
        slurm_watch_look(watch, &supervisor->for_verdict);

        const char *nodes = slurm_watch_nodes_of_ranks(watch);

        if (nodes[0] != '\0')
            slurm_list_lost(&supervisor->for_verdict, nodes, &lost, &ignored);
    }

    ending->launch = &supervisor->launch;
    ending->output = &supervisor->children.output;
    ending->job = &watch->seen;
    ending->lost_nodes = buffer_text(&lost);
    ending->was_granted = supervisor->children.was_granted || watch->seen.nodes[0] != '\0';
    ending->out_of_time = supervisor->children.out_of_time;

    struct report report = slurm_release_of(ending);

    buffer_free(&lost);
    return report;
}

/* With hosts excluded, a refusal has the orchestrator pardon them and try again. */
static struct report release_of_error(const struct job *job, const struct pt_error *cause)
{
    struct report report = {.kind = REPORT_RELEASED};

    if (cause->kind == PT_BAD_INPUT || (cause->kind == PT_LASTING && job->excluded[0] != '\0'))
        report.cause = RELEASE_REFUSED;
    else if (cause->kind == PT_LASTING)
        report.cause = RELEASE_CANCELLED;

    snprintf(report.job, sizeof report.job, "%s", job->allocation);
    snprintf(report.text, sizeof report.text, "%s", cause->text);
    return report;
}

/* One request to Slurm, from start to end. Returns the status to exit with. */
static int run_job(struct supervisor *supervisor, struct report *release)
{
    struct pt_error err;
    int result = make_way(supervisor, &err);

    *release = (struct report){.kind = REPORT_RELEASED};
    if (supervisor->children.must_leave || supervisor->children.must_kill)
        return EXIT_SUCCESS;

    if (result == 0) {
        result = start_ranks(supervisor, &err);
        while (supervisor->children.srun != 0 && !must_end(supervisor))
            slurm_watch_tick(&supervisor->watch);
        end_job(supervisor);
    }

    *release = result == 0 ? judge(supervisor) : release_of_error(&supervisor->job, &err);
    return result == 0 ? supervisor->children.srun_status : EXIT_FAILURE;
}

static int supervise(struct supervisor *supervisor)
{
    struct slurm_output *output = &supervisor->children.output;
    double since_s = machine_time_s();
    struct report release;
    int status = run_job(supervisor, &release);

    while (release.cause == RELEASE_NONE && slurm_was_put_off(output) &&
           wait_to_start(supervisor, since_s, output->complaints.text)) {
        output->complaints.text[0] = '\0';
        supervisor->children.was_granted = false;
        status = run_job(supervisor, &release);
    }

    slurm_output_tell(output, release);
    return status;
}

static void wire_up(struct supervisor *supervisor, const char *folder)
{
    supervisor->launch = (struct launch){supervisor->program, folder, &supervisor->job};
    supervisor->once = (struct slurm_client){attend, NULL, supervisor};
    supervisor->for_start = (struct slurm_client){attend, insists_on_start, supervisor};
    supervisor->for_verdict = (struct slurm_client){attend, insists_on_verdict, supervisor};
    supervisor->watch.job = &supervisor->job;
    supervisor->watch.children = &supervisor->children;
    supervisor->watch.client = &supervisor->once;
}

_Noreturn void slurm_supervisor_main(const char *folder, const char *parent_pid)
{
    static struct supervisor supervisor;
    struct pt_error err;

    wire_up(&supervisor, folder);
    if (path_of_program(supervisor.program, &err) < 0 ||
        job_load(&supervisor.job, folder, &err) < 0 ||
        slurm_children_open(&supervisor.children, parent_pid, supervisor.job.attempt, &err) < 0) {
        fprintf(stderr, "error: %s\n", err.text);
        _exit(EXIT_FAILURE);
    }

    _exit(supervise(&supervisor));
}
