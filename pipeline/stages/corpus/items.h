/* pipeline/stages/corpus/items.h - the items of a line in a label or filter file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pipeline/stages/text/lines.h"

struct item {
    const char *text;
    size_t size;
};

/* For "%.*s": enough of the item to recognise it by. */
#define ITEM_SHOWN(item) (int)((item).size < 60 ? (item).size : 60), (item).text

/* Takes the first item of *text, and moves past it. False at the end of the line or at a '#'. */
bool item_next(const char **text, struct item *item);

/* Reads a whole number, also as NumPy writes one: "1.2e+01". One beyond 2^53 comes out as that. */
bool item_to_integer(struct item item, int64_t *value);
/* False unless the item is a decimal number. */
bool item_to_truth(struct item item, bool *is_nonzero);

bool line_is_comment(const struct line *line);
bool line_has_items(const struct line *line);
/* False unless the line holds exactly two whole numbers. */
bool line_to_two_integers(const struct line *line, struct item items[2], int64_t values[2]);
