/* The evaluate stage's options. */
#include <string.h>

#include "worker/stages.h"
#include "worker/train/evaluation.h"
#include "worker/train/names.h"
#include "worker/train/precision.h"

#define FIELD(f) OPTION_FIELD(struct evaluate_config, f)
static const struct option evaluate_options[] = {
    {FIELD(model), .type = OPTION_INPUT, .required = true,
     .help = "A train stage, or the folder of a run, a train stage, a model or a checkpoint."},
    {FIELD(inputs), .type = OPTION_MAP, .element = &named_input_option, .inherit_from = "model",
     .help = "The data, as for train; that stage's own when absent. A folder needs it."},
    {FIELD(split), .type = OPTION_STRING, .preset = "\"tst\"", .help = "Which split to read."},
    {FIELD(batch_size), .type = OPTION_INTEGER, .preset = "512", .min = 1, .max = 1 << 24,
     .omit_from_cache_key = true,
     .help = "Samples at a time, over all ranks together. Changes only rounding. A model that "
             "requires micro_batch_size keeps the one that it was trained with."},
    {FIELD(parallel), .type = OPTION_OBJECT, .fields = parallel_options,
     .omit_from_cache_key = true,
     .help = "As for train, and independent of it. Only ZeRO's stage 3 saves much here."},
    {FIELD(precision), .type = OPTION_STRING, .choices = precision_names, .preset = "\"auto\"",
     .help = "As for train. It need not be the one that the model was trained in."},
    {FIELD(top), .type = OPTION_INTEGER, .preset = "100", .min = 1, .max = CLASSIFIER_MAX_TOP,
     .help = "For xc: labels to a row in predictions.txt. The metrics do not depend on it."},
    {FIELD(propensity), .type = OPTION_OBJECT, .fields = propensity_options,
     .help = "For xc: how PSP and PSnDCG weigh rare labels."},
    {0},
};

static int check(const cJSON *options, struct pt_error *err)
{
    struct evaluate_config config;

    options_fill(evaluate_options, options, &config);
    return parallel_config_check(&config.parallel, NULL, err);
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct evaluate_config config;

    options_fill(evaluate_options, options, &config);
    return evaluation_list_sources(&config, sources, err);
}

static int check_input(const cJSON *options, const char *name, const char *output,
                       struct pt_error *err)
{
    struct evaluate_config config;
    const cJSON *input = NULL;

    options_fill(evaluate_options, options, &config);
    cJSON_ArrayForEach(input, config.inputs)
        if (strcmp(input->valuestring + 1, name) == 0 &&
            names_check_split(output, config.split, err) < 0)
            return pt_wrap(err, "split");
    return 0;
}

static int64_t rank_multiple(const cJSON *options)
{
    struct evaluate_config config;

    options_fill(evaluate_options, options, &config);
    return parallel_rank_multiple(&config.parallel);
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct evaluate_config config;

    options_fill(evaluate_options, job->options, &config);
    return evaluation_run(job, &config, err);
}

const struct stage_type evaluate_stage = {
    .variant = {"evaluate",
                "Measures a trained model on one split. Leaves metrics.json, and predictions.txt "
                "for xc or captions.jsonl for video_gpt.",
                evaluate_options},
    .version = 1,
    .ranks = STAGE_DEVICE_RANKS,
    .check = check,
    .list_sources = list_sources,
    .check_input = check_input,
    .rank_multiple = rank_multiple,
    .run = run,
};
