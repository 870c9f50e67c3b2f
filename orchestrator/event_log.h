/* orchestrator/event_log.h - a run's events on disk, and the state that they add up to.
 *
 *     <run>/events.jsonl    an event a line, for every submit; a crash may tear the last line
 *     <run>/.beats.jsonl    while the run is live, the beats that are newer than the log's
 *
 * Ranks beat ten times a second, which over a day would swamp the log. So it gets only rank 0's
 * beats, and of those one in ten seconds and the last before any other event of the stage. The
 * second file keeps readers up to date in between. */
#pragma once

#include "orchestrator/state.h"

struct event_log;

/* Continues the log after its last whole line. Needs the run's lock. */
struct event_log *event_log_create(const char *run, struct pt_error *err);
/* Accepts NULL. */
void event_log_destroy(struct event_log *log);

int event_log_append(struct event_log *log, const struct event *event, struct pt_error *err);
/* Lets readers see all that was appended. */
int event_log_publish(struct event_log *log, struct pt_error *err);

/* Whether the folder has events, which is what makes it a run. If so, gives the log's date. */
bool event_log_exists(const char *run, double *written_s);

/* Fails if a newer ptflow made the latest submit. A missing or damaged log passes. */
int event_log_check_version(const char *run, struct pt_error *err);

/* Replays the latest submit into a zeroed state, which the caller frees even after a failure. */
int event_log_replay(const char *run, struct run_state *state, struct pt_error *err);

/* Visits the events of all submits in order, until a visit fails. Passes over damaged lines. */
typedef int event_visitor(void *context, const struct event *event, struct pt_error *err);
int event_log_visit(const char *run, event_visitor *visit, void *context, struct pt_error *err);
