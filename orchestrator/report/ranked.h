/* orchestrator/report/ranked.h - the first rows of a predictions.txt, made fit for people.
 *
 * The file has only ids. Texts, true labels and names come from the inputs of the stage that wrote
 * it, as far as those are still there. */
#pragma once

#include "orchestrator/report/view.h"

#define RANKED_ROWS 8
#define RANKED_PREDICTED 5
#define RANKED_MISSED 5

struct ranked_label {
    int64_t id;
    char name[256]; /* the id, where the data has no names */
    double score;
    bool is_true;
};

struct ranked_row {
    struct buffer text; /* as the tokens spell it; empty if that is unknown */
    struct ranked_label predicted[RANKED_PREDICTED];
    int predicted_count;
    struct ranked_label missed[RANKED_MISSED]; /* true labels that are not among those */
    int64_t missed_count;                      /* may be more than there is room for */
};

/* Start from a zeroed one. */
struct ranked {
    int64_t total_rows;
    struct ranked_row rows[RANKED_ROWS];
    int count; /* zero for a file of another form */
    bool has_texts;
    bool has_truth;
};

int ranked_read(struct ranked *ranked, const char *path, const struct run_view *view,
                const char *stage, struct pt_error *err);
void ranked_free(struct ranked *ranked);
