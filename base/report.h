/* base/report.h - what travels from the ranks to the orchestrator.
 *
 *     @ptflow/1 {"kind":"saved","attempt":2,"rank":0,"step":100}
 *
 * A report is one tagged line, written in one call. All ranks share one stream, and a line of up
 * to 1024 bytes is the most that both a pipe and srun pass on whole. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/record.h"

#define REPORT_LINE_BYTES 1024
#define REPORT_HOST_BYTES 72

/* A rank that is alive sends a beat at least this often, whether or not it advances. */
#define REPORT_IDLE_BEAT_S 0.3

enum report_kind {
    REPORT_STARTED, /* host, pid, ranks: how many the attempt has */
    REPORT_BEAT,    /* progress */
    REPORT_RESUMED, /* step, discarded */
    REPORT_SAVED,   /* step */
    REPORT_NOTICE,  /* text */
    REPORT_WARNING, /* text */

    /* The final reports. A rank sends exactly one. */
    REPORT_DONE,
    REPORT_LEFT,
    REPORT_FAILED,   /* text */
    REPORT_REJECTED, /* text; its input is bad */
    REPORT_GAVE_UP,  /* text; another try would fail alike */

    /* From a launcher that sees the rank's process end. */
    REPORT_EXITED, /* status, signal */

    /* From a launcher that goes through a scheduler. Their rank is REPORT_NO_RANK. */
    REPORT_QUEUED,   /* job, which may be empty; text: why it waits, in the scheduler's words */
    REPORT_GRANTED,  /* job; text: the nodes. The two come again if the job is suspended */
    REPORT_OFFERED,  /* ranks: how many a new attempt could have now, or zero if no more */
    REPORT_RELEASED, /* cause, text in the scheduler's words, host if one is at fault; comes last */
};

#define REPORT_NO_RANK (-1)

/* Why a scheduler ended a job. */
enum release_cause {
    RELEASE_NONE, /* it did not: the ranks ended, or we ended them */
    RELEASE_PREEMPTED,
    RELEASE_TIMED_OUT,
    RELEASE_NODE_LOST,
    RELEASE_CANCELLED, /* by a user */
    RELEASE_REFUSED,   /* it can never run as it was asked for */
};

#define RELEASE_CAUSES (RELEASE_REFUSED + 1)

struct progress {
    char phase[32];
    char unit[16]; /* empty until the stage counts something */
    int64_t done;
    int64_t total;
    double loss; /* NaN when there is none */
    int64_t bytes;
    int64_t collectives;          /* of all the ranks together */
    int64_t subgroup_collectives; /* since the last of those */
};

struct report {
    enum report_kind kind;
    int attempt;
    int rank;

    char host[REPORT_HOST_BYTES];
    int pid;
    int ranks;
    struct progress progress;
    int64_t step;
    int64_t discarded; /* steps */
    char text[1024];
    int status;
    int signal;
    char job[32];
    enum release_cause cause;
};

extern const struct record_field report_fields[];

/* Appends the line. A text that does not fit loses its middle, so that the place at its start and
 * the remedy at its end both arrive. */
void report_format(struct buffer *out, const struct report *report);
int report_send(int descriptor, const struct report *report, struct pt_error *err);

/* line has no newline. False for any line that is not a report. */
bool report_parse(const char *line, size_t size, struct report *report);

/* Whether the rank got anywhere between two beats. */
bool progress_advanced(const struct progress *before, const struct progress *after);
