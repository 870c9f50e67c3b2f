/* worker/engine/heap.h - device memory that is reserved once and used over and over.
 *
 * The heap grows while it learns what a step needs, and then never asks the device again. Memory
 * may be given back while kernels that use it are still queued, since whatever uses it next is
 * queued behind them. */
#pragma once

#include "base/buffer.h"
#include "worker/engine/kernels.h"

/* Start from {.device = device}. */
struct heap {
    struct device *device;
    struct buffer segments; /* struct segment, in the order of blocks and then of addresses */
    size_t capacity_bytes;
    size_t taken_bytes;
    size_t peak_bytes; /* the most that was ever taken at once */
};

/* The lowest room that fits, so that what was just given back, and is still cached, comes first. */
void *heap_take(struct heap *heap, size_t bytes, struct pt_error *err);
/* Accepts NULL. */
void heap_give(struct heap *heap, void *memory);
/* Gives back everything. */
int heap_reset(struct heap *heap, struct pt_error *err);
void heap_free(struct heap *heap);
