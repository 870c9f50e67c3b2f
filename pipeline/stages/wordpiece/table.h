/* pipeline/stages/wordpiece/table.h - a hash table from 64-bit keys to positions in some array.
 *
 * A zeroed table is empty and ready. Nothing iterates over it, so its order changes no result. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define TABLE_ABSENT (-1)

struct table_slot {
    uint64_t key;
    int32_t successor; /* the value plus one, so that a zeroed slot is free */
};

struct table {
    struct table_slot *slots;
    int bits; /* there are 2^bits slots, at most half of them in use */
    size_t count;
};

/* The key's slot, or the free one that it would take. */
static inline struct table_slot *table_probe(const struct table *table, uint64_t key)
{
    size_t mask = ((size_t)1 << table->bits) - 1;
    size_t index = key * 0x9e3779b97f4a7c15ULL >> (64 - table->bits);

    while (table->slots[index].successor != 0 && table->slots[index].key != key)
        index = (index + 1) & mask;
    return &table->slots[index];
}

static inline int32_t table_get(const struct table *table, uint64_t key)
{
    return table->slots != NULL ? table_probe(table, key)->successor - 1 : TABLE_ABSENT;
}

/* Returns the key's value, or -1. A new key gets the count of the keys before it, which is the
 * next free position of an array that has an item for each. */
int32_t table_intern(struct table *table, uint64_t key, struct pt_error *err);

/* Gives the key a value that is not negative, in place of any that it had. */
int table_set(struct table *table, uint64_t key, int32_t value, struct pt_error *err);

/* Leaves the table empty and ready. */
void table_free(struct table *table);
