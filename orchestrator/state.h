/* orchestrator/state.h - the state machine of a run.
 *
 * One function takes a state and an event to the next state and the actions to start. It has no
 * I/O and no clock, so the live loop, `ptflow status` and the simulations in the tests all use it.
 *
 * Beats cause no action. A log that keeps only rank 0's last before each other event of its stage
 * therefore replays exactly. */
#pragma once

#include "orchestrator/agenda.h"
#include "orchestrator/attempt.h"
#include "orchestrator/event.h"
#include "orchestrator/growth.h"
#include "orchestrator/ledger.h"
#include "orchestrator/suspects.h"

/* Beyond one for each core. A ready or finishing stage holds a lock, and so a descriptor. */
#define MOST_SPARE_READY_STAGES 16

#define STATE_MOST_RANKS 65536

enum stage_phase {
    PHASE_LEFT_OUT,
    PHASE_BLOCKED,   /* by stages that it needs, or by the many that are ready before it */
    PHASE_LOCKING,   /* ACTION_LOCK is under way */
    PHASE_WAITING,   /* for another run that holds its entry */
    PHASE_READY,     /* for cores or GPUs to come free */
    PHASE_RUNNING,   /* from ACTION_LAUNCH to EVENT_EXITED, a wait in a queue included */
    PHASE_COUNTING,  /* ACTION_COUNT_GPUS is under way */
    PHASE_RESTING,   /* after a failure */
    PHASE_FINISHING, /* ACTION_FINISH is under way */
    PHASE_DONE,
    PHASE_STOPPED,
    PHASE_FAILED, /* the last attempt's fault says why */
};

/* A count at a moment, from which to measure a rate. */
struct mark {
    double time_s;
    int64_t done;
};

struct stage_state {
    char name[NAME_MAX + 1];
    struct stage_facts plan;
    enum stage_phase phase;
    bool cached;
    struct stage_state *first_waiter; /* of the blocked stages that wait on this one */
    struct stage_state *next_waiter;

    struct attempt attempt;        /* the live one, or else the last */
    int launches;                  /* in this submit */
    int failures;                  /* since the last progress */
    int idle_ends[RELEASE_CAUSES]; /* likewise: attempts that ended unasked, and not by a fault */
    int64_t committed_step;        /* the newest of this submit, or -1 */
    int64_t standing_step; /* of the checkpoint that the next attempt would start from, or -1 */
    int64_t furthest;      /* the highest count at which an attempt has ended */
    struct ledger ledger;
    struct growth growth;
    double rest_until_s;
    double started_s;
    double ended_s;

    struct progress progress; /* rank 0's */
    double rate;              /* units a second, lately; zero while unknown */
    struct mark marks[2];     /* the older first */
};

enum run_status {
    RUN_PENDING,
    RUN_RUNNING,
    RUN_DONE,
    RUN_STOPPED,
    RUN_FAILED,
};

enum exit_status {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_BAD_INPUT = 2,
    STATUS_STOPPED = 75, /* sysexits.h's "try again" */
};

/* Start from a zeroed one. */
struct run_state {
    enum run_status status;
    struct run_facts facts;
    double started_s;
    double now_s; /* of the last event */

    int gpus;  /* those of facts.gpus that are left */
    int ranks; /* of the last resize, or zero */
    struct suspects suspects;

    bool stopping;
    bool at_once;
    bool abandoned;
    const struct stage_state *failed; /* the first stage to fail, or NULL */

    struct stage_state *stages;
    int stage_count; /* reaches facts.stages once all are planned */
    struct agenda agenda;
};

/* Each with the events that answer it. Any but a signal may bring EVENT_ERROR instead; a launch
 * still ends in EVENT_EXITED. */
enum action_type {
    ACTION_LOCK,   /* EVENT_LOCKED or EVENT_FOUND, perhaps after EVENT_BUSY */
    ACTION_LAUNCH, /* EVENT_LAUNCHED, reports, and at last EVENT_EXITED */
    ACTION_COMMIT, /* EVENT_COMMITTED, before any further report */
    ACTION_ASK_TO_LEAVE,
    ACTION_KILL,
    ACTION_COUNT_GPUS, /* EVENT_COUNTED, and never an error */
    ACTION_FINISH,     /* EVENT_FINISHED, perhaps after events of other stages */
};

struct action {
    enum action_type type;
    int stage;
    int64_t step; /* to commit */
};

/* Appends a struct action for each thing to do, in order. Fails only for lack of memory, or on an
 * event that no run could have produced. */
int state_apply(struct run_state *state, const struct event *event, struct buffer *actions,
                struct pt_error *err);

/* Gives the event that a deadline has made due by now, if there is one. */
bool state_next_due(const struct run_state *state, double now_s, struct event *event);

/* Of a run that has ended. */
enum exit_status state_exit_status(const struct run_state *state);

struct run_tally {
    int launches;
    int restarts;
    int64_t redone_steps;
    double goodput; /* from 0 to 1; NaN when nothing has trained */
};

struct run_tally state_tally(const struct run_state *state);

/* How long the stage has waited in a scheduler's queue, up to the last event. */
double state_queued_s(const struct run_state *state, const struct stage_state *stage);
/* At the recent rate; zero while that or the total is unknown. */
double state_remaining_s(const struct stage_state *stage);

/* Whether its live attempt waits in a scheduler's queue. */
bool state_is_queued(const struct stage_state *stage);
/* Whether the stage has had its turn, and has not ended. */
bool state_is_under_way(const struct stage_state *stage);

/* NULL when there is none of that name. */
struct stage_state *state_find(const struct run_state *state, const char *name);

/* Leaves the state zeroed. */
void state_free(struct run_state *state);
