#include "ckpt/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/transfer.h"
#include "ckpt/layout.h"
#include "ckpt/manifest.h"

#define BLOCK_CHUNKS (TRANSFER_BYTES / CHUNK_BYTES)

struct ckpt_reader {
    struct ckpt_manifest manifest;

    /* The file that was read last. The others are closed, as ranks may outnumber descriptors. */
    const struct share *share;
    int descriptor;
    char path[PATH_MAX];

    struct transfer transfers[TRANSFERS_IN_FLIGHT];
};

/* The whole chunks of one slice that cover what is wanted of it. */
struct reading {
    struct ckpt_reader *reader;
    const struct ckpt_request *request;
    const struct slice *slice;
    struct span chunks;
};

int64_t ckpt_newest_step(const char *output, int64_t at_most, struct pt_error *err)
{
    char root[PATH_MAX];

    if (path_format(root, err, LAYOUT_ROOT, output) < 0)
        return -1;
    return layout_newest_step(root, at_most, err);
}

/* A step of 0 accepts any. */
static struct ckpt_reader *open_reader(const char *folder, int64_t step, struct pt_error *err)
{
    struct ckpt_reader *reader = memory_allocate(1, sizeof *reader, err);

    if (reader == NULL)
        return NULL;

    reader->descriptor = -1;
    if (ckpt_manifest_load(&reader->manifest, folder, step, err) < 0) {
        ckpt_reader_close(reader);
        return NULL;
    }
    return reader;
}

struct ckpt_reader *ckpt_reader_open(const char *output, int64_t step, struct pt_error *err)
{
    char folder[PATH_MAX];

    if (path_format(folder, err, LAYOUT_COMMITTED, output, step) < 0)
        return NULL;
    return open_reader(folder, step, err);
}

bool ckpt_is_checkpoint(const char *folder)
{
    char path[PATH_MAX];
    struct pt_error unused;

    return path_format(path, &unused, LAYOUT_VALUES, folder, 0) == 0 && path_exists(path);
}

struct ckpt_reader *ckpt_reader_open_folder(const char *folder, struct pt_error *err)
{
    return open_reader(folder, 0, err);
}

void ckpt_reader_close(struct ckpt_reader *reader)
{
    if (reader == NULL)
        return;

    for (int i = 0; i < TRANSFERS_IN_FLIGHT; i++)
        transfer_free(&reader->transfers[i]);
    if (reader->descriptor >= 0)
        close(reader->descriptor);
    ckpt_manifest_free(&reader->manifest);
    free(reader);
}

const cJSON *ckpt_reader_state(const struct ckpt_reader *reader)
{
    return json_member(json_member(reader->manifest.document, "summary"), "state");
}

/* Its count is not positive when they do not meet. */
static struct span overlap(struct span a, struct span b)
{
    int64_t first = larger(a.first, b.first);

    return (struct span){first, smaller(a.first + a.count, b.first + b.count) - first};
}

static int open_share(struct ckpt_reader *reader, struct share *share, struct pt_error *err)
{
    if (reader->descriptor >= 0 && reader->share == share)
        return 0;
    if (reader->descriptor >= 0)
        close(reader->descriptor);

    reader->share = share;
    reader->descriptor = ckpt_manifest_open_share(&reader->manifest, share, reader->path, err);
    return reader->descriptor < 0 ? -1 : 0;
}

/* Where some of a slice's chunks lie in its file. */
static struct span bytes_of(const struct slice *slice, struct span chunks)
{
    int64_t slice_bytes = slice->elements.count * (int64_t)sizeof(float);
    int64_t first = chunks.first * CHUNK_BYTES;

    return (struct span){slice->offset + first,
                         smaller(chunks.count * CHUNK_BYTES, slice_bytes - first)};
}

/* A block is the chunks of one transfer. */
static struct span chunks_of(const struct reading *reading, int64_t block)
{
    struct span chunks = span_block(reading->chunks.count, BLOCK_CHUNKS, block);

    chunks.first += reading->chunks.first;
    return chunks;
}

static struct transfer *transfer_of(const struct reading *reading, int64_t block)
{
    return &reading->reader->transfers[block % TRANSFERS_IN_FLIGHT];
}

