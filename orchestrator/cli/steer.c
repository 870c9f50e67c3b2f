/* stop and resize: leave a request in a live run's folder, and watch the run for the outcome. */
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "orchestrator/cli/command.h"
#include "orchestrator/cli/find_run.h"
#include "orchestrator/describe.h"
#include "orchestrator/request.h"
#include "orchestrator/run_folder.h"
#include "orchestrator/schedule.h"
#include "orchestrator/summary.h"

#define LOOK_EVERY_US 50000
#define PATIENT_LOOKS 100

struct watch {
    char run[PATH_MAX];
    struct run_state state;
    double submitted_s; /* of the submit that was asked */
    struct buffer out;
};

static int watch_begin(struct watch *watch, const char *name, struct pt_error *err)
{
    if (find_run(watch->run, name, err) < 0 ||
        run_folder_read_state(watch->run, &watch->state, err) < 0)
        return -1;

    watch->submitted_s = watch->state.started_s;
    return 0;
}

static int watch_again(struct watch *watch, struct pt_error *err)
{
    usleep(LOOK_EVERY_US);
    state_free(&watch->state);
    return run_folder_read_state(watch->run, &watch->state, err);
}

/* Prints what there is to say, and passes status on. */
static int watch_end(struct watch *watch, int status, struct pt_error *err)
{
    struct buffer printable = {0};

    text_append_printable(&printable, buffer_text(&watch->out), watch->out.size);
    buffer_free(&watch->out);
    state_free(&watch->state);
    return command_output(&printable, err) < 0 ? -1 : status;
}

static bool is_live(const struct watch *watch)
{
    return watch->state.status == RUN_RUNNING && watch->state.started_s == watch->submitted_s;
}

static void tell_delay(const struct watch *watch)
{
    struct buffer text = {0};

    buffer_print(&text, "waiting for process %d on %s to take the request; it may be suspended\n",
                 watch->state.facts.pid, watch->state.facts.host);
    command_tell(&text);
}

/* Returns once the state shows the answer, or the submit has ended. */
static int ask(struct watch *watch, int ranks, struct pt_error *err)
{
    char request[PATH_MAX];
    bool taken = false;

    if (request_send(request, watch->run, &watch->state, ranks, err) < 0)
        return -1;

    for (int64_t looks = 0; !taken && is_live(watch); looks++) {
        if (looks == PATIENT_LOOKS)
            tell_delay(watch);

        taken = !path_exists(request);
        if (watch_again(watch, err) < 0)
            return -1;
    }
    return taken ? 0 : path_remove(request, err);
}

static void print_stage(struct watch *watch, const struct stage_state *stage)
{
    buffer_print(&watch->out, "  %s: ", stage->name);
    if (stage->phase == PHASE_RUNNING)
        describe_resources(&watch->out, &stage->attempt);
    else
        describe_stage(&watch->out, stage);
    buffer_print(&watch->out, "\n");
}

static int print_end(struct watch *watch)
{
    const struct run_state *state = &watch->state;

    if (state->started_s != watch->submitted_s) {
        buffer_print(&watch->out, "%s has ended, and has been submitted again\n", watch->run);
        return STATUS_DONE;
    }

    buffer_print(&watch->out, "%s: %s%s\n", watch->run, describe_run_status(state->status),
                 state->status == RUN_STOPPED ? "; submit it again to continue" : "");
    for (int i = 0; i < state->stage_count; i++)
        if (state->stages[i].phase == PHASE_STOPPED)
            print_stage(watch, &state->stages[i]);

    if (state->failed == NULL)
        return STATUS_DONE;
    summary_failure(&watch->out, state->failed, watch->run);
    return STATUS_FAILED;
}

static void tell_suspended(const struct watch *watch)
{
    struct buffer text = {0};

    for (int i = 0; i < watch->state.stage_count; i++) {
        const struct stage_state *stage = &watch->state.stages[i];

        if (stage->phase == PHASE_RUNNING && attempt_is_suspended(&stage->attempt))
            buffer_print(&text,
                         "stage '%s' is suspended and cannot save; it gets up to %.0f minutes to "
                         "be resumed, unless you cancel its job\n",
                         stage->name, ATTEMPT_SCHEDULER_PATIENCE_S / 60);
    }
    command_tell(&text);
}

