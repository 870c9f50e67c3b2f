#include "orchestrator/loop.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/lease.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/number.h"
#include "orchestrator/child.h"
#include "orchestrator/command_line.h"
#include "orchestrator/effects.h"
#include "orchestrator/event_log.h"
#include "orchestrator/finisher.h"
#include "orchestrator/gpu_count.h"
#include "orchestrator/request.h"
#include "orchestrator/run_folder.h"
#include "pipeline/store.h"

#define TICK_MS 50
/* After a pause as long as this, reports may be waiting unread. */
#define LATE_TICK_S 0.5
/* A cluster's file server has many users, and may be slow enough to make every tick late. */
#define SCHEDULED_FILES_REST_S 0.25
/* timeout(1) and its like signal both the process and its group, which is one request. */
#define ECHO_S 0.03
/* A scheduler's child stays until its job has left the queue, to learn why it did. */
#define KILL_DEADLINE_S 2
#define SCHEDULED_KILL_DEADLINE_S 300
/* An attempt that has lasted so long has work to lose, and can spare a process's start. */
#define SHORT_ATTEMPT_S 0.5

static const int leave_signals[] = {SIGINT, SIGTERM, SIGUSR1, SIGHUP};

/* What a stage holds outside the state. */
struct slot {
    struct loop *loop;
    int index;
    int lock;
    struct child *child;
    double launched_s;
    bool is_synced; /* its entry, since that launch */
};

struct loop {
    const struct submission *submission;
    struct run_state *state;
    struct display *display;
    struct event_log *log;
    struct slot *slots;
    char program[PATH_MAX];

    uv_loop_t uv;
    struct children children;
    struct finisher *finisher;
    uv_timer_t tick;
    uv_signal_t signals[COUNT_OF(leave_signals)];
    double clock_offset_s;
    double ticked_s;
    double launched_s; /* last, at any stage */
    double files_due_s;
    double interrupted_s; /* by the first signal */

    struct buffer queue; /* of struct event */
    bool broken;
    struct pt_error broken_because;
};

static void on_tick(uv_timer_t *timer);
static void drain(struct loop *loop);

/* The date, by a clock that nobody can set back. */
static double now_s(const struct loop *loop)
{
    return round((machine_time_s() + loop->clock_offset_s) * 1e3) / 1e3;
}

static void enqueue(struct loop *loop, struct event event)
{
    buffer_append(&loop->queue, &event, sizeof event);
}

static void post(struct loop *loop, struct event event)
{
    enqueue(loop, event);
    drain(loop);
}

/* A run that cannot be recorded must not go on, but its ranks may still be able to save. */
static void break_down(struct loop *loop, const struct pt_error *cause)
{
    if (loop->broken)
        return;

    loop->broken = true;
    loop->broken_because = *cause;
    enqueue(loop, event_of(EVENT_INTERRUPTED, ""));
}

/* A restart may be due at once, and so may the run's end. */
static void tick_if_due(struct loop *loop)
{
    struct event due;

    if (loop->state->status != RUN_RUNNING || state_next_due(loop->state, now_s(loop), &due))
        uv_timer_start(&loop->tick, on_tick, 0, TICK_MS);
}

static const struct stage_state *stage_of(const struct slot *slot)
{
    return &slot->loop->state->stages[slot->index];
}

static void on_report(void *context, const struct report *report)
{
    struct slot *slot = context;
    struct event event = event_of(EVENT_REPORT, stage_of(slot)->name);

    event.report = *report;
    post(slot->loop, event);
}

static void on_exited(void *context, int status, int signal)
{
    struct slot *slot = context;
    struct loop *loop = slot->loop;
    struct event event = event_of(EVENT_EXITED, stage_of(slot)->name);

    slot->child = NULL;
    if (status != 0 || signal != 0)
        loop->submission->launcher->clean_up();

    event.status = status;
    event.signal = signal;
    post(loop, event);

    tick_if_due(loop);
}

static int start_child(struct slot *slot, struct pt_error *err)
{
    struct loop *loop = slot->loop;
    const struct plan *plan = loop->submission->plan;
    const struct stage_state *stage = stage_of(slot);
    int attempt = stage->attempt.number;
    struct job job = {0};
    char folder[PATH_MAX];
    struct launch launch = {.program = loop->program, .folder = folder, .job = &job};
    struct buffer words = {0};
    char log[PATH_MAX];
    struct child_task task = {
        .words = &words,
        .errand = loop->submission->launcher->takes_errands ? folder : NULL,
        .log_path = log,
        .lock = slot->lock,
        .listener = {.report = on_report, .exited = on_exited, .context = slot},
    };

    if (run_folder_attempt(folder, plan->run, stage->name, attempt, err) == 0 &&
        run_folder_log(log, plan->run, stage->name, attempt, BLAME_LAUNCHER, err) == 0 &&
        effect_write_job(loop->submission, slot->index, stage, folder, &job, err) == 0 &&
        launcher_prepare(loop->submission->launcher, &launch, &words, err) == 0)
        slot->child = child_start(&loop->children, &task, err);

    cJSON_Delete(job.options);
    buffer_free(&words);
    return slot->child == NULL ? -1 : 0;
}

