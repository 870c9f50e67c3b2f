/* worker/train/best.h - which validation has scored best, and how long ago. */
#pragma once

#include "base/json.h"
#include "worker/models/evaluator.h"

/* A zeroed one has seen none. */
struct best {
    int64_t step; /* 0 while there is none */
    double score;
    int64_t misses; /* validations since, none of which was better */
};

/* A tie is a miss, and so is a score that is not finite. */
void best_consider(struct best *best, const struct metric *metric, int64_t step, double score);

/* Into a checkpoint's state, and back. */
void best_store(const struct best *best, cJSON *state);
int best_restore(struct best *best, const cJSON *state, struct pt_error *err);
