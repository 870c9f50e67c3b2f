#include "shard/inspect.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "shard/manifest.h"
#include "shard/reader.h"

struct inspection {
    const char *folder;
    const char *only; /* the name of a tar or an index, or NULL for all */
    int64_t chosen;   /* shards so far */
    struct findings *findings;
};

static bool is_named(const struct shard_identity *shard, const char *extension, const char *name)
{
    struct pt_error ignored;
    char path[PATH_MAX];

    return shard_path(path, shard, extension, &ignored) == 0 && strcmp(path_name(path), name) == 0;
}

static void inspect_shard(struct inspection *inspection, const struct shard_identity *shard)
{
    const char *only = inspection->only;
    struct buffer *out = &inspection->findings->contents;
    struct pt_error problem;

    if (only != NULL && !is_named(shard, "tar", only) && !is_named(shard, "index", only))
        return;

    int64_t bytes = shard_verify(shard, &problem);

    inspection->chosen++;
    buffer_print(out, "    shard %-6" PRId64 " %8" PRId64 " samples ", shard->number,
                 shard->samples);
    if (bytes < 0) {
        buffer_print(out, "%10s", problem.kind == PT_TOO_NEW ? "too new" : "damaged");
        findings_add_problem(inspection->findings, &problem);
    } else {
        text_append_size(out, bytes, 10);
    }
    buffer_print(out, "\n");
}

static void inspect_split(struct inspection *inspection, struct manifest_split split)
{
    struct buffer *out = &inspection->findings->contents;
    struct shard_identity shard = {inspection->folder, split.name,
                                   .fields = cJSON_GetArraySize(split.fields)};
    const cJSON *item;

    buffer_print(out, "  split %s: %" PRId64 " samples from %s; fields:", split.name, split.samples,
                 split.source);
    cJSON_ArrayForEach(item, split.fields)
        buffer_print(out, " %s", item->valuestring);
    buffer_print(out, "%s\n", shard.fields > 0 ? "" : " none, and so no files");
    if (shard.fields == 0)
        return;

    cJSON_ArrayForEach(item, split.shards) {
        shard.samples = item->valueint;
        inspect_shard(inspection, &shard);
        shard.number++;
    }
}

static void inspect_folder(const char *folder, const char *only, struct findings *findings)
{
    struct inspection inspection = {.folder = folder, .only = only, .findings = findings};
    struct pt_error problem;
    cJSON *manifest = manifest_load(folder, &problem);
    const cJSON *split;

    if (manifest == NULL) {
        findings_add_problem(findings, &problem);
        return;
    }

    buffer_print(&findings->contents, "shards %s\n  attributes: ", folder);
    json_print(&findings->contents, manifest_attributes(manifest), JSON_ONE_LINE);
    buffer_print(&findings->contents, "\n");

    cJSON_ArrayForEach(split, manifest_splits(manifest))
        inspect_split(&inspection, manifest_describe(split));

    if (only != NULL && inspection.chosen == 0)
        buffer_print(&findings->problems,
                     "%s/%s: is not among the shards that " MANIFEST_FILE " lists\n", folder, only);
    cJSON_Delete(manifest);
}

/* An index counts too, so that the loss of the manifest is told as such. */
static int note_shards(void *found, const char *name, struct pt_error *err)
{
    (void)err;
    *(bool *)found |= strcmp(name, MANIFEST_FILE) == 0 || text_ends_with(name, "-000000.index");
    return 0;
}

static bool holds_shards(const char *folder)
{
    struct pt_error ignored;
    bool found = false;

    return folder_visit(folder, note_shards, &found, &ignored) == 0 && found;
}

bool shard_inspect(const char *path, struct findings *findings)
{
    const char *name = path_name(path);
    bool is_shard = text_ends_with(name, ".tar") || text_ends_with(name, ".index");
    char parent[PATH_MAX];

    if (holds_shards(path)) {
        inspect_folder(path, NULL, findings);
        return true;
    }

    path_parent(parent, path);
    if ((!is_shard && strcmp(name, MANIFEST_FILE) != 0) || !holds_shards(parent))
        return false;

    inspect_folder(parent, is_shard ? name : NULL, findings);
    return true;
}
