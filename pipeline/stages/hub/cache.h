/* pipeline/stages/hub/cache.h - a model as Hugging Face's own clients keep it. Only ever read.
 *
 *     models--OWNER--NAME/refs/REVISION           holds a commit
 *                         trees/COMMIT.json       lists its files; only newer clients write it
 *                         snapshots/COMMIT/FILE   a link to the blob, or a copy of it
 *                         blobs/CHECKSUM
 */
#pragma once

#include "pipeline/stages/hub/listing.h"

/* The model's folder, which need not exist. "" when cache is. */
int hub_cache_locate(char folder[PATH_MAX], const char *cache, const struct hub_model *model,
                     struct pt_error *err);

/* The commit that the revision was last seen at, and its files as far as the cache knows them. */
int hub_cache_list(const char *folder, const struct hub_model *model, struct hub_listing *listing,
                   struct pt_error *err);

/* Where the file is, by its checksum or else its name. "" if it is not there. It may be damaged. */
int hub_cache_find(char path[PATH_MAX], const char *folder, const char *commit,
                   const struct hub_file *file, struct pt_error *err);
