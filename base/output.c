#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fence.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/spool.h"
#include "base/text.h"

#define TEMPORARY_PREFIX ".partial-"
#define TEMPORARY_DIGITS 16

#define FLUSH_BYTES (1 << 16)

struct output {
    char path[PATH_MAX];
    char temporary[PATH_MAX]; /* "" for a log, and once the file has its name */
    int descriptor;
    int64_t flushed_bytes;
    struct spool spool; /* for a created file */
    struct buffer pending;
    int failure; /* the errno of the first call that failed */
};

static struct output *allocate(const char *path, struct pt_error *err)
{
    struct output *output = memory_allocate(1, sizeof *output, err);

    if (output == NULL)
        return NULL;

    output->descriptor = -1;
    if (path_format(output->path, err, "%s", path) < 0) {
        free(output);
        return NULL;
    }
    return output;
}

/* The name is random because writers on several machines may share the folder. */
static int open_temporary(struct output *output, struct pt_error *err)
{
    char path[PATH_MAX];
    uint64_t bits;

    if (fence_check(err) < 0)
        return -1;
    if (getentropy(&bits, sizeof bits) < 0)
        return pt_fail_errno(err, "cannot draw a temporary name for %s", output->path);

    path_parent(path, output->path);
    if (path_format(path, err, "%s/" TEMPORARY_PREFIX "%0*" PRIx64, path, TEMPORARY_DIGITS, bits) <
        0)
        return -1;

    output->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (output->descriptor < 0)
        return pt_fail_errno(err, "cannot create %s", output->path);

    output->spool.descriptor = output->descriptor;
    return path_format(output->temporary, err, "%s", path);
}

struct output *output_create(const char *path, struct pt_error *err)
{
    struct output *output = allocate(path, err);

    if (output != NULL && open_temporary(output, err) < 0) {
        output_destroy(output);
        return NULL;
    }
    return output;
}

static int refuse_short(const char *path, int64_t size, int64_t keep_bytes, struct pt_error *err)
{
    return pt_reject(err, "%s: is cut short: it has %" PRId64 " bytes, and had %" PRId64, path,
                     size, keep_bytes);
}

static int open_log(struct output *output, int64_t keep_bytes, struct pt_error *err)
{
    char parent[PATH_MAX];
    struct stat status;

    if (fence_check(err) < 0)
        return -1;

    output->descriptor = open(output->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (output->descriptor < 0 || fstat(output->descriptor, &status) < 0)
        return pt_fail_errno(err, "cannot open %s", output->path);

    if (status.st_size < keep_bytes)
        return refuse_short(output->path, status.st_size, keep_bytes, err);
    if (status.st_size > keep_bytes && ftruncate(output->descriptor, keep_bytes) < 0)
        return pt_fail_errno(err, "cannot cut %s to %" PRId64 " bytes", output->path, keep_bytes);

    output->flushed_bytes = keep_bytes;
    path_parent(parent, output->path);
    return folder_sync(parent, err);
}

struct output *output_continue(const char *path, int64_t keep_bytes, struct pt_error *err)
{
    struct output *output = allocate(path, err);

    if (output != NULL && open_log(output, keep_bytes, err) < 0) {
        output_destroy(output);
        return NULL;
    }
    return output;
}

static int check(const struct output *output, struct pt_error *err)
{
    if (output->failure != 0) {
        errno = output->failure;
        return pt_fail_errno(err, "cannot write %s", output->path);
    }
    return buffer_check(&output->pending, err);
}

static int append(int descriptor, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, data + done, size - done));

        if (count < 0)
            return errno;
        done += (size_t)count;
    }
    return 0;
}

static void write_through(struct output *output, const char *data, size_t size)
{
    if (output->failure != 0)
        return;

    if (output->temporary[0] != '\0')
        output->failure = spool_write(&output->spool, data, size);
    else
        output->failure = append(output->descriptor, data, size);
    output->flushed_bytes += (int64_t)size;
}

static void write_pending(struct output *output)
{
    write_through(output, output->pending.data, output->pending.size);
    buffer_truncate(&output->pending, 0);
}

int output_flush(struct output *output, struct pt_error *err)
{
    write_pending(output);
    if (output->failure == 0)
        output->failure = spool_drain(&output->spool);
    return check(output, err);
}

int output_publish(struct output *output, struct pt_error *err)
{
    if (output_flush(output, err) < 0)
        return -1;

    if (file_publish(output->descriptor) < 0)
        output->failure = errno;
    return check(output, err);
}

static int flush_if_full(struct output *output, struct pt_error *err)
{
    if (output->pending.size >= FLUSH_BYTES)
        write_pending(output);
    return check(output, err);
}

int output_write(struct output *output, const void *data, size_t size, struct pt_error *err)
{
    if (size < FLUSH_BYTES) {
        buffer_append(&output->pending, data, size);
        return flush_if_full(output, err);
    }

    write_pending(output);
    write_through(output, data, size);
    return check(output, err);
}

