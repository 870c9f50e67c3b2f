#include "orchestrator/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "orchestrator/schedule.h"
#include "orchestrator/verdict.h"

#define MOST_STAGES 65536
#define RATE_WINDOW_S 5.0

enum exit_status state_exit_status(const struct run_state *state)
{
    if (state->failed != NULL)
        return state->failed->attempt.fault.kind == PT_BAD_INPUT ? STATUS_BAD_INPUT : STATUS_FAILED;
    return state->status == RUN_DONE ? STATUS_DONE : STATUS_STOPPED;
}

bool state_is_under_way(const struct stage_state *stage)
{
    return stage->phase > PHASE_BLOCKED && stage->phase < PHASE_DONE;
}

bool state_is_queued(const struct stage_state *stage)
{
    return stage->phase == PHASE_RUNNING && stage->attempt.booking.queued;
}

void state_free(struct run_state *state)
{
    for (int i = 0; i < state->stage_count; i++)
        free(state->stages[i].attempt.ranks);
    free(state->stages);
    agenda_close(&state->agenda);
    *state = (struct run_state){0};
}

static void act(struct buffer *actions, enum action_type type, const struct run_state *state,
                const struct stage_state *stage)
{
    struct action action = {type, (int)(stage - state->stages), stage->attempt.saved_step};

    buffer_append(actions, &action, sizeof action);
}

static int begin_run(struct run_state *state, const struct event *event, struct pt_error *err)
{
    const struct run_facts *facts = &event->run;

    if (facts->stages < 0 || facts->stages > MOST_STAGES || facts->cores < 1 || facts->gpus < 0 ||
        facts->gpus > RECORD_LIST_CAPACITY)
        return pt_fail(err, "a run cannot have %d stages, %d cores and %d GPUs", facts->stages,
                       facts->cores, facts->gpus);

    state_free(state);
    state->status = RUN_RUNNING;
    state->facts = *facts;
    state->gpus = facts->gpus;
    state->started_s = event->time_s;
    state->stages = memory_allocate((size_t)facts->stages, sizeof *state->stages, err);
    return state->stages == NULL ? -1 : agenda_open(&state->agenda, facts->stages, err);
}

static bool has_work(const struct stage_facts *plan)
{
    return plan->verdict != PLAN_CACHED && plan->verdict != PLAN_LEFT_OUT;
}

static bool fits_run(const struct run_state *state, const struct stage_facts *plan)
{
    for (int i = 0; i < plan->needs.count; i++)
        if (plan->needs.items[i] < 0 || plan->needs.items[i] >= state->stage_count)
            return false;

    return state->stage_count < state->facts.stages && plan->ranks >= 0 &&
           plan->ranks <= STATE_MOST_RANKS && plan->earlier_attempts < INT_MAX / 2 &&
           plan->rank_step >= 0 && plan->rank_multiple >= 0 && plan->rank_multiple <= plan->ranks &&
           (plan->ranks > 0 || !has_work(plan));
}

static int add_stage(struct run_state *state, const struct event *event, struct pt_error *err)
{
    static const enum stage_phase first_phases[] = {
        [PLAN_CACHED] = PHASE_DONE,
        [PLAN_RUN] = PHASE_BLOCKED,
        [PLAN_FORCED] = PHASE_BLOCKED,
        [PLAN_LEFT_OUT] = PHASE_LEFT_OUT,
    };
    const struct stage_facts *plan = &event->plan;

    if (!fits_run(state, plan))
        return pt_fail(err, "stage '%s' does not fit the run", event->stage);

    struct attempt attempt = {.number = plan->earlier_attempts, .rank_count = plan->ranks};

    if (attempt_reserve(&attempt, plan->ranks, err) < 0)
        return -1;

    struct stage_state *stage = &state->stages[state->stage_count++];

    *stage = (struct stage_state){
        .plan = *plan,
        .phase = first_phases[plan->verdict],
        .cached = plan->verdict == PLAN_CACHED,
        .attempt = attempt,
        .committed_step = -1,
        .standing_step = -1,
    };
    memcpy(stage->name, event->stage, sizeof stage->name);
    return agenda_enter(state, stage, err);
}

