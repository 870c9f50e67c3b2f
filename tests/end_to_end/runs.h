/* tests/end_to_end/runs.h - submit the shipped recipe as a user would, and read what it left.
 *
 * A run is named by a folder, and lives in <folder>/run. So each has a store of its own. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "tests/support/program.h"

#define SHIPPED_RECIPE (PTFLOW_SOURCE_DIR "/recipes/xc_bert.json")

/* The generated data set. 3 divides none of these, nor the batch, whose last has a single row. */
enum {
    TINY_TRAINING_ROWS = 41,
    TINY_TEST_ROWS = 17,
    TINY_LABELS = 23,
};

/* Writes it into ./data. A row's words tell its labels, and each test row has a filter pair. */
void write_tiny_data(void);

struct arguments {
    const char *items[96];
};

/* Here and below, a list of arguments ends with NULL, and may be NULL. */
struct arguments join_arguments(const char *const *first, const char *const *second);

/* Has another program than ptflow do this test's submits. */
void submit_with(const char *program);

/* All of these run on test_device(). */
struct program start_recipe(const char *recipe, const char *folder, const char *const *arguments);
struct program start_shipped(const char *folder, const char *const *arguments);
struct program submit_shipped(const char *folder, const char *const *arguments);
/* The shipped recipe on ./data, at width 32, for five steps, with dropout everywhere. */
struct program start_tiny(const char *folder, const char *const *arguments);
struct program submit_tiny(const char *folder, const char *const *arguments);

/* Asserts that the submit succeeded, frees it, and asserts which stages did not come from the
 * cache, in the recipe's order with blanks between. */
void assert_ran(struct program submit, const char *folder, const char *stages);
#define ALL_STAGES "vocab tokenize labels train evaluate"

/* Results last until the fourth call after. */
const char *in_run(const char *folder, const char *path);

/* For the caller to delete. */
cJSON *read_status(const char *folder);
/* The lines of train/metrics.jsonl, as an array. Asserts that steps count up from 1. */
cJSON *read_steps(const char *folder);
/* A member of one of those lines. A boolean is 0 or 1, and null is NaN. */
double read_figure(const char *folder, int step, const char *key);
/* The lines of a file in the run, as an array. For the caller to delete. */
cJSON *read_lines(const char *folder, const char *path);
double read_metric(const char *folder, const char *key);

/* How many ranks an attempt had; 0 if there was none of that number. */
int count_ranks(const char *folder, const char *stage, int attempt);
/* Asserts that rank 0 of the stage logged this during the latest submit. */
void assert_logged(const char *folder, const char *stage, const char *part);

/* Asserts the same batches, and losses within a relative tolerance, over `count` steps. */
void assert_same_steps(const char *first, const char *second, int count, double tolerance);
/* Asserts that a file or a whole folder is byte for byte the same in two runs. */
void assert_same_files(const char *first, const char *second, const char *path);
