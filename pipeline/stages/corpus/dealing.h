/* pipeline/stages/corpus/dealing.h - which of a source's rows are set aside for which split.
 *
 * The seed shuffles the rows. The first go to the test split and the next to validation, so that
 * the test split stays the same whatever the share of validation. Nothing is stored. */
#pragma once

#include "pipeline/stages/corpus/corpus.h"

struct dealing {
    uint64_t key;
    int64_t rows;
    int64_t counts[CORPUS_SPLITS];
};

/* A share above 0 gets at least one row. Refuses shares that leave none for training. */
int dealing_plan(struct dealing *dealing, int64_t rows, int64_t seed, double validation_share,
                 double test_share, struct pt_error *err);
enum corpus_part dealing_part(const struct dealing *dealing, int64_t row);
/* Equal for equal dealings, and 0 for one that sets nothing aside. */
int64_t dealing_fingerprint(const struct dealing *dealing);
