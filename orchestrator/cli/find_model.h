/* orchestrator/cli/find_model.h - from a command's RUN to the folder of a trained model. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* name is a run, as for find_run, or a train stage's folder, or a model's. */
int find_model(char folder[PATH_MAX], const char *name, struct pt_error *err);