static void launch(struct slot *slot)
{
    const struct stage_state *stage = stage_of(slot);
    struct event launched = event_of(EVENT_LAUNCHED, stage->name);
    struct pt_error err;

    slot->launched_s = now_s(slot->loop);
    slot->loop->launched_s = slot->launched_s;
    slot->is_synced = false;
    if (start_child(slot, &err) < 0) {
        enqueue(slot->loop, event_of_error(stage->name, &err));
        enqueue(slot->loop, event_of(EVENT_EXITED, stage->name));
        return;
    }

    launched.attempt = stage->attempt.number;
    enqueue(slot->loop, launched);
}

/* False if that has failed, and the event says so. */
static bool sync_entry(struct slot *slot)
{
    struct pt_error err;
    bool is_synced =
        slot->is_synced || effect_sync(slot->loop->submission->plan, slot->index, &err) == 0;

    if (!is_synced)
        enqueue(slot->loop, event_of_error(stage_of(slot)->name, &err));

    slot->is_synced = is_synced;
    return is_synced;
}

static void on_finished(void *context, int index, const struct pt_error *failure)
{
    struct loop *loop = context;

    post(loop, effect_unlock(loop->submission->plan, index, &loop->slots[index].lock, failure));
    tick_if_due(loop);
}

/* Two short stages for each core last as long as the syncs of one that has ended. */
static bool has_plenty_to_launch(const struct run_state *state)
{
    int64_t ready = 0;

    FOR_EACH_CURRENT(stage, state)
        ready += stage->phase == PHASE_READY;
    return ready - state->facts.cores > smaller(state->facts.cores, MOST_SPARE_READY_STAGES / 2);
}

static void finish(struct slot *slot)
{
    struct loop *loop = slot->loop;
    struct pt_error err;

    if (finisher_add(loop->finisher, slot->index, &err) < 0)
        enqueue(loop, effect_unlock(loop->submission->plan, slot->index, &slot->lock, &err));

    /* Then no core waits for it, and until the next tick it may gather company for its syncs. */
    if (!has_plenty_to_launch(loop->state))
        finisher_flush(loop->finisher);
}

/* A count that fails says nothing of the GPUs, and the next attempt will show. */
static struct event count_event(const struct slot *slot, int status)
{
    struct event counted = event_of(EVENT_COUNTED, stage_of(slot)->name);

    counted.gpus = gpu_count_of_status(status, slot->loop->state->gpus);
    return counted;
}

static void on_counted(void *context, int status, int signal)
{
    struct slot *slot = context;

    (void)signal;
    slot->child = NULL;
    post(slot->loop, count_event(slot, status));
    tick_if_due(slot->loop);
}

static void count_gpus(struct slot *slot)
{
    struct loop *loop = slot->loop;
    const struct stage_state *stage = stage_of(slot);
    struct buffer words = {0};
    struct pt_error ignored;
    char log[PATH_MAX];
    struct child_task task = {
        .words = &words,
        .log_path = log,
        .lock = -1,
        .listener = {.report = on_report, .exited = on_counted, .context = slot},
    };

    command_line_add(&words, "%s", loop->program);
    command_line_add(&words, GPU_COUNT_COMMAND);
    if (run_folder_log(log, loop->submission->plan->run, stage->name, stage->attempt.number,
                       BLAME_LAUNCHER, &ignored) == 0)
        slot->child = child_start(&loop->children, &task, &ignored);

    if (slot->child == NULL)
        enqueue(loop, count_event(slot, EXIT_FAILURE));
    buffer_free(&words);
}

static void kill_child(const struct slot *slot)
{
    bool scheduled = slot->loop->submission->launcher->scheduled;

    if (slot->child != NULL)
        child_kill(slot->child, scheduled ? SCHEDULED_KILL_DEADLINE_S : KILL_DEADLINE_S);
}

