/* pipeline/stages/sharding.h - the loop of a stage that turns rows into shards.
 *
 * Every rank goes through all the rows, and works only on those of its own unfinished shards. */
#pragma once

#include "pipeline/stages/corpus/corpus.h"

#define SHARDING_MOST_SPLITS 4
#define SHARDING_MOST_FIELDS 2

#define SHARD_ROWS_OPTION                                                                          \
    .type = OPTION_INTEGER, .preset = "16384", .min = 1, .max = 1 << 20,                           \
    .help = "Rows in each shard. Training shuffles within 16 shards at a time. Stages whose "      \
            "outputs are read together should have the same value."

/* Start from {.job = job}, and add every split before writing the first. */
struct sharding {
    const struct stage_job *job;
    struct shard_split splits[SHARDING_MOST_SPLITS];
    int split_count;
    int64_t rows;
    int64_t rows_done;
};

/* Returns the copy that sharding_write takes. */
const struct shard_split *sharding_add(struct sharding *sharding, struct shard_split split);
const struct shard_split *sharding_add_part(struct sharding *sharding,
                                            const struct corpus_split *part,
                                            const char *const *fields, int64_t shard_rows);

/* Is called for every row in order. It sets a list for each field, unless lists is NULL. */
typedef int row_maker(void *context, int64_t row, struct shard_list *lists, struct pt_error *err);

/* Returns an enum stage_outcome, or -1. */
int sharding_write(struct sharding *sharding, const struct shard_split *split, row_maker *make_row,
                   void *context, struct pt_error *err);
/* Likewise, for a make_row that takes the next row of the corpus. */
int sharding_write_part(struct sharding *sharding, const struct shard_split *split,
                        struct corpus *corpus, enum corpus_part part, row_maker *make_row,
                        void *context, struct pt_error *err);

struct attribute {
    const char *name;
    int64_t value;
    bool is_optional; /* left out when it is 0 */
};

/* For rank 0, which saves the manifest. attributes ends with a zeroed one. */
int sharding_finish(const struct sharding *sharding, const struct attribute *attributes,
                    struct pt_error *err);
