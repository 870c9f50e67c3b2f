/* base/chore.h - call a function again and again, on a thread of its own.
 *
 * A short stage begins and ends several chores, and to start and join their threads would take a
 * good part of its time. So a thread outlives its chore until its next turn, and a new chore of the
 * same type takes it over without waking it. */
#pragma once

#include "base/error.h"

struct chore_type {
    const char *purpose; /* as thread_start takes it */
    int rest_ms;         /* between two turns; the first may come sooner */
    void (*take_turn)(void *context);
    void (*prepare_thread)(void); /* or NULL; without it the thread takes no signal */
};

struct chore;

/* The type has to last as long as the process. A forked child inherits no chore. */
struct chore *chore_start(const struct chore_type *type, void *context, struct pt_error *err);

/* Waits for a turn that is under way. There is none after it. */
void chore_stop(struct chore *chore);
