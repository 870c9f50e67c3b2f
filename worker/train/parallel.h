/* worker/train/parallel.h - the `parallel` option, and the groups of ranks that it makes.
 *
 * Shard groups and sequence groups are both made of neighbours, which share the fastest links. They
 * have nothing else to do with each other: every rank's gradient is just a term of one sum. */
#pragma once

#include "worker/models/model.h"

/* A zeroed one is plain data parallelism. */
struct parallel_config {
    int64_t zero;
    int64_t shard_group; /* 0 for all ranks */
    int64_t sequence;
};

extern const struct option parallel_options[];

/* type is NULL while the model is not known. */
int parallel_config_check(const struct parallel_config *config, const struct model_type *type,
                          struct pt_error *err);
int64_t parallel_rank_multiple(const struct parallel_config *config);

/* This rank's groups, which the group of all ranks owns. */
struct parallel {
    struct communicator *shards;   /* they divide one copy of the model and its optimizer */
    struct communicator *copies;   /* they hold the same slices, one in each shard group */
    struct communicator *sequence; /* they divide the same samples */
};

/* All ranks call it. */
int parallel_open(struct parallel *parallel, const struct parallel_config *config,
                  struct communicator *all, struct pt_error *err);
