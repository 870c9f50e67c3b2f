#include "ckpt/manifest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "ckpt/layout.h"

int ckpt_blame_unreadable(struct pt_error *err)
{
    /* The last two are how ext4 and XFS tell of their own failed checks. */
    if (err->kind == PT_FAULT && (errno == EIO || errno == EBADMSG || errno == EUCLEAN))
        err->kind = PT_BAD_INPUT;
    return -1;
}

static int read_summary(const cJSON *document, int64_t step, struct summary *summary,
                        struct pt_error *err)
{
    if (json_check_document(document, MANIFEST_FORMAT, MANIFEST_VERSION, err) < 0)
        return err->kind == PT_TOO_NEW ? -1 : pt_give_up(err, "%s", err->text);

    const cJSON *stored = json_member(document, "summary");
    struct summary found = {.is_milestone = cJSON_IsTrue(json_member(stored, "milestone"))};

    if (json_get_integer(document, "step", 1, INT64_MAX, &found.step, err) < 0 ||
        json_get_integer(stored, "keep", 1, INT64_MAX, &found.keep, err) < 0 ||
        json_get_integer(stored, "best_step", 0, INT64_MAX, &found.best_step, err) < 0)
        return -1;
    if (step != 0 && found.step != step)
        return pt_reject(err, "is not of step %" PRId64 "; was its folder renamed?", step);

    *summary = found;
    return 0;
}

static cJSON *load_document(const char *path, int64_t step, struct summary *summary,
                            struct pt_error *err)
{
    cJSON *document = checksum_load_json(path, err);

    if (document == NULL) {
        ckpt_blame_unreadable(err);
    } else if (read_summary(document, step, summary, err) < 0) {
        pt_wrap(err, "%s", path);
        cJSON_Delete(document);
        return NULL;
    }
    return document;
}

int ckpt_manifest_load_summary(struct summary *summary, const char *folder, int64_t step,
                               struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, LAYOUT_MANIFEST, folder) < 0)
        return -1;

    cJSON *document = load_document(path, step, summary, err);
    int result = document != NULL ? 0 : -1;

    cJSON_Delete(document);
    return result;
}

static int load_slice(const cJSON *item, struct slice *slice, struct pt_error *err)
{
    struct span *elements = &slice->elements;

    slice->tensor = json_get_string(item, "tensor", err);
    slice->checksums = json_get_string(item, "checksums", err);
    if (slice->tensor == NULL || slice->checksums == NULL)
        return -1;

    if (shape_load(item, &slice->shape, err) < 0 ||
        json_get_integer(item, "first", 0, INT64_MAX, &elements->first, err) < 0 ||
        json_get_integer(item, "count", 0, INT64_MAX, &elements->count, err) < 0 ||
        shape_check_span(&slice->shape, *elements, err) < 0)
        return pt_wrap(err, "tensor '%s'", slice->tensor);

    if (strlen(slice->checksums) != checksum_list_digits(elements->count, CHUNK_ELEMENTS))
        return pt_reject(err, "tensor '%s': has the wrong number of checksums", slice->tensor);
    return 0;
}

static int load_share(struct ckpt_manifest *manifest, const cJSON *description, bool is_frozen,
                      struct pt_error *err)
{
    struct share *share = &manifest->shares[manifest->share_count++];
    const cJSON *slices = json_get_array(description, "slices", err);
    const cJSON *item;

    share->rank = manifest->ranks;
    share->is_frozen = is_frozen;
    share->header_checksum = json_get_string(description, "header_checksum", err);
    if (slices == NULL || share->header_checksum == NULL ||
        json_get_integer(description, "header_bytes", 1, INT_MAX, &share->header_bytes, err) < 0)
        return -1;

    share->file_bytes = share->header_bytes;
    cJSON_ArrayForEach(item, slices) {
        struct slice *slice = &manifest->slices[manifest->slice_count++];

        if (load_slice(item, slice, err) < 0)
            return -1;

        slice->share = share;
        slice->offset = share->file_bytes;
        if (__builtin_add_overflow(slice->offset, slice->elements.count * sizeof(float),
                                   &share->file_bytes))
            return pt_reject(err, "rank %d has more values than a file can hold", share->rank);
    }
    return 0;
}

/* Accepts NULL. */
static size_t count_slices(const cJSON *description)
{
    return (size_t)cJSON_GetArraySize(json_member(description, "slices"));
}

static int load_shares(struct ckpt_manifest *manifest, struct pt_error *err)
{
    const cJSON *shares = json_get_array(manifest->document, "shares", err);
    const cJSON *share;
    size_t slice_count = 0;

    if (shares == NULL)
        return -1;

    cJSON_ArrayForEach(share, shares)
        slice_count += count_slices(share) + count_slices(json_member(share, "frozen"));

    manifest->shares =
        memory_allocate(2 * (size_t)cJSON_GetArraySize(shares), sizeof *manifest->shares, err);
    manifest->slices = memory_allocate(slice_count, sizeof *manifest->slices, err);
    if (manifest->shares == NULL || manifest->slices == NULL)
        return -1;

    cJSON_ArrayForEach(share, shares) {
        const cJSON *frozen = json_member(share, "frozen");

        if (load_share(manifest, share, false, err) < 0 ||
            (frozen != NULL && load_share(manifest, frozen, true, err) < 0))
            return -1;
        manifest->ranks++;
    }
    return 0;
}