int output_print(struct output *output, struct pt_error *err, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_print_list(&output->pending, format, arguments);
    va_end(arguments);
    return flush_if_full(output, err);
}

int output_rewrite_start(struct output *output, const void *data, size_t size, struct pt_error *err)
{
    if (output_flush(output, err) < 0)
        return -1;

    output->failure = spool_write_at(output->descriptor, data, size, 0);
    return check(output, err);
}

int64_t output_size(const struct output *output)
{
    return output->flushed_bytes + (int64_t)output->pending.size;
}

int output_sync(struct output *output, struct pt_error *err)
{
    if (output_flush(output, err) < 0)
        return -1;

    if (fsync(output->descriptor) < 0)
        output->failure = errno;
    return check(output, err);
}

int output_finish(struct output *output, struct pt_error *err)
{
    if (output_sync(output, err) < 0)
        return -1;

    if (close(output->descriptor) < 0)
        output->failure = errno;
    output->descriptor = -1;

    if (check(output, err) < 0)
        return -1;
    if (output->temporary[0] != '\0' && path_rename(output->temporary, output->path, err) < 0)
        return -1;

    output->temporary[0] = '\0';
    return 0;
}

void output_destroy(struct output *output)
{
    if (output == NULL)
        return;

    if (output->temporary[0] != '\0')
        unlink(output->temporary);
    else
        write_pending(output);

    spool_free(&output->spool);
    if (output->descriptor >= 0)
        close(output->descriptor);
    buffer_free(&output->pending);
    free(output);
}

const char *output_growing_path(const struct output *output)
{
    return output->temporary;
}

bool output_is_temporary(const char *path)
{
    const char *name = path_name(path);

    if (!text_starts_with(name, TEMPORARY_PREFIX))
        return false;

    const char *digits = name + strlen(TEMPORARY_PREFIX);

    return strspn(digits, "0123456789abcdef") == TEMPORARY_DIGITS &&
           digits[TEMPORARY_DIGITS] == '\0';
}

static int sweep_file(void *context, const char *path, const struct stat *status,
                      struct pt_error *err)
{
    (void)context;
    return !S_ISDIR(status->st_mode) && output_is_temporary(path) ? path_remove(path, err) : 0;
}

int output_sweep(const char *folder, struct pt_error *err)
{
    return folder_walk(folder, sweep_file, NULL, err);
}

int output_save(const char *path, const void *data, size_t size, struct pt_error *err)
{
    struct output *output = output_create(path, err);
    int result = -1;

    if (output != NULL && output_write(output, data, size, err) == 0)
        result = output_finish(output, err);

    output_destroy(output);
    return result;
}

int output_save_unsynced(const char *path, const void *data, size_t size, struct pt_error *err)
{
    if (fence_check(err) < 0)
        return -1;

    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);

    if (descriptor < 0)
        return pt_fail_errno(err, "cannot create %s", path);

    int failure = append(descriptor, data, size);

    if (close(descriptor) < 0 && failure == 0)
        failure = errno;

    errno = failure;
    return failure == 0 ? 0 : pt_fail_errno(err, "cannot write %s", path);
}

static int write_block(void *output, const void *data, size_t size, struct pt_error *err)
{
    return output_write(output, data, size, err);
}

int output_copy(const char *from, const char *to, struct pt_error *err)
{
    struct output *output = output_create(to, err);
    int result = -1;

    if (output != NULL && file_visit(from, write_block, output, err) == 0)
        result = output_finish(output, err);

    output_destroy(output);
    return result;
}

static int copy_start(struct output *output, int64_t keep_bytes, struct pt_error *err)
{
    char block[FLUSH_BYTES];
    int64_t size = 0;
    int old = file_open(output->path, &size, err);

    if (old < 0)
        return -1;

    int result = size < keep_bytes ? refuse_short(output->path, size, keep_bytes, err) : 0;

    for (int64_t offset = 0; result == 0 && offset < keep_bytes; offset += FLUSH_BYTES) {
        size_t part = (size_t)smaller(keep_bytes - offset, FLUSH_BYTES);

        result = file_read_at(old, output->path, block, part, offset, err);
        if (result == 0)
            result = output_write(output, block, part, err);
    }

    close(old);
    return result;
}

/* It stays open: by its name, a writer that is late might find its successor's file. */
static int become_log(struct output *output, struct pt_error *err)
{
    if (output_sync(output, err) < 0 || path_rename(output->temporary, output->path, err) < 0)
        return -1;

    output->temporary[0] = '\0';
    if (lseek(output->descriptor, 0, SEEK_END) < 0)
        output->failure = errno;
    return check(output, err);
}

struct output *output_take_over(const char *path, int64_t keep_bytes, struct pt_error *err)
{
    struct output *output = output_create(path, err);

    if (output == NULL)
        return NULL;

    if ((keep_bytes > 0 && copy_start(output, keep_bytes, err) < 0) ||
        become_log(output, err) < 0) {
        output_destroy(output);
        return NULL;
    }
    return output;
}
