#include "base/memory.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void *memory_allocate(size_t count, size_t item_size, struct pt_error *err)
{
    size_t size;
    void *memory = NULL;

    if (!__builtin_mul_overflow(count, item_size, &size))
        memory = calloc(size > 0 ? size : 1, 1);

    if (memory == NULL)
        pt_fail(err, "out of memory: cannot allocate %.1f MiB",
                (double)count * (double)item_size / (1 << 20));
    return memory;
}

void *memory_allocate_pages(size_t size)
{
    bool is_huge = size >= HUGE_PAGE_BYTES;
    void *memory = NULL;

    if (posix_memalign(&memory, is_huge ? HUGE_PAGE_BYTES : PAGE_BYTES, size > 0 ? size : 1) != 0)
        return NULL;

    /* Only advice. A huge page takes one fault in place of 512, and spares the TLB. */
    if (is_huge)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

void *memory_allocate_table(size_t size, struct pt_error *err)
{
    void *memory = memory_allocate_pages(size);

    if (memory == NULL) {
        pt_fail(err, "out of memory: cannot allocate %.1f MiB", (double)size / (1 << 20));
        return NULL;
    }
    return memset(memory, 0, size);
}

char *memory_copy_string(const char *text, struct pt_error *err)
{
    size_t size = strlen(text) + 1;
    char *copy = memory_allocate(size, 1, err);

    if (copy != NULL)
        memcpy(copy, text, size);
    return copy;
}