static void perform(struct loop *loop, const struct action *action)
{
    const struct plan *plan = loop->submission->plan;
    struct slot *slot = &loop->slots[action->stage];

    switch (action->type) {
    case ACTION_LOCK:
        enqueue(loop, effect_lock(plan, slot->index, &slot->lock));
        break;
    case ACTION_LAUNCH:
        launch(slot);
        break;
    case ACTION_COMMIT:
        if (sync_entry(slot))
            enqueue(loop, effect_commit(plan, slot->index, &stage_of(slot)->attempt, action->step));
        break;
    case ACTION_ASK_TO_LEAVE:
        if (slot->child != NULL)
            child_ask_to_leave(slot->child);
        break;
    case ACTION_KILL:
        kill_child(slot);
        break;
    case ACTION_COUNT_GPUS:
        count_gpus(slot);
        break;
    case ACTION_FINISH:
        finish(slot);
        break;
    }
}

/* Without a sound state there is no orderly way out. */
static void abort_run(struct loop *loop, const struct pt_error *cause)
{
    break_down(loop, cause);
    loop->state->status = RUN_FAILED;
    for (int i = 0; i < loop->state->stage_count; i++)
        kill_child(&loop->slots[i]);
}

static void handle(struct loop *loop, struct event *event)
{
    struct buffer actions = {0};
    struct pt_error err;

    lease_confirm_all();
    event->time_s = now_s(loop);
    if (event_log_append(loop->log, event, &err) < 0)
        break_down(loop, &err);

    if (state_apply(loop->state, event, &actions, &err) < 0) {
        abort_run(loop, &err);
    } else {
        const struct action *list = (const struct action *)actions.data;

        /* Actions may take a while, so first let readers see what led to them. */
        if (actions.size > 0 && event_log_publish(loop->log, &err) < 0)
            break_down(loop, &err);

        display_event(loop->display, loop->state, event);
        for (size_t i = 0; i < actions.size / sizeof *list; i++)
            perform(loop, &list[i]);
    }
    buffer_free(&actions);
}

static void drain(struct loop *loop)
{
    struct pt_error err;

    /* Handling an event may add to the queue, and so move it. */
    for (size_t at = 0; at < loop->queue.size; at += sizeof(struct event)) {
        struct event event;

        memcpy(&event, loop->queue.data + at, sizeof event);
        handle(loop, &event);
    }

    if (buffer_check(&loop->queue, &err) < 0)
        abort_run(loop, &err);
    buffer_truncate(&loop->queue, 0);
}

static void retry_locks(struct loop *loop)
{
    FOR_EACH_CURRENT(stage, loop->state) {
        if (stage->phase != PHASE_WAITING)
            continue;

        struct slot *slot = &loop->slots[stage - loop->state->stages];
        struct event answer = effect_lock(loop->submission->plan, slot->index, &slot->lock);

        if (answer.type != EVENT_BUSY)
            post(loop, answer);
    }
}

static void sync_long_attempts(struct loop *loop)
{
    FOR_EACH_CURRENT(stage, loop->state) {
        struct slot *slot = &loop->slots[stage - loop->state->stages];

        if (stage->phase == PHASE_RUNNING && !stage->attempt.killed &&
            now_s(loop) - slot->launched_s >= SHORT_ATTEMPT_S)
            sync_entry(slot);
    }
    drain(loop);
}

/* The links, and what the stages that did not finish have saved. */
static void sync_at_end(struct loop *loop)
{
    const struct plan *plan = loop->submission->plan;
    struct pt_error err;
    int result = folder_sync(plan->run, &err);

    for (int i = 0; result == 0 && i < loop->state->stage_count; i++)
        if (loop->slots[i].lock >= 0 && stage_of(&loop->slots[i])->launches > 0)
            result = store_sync(plan->stages[i].entry, &err);

    if (result < 0 && loop->state->failed == NULL)
        break_down(loop, &err);
}

static void publish(struct loop *loop)
{
    struct pt_error err;

    if (event_log_publish(loop->log, &err) < 0) {
        break_down(loop, &err);
        drain(loop);
    }
    display_refresh(loop->display, loop->state, now_s(loop));
}

static void on_request(void *context, const struct event *event)
{
    post(context, *event);
    publish(context);
}

static void take_requests(struct loop *loop)
{
    struct pt_error err;

    if (!loop->broken &&
        request_take_all(loop->submission->plan->run, loop->state, on_request, loop, &err) < 0) {
        break_down(loop, &err);
        drain(loop);
    }
}

static void tend_files(struct loop *loop)
{
    lease_confirm_all();
    take_requests(loop);
    retry_locks(loop);
    sync_long_attempts(loop);
    publish(loop);

    if (loop->submission->launcher->scheduled)
        loop->files_due_s = now_s(loop) + SCHEDULED_FILES_REST_S;
}

