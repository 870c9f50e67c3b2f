/* orchestrator/cli/find_run.h - from a command's RUN to a folder. */
#pragma once

#include <limits.h>

#include "base/buffer.h"

/* name is a run's folder or a name under runs/. NULL stands for the run there whose log was
 * written last. */
int find_run(char run[PATH_MAX], const char *name, struct pt_error *err);

/* Appends the names of the runs under runs/, each with its NUL. */
int find_run_list(struct buffer *names, struct pt_error *err);
