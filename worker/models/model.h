/* worker/models/model.h - what a model has to provide. Adding one is a folder and a registry row.
 *
 * A model declares parameters, says what to read for some samples, and is a forward function. It
 * knows no device, and nothing of optimizers, checkpoints or how a batch is divided.
 *
 * A step's loss is the sum of the losses that forward and head return, over all micro-batches and
 * ranks. So a model that wants a mean divides by the whole step's count.
 *
 * Reading a parameter may be a collective. So a pass calls the same operations on every rank,
 * whatever its feed holds, and even if that is nothing. */
#pragma once

#include <math.h>

#include "base/options.h"
#include "worker/comm/communicator.h"
#include "worker/models/dataset.h"
#include "worker/models/parameters.h"

#define FEED_ARRAYS 16
#define MODEL_MOST_FIGURES 12

struct image;
struct thread_pool;

/* What was read for some samples, in the host's memory. */
struct feed {
    const int64_t *samples;
    /* For each sample, the root of all that is drawn for it. In training it changes with the step,
     * and otherwise depends on the sample alone. */
    const uint64_t *keys;
    int64_t count;                     /* may be 0 */
    bool training;                     /* otherwise nothing is augmented */
    uint64_t epoch_key;                /* for what samples share in an epoch; 0 outside training */
    struct thread_pool *pool;          /* for reading; may be NULL */
    struct buffer arrays[FEED_ARRAYS]; /* the model's own, by its own numbering */
};

static inline void feed_free(struct feed *feed)
{
    for (int i = 0; i < FEED_ARRAYS; i++)
        buffer_free(&feed->arrays[i]);
}

struct model_output {
    struct tensor *loss; /* 1 x 1; with a head it may be NULL */
    /* For the head, one row to each sample of this rank's team_share; NULL without a head. */
    struct tensor *features;
};

struct metric {
    const char *name;
    bool lower_is_better;
    bool is_headline; /* shown while training runs */
    /* Such as a perplexity: forward adds up its logarithm. */
    bool is_exponential;
};

static inline double metric_value(const struct metric *metric, double sum)
{
    return metric->is_exponential ? exp(sum) : sum;
}

/* The groups that a rank is in. Each is made of neighbours, and holds whole ones of the next. */
struct model_ranks {
    struct communicator *all;
    /* They make the same passes, and read the same parameters in each: a team, and with ZeRO the
     * ranks that share its weights. */
    struct communicator *lockstep;
    /* They get the same feeds, and each compute a part of their loss. It has one rank unless the
     * model splits sequences or tensors. */
    struct communicator *team;
};

/* The first member of each model's own state. */
struct model {
    const struct model_type *type; /* may be its own, altered copy: tell types apart by name */
    struct model_ranks ranks;      /* set after create, and before attach */
};

struct embedder;
struct evaluator;
struct origin;
struct predictor;

struct model_type {
    struct option_variant variant;
    const char *const *inputs; /* ends with NULL; the first sets the order of samples */
    /* Optional: an input of its kin that it does not read, so that one recipe can serve them all.
     */
    const char *spare_input;
    const struct parameter_group *groups; /* ends with a zeroed row */
    const char *memory_remedy; /* the options that make its weights smaller, as advice to a user */
    /* Optional: what forward measures beside the loss. Ends with a zeroed row. */
    const struct metric *figures;
    bool splits_sequences; /* a team can divide each of its samples; never beside a head */

    /* A sample's loss depends on the others of its micro-batch, through batch norm or in-batch
     * negatives. The recipe then fixes the micro-batches, and ranks only decide who computes which.
     * In training each has micro_batch_size samples or none; otherwise the split's last may be
     * short. A mean over one is weighted by its count over the step's. Never beside a head. */
    bool couples_samples;
    bool needs_pairs; /* and then no micro-batch has just one sample */

    /* Optional. Refuses options that contradict each other, before anything runs. */
    int (*check)(const cJSON *options, struct pt_error *err);

    /* Only for a model whose weights a team can divide (team.h): refuses a size that it cannot use,
     * if options and the files that they name can tell. Otherwise create does. */
    int (*check_team)(const cJSON *options, int64_t size, struct pt_error *err);

    /* Optional: the format that create will declare a group's parameters in; otherwise fp32. The
     * group's optimizer is checked against it before anything runs. */
    enum format (*group_format)(const cJSON *options, const struct parameter_group *group);

    /* Declares the parameters. attributes holds those of each training input, under its name, and
     * what the origin has added. It reads no file: in a saved model, options name none. */
    struct model *(*create)(const cJSON *options, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err);
    void (*destroy)(struct model *model);

    /* Finds its fields in a dataset, which outlives the model. Refuses one that does not fit. It
     * may lower the dataset's samples, so that the last are never fed; since it may see the same
     * dataset again, it counts from shard_set_samples. A model that is built only to judge the data
     * has parameters without a device. */
    int (*attach)(struct model *model, struct dataset *dataset, struct pt_error *err);

    /* These two fill a feed's empty arrays, on the loader's thread: one for each of this rank's
     * micro-batches, and the other, which is optional, for the whole step on every rank. */
    int (*read_micro_batch)(const struct model *model, struct feed *feed, struct pt_error *err);
    int (*read_step)(const struct model *model, struct feed *feed, struct pt_error *err);

    /* May run twice on the same micro-batch, and so must change nothing but `figures`. Those are on
     * the device, one for each of the type's, and are summed as the loss is: it adds its part to
     * each, outside any recomputable block. */
    struct model_output (*forward)(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures);

    /* Optional: the part that needs the whole step's features at once. Every rank runs it on all
     * of them, once, and returns its own share of the loss. figures is as for forward. */
    struct tensor *(*head)(const struct model *model, struct graph *graph, struct tensor *features,
                           const struct feed *step, float *figures);

    /* Optional: shows people what the model makes of a few samples. Every rank runs it on the same
     * micro-batch, in a pass that has begun and does not train. picture comes zeroed, and gets
     * bytes in 1 or 3 channels. Only that of rank 0 is used, and the caller frees it in any case.
     */
    int (*draw)(const struct model *model, struct graph *graph, const struct feed *feed,
                struct image *picture, struct pt_error *err);

    /* Optional, and only beside a head. A head that updates weights has to have one. */
    const struct evaluator *evaluator;
    /* Optional: for a model that can start from more than random numbers. */
    const struct origin *origin;
    /* Optional: for `ptflow predict`. */
    const struct predictor *predictor;
    /* Optional: for the embed stage. */
    const struct embedder *embedder;

    /* Optional: writes what other programs need beside the weights in an exported model's folder.
     */
    int (*export_files)(const struct model *model, const char *folder, struct pt_error *err);
};

static inline size_t model_figure_count(const struct model_type *type)
{
    size_t count = 0;

    while (type->figures != NULL && type->figures[count].name != NULL)
        count++;
    return count;
}

/* Each is a struct model_type. Ends with NULL. */
extern const struct option_variant *const model_types[];
/* An object that names one of them, and gives its options. */
extern const struct option model_option;

static inline const struct model_type *model_type_of(struct option_choice model)
{
    return (const struct model_type *)model.variant;
}
