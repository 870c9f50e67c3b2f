#include "pipeline/stages/wordpiece/table.h"

#include <stdlib.h>

#include "base/memory.h"

#define FIRST_BITS 8
#define MOST_BITS 31

static size_t capacity(const struct table *table)
{
    return table->slots != NULL ? (size_t)1 << table->bits : 0;
}

static int grow(struct table *table, struct pt_error *err)
{
    struct table grown = {NULL, table->slots != NULL ? table->bits + 1 : FIRST_BITS, table->count};

    if (grown.bits > MOST_BITS)
        return pt_fail(err, "a hash table is full, at %zu keys", table->count);

    grown.slots = memory_allocate((size_t)1 << grown.bits, sizeof *grown.slots, err);
    if (grown.slots == NULL)
        return -1;

    for (size_t i = 0; i < capacity(table); i++)
        if (table->slots[i].successor != 0)
            *table_probe(&grown, table->slots[i].key) = table->slots[i];

    free(table->slots);
    *table = grown;
    return 0;
}

int32_t table_intern(struct table *table, uint64_t key, struct pt_error *err)
{
    if (table->count >= capacity(table) / 2 && grow(table, err) < 0)
        return -1;

    struct table_slot *slot = table_probe(table, key);

    if (slot->successor == 0)
        *slot = (struct table_slot){key, (int32_t)++table->count};
    return slot->successor - 1;
}

int table_set(struct table *table, uint64_t key, int32_t value, struct pt_error *err)
{
    if (table_intern(table, key, err) < 0)
        return -1;

    table_probe(table, key)->successor = value + 1;
    return 0;
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
