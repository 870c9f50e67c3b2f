/* base/shipped.h - where the files that come with ptflow lie.
 *
 * In a build they are beside the executable. In an install, whose executable is PREFIX/bin/ptflow,
 * they are below PREFIX. No path is compiled in, so an install can be moved as a whole. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* Sets the path at which a module belongs, whether or not it is there. */
int shipped_module(char path[PATH_MAX], const char *name, struct pt_error *err);

/* Finds any other file or folder. The path has no links, so a build's leads into the checkout. */
int shipped_find(char path[PATH_MAX], const char *name, struct pt_error *err);
