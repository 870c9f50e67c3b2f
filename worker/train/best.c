#include "worker/train/best.h"

#include <math.h>

#include "base/record.h"

#define STATE_KEY "best"

#define FIELD(field, type) RECORD_FIELD(struct best, field, type)
static const struct record_field best_fields[] = {
    {FIELD(step, RECORD_INT64)},
    {FIELD(score, RECORD_REAL)},
    {FIELD(misses, RECORD_INT64)},
    {0},
};

void best_consider(struct best *best, const struct metric *metric, int64_t step, double score)
{
    bool is_better = metric->lower_is_better ? score < best->score : score > best->score;

    if (isfinite(score) && (best->step == 0 || is_better))
        *best = (struct best){.step = step, .score = score};
    else
        best->misses++;
}

void best_store(const struct best *best, cJSON *state)
{
    record_to_json(best_fields, best, cJSON_AddObjectToObject(state, STATE_KEY));
}

int best_restore(struct best *best, const cJSON *state, struct pt_error *err)
{
    const cJSON *stored = json_get_object(state, STATE_KEY, err);

    *best = (struct best){0};
    return stored != NULL ? record_from_json(best_fields, stored, best, err) : -1;
}