static void on_tick(uv_timer_t *timer)
{
    struct loop *loop = timer->data;
    double now = now_s(loop);
    struct event due;

    /* Our own pause, such as a Ctrl-Z, is not the ranks' hang. */
    if (now - loop->ticked_s < LATE_TICK_S)
        while (state_next_due(loop->state, now, &due))
            post(loop, due);
    loop->ticked_s = now;
    finisher_flush(loop->finisher);

    if (now >= loop->files_due_s)
        tend_files(loop);
    if (now - loop->launched_s >= SHORT_ATTEMPT_S)
        children_dismiss_idle(&loop->children);
    if (loop->state->status != RUN_RUNNING)
        uv_stop(&loop->uv);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct loop *loop = handle->data;
    struct event event = event_of(EVENT_INTERRUPTED, "");

    /* Only Ctrl-C escalates: a cluster repeats its SIGTERM while the save is still under way. */
    event.signal = number;
    if (loop->interrupted_s == 0)
        loop->interrupted_s = now_s(loop);
    else
        event.at_once = number == SIGINT && now_s(loop) - loop->interrupted_s >= ECHO_S;
    post(loop, event);
}

static bool is_under_nohup(void)
{
    struct sigaction action;

    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void start_handles(struct loop *loop)
{
    for (size_t i = 0; i < COUNT_OF(leave_signals); i++) {
        uv_signal_init(&loop->uv, &loop->signals[i]);
        loop->signals[i].data = loop;
        if (leave_signals[i] != SIGHUP || !is_under_nohup())
            uv_signal_start(&loop->signals[i], on_signal, leave_signals[i]);
    }

    uv_timer_init(&loop->uv, &loop->tick);
    loop->tick.data = loop;
    uv_timer_start(&loop->tick, on_tick, 0, TICK_MS);
}

static void close_handles(struct loop *loop)
{
    sigset_t late;

    /* libuv is about to restore the default actions, which would spoil the exit status. */
    sigemptyset(&late);
    for (size_t i = 0; i < COUNT_OF(leave_signals); i++)
        sigaddset(&late, leave_signals[i]);
    sigprocmask(SIG_BLOCK, &late, NULL);

    for (size_t i = 0; i < COUNT_OF(leave_signals); i++)
        uv_close((uv_handle_t *)&loop->signals[i], NULL);
    uv_close((uv_handle_t *)&loop->tick, NULL);
    finisher_close(loop->finisher);
    children_close(&loop->children);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

static int run(struct loop *loop, struct pt_error *err)
{
    int code = uv_loop_init(&loop->uv);

    if (code < 0)
        return pt_fail(err, "cannot start the event loop: %s", uv_strerror(code));

    loop->children = (struct children){.loop = &loop->uv};
    loop->finisher = finisher_create(&loop->uv, loop->submission, on_finished, loop, err);
    if (loop->finisher == NULL) {
        uv_loop_close(&loop->uv);
        return -1;
    }

    start_handles(loop);
    drain(loop);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    close_handles(loop);
    uv_loop_close(&loop->uv);
    sync_at_end(loop);

    struct event ended = event_of(EVENT_ENDED, "");

    ended.status = loop->broken ? STATUS_FAILED : (int)state_exit_status(loop->state);
    post(loop, ended);
    publish(loop);

    if (loop->broken)
        *err = loop->broken_because;
    return loop->broken ? -1 : 0;
}

int loop_run(const struct submission *submission, struct display *display, struct run_state *state,
             struct pt_error *err)
{
    int count = (int)submission->plan->recipe->stage_count;
    struct loop loop = {
        .submission = submission,
        .state = state,
        .display = display,
        .slots = memory_allocate((size_t)count, sizeof *loop.slots, err),
        .clock_offset_s = machine_date_s() - machine_time_s(),
    };

    if (loop.slots == NULL)
        return -1;
    for (int i = 0; i < count; i++)
        loop.slots[i] = (struct slot){.loop = &loop, .index = i, .lock = -1};

    if (path_of_program(loop.program, err) == 0 &&
        submission_open(submission, &loop.queue, err) == 0)
        loop.log = event_log_create(submission->plan->run, err);

    int result = loop.log == NULL ? -1 : run(&loop, err);

    for (int i = 0; i < count; i++)
        if (loop.slots[i].lock >= 0)
            effect_abandon(submission->plan, i, loop.slots[i].lock);
    event_log_destroy(loop.log);
    buffer_free(&loop.queue);
    free(loop.slots);
    return result;
}