static void end_stage(struct run_state *state, struct stage_state *stage, enum stage_phase phase)
{
    stage->phase = phase;
    stage->ended_s = state->now_s;

    if (phase == PHASE_DONE)
        agenda_release_waiters(state, stage);
    if (phase == PHASE_FAILED && state->failed == NULL) {
        state->failed = stage;
        state->stopping = true;
    }
}

static void follow_verdict(struct run_state *state, struct stage_state *stage,
                           enum stage_phase phase, struct buffer *actions)
{
    stage->phase = phase;
    if (phase == PHASE_FINISHING)
        act(actions, ACTION_FINISH, state, stage);
    else if (phase == PHASE_COUNTING)
        act(actions, ACTION_COUNT_GPUS, state, stage);
    else if (phase >= PHASE_DONE)
        end_stage(state, stage, phase);
}

static void forget_rate(struct stage_state *stage)
{
    stage->rate = 0;
    stage->marks[0].time_s = 0;
}

/* The rate is taken over the last one or two windows, so it is steady and still follows change. */
static void note_progress(struct stage_state *stage, const struct progress *progress, double now_s)
{
    struct mark now = {now_s, progress->done};
    struct mark *marks = stage->marks;

    /* Until a restarted stage counts again, what it had reached is the best that we know. */
    if (progress->unit[0] == '\0')
        return;

    if (marks[0].time_s == 0 || progress->done < stage->progress.done ||
        strcmp(progress->unit, stage->progress.unit) != 0) {
        marks[0] = now;
        marks[1] = now;
    } else if (now_s - marks[1].time_s >= RATE_WINDOW_S) {
        marks[0] = marks[1];
        marks[1] = now;
    }

    double window_s = now_s - marks[0].time_s;

    stage->rate = window_s > 0 ? ((double)now.done - (double)marks[0].done) / window_s : 0;
    stage->progress = *progress;
}

static void hear(struct run_state *state, struct stage_state *stage, const struct report *report,
                 struct buffer *actions)
{
    int64_t saved_before = stage->attempt.saved_step;

    if (!attempt_hear(&stage->attempt, report, state->now_s))
        return;

    ledger_note_queue(&stage->ledger, stage->attempt.booking.queued, state->now_s);
    if (report->kind == REPORT_GRANTED)
        forget_rate(stage);
    if (stage->attempt.booking.cause == RELEASE_CANCELLED)
        state->stopping = true;

    if (report->kind == REPORT_BEAT && report->rank == 0)
        note_progress(stage, &report->progress, state->now_s);

    if (report->kind == REPORT_RESUMED) {
        ledger_resume(&stage->ledger, report->step, report->discarded, state->now_s);
        stage->standing_step = report->step > 0 ? report->step : -1;
    }

    /* Even after a fault: what every rank has saved is sound. */
    if (stage->attempt.saved_step > saved_before)
        act(actions, ACTION_COMMIT, state, stage);
}

static void note_commit(struct stage_state *stage, int64_t step, double now_s)
{
    stage->attempt.advanced_s = now_s;
    stage->standing_step = step;
    if (step > stage->committed_step) {
        stage->committed_step = step;
        verdict_note_progress(stage);
    }
}

static void apply_to_attempt(struct run_state *state, struct stage_state *stage,
                             const struct event *event, struct buffer *actions)
{
    struct attempt *attempt = &stage->attempt;

    switch (event->type) {
    case EVENT_LAUNCHED:
        attempt->advanced_s = state->now_s;
        break;
    case EVENT_REPORT:
        hear(state, stage, &event->report, actions);
        break;
    case EVENT_COMMITTED:
        note_commit(stage, event->step, state->now_s);
        break;
    case EVENT_HUNG:
        attempt_blame(attempt, event->rank, PT_FAULT, "%s", event->text);
        ledger_halt(&stage->ledger, state->now_s - event->stalled_s);
        break;
    case EVENT_OVERDUE:
        attempt->booking.given_up = attempt_awaits_scheduler(attempt);
        attempt->overdue = !attempt->booking.given_up;
        break;
    case EVENT_OUTGROWN:
        growth_begin(&stage->growth, attempt, state->now_s);
        break;
    case EVENT_ERROR:
        attempt_blame(attempt, BLAME_ORCHESTRATOR, event->cause, "%s", event->text);
        break;
    case EVENT_EXITED:
        attempt_end(attempt, event->status, event->signal);
        follow_verdict(state, stage, verdict_after_attempt(state, stage), actions);
        break;
    default:
        break;
    }
}

