/* pipeline/stages/text/stream.h - a file's bytes in order, unpacked if it is gzip.
 *
 * The content decides that, not the name. zlib's own gzread is not used, because it passes over
 * whatever follows a member, and so over the rest of a file with a damaged member header. */
#pragma once

#include "base/buffer.h"

#define GZIP_MAGIC "\x1f\x8b"

struct stream;

struct stream *stream_open(const char *path, struct pt_error *err);
/* For a pipe or a terminal, whose bytes are wanted as soon as they come. The descriptor stays the
 * caller's. */
struct stream *stream_open_descriptor(int descriptor, struct pt_error *err);
/* Appends what comes next, which may be nothing; from a descriptor it reads at most once. Returns
 * 1, 0 when nothing is left, or -1. An error does not name the file. */
int stream_read(struct stream *stream, struct buffer *out, struct pt_error *err);
/* Whether stream_read would return without waiting. */
bool stream_ready(const struct stream *stream);
/* Accepts NULL. */
void stream_close(struct stream *stream);
