/* pipeline/stages/splits.h - the splits of data, and which rows are set aside for which.
 *
 * The seed shuffles the rows. The first go to the test split and the next to validation, so that
 * the test split stays the same whatever the share of validation. Nothing is stored. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum data_split {
    SPLIT_TRAINING,
    SPLIT_VALIDATION,
    SPLIT_TEST,
    SPLIT_UNNAMED,
};

/* Images and clips keep only the first two. */
#define WRITTEN_SPLITS SPLIT_TEST

struct dealing {
    uint64_t key;
    int64_t rows;
    int64_t counts[SPLIT_UNNAMED];
};

/* A share above 0 gets at least one row. Refuses shares that leave none for training. */
int dealing_plan(struct dealing *dealing, int64_t rows, int64_t seed, double validation_share,
                 double test_share, struct pt_error *err);
enum data_split dealing_split(const struct dealing *dealing, int64_t row);
/* Equal for equal dealings, and 0 for one that sets nothing aside. */
int64_t dealing_fingerprint(const struct dealing *dealing);
