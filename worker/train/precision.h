/* worker/train/precision.h - the `precision` option: what a rank keeps its activations in. */
#pragma once

#include "worker/compute.h"

struct precision {
    const char *name; /* never "auto" */
    enum format format;
    bool uses_tf32;
};

/* The option's choices. */
extern const char *const precision_names[];

/* What one of them means on the job's device, which it sets up for that. A format that the device
 * lacks is bad input. */
const struct precision *precision_choose(const char *name, const struct stage_job *job,
                                         struct device *device, struct pt_error *err);
