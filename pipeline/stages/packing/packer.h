/* pipeline/stages/packing/packer.h - write one shard after another, and skip what is broken.
 *
 * A shard has a fixed range of the data's samples, less those that are skipped. So no rank needs to
 * know what another found. The stage adds each sound sample to the builder and to the tally. */
#pragma once

#include "pipeline/stages/packing/summary.h"
#include "shard/builder.h"

/* Starts zeroed but for its layout. */
struct packer {
    struct pack_layout layout;
    int64_t skipped; /* by this rank, in this attempt */

    struct packed_shard shard;
    struct shard_builder *builder;
    struct tally tally;
};

/* Returns 1 or 0, or -1 for a newer ptflow's shard. Every byte is read, so that running the stage
 * again mends any damage. */
int packer_is_finished(const struct packer *packer, struct packed_shard shard,
                       struct pt_error *err);
/* Ranks take the shards in turn. Appends a struct packed_shard for each that this one has yet to
 * write. */
int packer_find_work(const struct packer *packer, struct buffer *shards, struct pt_error *err);

/* existing is as for shard_builder_create. */
int packer_start(struct packer *packer, struct packed_shard shard, const char *existing,
                 struct pt_error *err);
/* err says what is wrong with a sample, and name where it is, from the folder on. Returns 0 if the
 * recipe lets it go, and otherwise -1. */
int packer_skip(struct packer *packer, const char *folder, const char *name, struct pt_error *err);
int packer_finish(struct packer *packer, struct pt_error *err);

void packer_free(struct packer *packer);
