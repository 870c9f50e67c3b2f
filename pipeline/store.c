#include "pipeline/store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fence.h"
#include "base/file.h"
#include "base/lease.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/stranger.h"
#include "base/text.h"
#include "pipeline/key.h"

#define FINISHED_FORMAT "ptflow finished"
#define FINISHED_VERSION 1
#define DRAFT_NAME "finishing"

static int locate(char path[PATH_MAX], const char *folder, const char *name, struct pt_error *err)
{
    return path_format(path, err, "%s/%s", folder, name);
}

static bool holds(const char *entry, const char *name)
{
    char path[PATH_MAX];
    struct pt_error unused;

    return locate(path, entry, name, &unused) == 0 && path_exists(path);
}

/* Durably, so that the order of removals survives a power cut. */
static int remove_from(const char *entry, const char *name, struct pt_error *err)
{
    char path[PATH_MAX];

    if (!holds(entry, name))
        return 0;
    if (locate(path, entry, name, err) < 0 || path_remove(path, err) < 0)
        return -1;
    return folder_sync(entry, err);
}

int store_locate(char store[PATH_MAX], const char *runs, struct pt_error *err)
{
    const char *chosen = getenv("PTFLOW_STORE");

    if (chosen && *chosen)
        return path_absolute(store, NULL, chosen, err);
    return path_absolute(store, runs, STORE_NAME, err);
}

int store_output(char output[PATH_MAX], const char *entry, struct pt_error *err)
{
    return locate(output, entry, "output", err);
}

enum fullness {
    UNREADABLE,
    EMPTY,
    ONLY_HIDDEN_NAMES,
    VISIBLE_NAMES,
};

static int note_name(void *context, const char *name, struct pt_error *err)
{
    enum fullness *fullness = context;

    (void)err;
    if (*fullness != VISIBLE_NAMES)
        *fullness = name[0] == '.' ? ONLY_HIDDEN_NAMES : VISIBLE_NAMES;
    return 0;
}

static enum fullness gauge_output(const char *entry)
{
    char output[PATH_MAX];
    struct pt_error unused;
    enum fullness fullness = EMPTY;

    if (store_output(output, entry, &unused) < 0 ||
        folder_visit(output, note_name, &fullness, &unused) < 0)
        return UNREADABLE;
    return fullness;
}

bool store_has_work(const char *entry)
{
    return gauge_output(entry) > EMPTY;
}

static cJSON *load_finished(const char *entry, struct pt_error *err)
{
    char path[PATH_MAX];

    if (locate(path, entry, "finished", err) < 0)
        return NULL;
    return json_load_document(path, FINISHED_FORMAT, FINISHED_VERSION, err);
}

static int check_document(const char *entry, const char *name, const char *format, int newest,
                          struct pt_error *err)
{
    char path[PATH_MAX];
    cJSON *document =
        locate(path, entry, name, err) < 0 ? NULL : json_load_document(path, format, newest, err);
    int result = document != NULL ? 0 : -1;

    cJSON_Delete(document);
    return result;
}

static int check_key(const char *entry, struct pt_error *err)
{
    return check_document(entry, "key.json", KEY_FORMAT, KEY_VERSION, err);
}

int store_check_version(const char *entry, struct pt_error *err)
{
    if (check_key(entry, err) < 0 && err->kind == PT_TOO_NEW)
        return -1;
    if (check_document(entry, "finished", FINISHED_FORMAT, FINISHED_VERSION, err) < 0 &&
        err->kind == PT_TOO_NEW)
        return -1;
    return 0;
}

/* Of those that the output had when it was finished, or NULL. */
static const cJSON *first_file(const cJSON *finished)
{
    return cJSON_GetArrayItem(json_member(finished, "files"), 0);
}

static enum fullness gauge_list(const cJSON *finished)
{
    enum fullness fullness = EMPTY;

    for (const cJSON *file = first_file(finished); file != NULL; file = file->next)
        if (cJSON_IsString(file))
            note_name(&fullness, file->valuestring, NULL);
    return fullness;
}

static int check_link(void *folder, const char *name, struct pt_error *err)
{
    return holds(folder, name) ? 0 : pt_reject(err, "%s leads nowhere", name);
}

