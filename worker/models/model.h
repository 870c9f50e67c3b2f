/* worker/models/model.h - what a model has to provide. Adding one is a folder and a registry row.
 *
 * A model declares parameters, says what to read for some samples, and is a forward function. It
 * knows no device, and nothing of optimizers, checkpoints or how a batch is divided.
 *
 * A step's loss is the sum of the losses that forward and head return, over all micro-batches and
 * ranks. So a model that wants a mean divides by the whole step's count. */
#pragma once

#include "base/options.h"
#include "worker/comm/communicator.h"
#include "worker/models/dataset.h"
#include "worker/models/parameters.h"

#define FEED_ARRAYS 8

/* What was read for some samples, in the host's memory. */
struct feed {
    const int64_t *samples;
    const uint64_t *keys; /* for each sample, the root of all that is drawn for it in this step */
    int64_t count;        /* may be 0 */
    struct buffer arrays[FEED_ARRAYS]; /* the model's own, by its own numbering */
};

struct model_output {
    struct tensor *loss;     /* 1 x 1; with a head it may be NULL */
    struct tensor *features; /* for the head, one row to a sample; NULL without a head */
};

/* The first member of each model's own state. */
struct model {
    const struct model_type *type;
};

struct evaluator;
struct origin;
struct predictor;

struct model_type {
    struct option_variant variant;
    const char *const *inputs;            /* ends with NULL; the first sets the order of samples */
    const struct parameter_group *groups; /* ends with a zeroed row */
    const char *memory_remedy; /* the options that make its weights smaller, as advice to a user */

    /* Refuses options that contradict each other, before anything runs. */
    int (*check)(const cJSON *options, struct pt_error *err);

    /* Optional: the format that create will declare a group's parameters in; otherwise fp32. The
     * group's optimizer is checked against it before anything runs. */
    enum format (*group_format)(const cJSON *options, const struct parameter_group *group);

    /* Declares the parameters. attributes holds those of each training input, under its name, and
     * what the origin has added. It reads no file: in a saved model, options name none. */
    struct model *(*create)(const cJSON *options, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err);
    void (*destroy)(struct model *model);

    /* Finds its fields in a dataset, which outlives the model. Refuses one that does not fit. */
    int (*attach)(struct model *model, const struct dataset *dataset, struct pt_error *err);

    /* These two fill a feed's empty arrays, on the loader's thread: one for each of this rank's
     * micro-batches, and the other, which is optional, for the whole step on every rank. */
    int (*read_micro_batch)(const struct model *model, struct feed *feed, struct pt_error *err);
    int (*read_step)(const struct model *model, struct feed *feed, struct pt_error *err);

    /* May run twice on the same micro-batch, and so must change nothing. */
    struct model_output (*forward)(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step);

    /* Optional: the part that needs the whole step's features at once. Every rank runs it on all
     * of them, once, and returns its own share of the loss. */
    struct tensor *(*head)(const struct model *model, struct graph *graph, struct tensor *features,
                           const struct feed *step);

    /* Optional, and only beside a head. A head that updates weights has to have one. */
    const struct evaluator *evaluator;
    /* Optional: for a model that can start from more than random numbers. */
    const struct origin *origin;
    /* Optional: for `ptflow predict`. */
    const struct predictor *predictor;

    /* Writes what other programs need beside the weights in an exported model's folder. */
    int (*export_files)(const struct model *model, const char *folder, struct pt_error *err);
};

/* Each is a struct model_type. Ends with NULL. */
extern const struct option_variant *const model_types[];
