#include "ckpt/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/stranger.h"
#include "base/text.h"
#include "ckpt/layout.h"
#include "ckpt/manifest.h"
#include "ckpt/retention.h"

struct commit {
    const char *output;
    int64_t step;
    int ranks;
    char root[PATH_MAX];
    char pending[PATH_MAX];
    char committed[PATH_MAX];
};

/* Moves the content of a rank's receipt into the manifest. Rank 0 speaks for the whole stage. */
static int merge_receipt(int rank, cJSON *receipt, cJSON *manifest, struct pt_error *err)
{
    if (rank == 0) {
        if (json_get_object(receipt, "summary", err) == NULL)
            return -1;

        cJSON_AddItemToObjectCS(manifest, "summary",
                                cJSON_DetachItemFromObject(receipt, "summary"));
        cJSON_AddArrayToObject(manifest, "shares");
    }

    if (json_check_memory(err) < 0 || json_get_object(receipt, "share", err) == NULL)
        return -1;

    cJSON_AddItemToArray(json_member(manifest, "shares"),
                         cJSON_DetachItemFromObject(receipt, "share"));
    return 0;
}

static int take_receipt(const struct commit *commit, int rank, cJSON *manifest,
                        struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, LAYOUT_RECEIPT, commit->pending, rank) < 0)
        return -1;
    if (!path_exists(path))
        return pt_fail(err, "%s: rank %d has not saved its share", commit->pending, rank);

    cJSON *receipt = json_load_document(path, RECEIPT_FORMAT, MANIFEST_VERSION, err);

    if (receipt == NULL)
        return -1;

    int result = merge_receipt(rank, receipt, manifest, err);

    cJSON_Delete(receipt);
    return result < 0 ? pt_wrap(err, "%s", path) : 0;
}

static int write_manifest(const struct commit *commit, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, LAYOUT_MANIFEST, commit->pending) < 0)
        return -1;

    cJSON *manifest = json_create_document(MANIFEST_FORMAT, MANIFEST_VERSION);

    cJSON_AddNumberToObject(manifest, "step", (double)commit->step);
    int result = json_check_memory(err);

    for (int rank = 0; rank < commit->ranks && result == 0; rank++)
        result = take_receipt(commit, rank, manifest, err);
    if (result == 0)
        result = checksum_save_json(path, manifest, err);

    cJSON_Delete(manifest);
    return result;
}

/* Opens the folder as a resume would, before any older checkpoint is given up for it. */
static int check_readable(const struct commit *commit, struct pt_error *err)
{
    struct ckpt_manifest manifest = {0};
    int result = ckpt_manifest_load(&manifest, commit->pending, commit->step, err);

    for (int i = 0; i < manifest.share_count && result == 0; i++) {
        char path[PATH_MAX];
        int descriptor = ckpt_manifest_open_share(&manifest, &manifest.shares[i], path, err);

        if (descriptor < 0)
            result = -1;
        else
            close(descriptor);
    }

    ckpt_manifest_free(&manifest);
    return result;
}

static int remove_receipts(const struct commit *commit, struct pt_error *err)
{
    for (int rank = 0; rank < commit->ranks; rank++) {
        char path[PATH_MAX];

        if (path_format(path, err, LAYOUT_RECEIPT, commit->pending, rank) < 0 ||
            path_remove(path, err) < 0)
            return -1;
    }
    return folder_sync(commit->pending, err);
}

/* Takes a folder out of sight before emptying it, so that no crash leaves part of it in view. What
 * somebody is reading may stay behind; the next folder is then put beside it. */
static int discard(const char *output, const char *folder, struct pt_error *err)
{
    char removed[PATH_MAX];
    char target[PATH_MAX];

    if (path_format(removed, err, LAYOUT_REMOVED, output) < 0)
        return -1;

    path_remove_idle(removed);
    memcpy(target, removed, sizeof target);
    for (int number = 1; path_is_taken(target); number++)
        if (path_format(target, err, "%s/%d", removed, number) < 0)
            return -1;

    if (path_rename(folder, target, err) < 0)
        return -1;
    path_remove_idle(removed);
    return 0;
}

static int refuse_stranger(void *context, const char *name, struct pt_error *err)
{
    (void)context;
    if (layout_is_saved_name(name) || stranger_is_litter(name))
        return 0;
    return pt_reject(err, "ptflow did not write %s", name);
}

static bool is_all_ours(const char *folder)
{
    struct pt_error ignored;
    struct stat status;

    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
           folder_visit(folder, refuse_stranger, NULL, &ignored) == 0;
}

/* Discards what has been the folder of a step. If a user has added to it, it only gets a name that
 * no resume reads. */
static int retire(const struct commit *commit, const char *folder, int64_t step,
                  struct pt_error *err)
{
    char target[PATH_MAX];

    if (is_all_ours(folder))
        return discard(commit->output, folder, err);