static bool has_lost_borrowed(const char *entry)
{
    char folder[PATH_MAX];
    struct pt_error unused;

    return locate(folder, entry, "output/" STORE_BORROWED_FOLDER, &unused) == 0 &&
           path_is_folder(folder) && folder_visit(folder, check_link, folder, &unused) < 0;
}

/* `rm -r <run>/<stage>/` follows the link, and empties the output behind the store's back. With a
 * star, it spares the hidden names. */
bool store_is_finished(const char *entry)
{
    if (!holds(entry, "finished"))
        return false;

    struct pt_error unused;
    cJSON *finished = load_finished(entry, &unused);
    bool is_finished = finished != NULL && gauge_output(entry) >= gauge_list(finished);

    cJSON_Delete(finished);
    return is_finished && !has_lost_borrowed(entry);
}

int store_try_hold(const char *entry, int *lock, struct pt_error *err)
{
    char path[PATH_MAX];
    struct pt_error ignored;
    int taken = locate(path, entry, "lock", err) < 0 ? -1 : lease_take(path, lock, err);

    /* A full disk must not keep gc from making room. */
    if (taken > 0)
        lease_sign(*lock, path, &ignored);
    return taken;
}

static int create_output(const char *entry, struct pt_error *err)
{
    char output[PATH_MAX];

    return store_output(output, entry, err) < 0 ? -1 : folder_create_unsynced(output, err);
}

/* A kill or a power cut may have left part of the file. */
static bool is_readable(const char *path)
{
    struct pt_error unused;
    cJSON *document = path_exists(path) ? json_load(path, &unused) : NULL;
    bool is_read = document != NULL;

    cJSON_Delete(document);
    return is_read;
}

static int furnish(const char *entry, const cJSON *description, struct pt_error *err)
{
    char path[PATH_MAX];

    if (store_check_version(entry, err) < 0 || locate(path, entry, "key.json", err) < 0)
        return -1;
    if (!is_readable(path) && json_save_unsynced(path, description, err) < 0)
        return -1;

    /* A mark that outlived its output would vouch for the first file of the next attempt. */
    if (!store_is_finished(entry) && remove_from(entry, "finished", err) < 0)
        return -1;
    return create_output(entry, err);
}

int store_try_lock(const char *entry, const cJSON *description, int *lock, struct pt_error *err)
{
    char path[PATH_MAX];
    int lease = -1;

    if (folder_create_unsynced(entry, err) < 0 || locate(path, entry, "lock", err) < 0)
        return -1;

    int taken = lease_try(path, &lease, err);

    if (taken <= 0)
        return taken;

    if (lease_sign(lease, path, err) < 0 || furnish(entry, description, err) < 0) {
        lease_release(lease);
        return -1;
    }
    *lock = lease;
    return 1;
}

void store_unlock(int lock)
{
    lease_release(lock);
}

int store_admit(const char *entry, const char *attempt, struct pt_error *err)
{
    char fence[PATH_MAX];
    char output[PATH_MAX];

    if (locate(fence, entry, "fence", err) < 0 || fence_move(fence, attempt, err) < 0 ||
        store_output(output, entry, err) < 0)
        return -1;
    return path_is_folder(output) ? output_sweep(output, err) : 0;
}

int store_enter(const char *output, const char *attempt, struct pt_error *err)
{
    char entry[PATH_MAX];
    char fence[PATH_MAX];

    path_parent(entry, output);
    if (!path_is_folder(entry))
        return pt_reject(err,
                         "this machine does not see %s; set $PTFLOW_STORE to a folder on a file "
                         "system that all nodes share",
                         entry);
    return locate(fence, entry, "fence", err) < 0 ? -1 : fence_obey(fence, attempt, err);
}

int store_condemn(const char *entry, struct pt_error *err)
{
    char path[PATH_MAX];

    if (!path_is_folder(entry))
        return 0;
    return locate(path, entry, "condemned", err) < 0 ? -1 : output_save(path, "", 0, err);
}

bool store_is_condemned(const char *entry)
{
    return holds(entry, "condemned");
}

int store_clear(const char *entry, struct pt_error *err)
{
    /* Condemned throughout, so that half an output is never taken for work to continue. */
    if (store_condemn(entry, err) < 0 || remove_from(entry, "finished", err) < 0 ||
        remove_from(entry, "output", err) < 0 || create_output(entry, err) < 0)
        return -1;
    return remove_from(entry, "condemned", err);
}

