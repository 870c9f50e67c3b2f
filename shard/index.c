#include "shard/index.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/output.h"
#include "shard/tar.h"

#define INDEX_FORMAT "ptflow index"
#define INDEX_MAGIC "ptflowix"
#define INDEX_VERSION 1
#define INDEX_LIMIT_BYTES (1U << 30)
#define TAR_LIMIT_BYTES (UINT64_C(1) << 60)

struct index_header {
    char magic[8];
    uint32_t version;
    uint32_t fields;
    uint64_t split_hash; /* with number, notices a sound shard under another's name */
    uint64_t number;
    uint64_t samples;
    uint64_t tar_size;
};

int shard_path(char path[PATH_MAX], const struct shard_identity *shard, const char *extension,
               struct pt_error *err)
{
    return path_format(path, err, "%s/%s-%06" PRId64 ".%s", shard->folder, shard->split,
                       shard->number, extension);
}

uint32_t index_checksum(const void *data, size_t size)
{
    return (uint32_t)hash_bytes(data, size);
}

static struct index_header header_of(const struct shard_identity *shard, uint64_t tar_size)
{
    struct index_header header = {
        .version = INDEX_VERSION,
        .fields = (uint32_t)shard->fields,
        .split_hash = hash_bytes(shard->split, strlen(shard->split)),
        .number = (uint64_t)shard->number,
        .samples = (uint64_t)shard->samples,
        .tar_size = tar_size,
    };

    memcpy(header.magic, INDEX_MAGIC, sizeof header.magic);
    return header;
}

static size_t entries_size(const struct shard_identity *shard)
{
    return (size_t)shard->samples * (size_t)shard->fields * sizeof(struct index_entry);
}

static size_t index_size(const struct shard_identity *shard, int64_t tar_size)
{
    return sizeof(struct index_header) + entries_size(shard) +
           checksum_list_digits(tar_size, TAR_CHECKED_BYTES) + sizeof(uint64_t);
}

int index_save(const struct shard_identity *shard, const struct index_entry *entries,
               int64_t tar_size, const char *tar_checksums, struct pt_error *err)
{
    struct index_header header = header_of(shard, (uint64_t)tar_size);
    struct buffer file = {0};
    char path[PATH_MAX];
    int result = -1;

    buffer_append(&file, &header, sizeof header);
    buffer_append(&file, entries, entries_size(shard));
    buffer_print(&file, "%s", tar_checksums);

    uint64_t hash = hash_bytes(buffer_text(&file), file.size);

    buffer_append(&file, &hash, sizeof hash);
    if (buffer_check(&file, err) == 0 && shard_path(path, shard, "index", err) == 0)
        result = output_save(path, file.data, file.size, err);

    buffer_free(&file);
    return result;
}

/* Every version starts with the magic and its number, and ends with the hash of all before. Damage
 * must not pass for a newer version, which nothing would ever mend. */
static int check_version(const struct buffer *file, const char *path, struct pt_error *err)
{
    const struct index_header *header = (const void *)file->data;
    uint64_t hash;
    size_t hash_offset = file->size - sizeof hash;

    if (pt_check_version(INDEX_FORMAT, header->version, INDEX_VERSION, err) == 0)
        return 0;

    memcpy(&hash, file->data + hash_offset, sizeof hash);
    return hash == hash_bytes(file->data, hash_offset) ? pt_wrap(err, "%s", path) : 0;
}

static int check_file(const struct buffer *file, const struct shard_identity *shard,
                      const char *path, struct pt_error *err)
{
    const struct index_header *header = (const void *)file->data;
    uint64_t hash;
    bool has_magic = file->size >= sizeof *header &&
                     memcmp(header->magic, INDEX_MAGIC, sizeof header->magic) == 0;

    if (has_magic && check_version(file, path, err) < 0)
        return -1;
    if (!has_magic || header->tar_size > TAR_LIMIT_BYTES)
        return pt_reject(err, "%s: offset 0: not a shard's index; " SHARD_REMEDY, path);

    size_t size = index_size(shard, (int64_t)header->tar_size);
    size_t hash_offset = size - sizeof hash;

    if (file->size != size)
        return pt_reject(err, "%s: ends at offset %zu instead of %zu; " SHARD_REMEDY, path,
                         file->size, size);

    memcpy(&hash, file->data + hash_offset, sizeof hash);
    if (hash != hash_bytes(file->data, hash_offset))
        return pt_reject(err, "%s: does not match its checksum at offset %zu; " SHARD_REMEDY, path,
                         hash_offset);

    struct index_header expected = header_of(shard, header->tar_size);

    if (memcmp(header, &expected, sizeof expected) != 0)
        return pt_reject(err, "%s: is the index of another shard; " SHARD_REMEDY, path);
    return 0;
}

int index_load(struct shard_index *index, const struct shard_identity *shard, struct pt_error *err)
{
    char path[PATH_MAX];

    if (shard_path(path, shard, "index", err) < 0)
        return -1;
    if (!path_exists(path))
        return pt_reject(err, "%s: is missing; " SHARD_REMEDY, path);
    if (file_read(path, INDEX_LIMIT_BYTES, &index->file, err) < 0 ||
        check_file(&index->file, shard, path, err) < 0)
        return -1;

    const struct index_header *header = (const void *)index->file.data;

    index->entries = (const void *)(header + 1);
    index->tar_size = (int64_t)header->tar_size;
    index->tar_checksums = (const char *)index->entries + entries_size(shard);

    for (int64_t i = 0; i < shard->samples * shard->fields; i++) {
        const struct index_entry *entry = &index->entries[i];

        if (entry->offset > header->tar_size || entry->size > header->tar_size - entry->offset)
            return pt_reject(err, "%s: offset %zu: the entry lies outside the tar; " SHARD_REMEDY,
                             path, sizeof *header + (size_t)i * sizeof *entry);
    }
    return 0;
}

bool index_sizes_agree(const struct shard_identity *shard)
{
    struct pt_error ignored;
    struct index_header header;
    struct stat tar;
    char path[PATH_MAX];
    int64_t size;

    if (shard_path(path, shard, "tar", &ignored) < 0 || stat(path, &tar) < 0 ||
        shard_path(path, shard, "index", &ignored) < 0)
        return false;

    int descriptor = file_open(path, &size, &ignored);

    if (descriptor < 0)
        return false;

    struct index_header expected = header_of(shard, (uint64_t)tar.st_size);
    bool agree = (size_t)size == index_size(shard, tar.st_size) &&
                 file_read_at(descriptor, path, &header, sizeof header, 0, &ignored) == 0 &&
                 memcmp(&header, &expected, sizeof expected) == 0;

    close(descriptor);
    return agree;
}
