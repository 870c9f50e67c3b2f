#include "orchestrator/event.h"

#include <stdio.h>

static const char *const type_names[] = {
    [EVENT_SUBMITTED] = "submitted", [EVENT_INTERRUPTED] = "interrupted",
    [EVENT_RESIZED] = "resized",     [EVENT_ABANDONED] = "abandoned",
    [EVENT_ENDED] = "ended",         [EVENT_PLANNED] = "planned",
    [EVENT_LOCKED] = "locked",       [EVENT_BUSY] = "busy",
    [EVENT_FOUND] = "found",         [EVENT_LAUNCHED] = "launched",
    [EVENT_REPORT] = "report",       [EVENT_COMMITTED] = "committed",
    [EVENT_HUNG] = "hung",           [EVENT_OVERDUE] = "overdue",
    [EVENT_EXITED] = "exited",       [EVENT_COUNTED] = "counted",
    [EVENT_RESTED] = "rested",       [EVENT_FINISHED] = "finished",
    [EVENT_OUTGROWN] = "outgrown",   [EVENT_WAITED] = "waited",
    [EVENT_ERROR] = "error",         NULL,
};

static const char *const verdict_names[] = {
    [PLAN_CACHED] = "cached",
    [PLAN_RUN] = "run",
    [PLAN_FORCED] = "forced",
    [PLAN_LEFT_OUT] = "left_out",
    NULL,
};

static const char *const cause_names[] = {
    [PT_FAULT] = "fault",
    [PT_BAD_INPUT] = "bad_input",
    [PT_LASTING] = "lasting",
    NULL,
};

static const struct record_field run_fields[] = {
    {RECORD_FIELD(struct run_facts, version, RECORD_INT), .required = true},
    {RECORD_FIELD(struct run_facts, name, RECORD_TEXT)},
    {RECORD_FIELD(struct run_facts, host, RECORD_TEXT)},
    {RECORD_FIELD(struct run_facts, pid, RECORD_INT)},
    {RECORD_FIELD(struct run_facts, launcher, RECORD_TEXT)},
    {RECORD_FIELD(struct run_facts, scheduled, RECORD_BOOLEAN)},
    {RECORD_FIELD(struct run_facts, cores, RECORD_INT)},
    {RECORD_FIELD(struct run_facts, gpus, RECORD_INT)},
    {RECORD_FIELD(struct run_facts, stages, RECORD_INT)},
    {0},
};

static const struct record_field plan_fields[] = {
    {RECORD_FIELD(struct stage_facts, verdict, RECORD_NAME), .names = verdict_names,
     .required = true},
    {RECORD_FIELD(struct stage_facts, reason, RECORD_TEXT)},
    {RECORD_FIELD(struct stage_facts, key, RECORD_TEXT)},
    {RECORD_FIELD(struct stage_facts, needs, RECORD_LIST)},
    {RECORD_FIELD(struct stage_facts, on_device, RECORD_BOOLEAN)},
    {RECORD_FIELD(struct stage_facts, keeps_ranks, RECORD_BOOLEAN)},
    {RECORD_FIELD(struct stage_facts, is_threaded, RECORD_BOOLEAN)},
    {RECORD_FIELD(struct stage_facts, may_be_quiet, RECORD_BOOLEAN)},
    {RECORD_FIELD(struct stage_facts, ranks, RECORD_INT)},
    {RECORD_FIELD(struct stage_facts, rank_multiple, RECORD_INT)},
    {RECORD_FIELD(struct stage_facts, least_ranks, RECORD_INT)},
    {RECORD_FIELD(struct stage_facts, rank_step, RECORD_INT)},
    {RECORD_FIELD(struct stage_facts, threads, RECORD_INT)},
    {RECORD_FIELD(struct stage_facts, max_restarts, RECORD_INT)},
    {RECORD_FIELD(struct stage_facts, hang_timeout_s, RECORD_REAL)},
    {RECORD_FIELD(struct stage_facts, grace_s, RECORD_REAL)},
    {RECORD_FIELD(struct stage_facts, earlier_attempts, RECORD_INT)},
    {0},
};

const struct record_field event_fields[] = {
    {RECORD_FIELD(struct event, type, RECORD_NAME), .names = type_names, .required = true},
    {RECORD_FIELD(struct event, time_s, RECORD_REAL), .required = true},
    {RECORD_FIELD(struct event, stage, RECORD_TEXT)},
    {RECORD_FIELD(struct event, run, RECORD_NESTED), .fields = run_fields},
    {RECORD_FIELD(struct event, plan, RECORD_NESTED), .fields = plan_fields},
    {RECORD_FIELD(struct event, report, RECORD_NESTED), .fields = report_fields},
    {RECORD_FIELD(struct event, attempt, RECORD_INT)},
    {RECORD_FIELD(struct event, rank, RECORD_INT)},
    {RECORD_FIELD(struct event, ranks, RECORD_INT)},
    {RECORD_FIELD(struct event, gpus, RECORD_INT)},
    {RECORD_FIELD(struct event, stalled_s, RECORD_REAL)},
    {RECORD_FIELD(struct event, step, RECORD_INT64)},
    {RECORD_FIELD(struct event, status, RECORD_INT)},
    {RECORD_FIELD(struct event, signal, RECORD_INT)},
    {RECORD_FIELD(struct event, at_once, RECORD_BOOLEAN)},
    {RECORD_FIELD(struct event, cause, RECORD_NAME), .names = cause_names},
    {RECORD_FIELD(struct event, text, RECORD_TEXT)},
    {0},
};

struct event event_of(enum event_type type, const char *stage)
{
    struct event event = {.type = type};

    snprintf(event.stage, sizeof event.stage, "%s", stage);
    return event;
}

struct event event_of_error(const char *stage, const struct pt_error *cause)
{
    struct event event = event_of(EVENT_ERROR, stage);

    event.cause = cause->kind == PT_TOO_NEW ? PT_BAD_INPUT : cause->kind;
    snprintf(event.text, sizeof event.text, "%s", cause->text);
    return event;
}

bool event_is_beat(const struct event *event)
{
    return event->type == EVENT_REPORT && event->report.kind == REPORT_BEAT;
}