static void apply_between_attempts(struct run_state *state, struct stage_state *stage,
                                   const struct event *event, struct buffer *actions)
{
    switch (event->type) {
    case EVENT_LOCKED:
    case EVENT_RESTED:
        stage->phase = PHASE_READY;
        break;
    case EVENT_COUNTED:
        if (stage->phase == PHASE_COUNTING)
            follow_verdict(state, stage, verdict_after_count(state, stage, event->gpus), actions);
        break;
    case EVENT_BUSY:
        stage->phase = PHASE_WAITING;
        break;
    case EVENT_FOUND:
    case EVENT_FINISHED:
        stage->cached = event->type == EVENT_FOUND;
        end_stage(state, stage, PHASE_DONE);
        break;
    case EVENT_ERROR:
        attempt_blame(&stage->attempt, BLAME_ORCHESTRATOR, event->cause, "%s", event->text);
        end_stage(state, stage, PHASE_FAILED);
        break;
    default:
        break;
    }
}

static int apply_to_stage(struct run_state *state, const struct event *event,
                          struct buffer *actions, struct pt_error *err)
{
    struct stage_state *stage = state_find(state, event->stage);

    if (stage == NULL)
        return pt_fail(err, "the run has no stage '%s'", event->stage);
    if (!has_work(&stage->plan))
        return pt_fail(err, "stage '%s' has no work in this run", event->stage);

    agenda_make_current(state, stage);
    if (stage->phase == PHASE_RUNNING)
        apply_to_attempt(state, stage, event, actions);
    else
        apply_between_attempts(state, stage, event, actions);
    return 0;
}

/* Whoever asked learns of a refusal by making the same check. */
static int resize(struct run_state *state, int ranks, struct pt_error *err)
{
    struct pt_error refusal;

    if (schedule_check_resize(state, ranks, &refusal) < 0)
        return 0;

    for (int i = 0; i < state->stage_count; i++)
        if (schedule_is_resizable(&state->stages[i]) &&
            attempt_reserve(&state->stages[i].attempt, ranks, err) < 0)
            return -1;
    state->ranks = ranks;
    return 0;
}

/* The ranks have died with their orchestrator. */
static void abandon(struct run_state *state)
{
    state->abandoned = true;
    state->status = state->failed != NULL ? RUN_FAILED : RUN_STOPPED;
    FOR_EACH_CURRENT(stage, state)
        if (state_is_under_way(stage))
            end_stage(state, stage, PHASE_STOPPED);
}

static int apply(struct run_state *state, const struct event *event, struct buffer *actions,
                 struct pt_error *err)
{
    switch (event->type) {
    case EVENT_PLANNED:
        return add_stage(state, event, err);
    case EVENT_INTERRUPTED:
        state->stopping = true;
        state->at_once |= event->at_once;
        return 0;
    case EVENT_RESIZED:
        return resize(state, event->ranks, err);
    case EVENT_ABANDONED:
        abandon(state);
        return 0;
    case EVENT_SUBMITTED:
    case EVENT_ENDED:
        return 0;
    default:
        return apply_to_stage(state, event, actions, err);
    }
}

static void steer_attempt(struct run_state *state, struct stage_state *stage,
                          struct buffer *actions)
{
    struct attempt *attempt = &stage->attempt;
    bool recalled = state->stopping || schedule_is_outdated(state, stage);

    if (attempt->killed)
        return;

    if (attempt->fault.happened || attempt->overdue || attempt->booking.given_up ||
        state->at_once) {
        attempt->killed = true;
        act(actions, ACTION_KILL, state, stage);
    } else if (!attempt->asked_to_leave && (recalled || attempt_count(attempt, RANK_LEFT) > 0)) {
        /* Ranks that do not communicate cannot tell each other that one of them has left. */
        attempt->asked_to_leave = true;
        attempt->recalled = recalled;
        attempt->asked_s = state->now_s;
        act(actions, ACTION_ASK_TO_LEAVE, state, stage);
    }
}