static int compare_slices(const void *left, const void *right)
{
    const struct slice *a = left;
    const struct slice *b = right;
    int order = strcmp(a->tensor, b->tensor);

    if (order != 0)
        return order;
    return (a->elements.first > b->elements.first) - (a->elements.first < b->elements.first);
}

/* Takes the slices of one tensor, in order. */
static int check_cover(const struct slice *slices, size_t count, struct pt_error *err)
{
    int64_t covered = 0;

    for (const struct slice *slice = slices; slice < slices + count; slice++) {
        if (shape_check_equal(&slice->shape, &slices->shape, err) < 0)
            return pt_wrap(err, "rank %d", slice->share->rank);
        if (slice->elements.count > 0 && slice->elements.first < covered)
            return pt_reject(err, "element %" PRId64 " was saved twice", slice->elements.first);
        if (slice->elements.first == covered)
            covered += slice->elements.count;
    }

    if (covered < shape_elements(&slices->shape))
        return pt_reject(err, "no rank saved element %" PRId64, covered);
    return 0;
}

static int check_tensors(struct ckpt_manifest *manifest, struct pt_error *err)
{
    struct slice *slices = manifest->slices;
    size_t end = 0;

    qsort(slices, manifest->slice_count, sizeof *slices, compare_slices);

    for (size_t first = 0; first < manifest->slice_count; first = end) {
        while (end < manifest->slice_count && strcmp(slices[end].tensor, slices[first].tensor) == 0)
            end++;
        if (check_cover(&slices[first], end - first, err) < 0)
            return pt_wrap(err, "tensor '%s'", slices[first].tensor);
    }
    return 0;
}

int ckpt_manifest_load(struct ckpt_manifest *manifest, const char *folder, int64_t step,
                       struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(manifest->folder, err, "%s", folder) < 0 ||
        path_format(path, err, LAYOUT_MANIFEST, folder) < 0)
        return -1;

    manifest->document = load_document(path, step, &manifest->summary, err);
    if (manifest->document == NULL)
        return -1;

    if (load_shares(manifest, err) < 0 || check_tensors(manifest, err) < 0)
        return pt_wrap(err, "%s", path);
    return 0;
}

void ckpt_manifest_free(struct ckpt_manifest *manifest)
{
    cJSON_Delete(manifest->document);
    free(manifest->shares);
    free(manifest->slices);
}

const struct slice *ckpt_manifest_find(const struct ckpt_manifest *manifest, const char *tensor)
{
    size_t low = 0;
    size_t high = manifest->slice_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (strcmp(manifest->slices[middle].tensor, tensor) < 0)
            low = middle + 1;
        else
            high = middle;
    }

    if (low == manifest->slice_count || strcmp(manifest->slices[low].tensor, tensor) != 0)
        return NULL;
    return &manifest->slices[low];
}

static int check_share(struct share *share, const char *path, int64_t size, struct pt_error *err)
{
    struct span header = {0, share->header_bytes};

    if (size != share->file_bytes)
        return pt_reject(err, "%s: is damaged: it ends at offset %" PRId64 " instead of %" PRId64,
                         path, size, share->file_bytes);
    if (!share->header_is_verified &&
        checksum_list_verify(share->header_checksum, header.count, path, header, NULL, err) < 0)
        return ckpt_blame_unreadable(err);

    share->header_is_verified = true;
    return 0;
}

int ckpt_manifest_open_share(const struct ckpt_manifest *manifest, struct share *share,
                             char path[PATH_MAX], struct pt_error *err)
{
    int64_t size;

    if (path_format(path, err, share->is_frozen ? LAYOUT_FROZEN : LAYOUT_VALUES, manifest->folder,
                    share->rank) < 0)
        return -1;

    int descriptor = file_open(path, &size, err);

    if (descriptor < 0)
        return ckpt_blame_unreadable(err);

    if (check_share(share, path, size, err) < 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

int ckpt_manifest_verify_share(const struct ckpt_manifest *manifest, struct share *share,
                               struct pt_error *err)
{
    char path[PATH_MAX];
    int descriptor = ckpt_manifest_open_share(manifest, share, path, err);

    if (descriptor < 0)
        return -1;
    close(descriptor);

    for (size_t i = 0; i < manifest->slice_count; i++) {
        const struct slice *slice = &manifest->slices[i];
        struct span bytes = {slice->offset, slice->elements.count * (int64_t)sizeof(float)};

        if (slice->share == share &&
            checksum_list_verify(slice->checksums, CHUNK_BYTES, path, bytes, NULL, err) < 0)
            return pt_reject(err, "%s, in tensor '%s'", err->text, slice->tensor);
    }
    return 0;
}
