#include "worker/train/cadence.h"

#define FIELD(f) OPTION_FIELD(struct checkpoint_config, f)
const struct option checkpoint_options[] = {
    {FIELD(every_steps), .type = OPTION_INTEGER, .min = 1, .max = 1e12,
     .help = "Saves after every so many steps."},
    {FIELD(every_epochs), .type = OPTION_INTEGER, .min = 1, .max = 1e6,
     .help = "Saves after every so many epochs."},
    {FIELD(every_minutes), .type = OPTION_REAL, .preset = "10", .min = 0, .max = 1e6,
     .help = "Saves when the last save is this old; 0 for never."},
    {FIELD(keep), .type = OPTION_INTEGER, .preset = "2", .min = 1, .max = 1e9,
     .help = "How many of the newest checkpoints stay."},
    {FIELD(keep_every_epochs), .type = OPTION_INTEGER, .min = 1, .max = 1e6,
     .help = "Saves after every so many epochs, and keeps those checkpoints for good."},
    {0},
};

static bool falls_on(int64_t step, int64_t period)
{
    return period > 0 && step % period == 0;
}

static bool ends_epochs(const struct cadence *cadence, int64_t step, int64_t epochs)
{
    return falls_on(step, cadence->epoch_steps) && falls_on(step / cadence->epoch_steps, epochs);
}

bool cadence_is_milestone(const struct cadence *cadence, int64_t step)
{
    return ends_epochs(cadence, step, cadence->config->keep_every_epochs);
}

bool cadence_is_due(const struct cadence *cadence, int64_t step)
{
    return falls_on(step, cadence->config->every_steps) ||
           ends_epochs(cadence, step, cadence->config->every_epochs) ||
           cadence_is_milestone(cadence, step);
}

bool cadence_is_overdue(const struct cadence *cadence, double now_s)
{
    double period_s = 60 * cadence->config->every_minutes;

    return period_s > 0 && now_s - cadence->saved_s >= period_s;
}
