#include "pipeline/stages/text/unicode.h"

#include <stdlib.h>

static int compare_with_range(const void *key, const void *item)
{
    int32_t code = *(const int32_t *)key;
    const struct code_range *range = item;

    return (code > range->last) - (code < range->first);
}

const struct code_range *code_range_find(const struct code_range *ranges, size_t count,
                                         int32_t code)
{
    return bsearch(&code, ranges, count, sizeof *ranges, compare_with_range);
}
