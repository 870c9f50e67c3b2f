#include "shard/manifest.h"

#include "base/checksum.h"
#include "base/file.h"
#include "shard/index.h"

#define MANIFEST_FORMAT "ptflow shards"
#define MANIFEST_VERSION 1

#define MOST_SAMPLES (1LL << 48)

static void append(cJSON *array, cJSON *item)
{
    if (!cJSON_AddItemToArray(array, item))
        cJSON_Delete(item);
}

cJSON *manifest_create(const cJSON *attributes)
{
    cJSON *manifest = json_create_document(MANIFEST_FORMAT, MANIFEST_VERSION);
    cJSON *copy = cJSON_Duplicate(attributes, true);

    if (!cJSON_AddItemToObject(manifest, "attributes", copy))
        cJSON_Delete(copy);

    cJSON_AddObjectToObject(manifest, "splits");
    return manifest;
}

cJSON *manifest_add_split(cJSON *manifest, const char *name, const char *source,
                          const char *const *fields)
{
    cJSON *split = cJSON_AddObjectToObject(json_member(manifest, "splits"), name);

    cJSON_AddStringToObject(split, "source", source);
    cJSON_AddNumberToObject(split, "samples", 0);

    cJSON *names = cJSON_AddArrayToObject(split, "fields");

    for (; *fields != NULL; fields++)
        append(names, cJSON_CreateString(*fields));

    cJSON_AddArrayToObject(split, "shards");
    return split;
}

void manifest_add_shard(cJSON *split, int64_t samples)
{
    cJSON *total = json_member(split, "samples");

    if (total != NULL)
        cJSON_SetNumberHelper(total, total->valuedouble + (double)samples);
    append(json_member(split, "shards"), cJSON_CreateNumber((double)samples));
}

static int check_replaceable(const char *folder, struct pt_error *err)
{
    cJSON *earlier = manifest_load(folder, err);
    bool is_too_new = earlier == NULL && err->kind == PT_TOO_NEW;

    cJSON_Delete(earlier);
    return is_too_new ? -1 : 0;
}

int manifest_save(const char *folder, cJSON *manifest, struct pt_error *err)
{
    char path[PATH_MAX];

    if (check_replaceable(folder, err) < 0 ||
        path_format(path, err, "%s/" MANIFEST_FILE, folder) < 0)
        return -1;
    return checksum_save_json(path, manifest, err);
}

static int check_shards(const cJSON *shards, int64_t samples, struct pt_error *err)
{
    const cJSON *shard;

    cJSON_ArrayForEach(shard, shards) {
        if (!cJSON_IsNumber(shard) || shard->valueint < 0 || shard->valueint != shard->valuedouble)
            return pt_reject(err, "'shards' must hold counts");
        samples -= shard->valueint;
    }
    return samples == 0 ? 0 : pt_reject(err, "'shards' do not add up to 'samples'");
}

static int check_split(const cJSON *split, struct pt_error *err)
{
    const cJSON *field;
    int64_t samples;

    if (json_get_string(split, "source", err) == NULL ||
        json_get_integer(split, "samples", 0, MOST_SAMPLES, &samples, err) < 0 ||
        json_get_array(split, "fields", err) == NULL ||
        json_get_array(split, "shards", err) == NULL)
        return -1;

    cJSON_ArrayForEach(field, json_member(split, "fields")) {
        if (!cJSON_IsString(field))
            return pt_reject(err, "'fields' must hold names");
    }
    return check_shards(json_member(split, "shards"), samples, err);
}

static int check_manifest(const cJSON *manifest, struct pt_error *err)
{
    const cJSON *split;

    if (json_check_document(manifest, MANIFEST_FORMAT, MANIFEST_VERSION, err) < 0 ||
        json_get_object(manifest, "attributes", err) == NULL ||
        json_get_object(manifest, "splits", err) == NULL)
        return -1;

    cJSON_ArrayForEach(split, manifest_splits(manifest)) {
        if (check_split(split, err) < 0)
            return pt_wrap(err, "split '%s'", split->string);
    }
    return 0;
}

cJSON *manifest_load(const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" MANIFEST_FILE, folder) < 0)
        return NULL;
    if (!path_exists(path)) {
        pt_reject(err,
                  "%s: holds no shards (there is no " MANIFEST_FILE
                  "); name a stage that writes them, such as tokenize or pack_images, or "
                  "else " SHARD_REMEDY,
                  folder);
        return NULL;
    }

    cJSON *manifest = checksum_load_json(path, err);

    if (manifest != NULL && check_manifest(manifest, err) == 0)
        return manifest;

    if (manifest != NULL)
        pt_wrap(err, "%s", path);
    if (err->kind == PT_BAD_INPUT)
        pt_reject(err, "%s; " SHARD_REMEDY, err->text);
    cJSON_Delete(manifest);
    return NULL;
}

const cJSON *manifest_attributes(const cJSON *manifest)
{
    return json_member(manifest, "attributes");
}

const cJSON *manifest_splits(const cJSON *manifest)
{
    return json_member(manifest, "splits");
}

struct manifest_split manifest_describe(const cJSON *split)
{
    return (struct manifest_split){
        .name = split->string,
        .source = json_member(split, "source")->valuestring,
        .samples = (int64_t)json_member(split, "samples")->valuedouble,
        .fields = json_member(split, "fields"),
        .shards = json_member(split, "shards"),
    };
}