    if (path_format(target, err, LAYOUT_STEP, commit->root, step) < 0)
        return -1;
    do {
        if (path_format(target, err, "%s" STRANGER_KEPT_SUFFIX, target) < 0)
            return -1;
    } while (path_is_taken(target));
    return path_rename(folder, target, err);
}

static bool is_sound(const char *folder, int64_t step)
{
    struct ckpt_manifest manifest = {0};
    struct pt_error ignored;
    int result = ckpt_manifest_load(&manifest, folder, step, &ignored);

    for (int i = 0; i < manifest.share_count && result == 0; i++)
        result = ckpt_manifest_verify_share(&manifest, &manifest.shares[i], &ignored);

    ckpt_manifest_free(&manifest);
    return result == 0;
}

static int publish(const struct commit *commit, struct pt_error *err)
{
    if (!path_exists(commit->committed))
        return path_rename(commit->pending, commit->committed, err);

    /* Swapping leaves no moment without the step, but NFS, for one, cannot do it. */
    if (renameat2(AT_FDCWD, commit->pending, AT_FDCWD, commit->committed, RENAME_EXCHANGE) == 0)
        return retire(commit, commit->pending, commit->step, err);
    if (errno != EINVAL && errno != ENOSYS && errno != EOPNOTSUPP)
        return pt_fail_errno(err, "cannot replace %s", commit->committed);

    /* There, a sound one stays, as it may be the only one. */
    if (is_sound(commit->committed, commit->step))
        return discard(commit->output, commit->pending, err);
    if (retire(commit, commit->committed, commit->step, err) < 0)
        return -1;
    return path_rename(commit->pending, commit->committed, err);
}

static int discard_step(const struct commit *commit, int64_t step, struct pt_error *err)
{
    char folder[PATH_MAX];

    if (path_format(folder, err, LAYOUT_STEP, commit->root, step) < 0)
        return -1;
    return retire(commit, folder, step, err);
}

static int discard_later(const struct commit *commit, struct pt_error *err)
{
    for (;;) {
        int64_t step = layout_newest_step(commit->root, INT64_MAX, err);

        if (step <= commit->step)
            return step < 0 ? -1 : 0;
        if (discard_step(commit, step, err) < 0)
            return -1;
    }
}

static int prune(const struct commit *commit, struct pt_error *err)
{
    struct buffer survey = {0};
    int result = retention_survey(commit->root, commit->step, &survey, err);
    const struct standing *standings = (const void *)survey.data;

    for (size_t i = 0; i < survey.size / sizeof *standings && result == 0; i++) {
        if (!retention_keeps(&standings[i]))
            result = discard_step(commit, standings[i].step, err);
    }

    buffer_free(&survey);
    return result;
}

int ckpt_commit(const char *output, int attempt, int64_t step, int ranks, struct pt_error *err)
{
    struct commit commit = {.output = output, .step = step, .ranks = ranks};

    if (path_format(commit.root, err, LAYOUT_ROOT, output) < 0 ||
        path_format(commit.pending, err, LAYOUT_PENDING, output, attempt, step) < 0 ||
        path_format(commit.committed, err, LAYOUT_COMMITTED, output, step) < 0)
        return -1;
    if (!path_exists(commit.pending) && path_exists(commit.committed))
        return 0;

    if (write_manifest(&commit, err) < 0 || check_readable(&commit, err) < 0 ||
        remove_receipts(&commit, err) < 0 || publish(&commit, err) < 0)
        return pt_wrap(err, "cannot commit the checkpoint of step %" PRId64, step);
    return discard_later(&commit, err) < 0 ? -1 : prune(&commit, err);
}

/* Skips the prefix and the digits after it. NULL unless there are both. */
static const char *skip_numbered(const char *text, const char *prefix)
{
    if (text == NULL || !text_starts_with(text, prefix))
        return NULL;

    const char *digits = text + strlen(prefix);
    size_t count = strspn(digits, "0123456789");

    return count > 0 ? digits + count : NULL;
}

bool ckpt_is_leftover(const char *path)
{
    const char *name = path_name(path);
    const char *rest = skip_numbered(skip_numbered(name, LAYOUT_PENDING_PREFIX), "-step-");
    char parent[PATH_MAX];

    path_parent(parent, path);
    if (strcmp(path_name(parent), LAYOUT_ROOT_NAME) != 0)
        return false;
    return (rest != NULL && *rest == '\0') || strcmp(name, LAYOUT_REMOVED_NAME) == 0;
}

static int remove_if_leftover(void *root, const char *name, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/%s", (const char *)root, name) < 0)
        return -1;
    if (ckpt_is_leftover(path))
        path_remove_idle(path);
    return 0;
}

int ckpt_sweep(const char *output, struct pt_error *err)
{
    char root[PATH_MAX];

    if (path_format(root, err, LAYOUT_ROOT, output) < 0)
        return -1;
    return path_is_folder(root) ? folder_visit(root, remove_if_leftover, root, err) : 0;
}
