/* base/module.h - the parts of ptflow that are loaded on demand, for the libraries that they need.
 *
 * A module is the shipped one (base/shipped.h), unless a variable names another. It exports one
 * struct, whose first member is an int with its version. */
#pragma once

#include <limits.h>

#include "base/error.h"

struct module_kind {
    const char *title; /* as in "the CUDA module" */
    const char *file;
    const char *variable;
    const char *symbol;
    int version;
    const char *remedy_if_absent;
    const char *remedy_if_unloadable;
};

/* What the variable names; NULL when the module is the shipped one. */
const char *module_chosen(const struct module_kind *kind);

/* Sets the path at which the module is looked for, even when it then fails for not being there. */
int module_find(const struct module_kind *kind, char path[PATH_MAX], struct pt_error *err);

/* Returns the struct, which lasts as long as the process. */
const void *module_load(const struct module_kind *kind, struct pt_error *err);
