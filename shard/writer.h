/* shard/writer.h - write one rank's share of a split, and the manifest that names the splits.
 *
 * Every rank offers the writer all samples in order, and the writer takes those of the shards that
 * fall to this rank and are not finished yet. So ranks need not talk, a later attempt keeps what
 * an earlier one finished, and the bytes depend on neither. A shard appears whole, as soon as its
 * last sample is added. docs/formats.md describes the files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/json.h"

/* An attribute of stages that chose their splits' rows themselves: equal for equal choices. */
#define SHARD_SPLIT_FINGERPRINT "split_fingerprint"

struct shard_split {
    const char *name;
    const char *source;        /* what it was made from, for messages: "trn_X.txt" */
    const char *const *fields; /* ends with NULL */
    int64_t samples;
    int64_t shard_samples; /* in each shard but the last */
};

/* One field of one sample. Lists are small, so many are packed into a member of the tar. */
struct shard_list {
    const int32_t *values;
    int64_t count;
};

struct shard_writer;

/* folder exists. It and split must outlive the writer. */
struct shard_writer *shard_writer_create(const char *folder, const struct shard_split *split,
                                         int rank, int ranks, struct pt_error *err);
/* Whether the next sample will be stored, and so is worth computing. */
bool shard_writer_wants(const struct shard_writer *writer);
/* Takes the next sample, as a list for each field. The lists of an unwanted one are not read. */
int shard_writer_add(struct shard_writer *writer, const struct shard_list *lists,
                     struct pt_error *err);
/* Drops a shard that is not finished. Accepts NULL. */
void shard_writer_destroy(struct shard_writer *writer);

/* For one rank to call. attributes is an object, and is copied. */
int shard_manifest_save(const char *folder, const struct shard_split *splits, int split_count,
                        const cJSON *attributes, struct pt_error *err);
