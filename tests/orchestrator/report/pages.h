/* tests/orchestrator/report/pages.h - make up a run's files, and read the page about it. */
#pragma once

#include "orchestrator/event.h"

/* These append to the log of the run that was last submitted, a second apart. */

void log_submit(const char *run, int stages);
/* plan.ranks is 1 unless given, and the key is the name unless given. */
void log_plan(const char *stage, struct stage_facts plan);
void log_event(struct event event);
/* Launches an attempt, whose ranks all start. */
void log_start(const char *stage, int attempt, int ranks);
/* From rank 0 of the attempt that was last started. */
void log_report(const char *stage, struct report report);
/* All of that attempt's ranks report this, and it exits. */
void log_end(const char *stage, enum report_kind kind, const char *text);

/* A whole submit of a stage that succeeds at once. */
void log_success(const char *run, const char *stage);

/* Of one run, or two. Asserts that it is well formed, and lasts until the next call. */
const char *page_of(const char *run, const char *other);
/* Its tags and the names of their attributes, for the caller to free. */
char *skeleton_of(const char *page);

int count_in(const char *text, const char *part);
#define assert_lacks(text, part) ck_assert_msg(count_in(text, part) == 0, "found \"%s\"", part)