static int start_block(const struct reading *reading, int64_t block, struct pt_error *err)
{
    struct transfer *transfer = transfer_of(reading, block);
    struct span bytes = bytes_of(reading->slice, chunks_of(reading, block));
    int64_t margin = bytes.first % TRANSFER_ALIGNMENT;

    if (transfer_reserve(transfer) != 0)
        return pt_fail(err, "out of memory: cannot read %s", reading->reader->path);

    transfer->descriptor = reading->reader->descriptor;
    transfer->offset = bytes.first - margin;
    transfer->size = (size_t)round_up(margin + bytes.count, TRANSFER_ALIGNMENT);
    transfer_start(transfer);
    return 0;
}

static int deliver_chunk(const struct reading *reading, const struct transfer *transfer,
                         int64_t index, struct pt_error *err)
{
    const struct slice *slice = reading->slice;
    const char *path = reading->reader->path;
    struct span bytes = bytes_of(slice, (struct span){index, 1});
    const char *data = transfer->room + (bytes.first - transfer->offset);
    int64_t end = transfer->offset + (int64_t)transfer->done;

    if (bytes.first + bytes.count > end)
        return pt_reject(err, "%s: is cut short: it ends at offset %" PRId64, path, end);
    if (checksum_check(slice->checksums + index * CHECKSUM_DIGITS, data, (size_t)bytes.count, path,
                       bytes.first, err) < 0)
        return -1;

    struct span chunk = span_block(slice->elements.count, CHUNK_ELEMENTS, index);

    chunk.first += slice->elements.first;

    struct span wanted = overlap(chunk, reading->request->elements);

    reading->request->take(reading->request->context, wanted,
                           (const float *)data + (wanted.first - chunk.first));
    return 0;
}

static int deliver_block(const struct reading *reading, int64_t block, struct pt_error *err)
{
    struct transfer *transfer = transfer_of(reading, block);
    struct span chunks = chunks_of(reading, block);

    errno = transfer_wait(transfer);
    if (errno != 0) {
        pt_fail_errno(err, "cannot read %s at offset %" PRId64, reading->reader->path,
                      transfer->offset);
        return ckpt_blame_unreadable(err);
    }

    for (int64_t index = chunks.first; index < chunks.first + chunks.count; index++)
        if (deliver_chunk(reading, transfer, index, err) < 0)
            return -1;
    return 0;
}

static int read_blocks(const struct reading *reading, struct pt_error *err)
{
    int64_t blocks = divide_up(reading->chunks.count, BLOCK_CHUNKS);
    int64_t started = 0;

    transfer_bypass_cache(reading->reader->descriptor,
                          blocks > 1 && !reading->request->others_want_it);

    for (int64_t block = 0; block < blocks; block++) {
        for (; started < smaller(block + TRANSFERS_IN_FLIGHT, blocks); started++)
            if (start_block(reading, started, err) < 0)
                return -1;
        if (deliver_block(reading, block, err) < 0)
            return -1;
    }
    return 0;
}

static int read_slice(struct ckpt_reader *reader, const struct slice *slice,
                      const struct ckpt_request *request, struct pt_error *err)
{
    struct span wanted = overlap(slice->elements, request->elements);

    if (wanted.count <= 0)
        return 0;
    if (open_share(reader, slice->share, err) < 0)
        return -1;

    int64_t skipped = wanted.first - slice->elements.first;
    int64_t first = skipped / CHUNK_ELEMENTS;
    int64_t end = divide_up(skipped + wanted.count, CHUNK_ELEMENTS);
    int result = read_blocks(&(struct reading){reader, request, slice, {first, end - first}}, err);

    /* After a failure some are still in flight, and their descriptor may be closed next. */
    for (int i = 0; i < TRANSFERS_IN_FLIGHT; i++)
        transfer_wait(&reader->transfers[i]);
    return result;
}

int ckpt_reader_read(struct ckpt_reader *reader, const struct ckpt_request *request,
                     struct pt_error *err)
{
    const char *name = request->name;
    const struct ckpt_manifest *manifest = &reader->manifest;
    const struct slice *slice = ckpt_manifest_find(manifest, name);
    const struct slice *end = manifest->slices + manifest->slice_count;

    if (slice == NULL)
        return pt_give_up(err, "%s: has no tensor '%s'", manifest->folder, name);
    if (shape_check_equal(&slice->shape, request->shape, err) < 0 ||
        shape_check_span(request->shape, request->elements, err) < 0)
        return pt_give_up(err, "%s: tensor '%s': %s", manifest->folder, name, err->text);

    for (; slice < end && strcmp(slice->tensor, name) == 0; slice++) {
        if (read_slice(reader, slice, request, err) < 0)
            return pt_wrap(err, "tensor '%s'", name);
    }
    return 0;
}
