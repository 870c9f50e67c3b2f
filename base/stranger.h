/* base/stranger.h - files that others have put into ptflow's folders, and must not go with them. */
#pragma once

#include <stdbool.h>

/* Ends the name of a folder that was due to go, but holds such a file. */
#define STRANGER_KEPT_SUFFIX ".kept"

/* Whether the name is of what a file browser, NFS or Python leaves by itself. Nobody misses that.
 */
bool stranger_is_litter(const char *name);
