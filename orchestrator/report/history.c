#include "orchestrator/report/history.h"

#include <stdio.h>

#include "orchestrator/describe.h"
#include "orchestrator/event_log.h"

struct retracing {
    struct history *history;
    struct run_state state;
    struct buffer actions;
};

const char *incident_name(enum incident_kind kind)
{
    static const char *const names[INCIDENT_KINDS] = {
        [INCIDENT_RESTART] = "restart",
        [INCIDENT_RESIZE] = "resize",
        [INCIDENT_ROLLBACK] = "rollback",
    };

    return names[kind];
}

const struct past *history_of(const struct history *history, const struct stage_state *stage)
{
    static const struct past none;
    const struct past *past = lookup_find(&history->pasts, stage->plan.key);

    return past != NULL ? past : &none;
}

static void forget(struct past *past)
{
    buffer_free(&past->incidents);
    *past = (struct past){0};
}

static int open_past(struct history *history, const struct stage_facts *plan, struct pt_error *err)
{
    struct past *past = lookup_find(&history->pasts, plan->key);

    if (past != NULL) {
        /* What was finished is run again only if the store has lost it. */
        if (plan->verdict == PLAN_FORCED || (plan->verdict == PLAN_RUN && past->is_finished))
            forget(past);
        past->is_finished |= plan->verdict == PLAN_CACHED;
        return 0;
    }

    if (lookup_add(&history->pasts, plan->key, &(struct past){0}, sizeof *past, err) < 0)
        return -1;

    past = lookup_find(&history->pasts, plan->key);
    buffer_append(&history->owned, &past, sizeof(struct past *));
    return buffer_check(&history->owned, err);
}

static void note_start(struct past *past, const struct event *event)
{
    const struct report *report = &event->report;
    struct incident incident = {
        .kind = report->ranks == past->ranks ? INCIDENT_RESTART : INCIDENT_RESIZE,
        .time_s = event->time_s,
        .step = past->reached,
        .ranks_before = past->ranks,
        .ranks = report->ranks,
    };

    snprintf(incident.cause, sizeof incident.cause, "%s", past->ending);
    if (past->attempt != 0)
        buffer_append(&past->incidents, &incident, sizeof incident);

    past->attempt = report->attempt;
    past->ranks = report->ranks;
    past->has_resumed = false;

    /* It stands if the log has no end for this attempt. */
    snprintf(past->ending, sizeof past->ending, "its submit died");
}

static void note_resume(struct past *past, const struct event *event)
{
    struct incident rollback = {
        .kind = INCIDENT_ROLLBACK,
        .time_s = event->time_s,
        .ranks_before = past->ranks,
        .ranks = past->ranks,
        .cause = "training diverged",
    };

    if (past->has_resumed)
        buffer_append(&past->incidents, &rollback, sizeof rollback);
    past->has_resumed = true;
    past->reached = event->report.step;

    if (past_count(past) > 0) {
        struct incident *latest = (struct incident *)past->incidents.data + past_count(past) - 1;

        latest->step = event->report.step;
        latest->redone_steps = event->report.discarded;
    }
}

static void note_report(struct past *past, const struct event *event)
{
    const struct report *report = &event->report;

    if (report->kind == REPORT_STARTED && report->attempt != past->attempt)
        note_start(past, event);
    else if (report->kind == REPORT_RESUMED)
        note_resume(past, event);
    else if (report->kind == REPORT_BEAT && report->progress.unit[0] != '\0')
        past->reached = report->progress.done;
}

static void explain_end(struct buffer *out, const struct run_state *state,
                        const struct attempt *attempt)
{
    if (attempt->fault.happened)
        describe_fault(out, &attempt->fault);
    else if (attempt->booking.cause != RELEASE_NONE)
        describe_release(out, &attempt->booking);
    else if (state->stopping)
        buffer_print(out, "the run was stopped");
    else if (attempt->recalled)
        buffer_print(out, "another number of ranks was wanted");
    else if (attempt_count(attempt, RANK_WORKING) > 0)
        buffer_print(out, "its launcher died");
    else
        buffer_print(out, "its ranks left");
}

static void note_end(struct past *past, const struct run_state *state,
                     const struct attempt *attempt, double time_s)
{
    struct buffer text = {0};

    if (past->launched_s > 0)
        past->worked_s += time_s - past->launched_s;
    past->launched_s = 0;

    /* One that never started has interrupted nothing. */
    if (attempt->number != past->attempt)
        return;

    explain_end(&text, state, attempt);
    snprintf(past->ending, sizeof past->ending, "%s", buffer_text(&text));
    buffer_free(&text);
}

/* Comes before the event is applied, which may already begin the next attempt. */
static int observe(struct retracing *retracing, const struct event *event, struct pt_error *err)
{
    const struct run_state *state = &retracing->state;

    if (event->type == EVENT_PLANNED)
        return open_past(retracing->history, &event->plan, err);

    const struct stage_state *stage = state_find(state, event->stage);

    if (stage == NULL)
        return 0;

    struct past *past = lookup_find(&retracing->history->pasts, stage->plan.key);

    past->is_finished |= event->type == EVENT_FINISHED || event->type == EVENT_FOUND;
    if (stage->phase != PHASE_RUNNING)
        return 0;

    if (event->type == EVENT_LAUNCHED)
        past->launched_s = event->time_s;
    else if (event->type == EVENT_REPORT && event->report.attempt == stage->attempt.number)
        note_report(past, event);
    else if (event->type == EVENT_EXITED)
        note_end(past, state, &stage->attempt, event->time_s);
    return buffer_check(&past->incidents, err);
}

static int retrace(void *context, const struct event *event, struct pt_error *err)
{
    struct retracing *retracing = context;
    struct pt_error ignored;

    if (observe(retracing, event, err) < 0)
        return -1;

    /* A zeroed state takes no event until the next submit. */
    buffer_truncate(&retracing->actions, 0);
    if (state_apply(&retracing->state, event, &retracing->actions, &ignored) < 0)
        state_free(&retracing->state);
    return 0;
}

int history_read(struct history *history, const char *run, struct pt_error *err)
{
    struct retracing retracing = {.history = history};
    int result = event_log_visit(run, retrace, &retracing, err);

    state_free(&retracing.state);
    buffer_free(&retracing.actions);
    return result;
}

void history_free(struct history *history)
{
    struct past **pasts = (struct past **)history->owned.data;

    for (size_t i = 0; i < history->owned.size / sizeof(struct past *); i++)
        buffer_free(&pasts[i]->incidents);
    buffer_free(&history->owned);
    lookup_free(&history->pasts);
}
