/* tests/orchestrator/fake_run.h - use fake/fake_ptflow.c as a user would use ptflow. */
#pragma once

#include "base/error.h"
#include "tests/support/program.h"

extern const char fake_ptflow[];

#define PTFLOW(...) ARGUMENTS(fake_ptflow, __VA_ARGS__)

/* Writes r.json, whose run is runs/r, from its stages. They have single quotes where JSON has
 * double ones. */
void write_recipe(const char *format, ...) PT_PRINTF(1, 2);

/* Runs the command, and asserts its exit status and that it said part. */
void expect(const char *const *arguments, int status, const char *part);

/* These wait for as long as the test may take. */
void await_status(const char *run, const char *part);
void await_death(pid_t pid);

/* From `status r --json`, once that rank of stage "a" is listed. */
pid_t rank_pid(int rank);
