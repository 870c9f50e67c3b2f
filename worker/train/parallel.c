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
    {FIELD(tensor), .type = OPTION_INTEGER, .preset = "1", .min = 1, .max = MOST_RANKS,
     .help = "How many neighbouring ranks divide each layer of a GPT decoder: its heads, which "
             "this must divide, its feed-forward layers and its vocabulary."},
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
    if (config->tensor > 1 && type != NULL && type->check_team == NULL)
        return pt_reject(err,
                         "parallel.tensor: the model '%s' cannot divide its layers among ranks; "
                         "leave it out",
                         type->variant.name);
    return 0;
}

int parallel_config_check_team(const struct parallel_config *config, struct option_choice model,
                               struct pt_error *err)
{
    const struct model_type *type = model_type_of(model);

    return config->tensor > 1 ? type->check_team(model.options, config->tensor, err) : 0;
}

/* No model splits both. */
static int count_members(const struct parallel_config *config)
{
    return (int)larger(larger(config->sequence, config->tensor), 1);
}

int64_t parallel_rank_multiple(const struct parallel_config *config)
{
    return common_multiple(larger(config->shard_group, 1), count_members(config));
}

static int count_shards(const struct parallel_config *config, int ranks)
{
    if (config->zero == 0)
        return 1;
    return config->shard_group > 0 ? (int)config->shard_group : ranks;
}

/* Divides the ranks into runs of `holders`, and those into `parts` groups, dealt like cards. */
static int open_holders(struct holders *groups, struct communicator *all, int parts, int holders,
                        struct pt_error *err)
{
    groups->shards = comm_split(all, holders / parts, parts, err);
    if (groups->shards == NULL)
        return -1;

    groups->copies = comm_split(all, all->size / holders, holders, err);
    return groups->copies != NULL ? 0 : -1;
}

static int open_teams(struct parallel *parallel, int members, int lockstep, struct pt_error *err)
{
    struct model_ranks *ranks = &parallel->ranks;

    ranks->lockstep = comm_split(ranks->all, lockstep, 1, err);
    if (ranks->lockstep == NULL)
        return -1;

    ranks->team = comm_split(ranks->all, members, 1, err);
    if (ranks->team == NULL)
        return -1;

    parallel->across = comm_split(ranks->all, ranks->all->size / members, members, err);
    return parallel->across != NULL ? 0 : -1;
}

int parallel_open(struct parallel *parallel, const struct parallel_config *config,
                  struct communicator *all, struct pt_error *err)
{
    int shards = count_shards(config, all->size);
    int members = count_members(config);
    int parts = (int)larger(config->tensor, 1);

    if (all->size % parallel_rank_multiple(config) != 0)
        return pt_reject(err,
                         "parallel: needs a multiple of %" PRId64 " ranks, and has %d; change "
                         "--ranks, or the groups' sizes",
                         parallel_rank_multiple(config), all->size);

    parallel->ranks.all = all;
    if (open_holders(&parallel->whole, all, 1, shards, err) < 0 ||
        open_holders(&parallel->divided, all, parts, (int)common_multiple(shards, parts), err) < 0)
        return -1;
    return open_teams(parallel, members, (int)common_multiple(shards, members), err);
}
