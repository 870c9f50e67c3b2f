/* orchestrator/launchers/slurm_output.h - what srun prints, and what can be learnt from it.
 *
 * The ranks' reports go on to our standard output, and srun's own remarks to the launcher's log.
 * Only those remarks tell which rank died first. */
#pragma once

#include "base/report.h"
#include "orchestrator/launchers/slurm_client.h"
#include "orchestrator/line_cutter.h"

struct slurm_stream {
    int ends[2];
    struct line_cutter lines;
};

struct slurm_output {
    int attempt;
    struct slurm_stream reports;
    struct slurm_stream remarks;

    int ranks; /* zero until one has started */
    int started;
    int done;
    int left;

    bool has_news;   /* srun has said something, which the owner may take back */
    bool step_waits; /* for what other steps hold */
    struct slurm_complaints complaints;
    char unstartable[400]; /* why a node could not run the program */
    struct report death;   /* of the first rank to end badly; its host is empty while none has */
    bool death_is_told;
};

int slurm_output_open(struct slurm_output *output, int attempt, struct pt_error *err);

bool slurm_output_all_are_done(const struct slurm_output *output);

/* Neither waits. */
void slurm_output_read_reports(struct slurm_output *output);
void slurm_output_read_remarks(struct slurm_output *output);
/* Once srun has ended. */
void slurm_output_drain(struct slurm_output *output);

/* Sends a report of the launcher's own. */
void slurm_output_tell(const struct slurm_output *output, struct report report);
