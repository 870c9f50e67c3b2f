/* pipeline/stages/images/packer.h - check, resize and store images, one shard after another.
 *
 * Every image is decoded once here, so that a broken one shows now and not hours into training. A
 * shard has a fixed range of the data's samples, less those that are skipped. So no rank needs to
 * know what another found. */
#pragma once

#include "pipeline/stages/images/summary.h"
#include "pipeline/stages/images/tally.h"
#include "shard/builder.h"

/* Starts zeroed but for its layout. */
struct packer {
    struct pack_layout layout;
    int64_t skipped; /* by this rank, in this attempt */

    struct packed_shard shard;
    struct shard_builder *builder;
    struct tally tally;

    struct image decoded;
    struct image resized;
    struct buffer encoded;
};

/* Every byte is read, so that running the stage again mends any damage. */
bool packer_is_finished(const struct packer *packer, struct packed_shard shard);

/* existing is as for shard_builder_create. */
int packer_start(struct packer *packer, struct packed_shard shard, const char *existing,
                 struct pt_error *err);
/* Stores the sample, or skips a broken one. class is not looked at unless the layout has classes.
 * name tells where the sample is, from the data's folder on. */
int packer_add(struct packer *packer, int64_t key, const char *name, struct shard_member image,
               struct shard_member class, struct pt_error *err);
/* err says what is wrong with the sample. Returns 0 if the recipe lets it go, and otherwise -1. */
int packer_skip(struct packer *packer, const char *name, struct pt_error *err);
int packer_finish(struct packer *packer, struct pt_error *err);

void packer_free(struct packer *packer);
