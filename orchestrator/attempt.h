/* orchestrator/attempt.h - what is known of one launch of a stage's ranks.
 *
 * Part of the state machine: no I/O and no clock. */
#pragma once

#include "base/report.h"

/* Booting a node, a prolog and an epilog are the site's to time, and may each take minutes. */
#define ATTEMPT_SCHEDULER_PATIENCE_S 300.0

/* Whose fault it is when it is no rank's. */
enum {
    BLAME_LAUNCHER = -1,
    BLAME_ORCHESTRATOR = -2,
};

struct fault {
    bool happened;
    enum pt_error_kind kind;
    int rank; /* or a BLAME_ */
    char text[1024];
};

enum rank_outcome {
    RANK_WORKING,
    RANK_DONE,
    RANK_LEFT,
};

struct rank_state {
    enum rank_outcome outcome;
    char host[REPORT_HOST_BYTES];
    int pid; /* zero until it has started */
    bool exited;
    double heard_s;
    struct progress progress;
    int64_t saved_step; /* -1 before its first save */
};

/* What a scheduler has said of an attempt. All zero without one. */
struct booking {
    bool exists;
    bool queued; /* from the launch until the nodes are granted, and while suspended */
    char job[32];
    char reason[128]; /* why it waits */
    char nodes[256];
    double granted_s; /* first */
    int offered;      /* the ranks that a new attempt could have */

    enum release_cause cause;
    char culprit[REPORT_HOST_BYTES]; /* the host at fault */
    char last_words[1024];
    bool given_up; /* we have stopped waiting for the scheduler to end the job */
};

struct attempt {
    int number;
    int cores;
    struct record_list gpus;
    int machine_gpus; /* how many there were; a loss renumbers them */
    struct rank_state *ranks;
    int least_ranks; /* what the launcher is asked for */
    int most_ranks;
    char excluded[1024]; /* the hosts that it must not use, with commas between */
    int rank_count;      /* the most, until the first rank to start says how many there are */
    int rank_capacity;
    struct booking booking;

    double counted_s;   /* when a rank first counted something, or zero */
    double advanced_s;  /* when any rank last got anywhere */
    int64_t saved_step; /* the newest that every rank has saved, or -1 */
    struct fault fault; /* the first, since the later ones tend to follow from it */

    bool asked_to_leave;
    bool recalled; /* the wish to leave was ours, and not a rank's */
    double asked_s;
    bool overdue;
    bool killed;
};

/* Makes room for this many ranks in the attempts to come. */
int attempt_reserve(struct attempt *attempt, int ranks, struct pt_error *err);
/* Makes the next attempt out of the one before, keeping the cores, GPUs and ranks meant for it. */
void attempt_begin(struct attempt *attempt, bool scheduled, double now_s);

/* Passes over a report of another attempt, and then returns false. */
bool attempt_hear(struct attempt *attempt, const struct report *report, double now_s);
/* The launcher's child has ended like this. */
void attempt_end(struct attempt *attempt, int status, int signal);
void attempt_blame(struct attempt *attempt, int rank, enum pt_error_kind kind, const char *format,
                   ...) PT_PRINTF(4, 5);

int attempt_count(const struct attempt *attempt, enum rank_outcome outcome);
int attempt_count_started(const struct attempt *attempt);

/* Whether only the scheduler has anything to do: no rank has started, or none is at work. */
bool attempt_awaits_scheduler(const struct attempt *attempt);
/* Whether the scheduler has halted ranks that were at work. */
bool attempt_is_suspended(const struct attempt *attempt);
/* Whether every rank has done its work, and nothing casts doubt on that. */
bool attempt_has_succeeded(const struct attempt *attempt);
/* The host that the attempt has failed on, or "". */
const char *attempt_culprit(const struct attempt *attempt);

/* Whether no rank has advanced for too long, and if so, who is to blame. timeout_s is the
 * stage's, or zero for none. */
bool attempt_is_hung(const struct attempt *attempt, double timeout_s, double now_s,
                     struct fault *fault);
