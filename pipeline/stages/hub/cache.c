#include "pipeline/stages/hub/cache.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"

int hub_cache_locate(char folder[PATH_MAX], const char *cache, const struct hub_model *model,
                     struct pt_error *err)
{
    const char *slash = strchr(model->name, '/');

    folder[0] = '\0';
    if (cache[0] == '\0')
        return 0;
    if (slash == NULL)
        return path_format(folder, err, "%s/models--%s", cache, model->name);
    return path_format(folder, err, "%s/models--%.*s--%s", cache, (int)(slash - model->name),
                       model->name, slash + 1);
}

/* Leaves the commit "" if the cache does not know the revision. */
static int find_commit(const char *folder, const char *revision, struct hub_listing *listing,
                       struct pt_error *err)
{
    struct buffer reference = {0};
    char path[PATH_MAX];

    if (hub_is_hash(revision)) {
        snprintf(listing->commit, sizeof listing->commit, "%s", revision);
        return 0;
    }
    if (path_format(path, err, "%s/refs/%s", folder, revision) < 0)
        return -1;
    if (!path_exists(path))
        return 0;

    int result = file_read(path, PATH_MAX, &reference, err);

    if (result == 0 && (sscanf(buffer_text(&reference), "%64s", listing->commit) != 1 ||
                        !hub_is_hash(listing->commit)))
        result = pt_reject(err, "%s: is damaged: it holds no commit", path);
    buffer_free(&reference);
    return result;
}

static int add_tree_entry(struct hub_listing *listing, const cJSON *entry, struct pt_error *err)
{
    const char *sha256 = cJSON_GetStringValue(json_member(entry, "lfs_sha256"));
    const char *blob = cJSON_GetStringValue(json_member(entry, "blob_id"));
    int64_t size;

    if (json_get_integer(entry, "size", 0, INT64_C(1) << 50, &size, err) < 0)
        return -1;
    return hub_listing_add(listing, entry->string, size, sha256 != NULL ? sha256 : blob,
                           sha256 == NULL, err);
}

/* The hub's own list, which shows what the snapshot lacks. Returns whether there is a sound one. */
static bool list_tree(const char *folder, struct hub_listing *listing)
{
    struct pt_error ignored;
    char path[PATH_MAX];
    int64_t version;

    if (path_format(path, &ignored, "%s/trees/%s.json", folder, listing->commit) < 0)
        return false;

    cJSON *tree = json_load(path, &ignored);
    const cJSON *entries = json_member(tree, "files");
    bool is_sound = cJSON_IsObject(entries) &&
                    json_get_integer(tree, "format_version", 1, 1, &version, &ignored) == 0;

    for (const cJSON *entry = is_sound ? entries->child : NULL; entry != NULL; entry = entry->next)
        is_sound = is_sound && add_tree_entry(listing, entry, &ignored) == 0;

    cJSON_Delete(tree);
    if (!is_sound)
        buffer_free(&listing->files);
    return is_sound;
}

struct snapshot {
    char path[PATH_MAX];
    struct hub_listing *listing;
};

static int add_snapshot_entry(void *context, const char *name, struct pt_error *err)
{
    const struct snapshot *snapshot = context;
    char path[PATH_MAX];
    char target[PATH_MAX] = "";
    struct stat status = {0};

    if (path_format(path, err, "%s/%s", snapshot->path, name) < 0)
        return -1;
    /* A link whose blob is gone stays in the list, so that its loss is noticed. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return 0;

    const char *checksum = readlink(path, target, sizeof target - 1) > 0 ? path_name(target) : "";
    bool is_git_blob = strlen(checksum) < HUB_HASH_SIZE - 1;

    /* Where git itself uses SHA-256, a blob's name does not tell which kind of checksum it is. */
    if (strlen(snapshot->listing->commit) == HUB_HASH_SIZE - 1)
        checksum = NULL;
    return hub_listing_add(snapshot->listing, name, status.st_size, checksum, is_git_blob, err);
}

/* A snapshot has only what some program asked for, and one that loaded the weights alone would
 * leave us with an output that lacks its tokenizer for good. */
static int list_snapshot(struct snapshot *snapshot, struct pt_error *err)
{
    if (folder_visit(snapshot->path, add_snapshot_entry, snapshot, err) < 0)
        return -1;

    if (hub_listing_find(snapshot->listing, "tokenizer_config.json") == NULL &&
        hub_listing_find(snapshot->listing, "tokenizer.json") == NULL &&
        hub_listing_find(snapshot->listing, "vocab.txt") == NULL &&
        hub_listing_find(snapshot->listing, "vocab.json") == NULL &&
        hub_listing_find(snapshot->listing, "preprocessor_config.json") == NULL)
        return pt_reject(err, "%s has neither a tokenizer nor a preprocessor", snapshot->path);
    return 0;
}

int hub_cache_list(const char *folder, const struct hub_model *model, struct hub_listing *listing,
                   struct pt_error *err)
{
    struct snapshot snapshot = {.listing = listing};

    if (folder[0] == '\0')
        return pt_reject(err, "there is no local cache, since $HOME and $HF_HOME are unset");
    if (!path_is_folder(folder))
        return pt_reject(err, "there is no %s", folder);
    if (find_commit(folder, model->revision, listing, err) < 0 ||
        path_format(snapshot.path, err, "%s/snapshots/%s", folder, listing->commit) < 0)
        return -1;
    if (listing->commit[0] == '\0' || !path_is_folder(snapshot.path))
        return pt_reject(err, "%s lacks that revision", folder);

    return list_tree(folder, listing) ? 0 : list_snapshot(&snapshot, err);
}

int hub_cache_find(char path[PATH_MAX], const char *folder, const char *commit,
                   const struct hub_file *file, struct pt_error *err)
{
    if (folder[0] != '\0') {
        if (path_format(path, err, "%s/blobs/%s", folder, file->checksum) < 0)
            return -1;
        if (file->checksum[0] != '\0' && path_exists(path))
            return 0;

        if (path_format(path, err, "%s/snapshots/%s/%s", folder, commit, file->name) < 0)
            return -1;
        if (path_exists(path))
            return 0;
    }

    path[0] = '\0';
    return 0;
}
