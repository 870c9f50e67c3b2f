/* base/memory.h - heap allocation that reports failure like any other error. Release with free. */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define PAGE_BYTES (1 << 12)
#define HUGE_PAGE_BYTES (1 << 21)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed room for count items. A count of 0 is not a failure. */
void *memory_allocate(size_t count, size_t item_size, struct pt_error *err);

/* For bulk data: not zeroed, aligned to a page, and in huge pages where those fit and exist. NULL
 * when there is no room, for the caller to explain. */
void *memory_allocate_pages(size_t size);

/* Likewise but zeroed, for a table that is read at random. */
void *memory_allocate_table(size_t size, struct pt_error *err);

char *memory_copy_string(const char *text, struct pt_error *err);
