/* shard/set.h - read any sample of a split, checked against its index.
 *
 * A stage's output folder holds splits ("trn", "tst"). A split is a list of tar shards; its
 * samples are numbered from 0 across them, and each has the same named fields. Sample i of one
 * stage's output belongs with sample i of another's. A split without fields has no files, and only
 * counts samples. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/json.h"
#include "shard/index.h"
#include "shard/order.h"

struct shard_set;

/* A folder with no shards, or without that split, is bad input; the error lists what is there. So
 * is a split with a file that is missing or of the wrong size. */
struct shard_set *shard_set_open(const char *folder, const char *split, struct pt_error *err);
/* Accepts NULL. */
void shard_set_close(struct shard_set *set);

int64_t shard_set_samples(const struct shard_set *set);
/* Lives as long as the set. */
struct shard_bounds shard_set_bounds(const struct shard_set *set);
/* What the producing stage noted about the whole folder, such as the vocabulary's size. */
const cJSON *shard_set_attributes(const struct shard_set *set);

/* The field's number. A missing one is bad input; the error lists the fields that there are. */
int shard_set_field(const struct shard_set *set, const char *name, struct pt_error *err);

/* Appends one field of one sample to out. Damage is bad input, named by file and offset. Any
 * number of threads may read at once; memory and open files stay bounded. */
int shard_set_read(struct shard_set *set, int64_t sample, int field, struct buffer *out,
                   struct pt_error *err);
/* Likewise for several samples, end to end, which is quicker for small ones. Fills sizes [count].
 */
int shard_set_read_many(struct shard_set *set, const int64_t *samples, int64_t count, int field,
                        struct buffer *out, uint32_t *sizes, struct pt_error *err);
/* Likewise for a part of the sample (shard/builder.h), whose entry one of its fields has given. */
int shard_set_read_part(struct shard_set *set, int64_t sample, const struct index_entry *part,
                        struct buffer *out, struct pt_error *err);
