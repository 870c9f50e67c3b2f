/* pipeline/stages/corpus/label_names.h - labels that are strings, numbered from 0.
 *
 * A zeroed set is empty and ready. */
#pragma once

#include "base/buffer.h"
#include "pipeline/stages/text/map.h"

struct label_names {
    int32_t count;
    struct buffer text;   /* a name and a NUL for each id */
    struct buffer starts; /* size_t for each id */
    struct map ids;       /* by the name's hash, or the next number that is free */
    char *composed;       /* the last that label_names_compose made */
};

/* The name in Unicode's composed form, since an accent looks the same in either; or NULL. Names are
 * added and found in this form. Valid until the next call. */
const char *label_names_compose(struct label_names *names, const char *name, struct pt_error *err);

/* Returns the name's id, which for a new one is the next; or -1. */
int32_t label_names_add(struct label_names *names, const char *name, struct pt_error *err);
/* The name's id, or MAP_ABSENT. */
int32_t label_names_find(const struct label_names *names, const char *name);
const char *label_names_get(const struct label_names *names, int32_t id);

/* Renumbers them, so that the order of the rows has no say: by value if all are whole numbers, so
 * that the labels 0 to L - 1 keep theirs, and otherwise by bytes. */
int label_names_sort(struct label_names *names, struct pt_error *err);
/* Adds the name on each line. A repeated one, an empty line between two, or none is refused. */
int label_names_load(struct label_names *names, const char *path, struct pt_error *err);

void label_names_free(struct label_names *names);
