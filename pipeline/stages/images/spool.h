/* pipeline/stages/images/spool.h - unpack some members of archives, to read them in any order.
 *
 * They go end to end into one file that has no name, and so vanishes with the process. */
#pragma once

#include "pipeline/stages/images/folders.h"

/* Unpacks the wanted pictures that do not lie in their archive as they are, and sets their
 * spool_offset. Returns an enum stage_outcome, or -1. The caller closes *descriptor, which is left
 * alone if nothing had to be unpacked. */
int spool_pictures(const struct collection_request *request, struct picture *pictures,
                   const bool *wanted, int64_t count, int *descriptor, struct pt_error *err);
