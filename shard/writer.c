#include "shard/writer.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "shard/manifest.h"
#include "shard/reader.h"
#include "shard/tar.h"

/* A pack is the run of samples that share members. It ends when it reaches either size. */
#define PACK_SAMPLES 1024
#define PACK_BYTES (1 << 20)

struct packed_field {
    struct buffer values;
    int32_t lengths[PACK_SAMPLES];
};

struct shard_writer {
    const struct shard_split *split;
    int rank;
    int ranks;
    int64_t next_sample;

    /* The shard that next_sample belongs to. */
    struct shard_identity shard;
    bool wanted;
    struct tar *tar; /* NULL until its first pack */
    int64_t stored_rows;
    struct index_entry *entries; /* [samples, fields] */

    int64_t pack_rows;
    size_t pack_bytes;
    struct packed_field *pack; /* [fields] */
};

static int enter_shard(struct shard_writer *writer, int64_t number, struct pt_error *err)
{
    const struct shard_split *split = writer->split;

    writer->shard.number = number;
    writer->shard.samples = span_block(split->samples, split->shard_samples, number).count;
    writer->stored_rows = 0;

    bool is_ours = writer->shard.samples > 0 && number % writer->ranks == writer->rank;

    /* Every byte is read, so that running the stage again mends any damage. */
    writer->wanted = is_ours && shard_verify(&writer->shard, err) < 0;
    return writer->wanted && err->kind == PT_TOO_NEW ? -1 : 0;
}

/* WebDataset takes the name up to its first dot as the key, so it sees a pack as one sample. */
static int64_t store_member(struct shard_writer *writer, int field, const char *extension,
                            const int32_t *values, size_t count, struct pt_error *err)
{
    int64_t first = writer->shard.number * writer->split->shard_samples + writer->stored_rows;
    char name[PATH_MAX];

    if (path_format(name, err, "%010" PRId64 ".%s.%s", first, writer->split->fields[field],
                    extension) < 0)
        return -1;
    return tar_add_array(writer->tar, name, values, count, err);
}

static int store_field(struct shard_writer *writer, int field, struct pt_error *err)
{
    struct packed_field *packed = &writer->pack[field];
    const char *bytes = buffer_text(&packed->values);

    if (buffer_check(&packed->values, err) < 0 ||
        store_member(writer, field, "lengths.npy", packed->lengths, writer->pack_rows, err) < 0)
        return -1;

    int64_t offset = store_member(writer, field, "npy", (const void *)packed->values.data,
                                  packed->values.size / sizeof(int32_t), err);
    if (offset < 0)
        return -1;

    for (int64_t row = 0; row < writer->pack_rows; row++) {
        uint32_t size = (uint32_t)packed->lengths[row] * sizeof(int32_t);

        writer->entries[(writer->stored_rows + row) * writer->shard.fields + field] =
            (struct index_entry){(uint64_t)offset, size, index_checksum(bytes, size)};
        offset += size;
        bytes += size;
    }
    buffer_truncate(&packed->values, 0);
    return 0;
}

static int open_tar(struct shard_writer *writer, struct pt_error *err)
{
    char path[PATH_MAX];

    if (shard_path(path, &writer->shard, "tar", err) < 0)
        return -1;

    writer->tar = tar_create(path, err);
    return writer->tar != NULL ? 0 : -1;
}

static int store_pack(struct shard_writer *writer, struct pt_error *err)
{
    if (writer->tar == NULL && open_tar(writer, err) < 0)
        return -1;

    for (int field = 0; field < writer->shard.fields; field++)
        if (store_field(writer, field, err) < 0)
            return -1;

    writer->stored_rows += writer->pack_rows;
    writer->pack_rows = 0;
    writer->pack_bytes = 0;
    return 0;
}

/* The index comes last: a shard without one is not finished. */
static int finish_shard(struct shard_writer *writer, struct pt_error *err)
{
    if (store_pack(writer, err) < 0)
        return -1;

    int64_t tar_size = tar_finish(writer->tar, err);

    if (tar_size < 0 ||
        index_save(&writer->shard, writer->entries, tar_size, tar_checksums(writer->tar), err) < 0)
        return -1;

    tar_destroy(writer->tar);
    writer->tar = NULL;
    return 0;
}

static int pack_sample(struct shard_writer *writer, const struct shard_list *lists,
                       struct pt_error *err)
{
    for (int field = 0; field < writer->shard.fields; field++) {
        struct packed_field *packed = &writer->pack[field];
        size_t size = (size_t)lists[field].count * sizeof(int32_t);

        assert(size <= UINT32_MAX);
        if (size > 0)
            buffer_append(&packed->values, lists[field].values, size);
        packed->lengths[writer->pack_rows] = (int32_t)lists[field].count;
        writer->pack_bytes += size;
    }
    writer->pack_rows++;

    if (writer->stored_rows + writer->pack_rows == writer->shard.samples)
        return finish_shard(writer, err);
    if (writer->pack_rows == PACK_SAMPLES || writer->pack_bytes >= PACK_BYTES)
        return store_pack(writer, err);
    return 0;
}

struct shard_writer *shard_writer_create(const char *folder, const struct shard_split *split,
                                         int rank, int ranks, struct pt_error *err)
{
    struct shard_writer *writer = memory_allocate(1, sizeof *writer, err);
    int fields = 0;

    if (writer == NULL)
        return NULL;

    while (split->fields[fields] != NULL)
        fields++;

    writer->split = split;
    writer->rank = rank;
    writer->ranks = ranks;
    writer->shard = (struct shard_identity){folder, split->name, .fields = fields};
    if (enter_shard(writer, 0, err) < 0) {
        shard_writer_destroy(writer);
        return NULL;
    }

    /* No shard is longer than the first. */
    writer->entries = memory_allocate(writer->shard.samples * fields, sizeof *writer->entries, err);
    writer->pack = memory_allocate(fields, sizeof *writer->pack, err);
    if (writer->entries == NULL || writer->pack == NULL) {
        shard_writer_destroy(writer);
        return NULL;
    }
    return writer;
}

bool shard_writer_wants(const struct shard_writer *writer)
{
    return writer->wanted;
}

int shard_writer_add(struct shard_writer *writer, const struct shard_list *lists,
                     struct pt_error *err)
{
    assert(writer->next_sample < writer->split->samples);
    if (writer->wanted && pack_sample(writer, lists, err) < 0)
        return -1;

    writer->next_sample++;
    if (writer->next_sample % writer->split->shard_samples == 0)
        return enter_shard(writer, writer->shard.number + 1, err);
    return 0;
}

void shard_writer_destroy(struct shard_writer *writer)
{
    if (writer == NULL)
        return;

    for (int field = 0; writer->pack != NULL && field < writer->shard.fields; field++)
        buffer_free(&writer->pack[field].values);
    tar_destroy(writer->tar);
    free(writer->pack);
    free(writer->entries);
    free(writer);
}

int shard_manifest_save(const char *folder, const struct shard_split *splits, int split_count,
                        const cJSON *attributes, struct pt_error *err)
{
    cJSON *manifest = manifest_create(attributes);

    for (const struct shard_split *split = splits; split < splits + split_count; split++) {
        cJSON *listed = manifest_add_split(manifest, split->name, split->source, split->fields);

        for (int64_t left = split->samples; left > 0; left -= split->shard_samples)
            manifest_add_shard(listed, smaller(left, split->shard_samples));
    }

    int result = manifest_save(folder, manifest, err);

    cJSON_Delete(manifest);
    return result;
}
