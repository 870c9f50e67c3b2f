/* worker/train/cadence.h - when to save a checkpoint, and which ones are worth keeping. */
#pragma once

#include "base/options.h"

/* A zero means never. */
struct checkpoint_config {
    int64_t every_steps;
    int64_t every_epochs;
    double every_minutes;
    int64_t keep;
    int64_t keep_every_epochs;
};

extern const struct option checkpoint_options[];

struct cadence {
    const struct checkpoint_config *config;
    int64_t epoch_steps;
    double saved_s; /* when the last save started, or training did */
};

/* The same on every rank. */
bool cadence_is_due(const struct cadence *cadence, int64_t step);
bool cadence_is_milestone(const struct cadence *cadence, int64_t step);

/* Ranks' clocks differ, so they have to agree on this before they act on it. */
bool cadence_is_overdue(const struct cadence *cadence, double now_s);
