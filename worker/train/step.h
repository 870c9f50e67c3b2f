/* worker/train/step.h - take one batch through a model, on all ranks together.
 *
 * Without a head, each micro-batch goes forward and back in turn. With one, all go forward; their
 * features are gathered; the head runs; and each then goes back, after running forward again if
 * another has had the memory since.
 *
 * Training only queues work, and step_finish waits for no more than the tally. What the caller
 * queues between the two, the optimizer, runs on while the host starts the next step. */
#pragma once

#include "worker/train/statistics.h"
#include "worker/train/traffic.h"

/* What the ranks add up in every step. */
struct step_tally {
    float loss;
    float gradient_squares; /* of those that are stored, loss scale included */
    float flops;            /* each pass counts once, however often it ran */
    float data_wait_s;
    float figures[MODEL_MOST_FIGURES];

    /* Wishes that depend on a clock or a signal. Counted here, all act on them at the same step. */
    float leaving;
    float saving;
};

struct stepper {
    struct replica *replica;
    struct graph micro_graph; /* one micro-batch at a time */
    struct graph step_graph;  /* the head, and whatever lasts for the step */
    struct traffic traffic;
    struct statistics statistics;
    struct step_tally *tally;      /* on the device, until the next step */
    float *spare_figures;          /* likewise: for a forward pass that is repeated */
    struct step_tally *host_tally; /* pinned */

    /* The caller's to set. */
    bool wants_save;
    float data_wait_s;
    float loss_scale; /* at first 1 */
};

/* replica is open, and outlives the stepper, which must not move. */
int stepper_open(struct stepper *stepper, struct replica *replica, struct pt_error *err);
/* Accepts a zeroed stepper, and one that failed to open. */
void stepper_close(struct stepper *stepper);

/* Leaves the whole batch's gradients in this rank's slices. Fused parameters take their update.
 * Running statistics wait for the caller's statistics_advance, after step_finish. */
int step_train(struct stepper *stepper, const struct batch *batch, struct pt_error *err);

/* Computes nothing, and only adds up the ranks' wishes. */
int step_skip(struct stepper *stepper, struct pt_error *err);

/* evaluation is the state of the model's evaluator, or NULL when it has none. */
int step_evaluate(struct stepper *stepper, const struct batch *batch, void *evaluation,
                  struct pt_error *err);

/* Follows each of those three. */
int step_finish(struct stepper *stepper, struct step_tally *tally, struct pt_error *err);

/* Between steps: the model's draw. */
int step_draw(struct stepper *stepper, const struct feed *feed, struct image *picture,
              struct pt_error *err);
