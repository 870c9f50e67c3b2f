/* orchestrator/event.h - all that can happen to a run.
 *
 * An event is a fact from outside the state machine, the passing of a deadline included. So the
 * same events always lead to the same state, whether they happen or are read back. */
#pragma once

#include <limits.h>

#include "base/report.h"
#include "pipeline/plan.h"

#define EVENT_LOG_VERSION 3

/* Each with the members of struct event that it uses. */
enum event_type {
    EVENT_SUBMITTED,   /* run; forgets all that came before */
    EVENT_INTERRUPTED, /* signal, or none for a request; at_once */
    EVENT_RESIZED,     /* ranks; a request, which the state may refuse */
    EVENT_ABANDONED,   /* the orchestrator is gone; never logged, as nobody is left to log it */
    EVENT_ENDED,       /* status */

    /* These name their stage. */
    EVENT_PLANNED,   /* plan; one for each stage, in the recipe's order */
    EVENT_LOCKED,    /* its entry in the store is ours to work in */
    EVENT_BUSY,      /* another run holds the entry */
    EVENT_FOUND,     /* another run has finished the entry */
    EVENT_LAUNCHED,  /* attempt */
    EVENT_REPORT,    /* report */
    EVENT_COMMITTED, /* step */
    EVENT_HUNG,      /* rank, text, stalled_s */
    EVENT_OVERDUE,   /* the ranks' grace period is over, or our patience with a scheduler */
    EVENT_OUTGROWN,  /* ranks; it now pays to restart for the so many that are on offer */
    EVENT_WAITED,    /* it is still in a queue; only moves the clock on, for those who replay */
    EVENT_EXITED,    /* status, signal; the attempt's child has ended, and so have its ranks */
    EVENT_COUNTED,   /* gpus; how many the machine has now */
    EVENT_RESTED,    /* the pause after a failure is over */
    EVENT_FINISHED,  /* the store has marked the entry finished */
    EVENT_ERROR,     /* text, cause; an action failed */
};

struct run_facts {
    int version;
    char name[NAME_MAX + 1];
    char host[REPORT_HOST_BYTES];
    int pid;
    char launcher[16];
    bool scheduled; /* a scheduler hands out the cores and GPUs, and ours are not counted */
    int cores;
    int gpus;
    int stages;
};

struct stage_facts {
    enum plan_verdict verdict;
    char reason[512];
    char key[DIGEST_SIZE];
    struct record_list needs; /* indices of earlier stages */
    bool on_device;           /* its ranks take the run's GPUs, if it has any, and spare cores */
    bool keeps_ranks;         /* it is neither resized nor grown */
    bool is_threaded;         /* though it is not on a device */
    bool may_be_quiet;        /* an attempt cannot hang before one of its ranks counts something */
    int ranks;                /* the most, before they are rounded down to a multiple */
    int rank_multiple;        /* that its layout needs; zero for any count */
    int least_ranks;          /* to which a scheduler or a loss of GPUs may shrink it */
    int rank_step;            /* a scheduler's ranks to a node, where that is fixed; or zero */
    int threads;              /* zero when the recipe is silent */
    int max_restarts;
    int earlier_attempts; /* of earlier submits, whose numbers are taken */
    double hang_timeout_s;
    double grace_s;
};

struct event {
    enum event_type type;
    double time_s; /* since 1970; never steps back within a submit */
    char stage[NAME_MAX + 1];

    struct run_facts run;
    struct stage_facts plan;
    struct report report;
    int attempt;
    int rank;
    int ranks;
    int gpus;
    double stalled_s;
    int64_t step;
    int status;
    int signal;
    bool at_once;
    enum pt_error_kind cause;
    char text[1024];
};

extern const struct record_field event_fields[];

/* An event with nothing else set. stage is "" for one of the whole run. */
struct event event_of(enum event_type type, const char *stage);
struct event event_of_error(const char *stage, const struct pt_error *cause);

bool event_is_beat(const struct event *event);