struct inventory {
    size_t prefix_size;
    cJSON *files;
};

static int list_file(void *context, const char *path, const struct stat *status,
                     struct pt_error *err)
{
    const struct inventory *inventory = context;

    (void)status;
    if (inventory->files != NULL)
        cJSON_AddItemToArray(inventory->files, cJSON_CreateString(path + inventory->prefix_size));
    return json_check_memory(err);
}

int store_draft_mark(const char *entry, struct pt_error *err)
{
    char output[PATH_MAX];
    char path[PATH_MAX];

    if (locate(path, entry, "fence", err) < 0 || path_remove(path, err) < 0 ||
        store_output(output, entry, err) < 0 || output_sweep(output, err) < 0 ||
        locate(path, entry, DRAFT_NAME, err) < 0)
        return -1;

    cJSON *finished = json_create_document(FINISHED_FORMAT, FINISHED_VERSION);
    struct inventory inventory = {strlen(output) + 1, cJSON_AddArrayToObject(finished, "files")};
    int result = folder_walk(output, list_file, &inventory, err);

    if (result == 0)
        result = json_save_unsynced(path, finished, err);

    cJSON_Delete(finished);
    return result;
}

static int sync_if_held(const char *entry, const char *name, struct pt_error *err)
{
    char path[PATH_MAX];

    if (!holds(entry, name))
        return 0;
    return locate(path, entry, name, err) < 0 ? -1 : file_sync(path, err);
}

/* A user's program may remove the folder at any moment, to put another in its place later. */
static int sync_output(const char *entry, struct pt_error *err)
{
    char output[PATH_MAX];

    if (store_output(output, entry, err) < 0)
        return -1;
    return folder_sync(output, err) < 0 && errno != ENOENT ? -1 : 0;
}

int store_sync(const char *entry, struct pt_error *err)
{
    char store[PATH_MAX];

    path_parent(store, entry);
    if (sync_if_held(entry, "key.json", err) < 0 || sync_if_held(entry, DRAFT_NAME, err) < 0 ||
        sync_output(entry, err) < 0 || folder_sync(entry, err) < 0)
        return -1;
    return folder_sync(store, err);
}

int store_mark(const char *entry, struct pt_error *err)
{
    char draft[PATH_MAX];
    char mark[PATH_MAX];

    if (locate(draft, entry, DRAFT_NAME, err) < 0 || locate(mark, entry, "finished", err) < 0)
        return -1;
    return path_rename_unsynced(draft, mark, err);
}

struct audit {
    bool has_list;
    size_t prefix_size; /* of a path, before the name that the list has */
    const cJSON *next;  /* the list is in the order of the walk */
};

static int refuse_stranger(const char *path, struct pt_error *err)
{
    return pt_reject(err, "ptflow did not write %s", path);
}

/* The list has U+FFFD for the bytes of a name that are not UTF-8. */
static bool is_listed_as(const char *name, const cJSON *listed)
{
    if (!cJSON_IsString(listed))
        return false;
    if (strcmp(listed->valuestring, name) == 0)
        return true;

    struct buffer one = {0};
    struct buffer other = {0};

    json_print_string(&one, name);
    json_print_string(&other, listed->valuestring);

    bool is_same = !one.failed && strcmp(buffer_text(&one), buffer_text(&other)) == 0;

    buffer_free(&one);
    buffer_free(&other);
    return is_same;
}

static int audit_output(void *context, const char *path, const struct stat *status,
                        struct pt_error *err)
{
    struct audit *audit = context;

    if (stranger_is_litter(path_name(path)))
        return 1;

    /* It was set aside while the stage ran, so the list has it too. */
    if (S_ISDIR(status->st_mode) && text_ends_with(path, STRANGER_KEPT_SUFFIX))
        return pt_reject(err, "%s holds a file that ptflow did not write", path);
    if (!audit->has_list)
        return 0;

    for (; audit->next != NULL; audit->next = audit->next->next) {
        if (is_listed_as(path + audit->prefix_size, audit->next))
            return 0;
    }
    return refuse_stranger(path, err);
}

static int audit_entry(void *context, const char *path, const struct stat *status,
                       struct pt_error *err)
{
    static const char *const files[] = {"key.json", "lock",     "fence",    "fence.new",
                                        DRAFT_NAME, "finished", "condemned"};
    const char *name = path_name(path);
    bool is_known = output_is_temporary(name);

