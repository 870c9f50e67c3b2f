/* The train stage: its options, and what can be checked before anything runs. */
#include <string.h>

#include "worker/models/origin.h"
#include "worker/stages.h"
#include "worker/train/first_weights.h"
#include "worker/train/init_from.h"
#include "worker/train/names.h"
#include "worker/train/optimizer.h"
#include "worker/train/precision.h"
#include "worker/train/schedule.h"
#include "worker/train/trainer.h"

static const struct option group_option = {
    .type = OPTION_VARIANT,
    .variants = optimizer_types,
    .help = "The rule that updates one group.",
};

#define FIELD(f) OPTION_FIELD(struct train_config, f)
static const struct option train_options[] = {
    {FIELD(inputs), .type = OPTION_MAP, .element = &named_input_option, .required = true,
     .help = "The data, under the names that the model gives its inputs. The split trn is read."},
    {FIELD(model), .type = OPTION_VARIANT, .variants = model_types, .required = true,
     .help = "What to train."},
    {FIELD(init_from), .type = OPTION_INPUT,
     .help = "Weights to start from: a train stage, or the folder of a run, a train stage, a model "
             "or a checkpoint. The optimizer and the schedule start afresh."},
    {FIELD(batch_size), .type = OPTION_INTEGER, .required = true, .min = 1, .max = 1 << 24,
     .help = "Samples in a step, over all ranks together."},
    {FIELD(micro_batch_size), .type = OPTION_INTEGER, .min = 1, .max = 1 << 24,
     .omit_from_cache_key = true,
     .help = "Samples that a rank takes through the model at once; its whole share when absent. "
             "Fewer need less memory, and change only rounding. But a model with batch norm or "
             "in-batch negatives requires it, as a divisor of batch_size; it is then a part of the "
             "loss, and of the cache key."},
    {FIELD(recompute), .type = OPTION_BOOLEAN, .preset = "false", .omit_from_cache_key = true,
     .help = "Keeps only each layer's input, and computes the layer again in the backward pass. "
             "Needs less memory and more time, and gives the same bits."},
    {FIELD(parallel), .type = OPTION_OBJECT, .fields = parallel_options,
     .omit_from_cache_key = true,
     .help = "What ranks divide besides the batch. It changes only rounding, and a checkpoint "
             "resumes under any other layout."},
    {FIELD(precision), .type = OPTION_STRING, .choices = precision_names, .preset = "\"auto\"",
     .help = "The format of activations and products: \"fp32\", \"tf32\", \"bf16\", \"fp16\", or "
             "\"auto\" for bf16 on a GPU that has it and fp32 elsewhere. Master weights and "
             "optimizer state stay fp32."},
    {FIELD(loss_scale), .type = OPTION_OBJECT, .fields = loss_scale_options,
     .help = "For fp16: the factor on the loss that keeps gradients in range. An overflow halves "
             "it, and skips the update of the parameters whose gradients are stored."},
    {FIELD(epochs), .type = OPTION_INTEGER, .preset = "1", .min = 1, .max = 1e6,
     .help = "Passes over the data."},
    {FIELD(steps), .type = OPTION_INTEGER, .min = 1, .max = 1e12,
     .help = "Number of steps. When given, it replaces epochs."},
    {FIELD(seed), .type = OPTION_INTEGER, .preset = "42", .min = 0, .max = 9e15,
     .help = "Decides the initial weights, the order of samples, augmentation and dropout."},
    {FIELD(optimizer), .type = OPTION_MAP, .element = &group_option, .required = true,
     .help = "An optimizer for each of the model's groups of parameters. One named \"default\" "
             "serves those that have none."},
    {FIELD(clip_norm), .type = OPTION_REAL, .preset = "0", .min = 0, .max = 1e30,
     .help =
         "Scales the gradients down when their norm over all parameters is larger; 0 for never. "
         "xc's classifier stores no gradient, and is left out."},
    {FIELD(schedule), .type = OPTION_VARIANT, .variants = schedule_types,
     .fields = schedule_options, .preset = "{\"type\": \"cosine\"}",
     .help = "How every group's rate moves through the run."},
    {FIELD(validation), .type = OPTION_OBJECT, .fields = validation_options,
     .help =
         "Measures the model on another split as it trains, and after the last step, into "
         "validation.jsonl. Any of split, every_epochs, every_steps and keep_best turns it on."},
    {FIELD(pictures), .type = OPTION_OBJECT, .fields = pictures_options,
     .omit_from_cache_key = true,
     .help = "For a model that can draw what it has learnt: when it does, into pictures/."},
    {FIELD(checkpoint), .type = OPTION_OBJECT, .fields = checkpoint_options,
     .omit_from_cache_key = true,
     .help = "When to save the state that a restart goes on from. The last step is always saved, "
             "and so is one that is validated."},
    {FIELD(max_skips), .type = OPTION_INTEGER, .preset = "5", .min = 0, .max = 1e4,
     .omit_from_cache_key = true,
     .help = "How many steps in all may be skipped because their loss or gradient is not finite. "
             "Each takes training back to the last checkpoint."},
    {FIELD(profile), .type = OPTION_BOOLEAN, .preset = "false", .omit_from_cache_key = true,
     .help = "Prints a step's time by operation, and writes profile.json and trace.json, which "
             "Perfetto opens. It changes no result, so it does not rerun a finished stage."},
    {0},
};

