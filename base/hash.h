/* base/hash.h - XXH3: 64 bits to notice damage, 128 to name content. Not cryptographic. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* 32 hexadecimal digits and a NUL. */
#define DIGEST_SIZE 33

uint64_t hash_bytes(const void *data, size_t size);
/* A hash that is never 0, and is short enough to be a number in JSON. */
int64_t hash_fingerprint(const void *data, size_t size);

void digest_bytes(char digest[DIGEST_SIZE], const void *data, size_t size);
int digest_file(char digest[DIGEST_SIZE], const char *path, struct pt_error *err);
