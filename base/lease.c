#include "base/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/chore.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

#define RENEW_EVERY_S 1
#define LOOK_EVERY_US 50000
#define SIGNATURE_SIZE (LEASE_HOLDER_SIZE + 32)

enum standing {
    FREE,
    HELD,
    IN_DOUBT,
};

/* What this process last read in a file that another has signed. */
struct sighting {
    uint64_t path_hash;
    uint64_t signature_hash;
    double looked_s;
    double silent_s;
    bool has_changed;
};

/* What renews one signature. */
struct keeper {
    struct keeper *next;
    int lease;
    char path[PATH_MAX];
    char holder[LEASE_HOLDER_SIZE];
    struct chore *chore;
    unsigned renewals;
    _Atomic double renewed_s;
};

static struct buffer sightings;
static struct keeper *keepers;

void lease_name_holder(char holder[LEASE_HOLDER_SIZE], int pid, const char *host)
{
    snprintf(holder, LEASE_HOLDER_SIZE, "process %d on %s", pid, host);
}

bool lease_lacks_locks(int error)
{
    return error == ENOLCK || error == ENOSYS || error == EOPNOTSUPP;
}

static void name_this_process(char holder[LEASE_HOLDER_SIZE])
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    lease_name_holder(holder, getpid(), host);
}

/* The holder's name on one line, and the count on the next. */
static bool read_signature(int file, char signature[SIGNATURE_SIZE])
{
    ssize_t size = pread(file, signature, SIGNATURE_SIZE - 1, 0);

    signature[larger(size, 0)] = '\0';
    return size >= 0;
}

static void read_holder(char holder[LEASE_HOLDER_SIZE], const char *signature)
{
    snprintf(holder, LEASE_HOLDER_SIZE, "%.*s", (int)strcspn(signature, "\n"), signature);
}

/* In place and at one length, so that renewing needs no room on the disk. */
static bool write_signature(int file, const char *holder, unsigned count)
{
    char signature[SIGNATURE_SIZE];
    int size = snprintf(signature, sizeof signature, "%s\n%010u\n", holder, count);

    return pwrite(file, signature, (size_t)size, 0) == size;
}

static bool is_ours(const char *signature)
{
    char theirs[LEASE_HOLDER_SIZE];
    char ours[LEASE_HOLDER_SIZE];

    read_holder(theirs, signature);
    name_this_process(ours);
    return strcmp(theirs, ours) == 0;
}

static bool is_from_this_machine(const char *signature)
{
    char theirs[LEASE_HOLDER_SIZE];
    char ours[LEASE_HOLDER_SIZE];

    read_holder(theirs, signature);
    name_this_process(ours);
    return text_ends_with(theirs, strstr(ours, " on "));
}

static struct sighting *find_sighting(uint64_t path_hash)
{
    struct sighting *all = (struct sighting *)sightings.data;

    for (size_t i = 0; i < sightings.size / sizeof *all; i++)
        if (all[i].path_hash == path_hash)
            return &all[i];
    return NULL;
}

static enum standing watch(const char *path, const char *signature)
{
    struct sighting now = {
        .path_hash = hash_bytes(path, strlen(path)),
        .signature_hash = hash_bytes(signature, strlen(signature)),
        .looked_s = machine_time_s(),
    };
    struct sighting *last = find_sighting(now.path_hash);

    if (last == NULL) {
        buffer_append(&sightings, &now, sizeof now);
        return sightings.failed ? HELD : IN_DOUBT;
    }

    if (last->signature_hash != now.signature_hash) {
        *last = now;
        last->has_changed = true;
    }

    /* A file server that has kept us waiting has kept the holder from renewing too. */
    last->silent_s += fmin(now.looked_s - last->looked_s, RENEW_EVERY_S);
    last->looked_s = now.looked_s;
    if (last->silent_s >= LEASE_SILENCE_S)
        return FREE;
    return last->has_changed ? HELD : IN_DOUBT;
}

/* request is F_OFD_SETLK to take the kernel's lock, or F_OFD_GETLK to look at it, which unlike with
 * flock gets in nobody's way. Both reach an NFS server, and belong to the descriptor. Returns an
 * enum standing, or -1 with errno. */
static int judge(int file, const char *path, int request, char signature[SIGNATURE_SIZE])
{
    struct flock whole = {.l_type = request == F_OFD_SETLK ? F_WRLCK : F_RDLCK};
    int error = fcntl(file, request, &whole) < 0 ? errno : 0;

    if (!read_signature(file, signature))
        return -1;
    if (error == EAGAIN || error == EACCES)
        return HELD;
    if (error != 0 && !lease_lacks_locks(error)) {
        errno = error;
        return -1;
    }

    if (error == 0 && request == F_OFD_GETLK && whole.l_type != F_UNLCK)
        return HELD;
    if (signature[0] == '\0' || (error == 0 && is_from_this_machine(signature)))
        return FREE;
    return (int)watch(path, signature);
}

static void unlock(int lease)
{
    /* Closing alone would leave it held by a child that has been forked and has not yet exec'd. */
    struct flock whole = {.l_type = F_UNLCK};

    fcntl(lease, F_OFD_SETLK, &whole);
    close(lease);
}

