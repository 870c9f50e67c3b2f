/* worker/train/traffic.h - move buckets between ranks while a pass runs: weights in, gradients out.
 *
 * A bucket's weights are gathered from its shard group when an operation is about to read them and
 * they are not there, or have changed since. Its gradients are summed to their owners once the
 * backward pass has finished all of them. Where a store is not whole, either needs a room, which is
 * borrowed just before and put back just after. That is all there is to ZeRO's stages.
 *
 * Everything moves on QUEUE_REDUCE, and each read also sends for the bucket that is needed next. A
 * room is always first touched on that queue, so it can be put back while work on it is queued.
 *
 * The ranks of a shard group have to read the same parameters in the same order. Without ZeRO they
 * need not: the layout alone then fixes the order of the collectives. */
#pragma once

#include "worker/train/parallel.h"

struct traffic {
    struct lender lender;              /* for every graph that reads the parameters */
    struct gradient_listener listener; /* for every backward pass */
    struct heap rooms;

    /* The rest is its own. */
    const struct parameters *parameters;
    struct parallel groups;
    struct passage *passages; /* one for each bucket */
    bool is_going_back;
    bool is_last_pass;
    bool is_fetching; /* something has been sent for, and kernels do not wait for it yet */
    bool is_busy;     /* likewise, for anything on the queue */
    bool failed;
    struct pt_error failure;
};

/* parameters is placed. traffic must not move. */
int traffic_open(struct traffic *traffic, const struct parameters *parameters,
                 const struct parallel *groups, struct pt_error *err);
/* Accepts a zeroed one. */
void traffic_close(struct traffic *traffic);

/* These two go round a backward pass. The step's last leaves this rank's slices of the gradients
 * summed over all ranks, and zeros in the rest of a whole store. */
void traffic_turn_back(struct traffic *traffic, bool is_last);
int traffic_flush(struct traffic *traffic, struct pt_error *err);

/* Puts all rooms back, and has later kernels wait for all that was moved. It has to come before
 * anything reads the gradients or changes the weights. */
void traffic_settle(struct traffic *traffic);
