/* pipeline/stages/corpus/label_doubts.h - warn of names in a table that are probably not meant.
 *
 * Each of them could be a true label, so none is changed or refused. */
#pragma once

#include "base/reporter.h"
#include "pipeline/stages/corpus/label_names.h"
#include "pipeline/stages/table/table.h"

/* Of a name such as NA, which programs write for a missing value. */
void label_doubt_placeholder(const char *name, const struct cell *cell, struct reporter *reporter);
/* Of rows that have a 0 or 1 for every label. most_items is the length of the longest list. */
void label_doubt_flags(const struct label_names *names, size_t most_items, const char *path,
                       struct reporter *reporter);
/* Of names that differ only in letter case, width, invisible characters or a final full stop. */
int label_doubt_twins(const struct label_names *names, const char *path, struct reporter *reporter,
                      struct pt_error *err);