/* The file is opened for each look, since only that makes NFS ask its server. */
static int try_once(const char *path, int *lease, struct pt_error *err)
{
    char signature[SIGNATURE_SIZE];
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);

    if (file < 0)
        return pt_fail_errno(err, "cannot open %s", path);

    int standing = judge(file, path, F_OFD_SETLK, signature);

    if (standing < 0)
        pt_fail_errno(err, "cannot lock %s", path);
    if (standing == FREE)
        *lease = file;
    else
        unlock(file);
    return standing;
}

int lease_try(const char *path, int *lease, struct pt_error *err)
{
    int standing = try_once(path, lease, err);

    return standing < 0 ? -1 : standing == FREE;
}

int lease_take(const char *path, int *lease, struct pt_error *err)
{
    int standing;

    while ((standing = try_once(path, lease, err)) == IN_DOUBT)
        usleep(LOOK_EVERY_US);
    return standing < 0 ? -1 : standing == FREE;
}

static int look_once(const char *path, char signature[SIGNATURE_SIZE])
{
    struct pt_error ignored;
    int file = file_open(path, NULL, &ignored);

    if (file < 0)
        return FREE;

    int standing = judge(file, path, F_OFD_GETLK, signature);

    close(file);
    return standing;
}

void lease_find_holder(char holder[LEASE_HOLDER_SIZE], const char *path)
{
    char signature[SIGNATURE_SIZE];
    int standing;

    while ((standing = look_once(path, signature)) == IN_DOUBT)
        usleep(LOOK_EVERY_US);
    read_holder(holder, standing == HELD ? signature : "");
}

static _Noreturn void stand_down(const struct keeper *keeper)
{
    dprintf(STDERR_FILENO,
            "ptflow: another process has taken over %s; this one ends, and leaves the work to it\n",
            keeper->path);
    _exit(EXIT_FAILURE);
}

/* Returns a descriptor, or -1 if the file cannot be read just now. */
static int open_as_holder(const struct keeper *keeper)
{
    char signature[SIGNATURE_SIZE];
    char holder[LEASE_HOLDER_SIZE];
    int file = open(keeper->path, O_RDWR | O_CLOEXEC);

    if (file < 0)
        return -1;
    if (!read_signature(file, signature)) {
        close(file);
        return -1;
    }

    read_holder(holder, signature);
    if (strcmp(holder, keeper->holder) != 0)
        stand_down(keeper);
    return file;
}

/* A renewal that fails is only silence, and the next may succeed. */
static void renew(void *context)
{
    struct keeper *keeper = context;
    double began_s = machine_time_s();
    int file = open_as_holder(keeper);

    if (file < 0)
        return;

    bool is_written = write_signature(file, keeper->holder, ++keeper->renewals);

    if (close(file) == 0 && is_written)
        keeper->renewed_s = began_s;
}

void lease_confirm_all(void)
{
    for (const struct keeper *keeper = keepers; keeper != NULL; keeper = keeper->next) {
        if (machine_time_s() - keeper->renewed_s < LEASE_SILENCE_S / 2.0)
            continue;

        int file = open_as_holder(keeper);

        if (file >= 0)
            close(file);
    }
}

/* After a cut to nothing, even of nothing, ext4 starts to write the file out when it is closed. */
static bool empty_file(int file)
{
    return lseek(file, 0, SEEK_END) == 0 || ftruncate(file, 0) == 0;
}

static int start_keeper(struct keeper *keeper, const char *path, struct pt_error *err)
{
    static const struct chore_type renewal = {"renews a lock", RENEW_EVERY_S * 1000, renew, NULL};

    name_this_process(keeper->holder);
    if (path_absolute(keeper->path, NULL, path, err) < 0)
        return -1;
    if (!empty_file(keeper->lease) || !write_signature(keeper->lease, keeper->holder, 0) ||
        file_publish(keeper->lease) < 0)
        return pt_fail_errno(err, "cannot write %s", path);

    keeper->chore = chore_start(&renewal, keeper, err);
    return keeper->chore == NULL ? -1 : 0;
}

int lease_sign(int lease, const char *path, struct pt_error *err)
{
    struct keeper *keeper = memory_allocate(1, sizeof *keeper, err);

    if (keeper == NULL)
        return -1;

    *keeper = (struct keeper){.next = keepers, .lease = lease, .renewed_s = machine_time_s()};
    if (start_keeper(keeper, path, err) < 0) {
        free(keeper);
        return -1;
    }
    keepers = keeper;
    return 0;
}

/* Returns whether the lease had a keeper. */
static bool dismiss_keeper(int lease)
{
    struct keeper **link = &keepers;

    while (*link != NULL && (*link)->lease != lease)
        link = &(*link)->next;
    if (*link == NULL)
        return false;

    struct keeper *keeper = *link;

    *link = keeper->next;
    chore_stop(keeper->chore);
    free(keeper);
    return true;
}

void lease_pause(int lease)
{
    dismiss_keeper(lease);
}

void lease_release(int lease)
{
    static const char blank[SIGNATURE_SIZE];
    char signature[SIGNATURE_SIZE];

    /* A signature that cannot be wiped falls silent instead. Cutting the file would free its block,
     * which some disks take their time over. */
    if (dismiss_keeper(lease) && read_signature(lease, signature) && is_ours(signature))
        TEMP_FAILURE_RETRY(pwrite(lease, blank, strlen(signature), 0));
    unlock(lease);
}
