#include "pipeline/stages/text/stream.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

#define CHUNK_BYTES (1 << 16)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

enum packing {
    PACKING_UNSEEN,
    PACKING_NONE,
    PACKING_GZIP,
};

struct stream {
    int descriptor;
    bool is_live; /* the descriptor is the caller's */
    bool at_end;

    enum packing packing;
    bool inside_member;
    bool zlib_has_more; /* output, or an error, that takes no further input */
    z_stream zlib;      /* its next_in and avail_in track the unused input, of a plain file too */
    unsigned char input[CHUNK_BYTES];
};

struct stream *stream_open_descriptor(int descriptor, struct pt_error *err)
{
    struct stream *stream = memory_allocate(1, sizeof *stream, err);

    if (stream != NULL) {
        stream->descriptor = descriptor;
        stream->is_live = true;
    }
    return stream;
}

struct stream *stream_open(const char *path, struct pt_error *err)
{
    struct stream *stream = memory_allocate(1, sizeof *stream, err);

    if (stream == NULL)
        return NULL;

    stream->descriptor = file_open(path, NULL, err);
    if (stream->descriptor < 0) {
        free(stream);
        return NULL;
    }
    return stream;
}

static bool await_input(const struct stream *stream, int timeout_ms)
{
    struct pollfd request = {.fd = stream->descriptor, .events = POLLIN};

    return poll(&request, 1, timeout_ms) > 0;
}

static bool needs_input(const struct stream *stream)
{
    if (stream->at_end || stream->zlib_has_more)
        return false;
    return stream->zlib.avail_in == 0 || stream->packing == PACKING_UNSEEN;
}

bool stream_ready(const struct stream *stream)
{
    return !needs_input(stream) || await_input(stream, 0);
}

/* The only unused input that it can meet is the first byte of the magic, which it keeps. */
static int refill(struct stream *stream, struct pt_error *err)
{
    size_t kept = stream->zlib.avail_in;
    ssize_t size;

    if (!needs_input(stream))
        return 0;

    while ((size = read(stream->descriptor, stream->input + kept, CHUNK_BYTES - kept)) < 0) {
        if (errno != EINTR && errno != EAGAIN)
            return pt_fail_errno(err, "cannot read");
        await_input(stream, -1);
    }

    stream->at_end = size == 0;
    stream->zlib.next_in = stream->input;
    stream->zlib.avail_in += (uInt)size;
    return 0;
}

static int detect_packing(struct stream *stream, struct pt_error *err)
{
    if (stream->zlib.avail_in == 1 && stream->input[0] == GZIP_MAGIC[0] && !stream->at_end)
        return 0;

    stream->packing = PACKING_NONE;
    if (memcmp(stream->input, GZIP_MAGIC, strlen(GZIP_MAGIC)) != 0)
        return 0;
    if (inflateInit2(&stream->zlib, GZIP_WINDOW_BITS) != Z_OK)
        return pt_fail(err, "out of memory");

    stream->packing = PACKING_GZIP;
    return 0;
}

static bool is_drained(const struct stream *stream)
{
    return stream->at_end && stream->zlib.avail_in == 0 && !stream->inside_member;
}

/* An archiver that writes to a pipe may fill its last block with zeros, which gzip passes over. */
static void skip_padding(z_stream *zlib)
{
    while (zlib->avail_in > 0 && *zlib->next_in == 0) {
        zlib->next_in++;
        zlib->avail_in--;
    }
}

/* Unpacks the input at hand, as far as the member's end. After an error, it fails again. */
static int unpack(struct stream *stream, struct pt_error *err)
{
    z_stream *zlib = &stream->zlib;

    if (!stream->inside_member) {
        skip_padding(zlib);
        if (zlib->avail_in == 0)
            return 0;
    }

    int status = inflate(zlib, Z_NO_FLUSH);
    bool is_sound = status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR;

    stream->inside_member = status != Z_STREAM_END;
    stream->zlib_has_more = stream->inside_member && (zlib->avail_out == 0 || !is_sound);

    if (status == Z_MEM_ERROR)
        return pt_fail(err, "out of memory");
    if (status == Z_BUF_ERROR && stream->at_end)
        return pt_reject(err, "the gzip data is cut short; copy or download the file again");
    if (!is_sound)
        return pt_reject(err, "the gzip data is damaged (%s); copy or download the file again",
                         zlib->msg != NULL ? zlib->msg : zError(status));

    if (status == Z_STREAM_END)
        inflateReset(zlib);
    return 0;
}

/* A whole chunk comes before any of it is used, so that damage is called damage where possible,
 * and not the bad text that it makes. */
static int unpack_chunk(struct stream *stream, struct pt_error *err)
{
    while (stream->zlib.avail_out > 0 && !is_drained(stream)) {
        if (unpack(stream, err) < 0 || refill(stream, err) < 0)
            return -1;
    }
    return 0;
}

static int read_gzip(struct stream *stream, struct buffer *out, struct pt_error *err)
{
    stream->zlib.next_out = buffer_extend(out, CHUNK_BYTES);
    stream->zlib.avail_out = CHUNK_BYTES;
    if (buffer_check(out, err) < 0)
        return -1;

    int result = stream->is_live ? unpack(stream, err) : unpack_chunk(stream, err);
    bool error_can_wait = stream->is_live && stream->zlib.avail_out < CHUNK_BYTES;

    buffer_truncate(out, out->size - stream->zlib.avail_out);
    return result < 0 && !error_can_wait ? -1 : 1;
}

static int read_plain(struct stream *stream, struct buffer *out, struct pt_error *err)
{
    buffer_append(out, stream->zlib.next_in, stream->zlib.avail_in);
    stream->zlib.avail_in = 0;
    return buffer_check(out, err) < 0 ? -1 : 1;
}

int stream_read(struct stream *stream, struct buffer *out, struct pt_error *err)
{
    if (refill(stream, err) < 0)
        return -1;
    if (is_drained(stream))
        return 0;
    if (stream->packing == PACKING_UNSEEN && detect_packing(stream, err) < 0)
        return -1;

    if (stream->packing == PACKING_UNSEEN)
        return 1;
    return stream->packing == PACKING_GZIP ? read_gzip(stream, out, err)
                                           : read_plain(stream, out, err);
}

void stream_close(struct stream *stream)
{
    if (stream == NULL)
        return;

    if (stream->packing == PACKING_GZIP)
        inflateEnd(&stream->zlib);
    if (!stream->is_live)
        close(stream->descriptor);
    free(stream);
}