static int stop(struct watch *watch, struct pt_error *err)
{
    if (!is_live(watch)) {
        buffer_print(&watch->out,
                     "%s is not running (its state is %s), so there is nothing to stop%s\n",
                     watch->run, describe_run_status(watch->state.status),
                     watch->state.status == RUN_DONE ? "" : "; submit it again to continue");
        return STATUS_DONE;
    }

    tell_suspended(watch);
    if (ask(watch, 0, err) < 0)
        return -1;

    /* The lock too, so that a submit may follow at once. */
    while (is_live(watch) || (watch->state.started_s == watch->submitted_s &&
                              run_folder_is_held(watch->run, &watch->state)))
        if (watch_again(watch, err) < 0)
            return -1;
    return print_end(watch);
}

static bool waits_in_queue(const struct stage_state *stage)
{
    const struct attempt *attempt = &stage->attempt;

    return state_is_queued(stage) && attempt->booking.reason[0] != '\0' &&
           (!attempt->asked_to_leave || attempt_is_suspended(attempt));
}

/* Whether a stage that has begun has yet to get all its new ranks started. One that waits in a
 * queue, or for other stages to free the machine, may do so for hours, and is not waited for. */
static bool is_resizing(const struct run_state *state)
{
    for (int i = 0; i < state->stage_count; i++) {
        const struct stage_state *stage = &state->stages[i];
        const struct attempt *attempt = &stage->attempt;

        if (!schedule_is_resizable(stage) || waits_in_queue(stage))
            continue;
        if (stage->phase == PHASE_COUNTING || stage->phase == PHASE_RESTING)
            return true;
        if (stage->phase == PHASE_RUNNING && (attempt->asked_to_leave || attempt->killed ||
                                              attempt_count_started(attempt) < attempt->rank_count))
            return true;
    }
    return false;
}

static int check_resize(const struct watch *watch, int ranks, struct pt_error *err)
{
    if (!is_live(watch))
        return pt_reject(err, "%s is not running (its state is %s); submit it with --ranks %d",
                         watch->run, describe_run_status(watch->state.status), ranks);
    if (schedule_check_resize(&watch->state, ranks, err) < 0)
        return pt_wrap(err, "cannot resize %s", watch->run);
    return 0;
}

static int resize(struct watch *watch, int ranks, struct pt_error *err)
{
    const struct run_state *state = &watch->state;

    if (check_resize(watch, ranks, err) < 0 || ask(watch, ranks, err) < 0)
        return -1;

    while (is_live(watch) && state->ranks == ranks && is_resizing(state))
        if (watch_again(watch, err) < 0)
            return -1;

    if (!is_live(watch))
        return print_end(watch);
    if (state->ranks != ranks)
        return check_resize(watch, ranks, err) < 0
                   ? -1
                   : pt_fail(err, "another resize of %s, to %d, came after this one", watch->run,
                             state->ranks);

    buffer_print(&watch->out, "%s: resized to %d rank%s\n", watch->run, ranks,
                 ranks == 1 ? "" : "s");
    for (int i = 0; i < state->stage_count; i++)
        if (schedule_is_resizable(&state->stages[i]))
            print_stage(watch, &state->stages[i]);
    for (int i = 0; i < state->stage_count; i++)
        if (state->stages[i].phase < PHASE_FINISHING)
            describe_layout(&watch->out, state, &state->stages[i]);
    return STATUS_DONE;
}

static int run_stop(const struct arguments *arguments, const struct product *product,
                    struct pt_error *err)
{
    struct watch watch = {0};
    int status = watch_begin(&watch, arguments->operands[0], err) < 0 ? -1 : stop(&watch, err);

    (void)product;
    return watch_end(&watch, status, err);
}

static int run_resize(const struct arguments *arguments, const struct product *product,
                      struct pt_error *err)
{
    struct watch watch = {0};
    int64_t ranks = 0;

    (void)product;
    if (!text_to_integer(arguments->operands[1], 1, STATE_MOST_RANKS, &ranks))
        return pt_reject(err, "resize takes a number of ranks from 1 to %d, not '%s'",
                         STATE_MOST_RANKS, arguments->operands[1]);

    int status =
        watch_begin(&watch, arguments->operands[0], err) < 0 ? -1 : resize(&watch, (int)ranks, err);

    return watch_end(&watch, status, err);
}

const struct command stop_command = {
    .name = "stop",
    .operands = {"RUN"},
    .summary = "Have a live run save its work and stop.",
    .details = "It returns once the run has stopped. Submitting again continues.",
    .run = run_stop,
};

const struct command resize_command = {
    .name = "resize",
    .operands = {"RUN", "N"},
    .summary = "Move a live run's training and evaluation to N ranks.",
    .details = "They save the current step, and go on from it. It returns once the new ranks have\n"
               "started. The number holds until this submit ends. A stage whose parallel layout\n"
               "cannot use N takes the largest number below it that it can.",
    .run = run_resize,
};
