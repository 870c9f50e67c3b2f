/* worker/command/program.h - one rank's run of a user's program, from its start to its verdict.
 *
 *                        exit 0    exit 75    any other end
 *     undisturbed        done      left       a fault
 *     asked to leave     left      left       left
 *
 * A program that saves on the signal and exits 0 looks just like one that has finished. To run a
 * finished one again costs little, while half an output in the cache would stay wrong. And a fault
 * at that time would get the other ranks killed in the middle of their saves. */
#pragma once

#include "pipeline/stage.h"
#include "worker/command/config.h"

/* The choices of the option leave_signal. */
extern const char *const program_leave_signals[];

/* Returns an enum stage_outcome, or -1. */
int program_execute(const struct stage_job *job, const struct command_config *config,
                    struct pt_error *err);
