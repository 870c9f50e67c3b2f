/* orchestrator/launchers/slurm_client.h - run Slurm's programs. No shell is involved. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/buffer.h"

#define SLURM_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* How a caller waits for Slurm. Without attend it sleeps, and without insists it asks only once.
 * NULL has neither. */
struct slurm_client {
    void (*attend)(void *context); /* returns within a moment */
    /* Whether to go on despite a passing trouble. Called throughout the wait. */
    bool (*insists)(void *context, const char *trouble);
    void *context;
};

/* Looks on $PATH. */
int slurm_find_program(char path[PATH_MAX], const char *name, struct pt_error *err);

/* Starts a program with these as its standard streams, or /dev/null for -1. It gets SIGTERM if the
 * calling thread dies, and none of the variables that would change what its flags mean. */
pid_t slurm_start(const char *const *arguments, const int streams[3], struct pt_error *err);

/* Runs a program, within a time-out, and appends its output. An error is in Slurm's words. */
int slurm_ask(const struct slurm_client *client, const char *const *arguments,
              struct buffer *answer, struct pt_error *err);

/* Whether Slurm's words say that it is busy or out of reach, and nothing against the request. */
bool slurm_trouble_will_pass(const char *words);
/* When to ask again about what has not changed since then. The pauses grow. */
double slurm_next_try_s(double since_s);

/* What a program has objected to, with semicolons between. Start from a zeroed one. */
struct slurm_complaints {
    char text[600];
};

/* Takes a line of its standard error. Passes over small talk, and what it has said before. */
void slurm_note_complaint(struct slurm_complaints *complaints, const char *line);
/* What follows "srun: error: " and its like. */
const char *slurm_skip_prefixes(const char *line);

/* Cuts the next line that is not empty off *rest. NULL at the end, and if *rest is NULL. */
char *slurm_next_line(char **rest);
/* The number that text starts with, or 0, held within 0 and INT_MAX. */
int slurm_leading_count(const char *text);
