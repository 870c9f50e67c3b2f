#include "pipeline/stage.h"

#include <string.h>

#include "base/encoding.h"

#define FIELD(f) OPTION_FIELD(struct stage_settings, f), .omit_from_cache_key = true
const struct option stage_settings_options[] = {
    {FIELD(ranks), .type = OPTION_RANGE, .min = 1, .max = 65536,
     .help = "How many processes share the work. Without it, a stage that can use GPUs takes "
             "them all, and any other has one rank."},
    {FIELD(threads), .type = OPTION_INTEGER, .min = 1, .max = 4096,
     .help = "Threads for each rank. Without it, the ranks share the cores evenly."},
    {FIELD(max_restarts), .type = OPTION_INTEGER, .preset = "3", .min = 0, .max = 1000000,
     .help = "How often the stage starts again after a fault, with no progress in between, "
             "before the run fails."},
    {FIELD(hang_timeout_s), .type = OPTION_REAL, .preset = "300", .min = 0, .max = 1000000,
     .help = "Seconds without progress after which an attempt counts as hung; 0 for never."},
    {FIELD(grace_s), .type = OPTION_REAL, .preset = "30", .min = 0, .max = 1000000,
     .help = "Seconds that ranks get to save and leave on request, before they are killed."},
    {FIELD(resources), .type = OPTION_OBJECT, .fields = resources_options,
     .help = "What to ask Slurm for. A site file gives defaults for it."},
    {0},
};

struct option stage_option(const struct option_variant *const *types)
{
    struct option option = {
        .type = OPTION_VARIANT,
        .required = true,
        .variants = types,
        .fields = stage_settings_options,
    };

    return option;
}

const char *stage_named_by(const struct option_leaf *leaf)
{
    if (leaf->option->type != OPTION_INPUT || !input_is_stage(leaf->value->valuestring))
        return NULL;
    return leaf->value->valuestring + 1;
}

int stage_check_path(const char *path, struct pt_error *err)
{
    if (encoding_valid_prefix(path, strlen(path)) < strlen(path))
        return pt_reject(err, "the path %s is not UTF-8; rename the folder or file", path);
    return 0;
}
