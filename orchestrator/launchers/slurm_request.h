/* orchestrator/launchers/slurm_request.h - the command lines that start an attempt's ranks.
 *
 * As a rule, one srun gets a job and runs the ranks in it. But srun settles its number of tasks
 * before it knows its nodes, so that a range of nodes works only with one rank on each. For more,
 * or for a layout that cannot use every count, a holder (salloc) gets the job, and the ranks are a
 * step that fits what was granted, as they are in the user's own allocation.
 *
 * Each function appends words (orchestrator/command_line.h). None does any I/O. */
#pragma once

#include "orchestrator/launcher.h"
#include "orchestrator/launchers/slurm_queue.h"

bool slurm_request_needs_holder(const struct job *job);

void slurm_request_job(const struct launch *launch, struct buffer *words);
/* Only has Slurm check what the job, or its holder, would ask for. */
void slurm_request_trial(const struct launch *launch, struct buffer *words);
/* Its job lasts until its standard input is closed. */
void slurm_request_holder(const struct job *job, struct buffer *words);
/* Fails if the place has too few nodes. */
int slurm_request_step(const struct launch *launch, const struct slurm_place *place,
                       struct buffer *words, struct pt_error *err);
/* The length of that start of the place's list which the step runs on. */
size_t slurm_request_step_nodes(const struct job *job, const struct slurm_place *place);
/* How many more ranks the step would have there, if its layout could use any count. */
int slurm_request_spare_ranks(const struct job *job, const struct slurm_place *place);

/* How many ranks the job would have, given up to so many nodes. */
int slurm_request_ranks_on(const struct job *job, int nodes);
/* Appends the list of the hosts that the job, or one of its flags, rules out. */
void slurm_request_excluded(const struct job *job, struct buffer *hosts);
