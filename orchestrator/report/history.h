/* orchestrator/report/history.h - what each output has been through, over all of a run's submits.
 *
 * A state knows only the latest submit, whereas a curve may have grown during several. Outputs are
 * known by their keys, so one that a changed option has replaced takes its past with it. */
#pragma once

#include "base/lookup.h"
#include "orchestrator/state.h"

enum incident_kind {
    INCIDENT_RESTART,  /* a new attempt, with as many ranks */
    INCIDENT_RESIZE,   /* one with more or fewer */
    INCIDENT_ROLLBACK, /* to a checkpoint, within an attempt */
};

#define INCIDENT_KINDS (INCIDENT_ROLLBACK + 1)

struct incident {
    enum incident_kind kind;
    double time_s;
    int64_t step; /* from which it went on; for a stage that does not say, where it had got to */
    int64_t redone_steps;
    int ranks_before;
    int ranks;
    char cause[256];
};

struct past {
    struct buffer incidents; /* of struct incident, oldest first */
    double worked_s;         /* in attempts that have ended */
    bool is_finished;

    /* Of the latest attempt. */
    int attempt;
    int ranks;
    bool has_resumed;
    double launched_s;
    int64_t reached;
    char ending[256];
};

/* Start from a zeroed one. */
struct history {
    struct lookup pasts; /* a struct past for each key */
    struct buffer owned; /* of struct past * */
};

/* Passes over what it cannot replay, since an old submit's damage should not cost the report. */
int history_read(struct history *history, const char *run, struct pt_error *err);
void history_free(struct history *history);

/* An empty one for a stage that this run has never launched. */
const struct past *history_of(const struct history *history, const struct stage_state *stage);

static inline size_t past_count(const struct past *past)
{
    return past->incidents.size / sizeof(struct incident);
}

static inline const struct incident *past_incident(const struct past *past, size_t index)
{
    return (const struct incident *)past->incidents.data + index;
}

/* "restart", "resize" or "rollback". */
const char *incident_name(enum incident_kind kind);
