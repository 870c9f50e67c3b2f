#include "pipeline/stages/packing/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/number.h"
#include "pipeline/stages/text/stream.h"

#define BLOCK_BYTES (1 << 16)
#define TAR_RECORD_BYTES 512

struct archive_reader {
    const char *path;
    int descriptor;
    int64_t file_size;
    struct archive *archive;
    struct reporter *reporter;
    struct buffer name; /* of the member at hand */

    /* libarchive does not check gzip's checksum, so it is given that unpacked. */
    struct stream *gzip;
    struct buffer block;
    bool gzip_failed;
    struct pt_error gzip_error;
};

static la_ssize_t read_gzip(struct archive *archive, void *context, const void **data)
{
    struct archive_reader *reader = context;
    int status = 1;

    (void)archive;
    buffer_truncate(&reader->block, 0);
    while (status > 0 && reader->block.size == 0)
        status = stream_read(reader->gzip, &reader->block, &reader->gzip_error);

    reporter_bytes_moved(reader->reporter, (int64_t)reader->block.size);
    reader->gzip_failed |= status < 0;
    *data = reader->block.data;
    return status < 0 ? -1 : (la_ssize_t)reader->block.size;
}

static int refuse(const struct archive_reader *reader, struct pt_error *err)
{
    const char *reason = archive_error_string(reader->archive);

    if (reader->gzip_failed) {
        *err = reader->gzip_error;
        return pt_wrap(err, "%s", reader->path);
    }
    return pt_reject(err,
                     "%s: cannot be read as a tar, zip or 7z archive (%s); if it is one, copy or "
                     "download it again, or unpack it and name the folder",
                     reader->path, reason != NULL ? reason : "it is damaged");
}

static int open_file(struct archive_reader *reader, struct pt_error *err)
{
    char magic[sizeof GZIP_MAGIC] = "";

    reader->descriptor = file_open(reader->path, &reader->file_size, err);
    if (reader->descriptor < 0 ||
        file_read_at(reader->descriptor, reader->path, magic,
                     (size_t)smaller(reader->file_size, sizeof magic - 1), 0, err) < 0)
        return -1;
    if (strcmp(magic, GZIP_MAGIC) != 0)
        return 0;

    reader->gzip = stream_open(reader->path, err);
    return reader->gzip != NULL ? 0 : -1;
}

/* as_one takes all that the file holds as a single member. */
static int open_reader(struct archive_reader *reader, bool as_one, struct pt_error *err)
{
    if (open_file(reader, err) < 0)
        return -1;

    struct archive *archive = reader->archive = archive_read_new();

    if (archive == NULL)
        return pt_fail(err, "%s: out of memory", reader->path);

    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    if (as_one) {
        archive_read_support_format_raw(archive);
    } else {
        archive_read_support_format_tar(archive);
        archive_read_support_format_zip_seekable(archive);
        archive_read_support_format_7zip(archive);

        /* Otherwise the first zeroed record ends a tar, whatever follows it. */
        if (archive_read_set_format_option(archive, "tar", "read_concatenated_archives", "1") !=
            ARCHIVE_OK)
            return refuse(reader, err);
    }

    int status = reader->gzip != NULL
                     ? archive_read_open(archive, reader, NULL, read_gzip, NULL)
                     : archive_read_open_fd(archive, reader->descriptor, BLOCK_BYTES);

    return status == ARCHIVE_OK ? 0 : refuse(reader, err);
}

static void close_reader(struct archive_reader *reader)
{
    archive_read_free(reader->archive);
    stream_close(reader->gzip);
    buffer_free(&reader->block);
    buffer_free(&reader->name);
    if (reader->descriptor >= 0)
        close(reader->descriptor);
}

static bool is_compressed(const struct archive_reader *reader)
{
    return reader->gzip != NULL || archive_filter_code(reader->archive, 0) != ARCHIVE_FILTER_NONE;
}

