/* tests/support/program.h - run a program as a user would, and keep what it printed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "tests/support/places.h"

#define PTFLOW_PROGRAM (PTFLOW_BINARY_DIR "/ptflow")

struct program {
    pid_t pid;
    int status; /* the exit status, or 128 plus the signal */
    char *out;  /* standard output */
    char *log;  /* standard error */

    /* Files in memory, not pipes, so the program never waits for a reader. */
    int out_descriptor;
    int log_descriptor;
};

/* arguments ends with NULL; its first is a path, or a name on $PATH. There is no shell. */
struct program program_start(const char *const *arguments);
/* Likewise, with descriptors in place of /dev/null and of `out`; -1 for either as it is. */
struct program program_start_between(const char *const *arguments, int input, int output);
void program_kill(const struct program *program, int signal_number);
/* Leaves it to be waited for. */
bool program_has_ended(const struct program *program);

/* Sets status, out and log. */
void program_wait(struct program *program);
struct program program_run(const char *const *arguments);
/* Kills a program that was not waited for. */
void program_free(struct program *program);

#define ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define assert_exit(program, expected)                                                             \
    ck_assert_msg((program).status == (expected), "exit status %d, not %d:\n%.1500s",              \
                  (program).status, expected, (program).log)

/* Waits if need be, asserts the exit status and that each part is in `out` or `log`, and frees the
 * program. parts ends with NULL, and may be NULL. */
void assert_ends(struct program program, int status, const char *const *parts);
void assert_ends_saying(struct program program, int status, const char *part);