static void steer(struct run_state *state, struct stage_state *stage, struct buffer *actions)
{
    switch (stage->phase) {
    case PHASE_WAITING:
    case PHASE_READY:
    case PHASE_RESTING:
        if (state->stopping)
            end_stage(state, stage, PHASE_STOPPED);
        break;
    case PHASE_COUNTING:
        if (state->stopping) {
            end_stage(state, stage, PHASE_STOPPED);
            act(actions, ACTION_KILL, state, stage);
        }
        break;
    case PHASE_RUNNING:
        steer_attempt(state, stage, actions);
        break;
    default:
        break;
    }
}

static void lock_unblocked(struct run_state *state, struct buffer *actions)
{
    int64_t room = (int64_t)state->facts.cores + MOST_SPARE_READY_STAGES;

    FOR_EACH_CURRENT(stage, state)
        room -= stage->phase == PHASE_LOCKING || stage->phase == PHASE_READY ||
                stage->phase == PHASE_FINISHING;

    for (struct stage_state *stage; room > 0 && (stage = agenda_take_unblocked(state)); room--) {
        stage->phase = PHASE_LOCKING;
        act(actions, ACTION_LOCK, state, stage);
    }
}

static void launch(struct run_state *state, struct stage_state *stage, struct buffer *actions)
{
    if (stage->launches++ == 0)
        stage->started_s = state->now_s;

    stage->phase = PHASE_RUNNING;
    forget_rate(stage);
    attempt_begin(&stage->attempt, state->facts.scheduled, state->now_s);

    if (state->facts.scheduled) {
        suspects_list_excluded(&state->suspects, stage->attempt.excluded,
                               sizeof stage->attempt.excluded);
        ledger_note_queue(&stage->ledger, true, state->now_s);
    }
    act(actions, ACTION_LAUNCH, state, stage);
}

static enum run_status judge_run(const struct run_state *state)
{
    bool all_done = true;

    FOR_EACH_CURRENT(stage, state)
        if (state_is_under_way(stage))
            return RUN_RUNNING;

    for (int i = 0; i < state->stage_count; i++)
        all_done &=
            state->stages[i].phase == PHASE_DONE || state->stages[i].phase == PHASE_LEFT_OUT;

    if (state->failed != NULL)
        return RUN_FAILED;
    return all_done ? RUN_DONE : RUN_STOPPED;
}

static void fail_without_gpus(struct run_state *state, struct stage_state *stage)
{
    struct pt_error err;

    if (stage->phase == PHASE_READY && schedule_check_gpus(state, stage, &err) < 0) {
        attempt_blame(&stage->attempt, BLAME_ORCHESTRATOR, err.kind, "%s", err.text);
        end_stage(state, stage, PHASE_FAILED);
    }
}

/* Starts whatever the state now calls for. */
static void advance(struct run_state *state, struct buffer *actions)
{
    /* First, since a failure stops all the others. */
    FOR_EACH_CURRENT(stage, state)
        if (!state->stopping)
            fail_without_gpus(state, stage);

    FOR_EACH_CURRENT(stage, state)
        steer(state, stage, actions);

    if (!state->stopping)
        lock_unblocked(state, actions);

    for (struct stage_state *next = schedule_next(state); next != NULL; next = schedule_next(state))
        launch(state, next, actions);

    state->status = judge_run(state);
}

int state_apply(struct run_state *state, const struct event *event, struct buffer *actions,
                struct pt_error *err)
{
    if (event->type == EVENT_SUBMITTED && begin_run(state, event, err) < 0)
        return -1;
    if (state->status != RUN_RUNNING)
        return 0;

    state->now_s = fmax(state->now_s, event->time_s);
    agenda_tidy(state);
    if (apply(state, event, actions, err) < 0)
        return -1;

    if (state->status == RUN_RUNNING && state->stage_count == state->facts.stages &&
        !event_is_beat(event))
        advance(state, actions);
    return buffer_check(actions, err);
}
