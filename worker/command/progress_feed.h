/* worker/command/progress_feed.h - what a program writes to $PTFLOW_PROGRESS.
 *
 * That is a JSON object to a line:
 *
 *     {"step": 120, "steps": 500, "loss": 0.31, "accuracy": 0.87}
 *
 * Any line is a sign of life. Those three members go to the rank's reporter, and rank 0's lines
 * are kept in <output>/progress.jsonl. A mistake in a line gives a warning, and fails nothing. */
#pragma once

#include "base/output.h"
#include "pipeline/stage.h"

struct progress_feed {
    char path[64]; /* opens the pipe from any process of this user on this machine */
    int reading;
    int writing;

    const struct stage_job *job;
    struct buffer line;
    int64_t line_number;
    bool has_warned;
    int64_t step;
    int64_t steps;
    struct output *history; /* NULL until there is a line to keep */
    bool has_step;          /* whether this attempt has reported one */
};

int progress_feed_open(struct progress_feed *feed, const struct stage_job *job,
                       struct pt_error *err);
/* Takes in a block of what has arrived, without waiting. Returns whether there was any, or -1. */
int progress_feed_read(struct progress_feed *feed, struct pt_error *err);
/* For when the program has ended: takes in the rest, and a last line that has no end. */
int progress_feed_finish(struct progress_feed *feed, struct pt_error *err);
void progress_feed_close(struct progress_feed *feed);
