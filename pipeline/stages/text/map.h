/* pipeline/stages/text/map.h - a hash table from 64-bit keys to positions in some array.
 *
 * A zeroed map is empty and ready. Nothing iterates over it, so its order changes no result. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define MAP_ABSENT (-1)

struct map_slot {
    uint64_t key;
    int32_t successor; /* the value plus one, so that a zeroed slot is free */
};

struct map {
    struct map_slot *slots;
    int bits; /* there are 2^bits slots, at most half of them in use */
    size_t count;
};

/* Keys are in the order of their first numbers, and then of their second. Neither is negative. */
static inline uint64_t map_pair_key(int32_t first, int32_t second)
{
    return (uint64_t)(uint32_t)first << 32 | (uint32_t)second;
}

/* The key's slot, or the free one that it would take. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
    size_t mask = ((size_t)1 << map->bits) - 1;
    size_t index = key * 0x9e3779b97f4a7c15ULL >> (64 - map->bits);

    while (map->slots[index].successor != 0 && map->slots[index].key != key)
        index = (index + 1) & mask;
    return &map->slots[index];
}

static inline int32_t map_get(const struct map *map, uint64_t key)
{
    return map->slots != NULL ? map_probe(map, key)->successor - 1 : MAP_ABSENT;
}

/* Returns the key's value, or -1. A new key gets the count of the keys before it, which is the
 * next free position of an array that has an item for each. */
int32_t map_intern(struct map *map, uint64_t key, struct pt_error *err);

/* Gives the key a value that is not negative, in place of any that it had. */
int map_set(struct map *map, uint64_t key, int32_t value, struct pt_error *err);

/* Leaves the map empty and ready. */
void map_free(struct map *map);
