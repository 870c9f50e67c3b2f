/* orchestrator/summary.h - the last words of a run: its results, or why it failed.
 *
 * run is the run's folder, spelt as the user should see it. */
#pragma once

#include "orchestrator/state.h"

/* The parts of a metric's key "name@k". */
struct cutoff {
    const char *name; /* the key itself */
    int name_size;
    int64_t k;
};

/* False for a key of another form. */
bool summary_split_key(const char *key, struct cutoff *cutoff);

/* Keys such as "P@5" become a table of name by k, and the others one line. */
void summary_metrics(struct buffer *out, const cJSON *metrics);

/* The metrics.json of each finished stage that has one, and where the outputs are. */
void summary_results(struct buffer *out, const struct run_state *state, const char *run);

/* Names the stage and rank that failed first, and unless the input was bad, ends with its log. */
void summary_failure(struct buffer *out, const struct stage_state *stage, const char *run);
