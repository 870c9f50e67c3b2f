/* orchestrator/child.h - the one process of an attempt, and the reports that come through it.
 *
 * It has a session and process group of its own, so that a terminal's signals reach only the
 * orchestrator, and nothing that it started outlives it. */
#pragma once

#include <uv.h>

#include "base/report.h"

struct child_listener {
    void (*report)(void *context, const struct report *report);
    /* Comes last, once all that held its standard output are gone, or have let go of it.
     * The child is then no longer the caller's. */
    void (*exited)(void *context, int status, int signal);
    void *context;
};

struct child_task {
    const struct buffer *words; /* see orchestrator/command_line.h */
    /* NULL, or the attempt's folder. Then a child that is idle may take the task instead of a new
     * one, and this one may stay for another (orchestrator/errand.h). */
    const char *errand;
    const char *log_path; /* gets all but reports */

    /* Unless it is -1, it passes to the child and all that it starts. So if the orchestrator is
     * killed, the stage's entry in the store stays locked until the last of them is gone. */
    int lock;
    struct child_listener listener;
};

struct child;

/* Start with only the loop set. */
struct children {
    uv_loop_t *loop;
    struct child *idle;
    bool is_closed;
};

void children_dismiss_idle(struct children *children);
/* Likewise, and none becomes idle any more. They are gone once the loop has run out. */
void children_close(struct children *children);

struct child *child_start(struct children *children, const struct child_task *task,
                          struct pt_error *err);

void child_ask_to_leave(struct child *child);
/* Has it kill its ranks, and kills the whole group if that takes too long. */
void child_kill(struct child *child, int deadline_s);
