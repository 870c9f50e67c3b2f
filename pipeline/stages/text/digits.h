/* pipeline/stages/text/digits.h - when a number in a user's file can be taken for a whole one. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* A double holds every whole number up to this. */
#define DIGITS_EXACT_LIMIT 0x1p53

/* "12.000" is twelve to some people, and twelve thousand to others. */
static inline bool digits_may_group_thousands(const char *text, size_t size)
{
    size_t group = strlen(".000");

    return size > group && text[size - group] == '.';
}
