#include "pipeline/gc.h"

#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/number.h"
#include "base/output.h"
#include "base/text.h"
#include "pipeline/roster.h"
#include "pipeline/store.h"

/* Ends the name of an entry that is out of sight, and waits to be emptied. */
#define DOOMED_SUFFIX ".removed"

struct collection {
    const struct gc_request *request;
    char store[PATH_MAX];
    struct roster_census census;
    int64_t freed_bytes;
};

PT_PRINTF(2, 3) static void tell(const struct collection *collection, const char *format, ...)
{
    struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_print_list(&line, format, arguments);
    va_end(arguments);

    collection->request->tell(collection->request->context, buffer_text(&line));
    buffer_free(&line);
}

/* "<type>-<key>", and then the suffix. */
static bool is_entry(const char *path, const struct stat *status, const char *suffix)
{
    const char *dash = strrchr(path_name(path), '-');

    return S_ISDIR(status->st_mode) && dash != NULL &&
           strspn(dash + 1, "0123456789abcdef") == DIGEST_SIZE - 1 &&
           strcmp(dash + DIGEST_SIZE, suffix) == 0;
}

/* Checkpoints share files through hard links, so each link stands for its part of a file. */
static int add_size(void *bytes, const char *path, const struct stat *status, struct pt_error *err)
{
    (void)path;
    (void)err;
    if (S_ISREG(status->st_mode))
        *(int64_t *)bytes += status->st_size / larger((int64_t)status->st_nlink, 1);
    return 0;
}

static int discard(struct collection *collection, const char *path, const struct stat *status,
                   const char *reason, struct pt_error *err)
{
    const char *name = path + strlen(collection->store) + 1;
    size_t hidden =
        text_ends_with(name, DOOMED_SUFFIX) && !strchr(name, '/') ? strlen(DOOMED_SUFFIX) : 0;
    bool is_dry = collection->request->is_dry;
    struct buffer size = {0};
    int64_t bytes = 0;

    add_size(&bytes, path, status, err);
    if (S_ISDIR(status->st_mode) && folder_walk(path, add_size, &bytes, err) < 0)
        return -1;
    if (!is_dry && path_remove(path, err) < 0)
        return -1;

    collection->freed_bytes += bytes;
    text_append_size(&size, bytes, 0);
    tell(collection, "%s %.*s (%s): %s", is_dry ? "would remove" : "removed",
         (int)(strlen(name) - hidden), name, buffer_text(&size), reason);
    buffer_free(&size);
    return 0;
}

#define UNUSED "no run uses it"

static int doom(struct collection *collection, const char *entry, const struct stat *status,
                struct pt_error *err)
{
    char doomed[PATH_MAX];

    if (collection->request->is_dry)
        return discard(collection, entry, status, UNUSED, err);

    if (path_format(doomed, err, "%s" DOOMED_SUFFIX, entry) < 0 || path_remove(doomed, err) < 0)
        return -1;
    return path_rename(entry, doomed, err);
}

static bool is_wanted(const struct collection *collection, const char *entry)
{
    return strstr(buffer_text(&collection->census.wanted), path_name(entry)) != NULL;
}

/* Submits wait for this, so the slow work of emptying comes later. */
static int doom_if_unused(void *context, const char *path, const struct stat *status,
                          struct pt_error *err)
{
    struct collection *collection = context;
    struct pt_error doubt;
    int lock;

    if (!is_entry(path, status, "") || is_wanted(collection, path))
        return 1;

    int taken = store_check_authorship(path, &doubt) < 0 ? -1 : store_try_hold(path, &lock, &doubt);

    if (taken <= 0) {
        tell(collection, "kept %s: %s", path_name(path),
             taken < 0 ? doubt.text : "a run has locked it");
        return 1;
    }

    /* No other run can come to it now. NFS would keep the file of a held lock from going. */
    store_unlock(lock);
    return doom(collection, path, status, err) < 0 ? -1 : 1;
}

static int discard_if_leftover(void *context, const char *path, const struct stat *status,
                               struct pt_error *err)
{
    struct collection *collection = context;
    bool is_leftover = S_ISDIR(status->st_mode)
                           ? collection->request->is_leftover(path)
                           : S_ISREG(status->st_mode) && output_is_temporary(path);

    if (!is_leftover)
        return 0;
    return discard(collection, path, status, "a killed writer left it", err) < 0 ? -1 : 1;
}

/* Only the lock tells a leftover from work in progress. */
static int sweep_entry(struct collection *collection, const char *entry, struct pt_error *err)
{
    char output[PATH_MAX];
    struct pt_error ignored;
    struct stat status;
    int lock;

    if (store_output(output, entry, err) < 0)
        return -1;
    if (lstat(output, &status) < 0 || !S_ISDIR(status.st_mode) ||
        store_check_version(entry, &ignored) < 0 || store_try_hold(entry, &lock, &ignored) <= 0)
        return 0;

    int result = folder_walk(output, discard_if_leftover, collection, err);

    store_unlock(lock);
    return result;
}

static int clean(void *context, const char *path, const struct stat *status, struct pt_error *err)
{
    struct collection *collection = context;
    int result = 0;

    if (is_entry(path, status, DOOMED_SUFFIX))
        result = discard(collection, path, status, UNUSED, err);
    else if (is_entry(path, status, "") && is_wanted(collection, path))
        result = sweep_entry(collection, path, err);
    return result < 0 ? -1 : 1;
}

static void tell_missing(const struct collection *collection)
{
    const struct buffer *missing = &collection->census.missing;

    for (size_t at = 0; at < missing->size; at += strlen(missing->data + at) + 1)
        tell(collection,
             "kept what the run %s used: it is not there, but may have been moved; if it was "
             "deleted, add --forget-missing",
             missing->data + at);
}

static int collect(struct collection *collection, int lock, struct pt_error *err)
{
    if (roster_take_census(collection->store, &collection->census, err) < 0 ||
        folder_walk(collection->store, doom_if_unused, collection, err) < 0)
        return -1;

    roster_admit(lock);
    tell_missing(collection);
    return folder_walk(collection->store, clean, collection, err);
}

int64_t gc_collect(const struct gc_request *request, struct pt_error *err)
{
    struct collection collection = {
        .request = request,
        .census = {.forgets_missing = request->forgets_missing, .is_dry = request->is_dry},
    };

    if (path_absolute(collection.store, NULL, request->store, err) < 0)
        return -1;
    if (!roster_exists(collection.store))
        return pt_reject(err,
                         "%s: is not a store that a run has used; name one, such as runs/.store",
                         request->store);

    int lock = roster_seize(collection.store, err);

    if (lock < 0)
        return -1;

    int result = collect(&collection, lock, err);

    store_unlock(lock);
    buffer_free(&collection.census.wanted);
    buffer_free(&collection.census.missing);
    return result < 0 ? -1 : collection.freed_bytes;
}
