#include "shard/alignment.h"

#include <inttypes.h>

#include "shard/manifest.h"
#include "shard/writer.h"

static int compare_splits(const cJSON *first, const cJSON *second, struct pt_error *err)
{
    const cJSON *split;

    cJSON_ArrayForEach(split, manifest_splits(first)) {
        const cJSON *namesake = json_member(manifest_splits(second), split->string);

        if (namesake == NULL)
            continue;

        struct manifest_split one = manifest_describe(split);
        struct manifest_split other = manifest_describe(namesake);

        if (one.samples != other.samples)
            return pt_reject(err,
                             "split '%s' has %" PRId64 " rows from %s, but %" PRId64 " from %s",
                             one.name, one.samples, one.source, other.samples, other.source);
    }
    return 0;
}

static int compare_dealings(const cJSON *first, const cJSON *second, struct pt_error *err)
{
    const cJSON *one = json_member(manifest_attributes(first), SHARD_SPLIT_FINGERPRINT);
    const cJSON *other = json_member(manifest_attributes(second), SHARD_SPLIT_FINGERPRINT);

    if (one != NULL && other != NULL && !cJSON_Compare(one, other, true))
        return pt_reject(err, "the splits are equally long, but hold different rows");
    return 0;
}

int shard_folders_check_aligned(const char *first, const char *second, struct pt_error *err)
{
    cJSON *one = manifest_load(first, err);
    cJSON *other = one != NULL ? manifest_load(second, err) : NULL;
    int result = other != NULL ? compare_splits(one, other, err) : -1;

    if (result == 0)
        result = compare_dealings(one, other, err);

    cJSON_Delete(one);
    cJSON_Delete(other);
    return result;
}
