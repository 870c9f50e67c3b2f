#include "pipeline/roster.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/lease.h"
#include "base/output.h"
#include "base/text.h"
#include "pipeline/store.h"

#define ROSTER "%s/" ROSTER_FOLDER
#define LOCK ROSTER "/lock"
#define RECORD_FORMAT "ptflow run"

enum {
    RECORD_VERSION = 1,
    INODE_SIZE = 24,

    /* The bytes of the lock file that are locked. */
    SUBMITS_BYTE = 0,
    COLLECTORS_BYTE = 1,
};

/* A folder is known by its inode, which survives a move and tells it from a successor under the
 * same name. A copy, or a file system with fickle inodes, only makes gc keep more. */
struct record {
    const char *run;
    const char *inode;
    const char *home; /* the inode of the folder that holds both run and store, or "" */
    const char *planned;
    const char *linked;
};

/* Where there are no locks, a submit goes on without: only a gc at the same moment needs one. */
static int lock_byte(int lock, int byte, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

    if (TEMP_FAILURE_RETRY(fcntl(lock, F_OFD_SETLKW, &range)) == 0)
        return 0;
    return lease_lacks_locks(errno) ? 0 : -1;
}

static int open_lock(const char *store, int flags, bool seizes, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, LOCK, store) < 0)
        return -1;

    int lock = open(path, flags | O_CLOEXEC, 0666);

    if (lock < 0)
        return pt_fail_errno(err, "cannot open %s", path);

    if ((seizes && lock_byte(lock, COLLECTORS_BYTE, F_WRLCK) < 0) ||
        lock_byte(lock, SUBMITS_BYTE, seizes ? F_WRLCK : F_RDLCK) < 0) {
        pt_fail_errno(err, "cannot lock %s", path);
        close(lock);
        return -1;
    }
    return lock;
}

bool roster_exists(const char *store)
{
    struct pt_error ignored;
    char path[PATH_MAX];

    return path_format(path, &ignored, LOCK, store) == 0 && path_exists(path);
}

static bool is_read_only(const char *folder)
{
    return faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) < 0 && (errno == EROFS || errno == EACCES);
}

bool roster_is_read_only(const char *store)
{
    struct pt_error ignored;
    char folder[PATH_MAX];

    return path_format(folder, &ignored, ROSTER, store) == 0 &&
           is_read_only(path_exists(folder) ? folder : store);
}

int roster_hold(const char *store, struct pt_error *err)
{
    return open_lock(store, O_RDONLY, false, err);
}

int roster_seize(const char *store, struct pt_error *err)
{
    return open_lock(store, O_RDWR, true, err);
}

void roster_admit(int lock)
{
    lock_byte(lock, SUBMITS_BYTE, F_UNLCK);
}

/* "?" for a folder that is not there. */
static void spell_inode(char inode[INODE_SIZE], const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0)
        snprintf(inode, INODE_SIZE, "%ju", (uintmax_t)status.st_ino);
    else
        snprintf(inode, INODE_SIZE, "?");
}

static int note_link(void *targets, const char *path, const struct stat *status,
                     struct pt_error *err)
{
    char target[PATH_MAX];

    if (!S_ISLNK(status->st_mode))
        return 1;

    ssize_t length = readlink(path, target, sizeof target);

    if (length < 0)
        return errno == ENOENT ? 1 : pt_fail_errno(err, "cannot read the link %s", path);

    buffer_print(targets, "%.*s\n", (int)length, target);
    return 1;
}

static int list_links(const char *folder, struct buffer *targets, struct pt_error *err)
{
    return folder_walk(folder, note_link, targets, err) < 0 ? -1 : buffer_check(targets, err);
}

static int save_record(const char *store, const struct record *record, struct pt_error *err)
{
    char digest[DIGEST_SIZE];
    char path[PATH_MAX];

    if (path_format(path, err, "%s %s", record->inode, record->run) < 0)
        return -1;

    digest_bytes(digest, path, strlen(path));
    if (path_format(path, err, ROSTER "/%s.json", store, digest) < 0)
        return -1;

    cJSON *document = json_create_document(RECORD_FORMAT, RECORD_VERSION);

    cJSON_AddStringToObject(document, "run", record->run);
    cJSON_AddStringToObject(document, "inode", record->inode);
    cJSON_AddStringToObject(document, "home", record->home);
    cJSON_AddStringToObject(document, "planned", record->planned);
    cJSON_AddStringToObject(document, "linked", record->linked);

    int result = checksum_save_json(path, document, err);

    cJSON_Delete(document);
    return result;
}