static bool is_plain_tar(const struct archive_reader *reader)
{
    return !is_compressed(reader) &&
           (archive_format(reader->archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
}

/* libarchive takes a tar that is cut between two members for whole. */
static int check_not_cut(const struct archive_reader *reader, const struct archive_member *member,
                         struct pt_error *err)
{
    int64_t room = reader->file_size - member->offset - TAR_RECORD_BYTES;

    if (member->offset < 0 ||
        (member->size <= room && round_up(member->size, TAR_RECORD_BYTES) <= room))
        return 0;
    return pt_reject(err, "%s: is cut short at %.200s; copy or download it again", reader->path,
                     member->name);
}

/* The checksum comes after the end of the tar. */
static int drain_gzip(struct archive_reader *reader, struct pt_error *err)
{
    const void *ignored;

    while (reader->gzip != NULL && read_gzip(reader->archive, reader, &ignored) > 0)
        continue;
    return reader->gzip_failed ? refuse(reader, err) : 0;
}

/* Windows writes zips with backslashes. libarchive turns them only in names that it can decode. */
static int copy_name(struct archive_reader *reader, const char *stored, struct pt_error *err)
{
    struct buffer *name = &reader->name;

    if (stored == NULL)
        return refuse(reader, err);

    buffer_truncate(name, 0);
    buffer_print(name, "%s", stored);
    if (archive_format(reader->archive) == ARCHIVE_FORMAT_ZIP && strchr(stored, '/') == NULL)
        for (size_t i = 0; i < name->size; i++)
            if (name->data[i] == '\\')
                name->data[i] = '/';
    return buffer_check(name, err);
}

static int visit_members(struct archive_reader *reader, archive_visitor *visit, void *context,
                         struct pt_error *err)
{
    struct archive_member member = {.reader = reader};
    struct archive_entry *entry;
    int status;

    while ((status = archive_read_next_header(reader->archive, &entry)) != ARCHIVE_EOF) {
        if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY)
            return refuse(reader, err);

        member.is_link =
            archive_entry_filetype(entry) == AE_IFLNK || archive_entry_hardlink(entry) != NULL;
        if (archive_entry_filetype(entry) != AE_IFREG && !member.is_link)
            continue;
        if (copy_name(reader, archive_entry_pathname(entry), err) < 0)
            return -1;

        bool is_in_place = is_plain_tar(reader) && archive_entry_sparse_count(entry) == 0;

        member.name = buffer_text(&reader->name);
        member.size = archive_entry_size(entry);
        member.offset = is_in_place ? archive_filter_bytes(reader->archive, 0) : -1;

        int result = check_not_cut(reader, &member, err) < 0 ? -1 : visit(context, &member, err);

        if (result != 0)
            return result < 0 ? -1 : 0;

        reporter_bytes_moved(reader->reporter, TAR_RECORD_BYTES);
        member.place++;
    }
    return drain_gzip(reader, err);
}

int archive_visit(const char *path, struct reporter *reporter, archive_visitor *visit,
                  void *context, struct pt_error *err)
{
    struct archive_reader reader = {.path = path, .reporter = reporter};

    /* libarchive converts names to the locale's encoding, and loses those that do not fit it. */
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(unicode);
    int result = open_reader(&reader, false, err);

    if (result == 0)
        result = visit_members(&reader, visit, context, err);

    close_reader(&reader);
    uselocale(before);
    if (unicode != (locale_t)0)
        freelocale(unicode);
    return result;
}

/* Appends up to size bytes, and returns how many; 0 at the end, or -1. */
static int64_t read_data(struct archive_reader *reader, size_t size, struct buffer *out,
                         struct pt_error *err)
{
    size_t size_before = out->size;
    void *data = buffer_extend(out, size);

    if (buffer_check(out, err) < 0)
        return -1;

    la_ssize_t count = archive_read_data(reader->archive, data, size);

    if (count < 0)
        return refuse(reader, err);

    buffer_truncate(out, size_before + (size_t)count);
    reporter_bytes_moved(reader->reporter, count);
    return count;
}

int archive_member_read(const struct archive_member *member, size_t size, struct buffer *out,
                        struct pt_error *err)
{
    int64_t count = 1;

    buffer_truncate(out, 0);
    while (count > 0 && out->size < size)
        count = read_data(member->reader, (size_t)smaller(BLOCK_BYTES, (int64_t)(size - out->size)),
                          out, err);
    return count < 0 ? -1 : 0;
}

int archive_member_copy(const struct archive_member *member, struct output *output,
                        struct pt_error *err)
{
    struct buffer block = {0};
    int64_t count = 1;

    while (count > 0) {
        buffer_truncate(&block, 0);
        count = read_data(member->reader, BLOCK_BYTES, &block, err);
        if (count > 0 && output_write(output, block.data, block.size, err) < 0)
            count = -1;
    }

    buffer_free(&block);
    return (int)count;
}

int archive_is_compressed(const char *path, struct pt_error *err)
{
    struct archive_reader reader = {.path = path};
    int result = open_reader(&reader, true, err) < 0 ? -1 : is_compressed(&reader);

    close_reader(&reader);
    return result;
}

static int copy_all(struct archive_reader *reader, struct output *output, struct pt_error *err)
{
    struct archive_entry *entry;

    if (archive_read_next_header(reader->archive, &entry) != ARCHIVE_OK)
        return refuse(reader, err);
    if (archive_member_copy(&(struct archive_member){.reader = reader}, output, err) < 0 ||
        drain_gzip(reader, err) < 0)
        return -1;
    return output_finish(output, err);
}

int archive_decompress(const char *path, const char *to, struct reporter *reporter,
                       struct pt_error *err)
{
    struct archive_reader reader = {.path = path, .reporter = reporter};
    struct output *output = open_reader(&reader, true, err) == 0 ? output_create(to, err) : NULL;
    int result = output != NULL ? copy_all(&reader, output, err) : -1;

    output_destroy(output);
    close_reader(&reader);
    return result;
}
