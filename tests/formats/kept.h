/* tests/formats/kept.h - work on a copy of what a released ptflow left (kept/README.md). */
#pragma once

#include "base/json.h"
#include "tests/support/program.h"
#include "tests/support/test.h"

extern struct pt_error err;

/* The fixture: copies it all into the test's folder. */
void kept_copy(void);

#define PTFLOW(...) ARGUMENTS(PTFLOW_PROGRAM, __VA_ARGS__)
/* The run comes first among the rest. */
#define SUBMIT(recipe, ...) PTFLOW("submit", recipe, "--device", "cpu", "--run", __VA_ARGS__)

/* Asserts that the command succeeds, with this on its standard output. */
void assert_prints(const char *const *command, const char *part);
/* Likewise for a command that prints JSON, which the caller deletes. */
cJSON *json_printed_by(const char *const *command);

/* Asserts whether the latest submit reused a stage's output. */
void assert_cached(const char *run, const char *stage, bool is_cached);

/* Asserts that all of the first is in the second, with numbers equal within rounding. Members may
 * be added, and times may differ. Deletes both. */
void assert_still_holds(cJSON *kept, cJSON *now);
/* Likewise for two files of JSON, or of JSON lines if that is their ending. */
void assert_file_still_holds(const char *kept, const char *now);
