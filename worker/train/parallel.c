#include "worker/train/parallel.h"

#include <inttypes.h>

#define MOST_RANKS 65536

#define FIELD(f) OPTION_FIELD(struct parallel_config, f)
const struct option parallel_options[] = {
    {FIELD(zero), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 3,
     .help = "ZeRO's stage. At 0 every rank has a copy of everything. At 1 ranks divide the "
             "optimizer's state, at 2 also the gradients, and at 3 also the weights."},
    {FIELD(shard_group), .type = OPTION_INTEGER, .min = 1, .max = MOST_RANKS,
     .help = "How many neighbouring ranks divide one copy, such as those of a machine; all ranks "
             "when absent."},
    {FIELD(sequence), .type = OPTION_INTEGER, .preset = "1", .min = 1, .max = MOST_RANKS,
     .help = "How many neighbouring ranks divide each sample, and so its activations. Not every "
             "model can."},
    {0},
};

int parallel_config_check(const struct parallel_config *config, const struct model_type *type,
                          struct pt_error *err)
{
    if (config->shard_group > 1 && config->zero == 0)
        return pt_reject(err, "parallel.shard_group: has nothing to divide while parallel.zero is "
                              "0; set that to 1, 2 or 3, or leave this out");
    if (config->sequence > 1 && type != NULL && !type->splits_sequences)
        return pt_reject(err,
                         "parallel.sequence: the model '%s' cannot divide a sample among ranks; "
                         "leave it out",
                         type->variant.name);
    return 0;
}

int64_t parallel_rank_multiple(const struct parallel_config *config)
{
    int64_t shards = larger(config->shard_group, 1);
    int64_t multiple = shards;

    while (multiple % larger(config->sequence, 1) != 0)
        multiple += shards;
    return multiple;
}

static int count_shards(const struct parallel_config *config, int ranks)
{
    if (config->zero == 0)
        return 1;
    return config->shard_group > 0 ? (int)config->shard_group : ranks;
}

int parallel_open(struct parallel *parallel, const struct parallel_config *config,
                  struct communicator *all, struct pt_error *err)
{
    int shards = count_shards(config, all->size);

    if (all->size % parallel_rank_multiple(config) != 0)
        return pt_reject(err,
                         "parallel: needs a multiple of %" PRId64 " ranks, and has %d; change "
                         "--ranks, or the groups' sizes",
                         parallel_rank_multiple(config), all->size);

    parallel->shards = comm_split(all, shards, 1, err);
    if (parallel->shards == NULL)
        return -1;

    parallel->copies = comm_split(all, all->size / shards, shards, err);
    if (parallel->copies == NULL)
        return -1;

    parallel->sequence = comm_split(all, (int)larger(config->sequence, 1), 1, err);
    return parallel->sequence != NULL ? 0 : -1;
}
