/* shard/alignment.h - whether sample i of one stage's output belongs with sample i of another's. */
#pragma once

#include "base/error.h"

/* Refuses two folders in which a split of the same name has different lengths, and names the
 * files that they were made from; or whose rows were dealt into splits in different ways. The
 * remedy depends on the stages, so the caller adds it. */
int shard_folders_check_aligned(const char *first, const char *second, struct pt_error *err);
