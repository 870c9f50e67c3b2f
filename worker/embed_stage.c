/* The embed stage's options. */
#include <string.h>

#include "worker/embed/embedding.h"
#include "worker/stages.h"
#include "worker/train/precision.h"

static const char *const features[] = {EMBED_POOLED, EMBED_TOKENS, NULL};

#define FIELD(f) OPTION_FIELD(struct embed_config, f)
#define TEXT_FIELD(f) .key = #f, .offset = offsetof(struct embed_config, text.f)
static const struct option embed_options[] = {
    {FIELD(model), .type = OPTION_INPUT, .required = true,
     .help = "A train stage, or the folder of a run, a train stage, a model or a checkpoint."},
    {FIELD(images), .type = OPTION_INPUT, .stage_only = true, .required = true,
     .help = "A pack_images stage, or an extract_frames stage for all of its frames."},
    {FIELD(split), .type = OPTION_STRING,
     .help = "Which split to read; all of them when absent, trn first."},
    {TEXT_FIELD(text), .type = OPTION_STRING, .help = "One text for all images."},
    {TEXT_FIELD(texts), .type = OPTION_INPUT,
     .help = "A table with the columns name and text, and a row for each image or video."},
    {TEXT_FIELD(captions), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Gives each frame the first caption of its clip as its text."},
    {FIELD(features), .type = OPTION_STRING, .choices = features, .preset = "\"" EMBED_POOLED "\"",
     .help = "\"" EMBED_POOLED "\" for one vector to an image, or \"" EMBED_TOKENS
             "\" for one to each of its tokens."},
    {FIELD(batch_size), .type = OPTION_INTEGER, .preset = "32", .min = 1, .max = 1 << 16,
     .omit_from_cache_key = true,
     .help = "Images that each rank takes through the model at once. Changes only rounding."},
    {FIELD(precision), .type = OPTION_STRING, .choices = precision_names, .preset = "\"auto\"",
     .help = "As for evaluate. The file holds fp32 in any case."},
    {0},
};

static int check(const cJSON *options, struct pt_error *err)
{
    struct embed_config config;

    options_fill(embed_options, options, &config);
    if ((config.text.text != NULL) + (config.text.texts != NULL) + config.text.captions > 1)
        return pt_reject(err, "text, texts and captions each give the images' text; keep one");
    if (config.text.text != NULL && *config.text.text == '\0')
        return pt_reject(err, "text: is empty; give one, or leave this out to embed without text");
    return 0;
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct embed_config config;

    options_fill(embed_options, options, &config);
    return embedding_list_sources(&config, sources, err);
}

static int check_input(const cJSON *options, const char *name, const char *output,
                       struct pt_error *err)
{
    struct embed_config config;

    options_fill(embed_options, options, &config);
    return strcmp(config.images + 1, name) == 0 ? embedding_check_images(&config, output, err) : 0;
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct embed_config config;

    options_fill(embed_options, job->options, &config);
    return embedding_run(job, &config, err);
}

const struct stage_type embed_stage = {
    .variant = {"embed",
                "Takes images, with or without text, through a trained encoder. Leaves "
                "features.npy, and in names.txt the image of each of its rows.",
                embed_options},
    .version = 1,
    .ranks = STAGE_DEVICE_RANKS,
    .check = check,
    .list_sources = list_sources,
    .check_input = check_input,
    .run = run,
};
