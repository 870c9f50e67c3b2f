/* orchestrator/report/readings.h - the numbers in a line of JSON, without building a tree.
 *
 * It is many times quicker than base/json.h, which matters at a million lines, and more lenient: a
 * user's program that diverges writes NaN or inf, and those are the lines that matter most. */
#pragma once

#include <stdbool.h>

#define READING_NAME_BYTES 96
#define READINGS_CAPACITY 128

struct reading {
    char name[READING_NAME_BYTES]; /* cut, if it is longer */
    double value;                  /* NaN for null */
};

struct readings {
    double step; /* the member of that name, which is not in the list; NaN without one */
    struct reading list[READINGS_CAPACITY]; /* the first so many */
    int count;
};

/* Takes the object's own members that are numbers or null, and passes over the others. False for a
 * line that is not one whole object. */
bool readings_parse(struct readings *readings, const char *line);
