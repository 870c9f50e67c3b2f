#include "base/permutation.h"

#include "base/random.h"

#define FEISTEL_ROUNDS 6
/* A network over fewer bits has too few round functions to look random. */
#define FEISTEL_LEAST_HALF_BITS 3

/* A permutation of the numbers of 2 * half_bits bits. */
static uint64_t feistel(uint64_t key, int half_bits, uint64_t number)
{
    uint64_t mask = (1ULL << half_bits) - 1;
    uint64_t left = number >> half_bits;
    uint64_t right = number & mask;

    for (int round = 0; round < FEISTEL_ROUNDS; round++) {
        uint64_t mixed = (left + random_derive(key, right * FEISTEL_ROUNDS + round)) & mask;

        left = right;
        right = mixed;
    }
    return left << half_bits | right;
}

/* Follows a wider permutation's cycle until it comes back into range. */
int64_t permute(uint64_t key, int64_t count, int64_t index)
{
    int half_bits = FEISTEL_LEAST_HALF_BITS;

    while ((count - 1) >> half_bits >> half_bits != 0)
        half_bits++;

    do {
        index = (int64_t)feistel(key, half_bits, (uint64_t)index);
    } while (index >= count);
    return index;
}
