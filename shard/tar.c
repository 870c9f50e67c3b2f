#include "shard/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/output.h"

/* Magic, version 1.0, and the length of the description that fills the rest of the header. */
#define NPY_PREFIX "\x93NUMPY\x01\x00\x76\x00"
#define NPY_PREFIX_SIZE (sizeof NPY_PREFIX - 1)
#define NPY_HEADER_SIZE (NPY_PREFIX_SIZE + 0x76)

struct tar {
    struct archive *archive;
    struct output *output;
    struct checksum_list checksums;
    bool write_failed;
    struct pt_error write_error;
};

/* libarchive is never told of a failed write, which it would reword and then leak after. */
static la_ssize_t write_bytes(struct archive *archive, void *context, const void *data, size_t size)
{
    struct tar *tar = context;

    (void)archive;
    checksum_list_add(&tar->checksums, data, size);
    if (!tar->write_failed)
        tar->write_failed = output_write(tar->output, data, size, &tar->write_error) < 0;
    return (la_ssize_t)size;
}

static int check(struct tar *tar, bool succeeded, struct pt_error *err)
{
    if (tar->write_failed) {
        *err = tar->write_error;
        return -1;
    }
    if (succeeded)
        return 0;

    const char *reason = archive_error_string(tar->archive);

    return pt_fail(err, "cannot write a tar: %s", reason != NULL ? reason : "out of memory");
}

static int start(struct tar *tar, const char *path, struct pt_error *err)
{
    tar->checksums.block_bytes = TAR_CHECKED_BYTES;
    tar->output = output_create(path, err);
    if (tar->output == NULL)
        return -1;

    tar->archive = archive_write_new();
    if (tar->archive == NULL)
        return pt_fail(err, "%s: out of memory", path);

    /* Without blocking, each byte reaches the output at once, whose size is then the offset. */
    bool opened = archive_write_set_format_ustar(tar->archive) == ARCHIVE_OK &&
                  archive_write_set_bytes_per_block(tar->archive, 0) == ARCHIVE_OK &&
                  archive_write_open(tar->archive, tar, NULL, write_bytes, NULL) == ARCHIVE_OK;

    return check(tar, opened, err);
}

struct tar *tar_create(const char *path, struct pt_error *err)
{
    struct tar *tar = memory_allocate(1, sizeof *tar, err);

    if (tar != NULL && start(tar, path, err) < 0) {
        tar_destroy(tar);
        return NULL;
    }
    return tar;
}

/* Owner and times are left at zero. */
static int start_member(struct tar *tar, const char *name, size_t size, struct pt_error *err)
{
    struct archive_entry *entry = archive_entry_new();

    if (entry == NULL)
        return pt_fail(err, "%s: out of memory", name);

    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)size);

    int status = archive_write_header(tar->archive, entry);

    archive_entry_free(entry);
    return check(tar, status == ARCHIVE_OK, err);
}

static int add_data(struct tar *tar, const void *data, size_t size, struct pt_error *err)
{
    if (size == 0)
        return 0;
    return check(tar, archive_write_data(tar->archive, data, size) == (la_ssize_t)size, err);
}

int64_t tar_add_file(struct tar *tar, const char *name, const void *data, size_t size,
                     struct pt_error *err)
{
    if (start_member(tar, name, size, err) < 0)
        return -1;

    int64_t offset = output_size(tar->output);

    return add_data(tar, data, size, err) < 0 ? -1 : offset;
}

static void format_npy_header(char header[NPY_HEADER_SIZE], size_t count)
{
    char description[NPY_HEADER_SIZE - NPY_PREFIX_SIZE];
    int length = snprintf(description, sizeof description,
                          "{'descr': '<i4', 'fortran_order': False, 'shape': (%zu,), }", count);

    memset(header, ' ', NPY_HEADER_SIZE);
    memcpy(header, NPY_PREFIX, NPY_PREFIX_SIZE);
    memcpy(header + NPY_PREFIX_SIZE, description, length);
    header[NPY_HEADER_SIZE - 1] = '\n';
}

int64_t tar_add_array(struct tar *tar, const char *name, const int32_t *values, size_t count,
                      struct pt_error *err)
{
    char header[NPY_HEADER_SIZE];
    size_t size = count * sizeof *values;

    format_npy_header(header, count);
    if (start_member(tar, name, sizeof header + size, err) < 0 ||
        add_data(tar, header, sizeof header, err) < 0)
        return -1;

    int64_t offset = output_size(tar->output);

    return add_data(tar, values, size, err) < 0 ? -1 : offset;
}

int64_t tar_finish(struct tar *tar, struct pt_error *err)
{
    if (check(tar, archive_write_close(tar->archive) == ARCHIVE_OK, err) < 0 ||
        checksum_list_finish(&tar->checksums, err) < 0)
        return -1;

    int64_t size = output_size(tar->output);

    return output_finish(tar->output, err) < 0 ? -1 : size;
}

const char *tar_checksums(const struct tar *tar)
{
    return buffer_text(&tar->checksums.digits);
}

void tar_destroy(struct tar *tar)
{
    if (tar == NULL)
        return;

    /* Freeing an open archive writes its trailer, so the output goes last. */
    archive_write_free(tar->archive);
    output_destroy(tar->output);
    checksum_list_free(&tar->checksums);
    free(tar);
}
