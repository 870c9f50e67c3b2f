/* shard/tar.h - write a plain tar whose bytes depend only on its members' names and content. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    TAR_CHECKED_BYTES = 1 << 16
};

struct tar;

/* The file appears whole, at tar_finish. */
struct tar *tar_create(const char *path, struct pt_error *err);
/* Returns the offset of the data in the tar, or -1. */
int64_t tar_add_file(struct tar *tar, const char *name, const void *data, size_t size,
                     struct pt_error *err);
/* Adds a member in NumPy's .npy format. Returns the offset of the first value in the tar, or -1. */
int64_t tar_add_array(struct tar *tar, const char *name, const int32_t *values, size_t count,
                      struct pt_error *err);
/* Returns the tar's size, or -1. tar_destroy must still follow. */
int64_t tar_finish(struct tar *tar, struct pt_error *err);
/* After tar_finish: a checksum for each TAR_CHECKED_BYTES of the file (base/checksum.h). */
const char *tar_checksums(const struct tar *tar);
/* Accepts NULL. */
void tar_destroy(struct tar *tar);
