/* tests/end_to_end/command_runs.h - write recipes with command stages, and check what they left.
 *
 * Folders name runs as in tests/end_to_end/runs.h. The checks hold under any launcher. */
#pragma once

#include "base/error.h"
#include "tests/end_to_end/runs.h"

#define MPI_RECIPE (PTFLOW_SOURCE_DIR "/recipes/command/mpi.json")
#define COMMAND_RECIPE "r.json"
#define COMMAND_RUN "a"

/* Writes COMMAND_RECIPE from its stages, which have single quotes where JSON has double ones. */
void write_stages(const char *format, ...) PT_PRINTF(1, 2);
/* Its one stage, "s", runs the script with sh. options are further members, or "". */
void write_script_stage(const char *script, const char *options);

/* These submit it as COMMAND_RUN. arguments may be NULL. */
struct program start_commands(const char *const *arguments);
struct program submit_commands(const char *const *arguments);
/* Fails if the submit ends first. */
void await_file(const char *path, const struct program *submit);

/* Of a run of MPI_RECIPE, whose stage "sum" had this many ranks. */
void assert_mpi_sum(const char *folder, int ranks);

/* A name for a folder or a file that a shell, printf and Slurm's patterns would all mangle. */
#define AWKWARD "it's \"a\" $HOME %j %s; `b` *"
#define ECHO_RECIPE ("from " AWKWARD "/echo.json")
#define ECHO_RUN ("to " AWKWARD)

/* Its stage "echo" has two ranks, and awkward words in its arguments, variables and paths. */
void write_echo_recipe(void);
/* Asserts that all of those reached both ranks of ECHO_RUN unchanged. */
void assert_echoed(void);
