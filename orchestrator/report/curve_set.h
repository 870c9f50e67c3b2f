/* orchestrator/report/curve_set.h - the curves in a file that has a line of JSON for each step.
 *
 * The file may be growing, torn or gone. Each member that holds a number or null is a curve. */
#pragma once

#include "base/error.h"
#include "orchestrator/report/curve.h"

#define CURVE_SET_CAPACITY 64

/* Start from a zeroed one. */
struct curve_set {
    struct curve *curves[CURVE_SET_CAPACITY]; /* in the order of their first lines */
    int count;
    bool is_overfull; /* the file has more */
    int64_t damaged_lines;
    int64_t stepless_lines; /* sound, but their step is missing or no whole number */
};

/* What was read before a failure stays. */
int curve_set_read(struct curve_set *set, const char *path, struct pt_error *err);
void curve_set_free(struct curve_set *set);

/* NULL when there is none of that name. */
const struct curve *curve_set_find(const struct curve_set *set, const char *name);
