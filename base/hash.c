#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#ifdef PTFLOW_XXHASH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include "base/file.h"

uint64_t hash_bytes(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}

static void spell(char digest[DIGEST_SIZE], XXH128_hash_t hash)
{
    snprintf(digest, DIGEST_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

int64_t hash_fingerprint(const void *data, size_t size)
{
    return (int64_t)(hash_bytes(data, size) >> 12) + 1;
}

void digest_bytes(char digest[DIGEST_SIZE], const void *data, size_t size)
{
    spell(digest, XXH3_128bits(data, size));
}

static int absorb(void *state, const void *data, size_t size, struct pt_error *err)
{
    if (XXH3_128bits_update(state, data, size) != XXH_OK)
        return pt_fail(err, "xxHash refused a block of %zu bytes", size);
    return 0;
}

int digest_file(char digest[DIGEST_SIZE], const char *path, struct pt_error *err)
{
    XXH3_state_t *state = XXH3_createState();

    if (state == NULL)
        return pt_fail(err, "out of memory: cannot hash %s", path);

    XXH3_128bits_reset(state);
    int result = file_visit(path, absorb, state, err);

    spell(digest, XXH3_128bits_digest(state));
    XXH3_freeState(state);
    return result;
}
