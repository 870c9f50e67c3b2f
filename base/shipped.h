/* base/shipped.h - where the files that come with ptflow lie.
 *
 * In a build they are beside the executable. In an install, whose executable is PREFIX/bin/ptflow,
 * they are below PREFIX. No path is compiled in, so an install can be moved as a whole. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* Folders below the prefix, as cmake/Install.cmake fills them. */
#define SHIPPED_MODULES "lib/ptflow"
#define SHIPPED_DATA "share/ptflow"

/* Sets the path at which the file or folder belongs, whether or not it is there. */
int shipped_path(char path[PATH_MAX], const char *folder, const char *name, struct pt_error *err);
