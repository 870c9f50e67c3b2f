/* orchestrator/finisher.h - mark entries finished, and wait for the disk on a thread.
 *
 * The output has to be on the disk before the mark, and the mark before the stage counts as done.
 * Those two waits take longer than a short stage. So other stages run meanwhile, and those that end
 * during one wait share the next. */
#pragma once

#include <uv.h>

#include "orchestrator/submission.h"

/* failure is NULL when the stage's entry is finished. */
typedef void finisher_answerer(void *context, int index, const struct pt_error *failure);

struct finisher;

struct finisher *finisher_create(uv_loop_t *loop, const struct submission *submission,
                                 finisher_answerer *answer, void *context, struct pt_error *err);
/* Waits for the disk, but answers no more. It frees itself when the loop next runs. */
void finisher_close(struct finisher *finisher);

/* The stage's ranks have ended, and its lock has to be held until the answer, which comes after
 * a flush unless this fails. */
int finisher_add(struct finisher *finisher, int index, struct pt_error *err);
/* Starts on those that have been added. */
void finisher_flush(struct finisher *finisher);