static int check(const cJSON *options, struct pt_error *err)
{
    struct train_config config;

    options_fill(train_options, options, &config);

    const struct model_type *model = model_type_of(config.model);

    if (names_check_inputs(model, config.inputs, err) < 0 ||
        names_check_groups(model, config.optimizer, err) < 0 ||
        batches_check_sizes(model, config.batch_size, config.micro_batch_size, err) < 0 ||
        optimizer_check(config.model, config.optimizer, err) < 0 ||
        schedule_check(config.schedule, err) < 0 ||
        loss_scale_config_check(&config.loss_scale, err) < 0 ||
        parallel_config_check(&config.parallel, model, err) < 0 ||
        validation_config_check(&config.validation, model, err) < 0)
        return -1;
    if (model->origin != NULL && model->origin->check(config.model.options, err) < 0)
        return -1;
    return model->check != NULL ? model->check(config.model.options, err) : 0;
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct train_config config;

    options_fill(train_options, options, &config);

    const struct model_type *model = model_type_of(config.model);

    if (parallel_config_check_team(&config.parallel, config.model, err) < 0)
        return -1;
    if (model->couples_samples &&
        stage_sources_add_number(sources, "micro_batch_size", config.micro_batch_size, err) < 0)
        return -1;
    if (config.init_from != NULL && init_from_list_sources(config.init_from, sources, err) < 0)
        return -1;
    return first_weights_list_sources(config.model, sources, err);
}

struct finished_input {
    const char *name;
    const char *output;
};

static int point_at_output(void *context, const struct option_leaf *leaf, struct pt_error *err)
{
    const struct finished_input *input = context;
    const char *name = stage_named_by(leaf);

    if (name == NULL || strcmp(name, input->name) != 0)
        return 0;
    return cJSON_SetValuestring(leaf->value, input->output) ? 0 : pt_fail(err, "out of memory");
}

/* A pretrained stage that has finished is a folder like any other, and can be checked as one. */
static int check_input(const cJSON *options, const char *name, const char *output,
                       struct pt_error *err)
{
    struct finished_input input = {name, output};
    struct train_config config;

    options_fill(train_options, options, &config);

    cJSON *model = cJSON_Duplicate(config.model.options, true);
    int status = json_check_memory(err);

    config.model.options = model;
    if (status == 0)
        status = options_walk(&model_option, model, point_at_output, &input, err);
    if (status == 0)
        status = parallel_config_check_team(&config.parallel, config.model, err);

    cJSON_Delete(model);
    return status;
}

static int64_t rank_multiple(const cJSON *options)
{
    struct train_config config;

    options_fill(train_options, options, &config);
    return parallel_rank_multiple(&config.parallel);
}

static const char *missed_when_cached(const cJSON *options)
{
    return cJSON_IsTrue(json_member(options, "profile")) ? "no step was profiled" : NULL;
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct train_config config;

    options_fill(train_options, job->options, &config);
    return trainer_run(job, &config, err);
}

const struct stage_type train_stage = {
    .variant = {"train",
                "Trains a model. Leaves metrics.jsonl, checkpoints/ and the result in model/.",
                train_options},
    .version = 1,
    .ranks = STAGE_DEVICE_RANKS,
    .check = check,
    .list_sources = list_sources,
    .check_input = check_input,
    .rank_multiple = rank_multiple,
    .missed_when_cached = missed_when_cached,
    .run = run,
};