static int record_run(const char *store, const char *run, const char *planned, struct pt_error *err)
{
    struct buffer linked = {0};
    char above_store[PATH_MAX];
    char above_run[PATH_MAX];
    char inode[INODE_SIZE];
    char home[INODE_SIZE] = "";

    spell_inode(inode, run);
    path_parent(above_store, store);

    int result = path_format(above_run, err, "%s/..", run);

    if (result == 0 && path_is_same(above_run, above_store))
        spell_inode(home, above_store);
    if (result == 0)
        result = list_links(run, &linked, err);
    if (result == 0)
        result = save_record(
            store, &(struct record){run, inode, home, planned, buffer_text(&linked)}, err);

    buffer_free(&linked);
    return result;
}

int roster_enter(const char *store, const char *run, const char *planned, struct pt_error *err)
{
    char folder[PATH_MAX];

    if (path_format(folder, err, ROSTER, store) < 0 || folder_create(folder, err) < 0)
        return -1;

    int lock = open_lock(store, O_RDONLY | O_CREAT, false, err);

    if (lock < 0)
        return -1;

    int result = record_run(store, run, planned, err);

    store_unlock(lock);
    return result;
}

struct count {
    struct roster_census *census;
    char home[INODE_SIZE]; /* of the folder that holds the store */
};

/* Returns whether the run still counts. */
static bool count_run(const struct count *count, const struct record *record)
{
    struct roster_census *census = count->census;
    struct pt_error ignored;
    char inode[INODE_SIZE];

    spell_inode(inode, record->run);

    bool is_listed = list_links(record->run, &census->wanted, &ignored) == 0;

    if (strcmp(inode, record->inode) == 0) {
        buffer_print(&census->wanted, "%s%s", record->planned, is_listed ? "" : record->linked);
        return true;
    }

    /* The links of a run beside the store are relative. They work only for as long as it stays
     * there, and all that is there is searched anyway. */
    if (census->forgets_missing || strcmp(record->home, count->home) == 0)
        return false;

    buffer_print(&census->wanted, "%s%s", record->planned, record->linked);
    buffer_append(&census->missing, record->run, strlen(record->run) + 1);
    return true;
}

static int read_record(const cJSON *document, struct record *record, struct pt_error *err)
{
    if (json_check_document(document, RECORD_FORMAT, RECORD_VERSION, err) < 0)
        return -1;

    record->run = json_get_string(document, "run", err);
    record->inode = json_get_string(document, "inode", err);
    record->home = json_get_string(document, "home", err);
    record->planned = json_get_string(document, "planned", err);
    record->linked = json_get_string(document, "linked", err);
    if (!record->run || !record->inode || !record->home || !record->planned || !record->linked)
        return -1;
    return 0;
}

static int count_record(void *context, const char *path, const struct stat *status,
                        struct pt_error *err)
{
    const struct count *count = context;
    bool is_dry = count->census->is_dry;
    struct record record;

    if (!S_ISREG(status->st_mode))
        return 1;
    if (output_is_temporary(path) && !is_dry)
        return path_remove(path, err);
    if (!text_ends_with(path, ".json"))
        return 1;

    cJSON *document = checksum_load_json(path, err);
    int result = 0;

    if (document == NULL)
        result =
            pt_reject(err, "%s; it lists what a run needs, so remove it and submit that run again",
                      err->text);
    else if (read_record(document, &record, err) < 0)
        result = pt_wrap(err, "%s", path);
    else if (!count_run(count, &record) && !is_dry)
        result = path_remove(path, err);

    cJSON_Delete(document);
    return result;
}

/* Finds runs that were renamed, copied, or moved along with the store. Most folders that cannot be
 * listed are other people's, and a run among them has its record. */
static int count_neighbour(void *wanted, const char *path, const struct stat *status,
                           struct pt_error *err)
{
    struct pt_error ignored;

    if (!S_ISDIR(status->st_mode))
        return note_link(wanted, path, status, err);

    list_links(path, wanted, &ignored);
    return 1;
}

/* The store may be named through a link, and then has neighbours in two places. */
static int count_neighbours(const char *store, const char *above_name, struct buffer *wanted,
                            struct pt_error *err)
{
    char above_folder[PATH_MAX];
    struct pt_error ignored;

    if (path_format(above_folder, err, "%s/..", store) < 0)
        return -1;
    if (!path_is_same(above_folder, above_name))
        folder_walk(above_folder, count_neighbour, wanted, &ignored);
    return folder_walk(above_name, count_neighbour, wanted, err);
}

int roster_take_census(const char *store, struct roster_census *census, struct pt_error *err)
{
    struct count count = {.census = census};
    char above_store[PATH_MAX];
    char roster[PATH_MAX];

    path_parent(above_store, store);
    spell_inode(count.home, above_store);

    if (count_neighbours(store, above_store, &census->wanted, err) < 0 ||
        path_format(roster, err, ROSTER, store) < 0 ||
        folder_walk(roster, count_record, &count, err) < 0)
        return -1;
    return buffer_check(&census->wanted, err) < 0 ? -1 : buffer_check(&census->missing, err);
}
