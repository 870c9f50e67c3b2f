/* worker/train/journal.h - files with a line for a step, and each step once. Rank 0's.
 *
 * Going back to a checkpoint cuts them. metrics.jsonl has every step, so a checkpoint records its
 * length. A board, if there is one, gets every line too, and on going back those that it lacks. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/output.h"
#include "pipeline/stage.h"
#include "worker/train/board.h"
#include "worker/train/optimizer.h"

/* Start from the first two members. */
struct journal {
    struct board *board; /* may be NULL; it is rewound before the journal is */
    enum board_series series;

    char path[PATH_MAX];
    struct output *file;
};

struct journal_line {
    int64_t step;
    int64_t epoch;
    uint64_t batch;
    struct optimizer_settings settings;
    double step_s;
    double data_wait_s; /* the ranks' mean */
    int64_t samples;
    double flops;
    double save_s; /* for how long a checkpoint held training up; 0 without one */
    bool skipped;  /* then there is no loss or gradient */
    double loss;
    const struct model_type *model; /* names the figures; NULL for none */
    float figures[MODEL_MOST_FIGURES];
    double gradient_norm;
    double loss_scale; /* the one that the step used; 0 where the loss is not scaled */
    bool overflowed;   /* then there is no gradient */
};

/* Opens metrics.jsonl, and cuts it after the line of step, which is looked for at expected_bytes
 * first. Returns how many lines that dropped, or -1. A file that has lost lines is worth a warning,
 * not the run. journal may be open. */
int64_t journal_rewind(struct journal *journal, const struct stage_job *job, int64_t step,
                       int64_t expected_bytes, struct pt_error *err);
/* Readers see the line at once. */
int journal_append(struct journal *journal, const struct journal_line *line, struct pt_error *err);

/* Sums up all of metrics.jsonl's times in metrics.json beside it, which a submit prints. */
int journal_summarize(const struct journal *journal, const char *folder, struct pt_error *err);

/* For a short file of another name: opens it, and cuts off the lines after last_step. */
int journal_reopen(struct journal *journal, const char *folder, const char *name, int64_t last_step,
                   struct pt_error *err);
/* line is an object that starts with "step". It is on the disk on return. */
int journal_record(struct journal *journal, const cJSON *line, struct pt_error *err);

void journal_close(struct journal *journal);
