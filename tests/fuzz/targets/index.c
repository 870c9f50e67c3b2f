/* A shard's index, and the reads of its tar that go by it. */
#include <string.h>

#include "base/checksum.h"
#include "base/hash.h"
#include "shard/reader.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"

#define SHARD_NAME "/trn-000000"

/* As docs/data.md lays it out. */
struct header {
    char magic[8];
    uint32_t version;
    uint32_t fields;
    uint64_t split_hash;
    uint64_t number;
    uint64_t samples;
    uint64_t tar_size;
};

/* What a manifest that agrees with the index would say. */
static struct shard_identity identify(const struct buffer *index)
{
    const struct header *header = (const void *)index->data;
    struct shard_identity shard = {GIVEN, "trn", .samples = 1, .fields = 1};

    if (index->size >= sizeof *header) {
        shard.samples = (int64_t)(header->samples & INT32_MAX);
        shard.fields = 1 + (int)((header->fields - 1) % 64);
    }
    return shard;
}

/* Sets the index's own checksum, and those of its entries that are zero. */
static void reseal(struct buffer *index, const struct buffer *tar)
{
    uint64_t hash;

    if (index->size < sizeof(struct header) + sizeof hash)
        return;

    size_t sealed = index->size - sizeof hash;
    struct index_entry *entries = (void *)(index->data + sizeof(struct header));

    for (size_t i = 0; i < (sealed - sizeof(struct header)) / sizeof *entries; i++) {
        struct index_entry *entry = &entries[i];

        if (entry->checksum == 0 && entry->offset <= tar->size &&
            entry->size <= tar->size - entry->offset)
            entry->checksum = index_checksum(buffer_text(tar) + entry->offset, entry->size);
    }

    hash = hash_bytes(index->data, sealed);
    memcpy(index->data + sealed, &hash, sizeof hash);
    expect(write_if_possible(GIVEN SHARD_NAME ".index", index->data, index->size));
}

static void check_copy(const struct shard_index *index, struct shard_identity shard)
{
    size_t digits = (size_t)(index->file.data + index->file.size - index->tar_checksums) - 8;
    struct buffer checksums = {0};
    struct buffer copy = {0};
    struct pt_error err;

    shard.folder = WRITTEN;
    buffer_append(&checksums, index->tar_checksums, digits);
    if (strlen(buffer_text(&checksums)) == digits) {
        expect_ok(
            index_save(&shard, index->entries, index->tar_size, buffer_text(&checksums), &err));
        expect(read_if_present(WRITTEN SHARD_NAME ".index", &copy));
        expect(buffers_equal(&copy, &index->file));
    }
    buffer_free(&checksums);
    buffer_free(&copy);
}

/* Whatever is read has to be the very bytes of the tar. */
static bool read_entry(struct shard_reader *reader, int64_t row, int field,
                       const struct index_entry *entry, const struct buffer *tar)
{
    struct buffer sample = {0};
    struct pt_error err;

    if (shard_reader_ready(reader, field, &err) < 0)
        return rejected(&err, GIVEN SHARD_NAME);

    shard_reader_prefetch(reader, row, field);

    bool is_read = shard_reader_read(reader, row, field, &sample, &err) == 0 ||
                   rejected(&err, GIVEN SHARD_NAME);

    expect(sample.size == (is_read ? entry->size : 0));
    expect(memcmp(buffer_text(&sample), buffer_text(tar) + entry->offset, sample.size) == 0);
    expect(is_read == (shard_reader_read_entry(reader, entry, &sample, &err) == 0));
    buffer_free(&sample);
    return is_read;
}

static bool read_shard(const struct shard_identity *shard, const struct buffer *tar)
{
    struct shard_index index = {0};
    struct pt_error err;
    struct shard_reader *reader = shard_reader_open(shard, &err);
    bool is_read = true;

    if (reader == NULL)
        return rejected(&err, GIVEN SHARD_NAME);

    expect(index_sizes_agree(shard));
    expect_ok(index_load(&index, shard, &err));
    check_copy(&index, *shard);
    for (int64_t i = 0; i < shard->samples * shard->fields; i++)
        is_read &=
            read_entry(reader, i / shard->fields, (int)(i % shard->fields), &index.entries[i], tar);

    shard_reader_release(reader);
    buffer_free(&index.file);
    return is_read;
}

static bool run(void)
{
    struct buffer index = {0};
    struct buffer tar = {0};
    struct pt_error err;

    read_if_present(GIVEN SHARD_NAME ".index", &index);
    read_if_present(GIVEN SHARD_NAME ".tar", &tar);
    reseal(&index, &tar);

    struct shard_identity shard = identify(&index);
    bool is_taken = read_shard(&shard, &tar);

    if (shard_check_sizes(&shard, &err) < 0 || shard_verify(&shard, &err) < 0)
        is_taken = rejected(&err, GIVEN SHARD_NAME);

    buffer_free(&index);
    buffer_free(&tar);
    return is_taken;
}

/* A reader looks at none of a tar's own structure, so any bytes will do for one. */
static bool write_seed(int number)
{
    static const char tar[] = "one two three four five six";
    static const struct index_entry entries[] = {{0, 3, 0},  {4, 3, 0},  {8, 5, 0},
                                                 {14, 4, 0}, {19, 0, 0}, {24, 3, 0}};
    struct shard_identity shard = {GIVEN, "trn", .fields = number + 1};
    char checksum[CHECKSUM_DIGITS + 1];
    struct pt_error err;

    shard.samples = 6 / shard.fields;
    checksum_format(checksum, tar, strlen(tar));
    expect(write_if_possible(GIVEN SHARD_NAME ".tar", tar, strlen(tar)));
    expect_ok(index_save(&shard, entries, (int64_t)strlen(tar), checksum, &err));
    return number < 3;
}

const struct target index_target = {.name = "index", .run = run, .write_seed = write_seed};
