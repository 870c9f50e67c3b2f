/* shard/manifest.h - the JSON file that lists a folder's splits. */
#pragma once

#include <stdint.h>

#include "base/json.h"

#define MANIFEST_FILE "shards.json"

/* Points into the manifest. */
struct manifest_split {
    const char *name;
    const char *source;
    int64_t samples;
    const cJSON *fields; /* strings */
    const cJSON *shards; /* the count of samples in each; they add up to samples */
};

/* For shards of uneven lengths; shard/writer.h saves the manifest of even ones. attributes is an
 * object, and is copied. Running out of memory shows at manifest_save. */
cJSON *manifest_create(const cJSON *attributes);
/* fields ends with NULL. A split without fields has no files. The result takes its shards. */
cJSON *manifest_add_split(cJSON *manifest, const char *name, const char *source,
                          const char *const *fields);
void manifest_add_shard(cJSON *split, int64_t samples);
int manifest_save(const char *folder, cJSON *manifest, struct pt_error *err);

/* Checks all of it, so that the functions below cannot fail. Damage is bad input. */
cJSON *manifest_load(const char *folder, struct pt_error *err);

const cJSON *manifest_attributes(const cJSON *manifest);
/* An object with a member for each split. */
const cJSON *manifest_splits(const cJSON *manifest);
struct manifest_split manifest_describe(const cJSON *split);