    (void)context;
    if (stranger_is_litter(name) || (S_ISDIR(status->st_mode) && strcmp(name, "output") == 0))
        return 1;

    for (size_t i = 0; i < COUNT_OF(files); i++)
        is_known |= strcmp(name, files[i]) == 0;
    return is_known && S_ISREG(status->st_mode) ? 0 : refuse_stranger(path, err);
}

/* Accepts a mark that is NULL. */
static int audit_marked(const char *entry, const cJSON *finished, struct pt_error *err)
{
    char output[PATH_MAX];

    if (store_output(output, entry, err) < 0)
        return -1;
    if (!path_is_folder(output))
        return 0;

    struct audit audit = {finished != NULL, strlen(output) + 1, first_file(finished)};

    return folder_walk(output, audit_output, &audit, err);
}

int store_check_authorship(const char *entry, struct pt_error *err)
{
    if (folder_walk(entry, audit_entry, NULL, err) < 0)
        return -1;
    if ((holds(entry, "key.json") || holds(entry, "output")) && check_key(entry, err) < 0)
        return -1;
    if (!holds(entry, "finished"))
        return audit_marked(entry, NULL, err);

    cJSON *finished = load_finished(entry, err);
    int result = finished != NULL ? audit_marked(entry, finished, err) : -1;

    cJSON_Delete(finished);
    return result;
}

/* A damaged mark must not stand in the way of starting afresh. */
int store_check_clearable(const char *entry, const char *stage, struct pt_error *err)
{
    cJSON *finished = load_finished(entry, err);
    int result = audit_marked(entry, finished, err);

    cJSON_Delete(finished);
    if (result == 0)
        return 0;
    return pt_reject(err, "%s, and redoing stage '%s' would delete it; move it away first",
                     err->text, stage);
}

/* Relative when the store is beside the run, so that the two can move together. The file system
 * is asked, since ".." behind a link is not what the text of a path suggests. */
static int choose_target(char target[PATH_MAX], const char *entry, const char *run,
                         struct pt_error *err)
{
    char store[PATH_MAX];
    char absolute[PATH_MAX];
    char through_run[PATH_MAX];

    if (path_absolute(absolute, NULL, entry, err) < 0)
        return -1;
    path_parent(store, absolute);

    const char *from_store_on = absolute + (strrchr(store, '/') - store);

    if (path_format(through_run, err, "%s/..%s", run, from_store_on) < 0)
        return -1;
    if (path_is_same(through_run, absolute))
        return path_format(target, err, "..%s/output", from_store_on);
    return store_output(target, absolute, err);
}

static bool points_at(const char *link, const char *target)
{
    char found[PATH_MAX];
    ssize_t length = readlink(link, found, sizeof found);

    return length == (ssize_t)strlen(target) && memcmp(found, target, (size_t)length) == 0;
}

int store_link(const char *entry, const char *run, const char *name, struct pt_error *err)
{
    char link[PATH_MAX];
    char temporary[PATH_MAX];
    char target[PATH_MAX];
    struct stat status;

    if (folder_create(run, err) < 0 || locate(link, run, name, err) < 0 ||
        path_format(temporary, err, "%s/.%s.link", run, name) < 0 ||
        choose_target(target, entry, run, err) < 0)
        return -1;

    if (points_at(link, target) || symlink(target, link) == 0)
        return 0;
    if (lstat(link, &status) == 0 && !S_ISLNK(status.st_mode))
        return pt_reject(err,
                         "%s is in the way of the link to the stage's output; move it, or "
                         "choose another folder with --run",
                         link);

    if (path_remove(temporary, err) < 0)
        return -1;
    if (symlink(target, temporary) < 0)
        return pt_fail_errno(err, "cannot create the link %s", temporary);
    return path_rename_unsynced(temporary, link, err);
}

bool store_find_description(char path[PATH_MAX], const char *run, const char *name)
{
    char link[PATH_MAX];
    struct pt_error unused;
    struct stat status;

    if (locate(link, run, name, &unused) < 0 || locate(path, link, "../key.json", &unused) < 0)
        return false;
    return lstat(link, &status) == 0 && S_ISLNK(status.st_mode);
}
