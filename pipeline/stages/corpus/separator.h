/* pipeline/stages/corpus/separator.h - work out what stands between the labels in a column. */
#pragma once

#include "base/reporter.h"
#include "pipeline/stages/table/table.h"

#define SEPARATOR_CANDIDATES 3

/* Starts as {0}. Each is the first line that has the character, or 0. */
struct separator_clues {
    int64_t candidates[SEPARATOR_CANDIDATES];
    int64_t blank;
};

void separator_clues_add(struct separator_clues *clues, const struct cell *cell);
/* Sets the separator as cell_list takes it, and says what it chose. Refuses clues that disagree. */
int separator_choose(const struct separator_clues *clues, const char *path,
                     struct reporter *reporter, const char **separator, struct pt_error *err);
