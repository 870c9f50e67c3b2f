/* ckpt/safetensors.h - read safetensors files, and write them in fp32, in bounded memory.
 *
 * The format has no checksums, so ours go into the header's metadata, which other readers ignore:
 * first the header's seal, then a checksum for each block of the data (base/checksum.h). */
#pragma once

#include <stddef.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/number.h"
#include "base/reporter.h"
#include "ckpt/shape.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are stored as memory holds them");

/* The key ends in a version. */
#define SAFETENSORS_CHECKSUMS_STEM "ptflow_checksums_v"
#define SAFETENSORS_CHECKSUMS_KEY SAFETENSORS_CHECKSUMS_STEM "1"

enum {
    SAFETENSORS_BLOCK_BYTES = 1 << 20
};

struct safetensors_entry {
    const char *name;
    struct shape shape;
};

struct safetensors_writer;

/* The tensors' values follow through safetensors_append, in this order, in pieces of any size. */
struct safetensors_writer *safetensors_writer_create(const char *path,
                                                     const struct safetensors_entry *entries,
                                                     size_t entry_count, struct pt_error *err);
/* Without the checksums, for a caller that keeps its own. */
struct safetensors_writer *safetensors_writer_create_plain(const char *path,
                                                           const struct safetensors_entry *entries,
                                                           size_t entry_count,
                                                           struct pt_error *err);
/* All that the file holds before the first value. */
const struct buffer *safetensors_header(const struct safetensors_writer *writer);
int safetensors_append(struct safetensors_writer *writer, const float *values, int64_t count,
                       struct pt_error *err);
/* The file appears now, whole and synced. */
int safetensors_finish(struct safetensors_writer *writer, struct pt_error *err);
/* Accepts NULL. */
void safetensors_writer_destroy(struct safetensors_writer *writer);

struct safetensors;

/* Checks the header against the file's size. Damage is bad input. */
struct safetensors *safetensors_open(const char *path, struct pt_error *err);
/* Accepts NULL. */
void safetensors_close(struct safetensors *file);

/* Reads every byte. A file that does not match its checksums, or has none, is bad input. */
int safetensors_verify(const struct safetensors *file, struct reporter *reporter,
                       struct pt_error *err);

/* The tensors of every type, in the order of their data. */
size_t safetensors_count(const struct safetensors *file);
const struct safetensors_entry *safetensors_at(const struct safetensors *file, size_t index);
/* NULL if there is no such tensor. */
const struct safetensors_entry *safetensors_find(const struct safetensors *file, const char *name);

/* Reads some elements, counted in row-major order, and widens fp16 and bf16. A tensor that is
 * missing, or has another shape or any other type, is bad input. */
int safetensors_read(const struct safetensors *file, const char *name, const struct shape *shape,
                     struct span elements, float *values, struct pt_error *err);
