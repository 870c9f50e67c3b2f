/* worker/engine/profile.h - where a step's time goes, call by call.
 *
 * A profile stands between a device and its callers, and times every kernel. Others add what is no
 * kernel, such as a collective. Each call is waited for, so a GPU's times are true, and its queues
 * no longer overlap. Only calls within a step count. A NULL profile does nothing. */
#pragma once

#include "worker/engine/kernels.h"

#define PROFILE_MOST_OPERATIONS 96
#define PROFILE_NAME_SIZE 32

/* What one call did. What does not apply is 0. */
struct work {
    double flops;
    double bytes;
    int64_t shape[3];
};

struct profile_total {
    char name[PROFILE_NAME_SIZE];
    int64_t calls;
    double seconds;
    double flops;
    double bytes;
};

/* A call, or a whole step. */
struct profile_event {
    int64_t step;      /* 0 for a call */
    int64_t operation; /* a call's place among the totals */
    double start_s;    /* since the origin */
    double seconds;
    struct work work;
};

/* All that a profile has found. It holds no pointer, so it can travel between ranks. */
struct profile_record {
    double origin_s; /* on the calendar's clock, which machines share */

    /* Once there is a second step, the totals leave out the first, which reserves memory. */
    int64_t first_step;
    int64_t steps;
    double seconds;
    int64_t page_faults;
    int64_t operation_count;
    struct profile_total totals[PROFILE_MOST_OPERATIONS];

    /* The earliest steps, each before its calls. Only the first may lack some of those. */
    int64_t event_count;
    int64_t most_events;
    struct profile_event events[];
};

struct profile;

/* Gives the device another kernel table, so it has to come before any graph takes that. */
struct profile *profile_create(struct device *device, int64_t most_events, struct pt_error *err);
/* Gives the device its own table back, once no graph or thread uses the other. */
void profile_destroy(struct profile *profile);

/* step is from 1. */
void profile_begin_step(struct profile *profile, int64_t step);
void profile_end_step(struct profile *profile);

/* These go round a call. Calls that it makes in turn are a part of it. */
void profile_enter(struct profile *profile);
void profile_leave(struct profile *profile, const char *operation, struct work work);

const struct profile_record *profile_record(const struct profile *profile);
/* With the room for its most_events. */
size_t profile_record_bytes(const struct profile_record *record);
