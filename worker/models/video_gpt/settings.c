#include "worker/models/video_gpt/settings.h"

#include <inttypes.h>

#include "worker/models/gpt/origin.h"
#include "worker/models/vit_folder.h"

#define NORM_EPSILON 1e-6

enum {
    PRESET_TINY,
    PRESET_1300M,
    PRESET_2700M,
};

static const char *const preset_names[] = {
    [PRESET_TINY] = "tiny",
    [PRESET_1300M] = "1.3B",
    [PRESET_2700M] = "2.7B",
    NULL,
};

struct encoder_config {
    const char *pretrained;
    int64_t layers;
    int64_t width;
    int64_t heads;
    int64_t inner_width;
    bool norms_embedding;
    double table_deviation;
};

struct video_gpt_config {
    const char *preset;
    struct clip_config clip;
    int64_t patch_size;
    struct encoder_config encoder;
    struct abstractor_shape abstractor;
    struct gpt_config decoder;
    struct contrast_shape contrastive;
};

#define ENCODER_FIELD(f) OPTION_FIELD(struct encoder_config, f)
static const struct option encoder_options[] = {
    {ENCODER_FIELD(pretrained), .type = OPTION_INPUT,
     .help = "A pretrained stage or a Hugging Face folder, with a ViT or CLIP for the spatial "
             "half. It decides the encoder's sizes, and those of frames and patches."},
    {ENCODER_FIELD(layers), .type = OPTION_INTEGER, .min = 1, .max = VIT_MOST_LAYERS,
     .help = "Number of blocks."},
    {ENCODER_FIELD(width), .type = OPTION_INTEGER, .min = 1, .max = 65536,
     .help = "Size of each token's vector, in the abstractor too."},
    {ENCODER_FIELD(heads), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Attention heads, which must divide the width."},
    {ENCODER_FIELD(inner_width), .type = OPTION_INTEGER, .min = 1, .max = 262144,
     .help = "Size of the feed-forward layer; four times the width when absent."},
    {ENCODER_FIELD(norms_embedding), .type = OPTION_BOOLEAN, .preset = "true",
     .help = "Has a norm before the first block and no bias on patches, as CLIP does."},
    {ENCODER_FIELD(table_deviation), .type = OPTION_REAL, .preset = "0", .min = 0, .max = 100,
     .help = "The deviation that the tables of places and times are drawn with. At 0 they start "
             "faint and empty, as published; from scratch, 0.5 learns motion sooner."},
    {0},
};

#define ABSTRACTOR_FIELD(f) OPTION_FIELD(struct abstractor_shape, f)
static const struct option abstractor_options[] = {
    {ABSTRACTOR_FIELD(queries), .type = OPTION_INTEGER, .min = 1, .max = 16384,
     .help = "How many vectors stand for a clip before its caption."},
    {ABSTRACTOR_FIELD(heads), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Attention heads, which must divide the encoder's width."},
    {ABSTRACTOR_FIELD(norms_prefix), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Puts those vectors through a norm before the decoder."},
    {0},
};

#define CONTRAST_FIELD(f) OPTION_FIELD(struct contrast_shape, f)
static const struct option contrast_options[] = {
    {CONTRAST_FIELD(width), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 65536,
     .help = "Size of the vectors that are compared, such as 256; 0 for no contrastive loss."},
    {CONTRAST_FIELD(temperature), .type = OPTION_REAL, .preset = "0.07",
     .min = CONTRAST_LEAST_TEMPERATURE, .max = CONTRAST_MOST_TEMPERATURE,
     .help = "What cosines are divided by at first. It is learned, within these bounds."},
    {CONTRAST_FIELD(smoothing), .type = OPTION_REAL, .preset = "0.1", .min = 0, .max = 1,
     .below_max = true, .help = "The share of each target that is spread over the whole batch."},
    {0},
};

#define FIELD(f) OPTION_FIELD(struct video_gpt_config, f)
const struct option video_gpt_options[] = {
    {FIELD(preset), .type = OPTION_STRING, .choices = preset_names, .preset = "\"tiny\"",
     .help = "Gives all sizes that are absent below: \"tiny\", or mPLUG-Video's \"1.3B\" or "
             "\"2.7B\"."},
    CLIP_OPTIONS(struct video_gpt_config, clip),
    {FIELD(patch_size), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Pixels on a side of a patch. It must divide the frames' height and width."},
    {FIELD(encoder), .type = OPTION_OBJECT, .fields = encoder_options,
     .help = "The TimeSformer that sees the frames."},
    {FIELD(abstractor), .type = OPTION_OBJECT, .fields = abstractor_options,
     .help = "The layer that sums the encoder's tokens up."},
    {FIELD(decoder), .type = OPTION_OBJECT, .fields = gpt_options,
     .help = "The GPT that writes the caption."},
    {FIELD(contrastive), .type = OPTION_OBJECT, .fields = contrast_options,
     .help = "A second loss, for telling each clip's caption from the others in the batch."},
    {0},
};

struct visual_sizes {
    int64_t frames;
    int64_t image_size;
    int64_t patch_size;
    struct vit_sizes blocks; /* the abstractor has as many heads */
    int64_t queries;
};

struct preset {
    const struct visual_sizes *visual;
    const struct gpt_sizes *decoder;
};

static const struct visual_sizes tiny_visual = {4, 32, 8, {2, 64, 4}, 4};
static const struct visual_sizes base_visual = {4, 224, 16, {12, 768, 8}, 128};
static const struct gpt_sizes tiny_decoder = {.layers = 2, .width = 64, .heads = 4};

static const struct preset presets[] = {
    [PRESET_TINY] = {&tiny_visual, &tiny_decoder},
    [PRESET_1300M] = {&base_visual, &gpt3_1300_million},
    [PRESET_2700M] = {&base_visual, &gpt3_2700_million},
};

static struct video_gpt_config read_config(const cJSON *options)
{
    struct video_gpt_config config = {0};

    options_fill(video_gpt_options, options, &config);
    return config;
}

static const struct preset *find_preset(const char *name)
{
    return &presets[options_index(preset_names, name)];
}

const char *video_gpt_pretrained_encoder(const cJSON *options)
{
    return read_config(options).encoder.pretrained;
}

struct gpt_sizes video_gpt_usual_decoder(const cJSON *options)
{
    return *find_preset(read_config(options).preset)->decoder;
}

/* A size that is 0 was not given. */
static struct vit_shape given_blocks(const struct encoder_config *given)
{
    return (struct vit_shape){
        .layers = given->layers,
        .width = given->width,
        .heads = given->heads,
        .inner_width = given->inner_width,
    };
}

static struct encoder_settings new_encoder(const struct video_gpt_config *config,
                                           const struct visual_sizes *usual)
{
    struct vit_shape given = given_blocks(&config->encoder);
    struct vit_shape blocks = vit_shape_of(&given, usual->blocks, NORM_EPSILON);
    struct encoder_settings settings = {
        .clip = config->clip,
        .patch_size = given_or(config->patch_size, usual->patch_size),
        .shape = {.blocks = blocks, .norms_embedding = config->encoder.norms_embedding},
    };

    settings.clip.image.image_size = given_or(config->clip.image.image_size, usual->image_size);
    return settings;
}

static int check_heads(const char *name, int64_t heads, int64_t width, struct pt_error *err)
{
    if (width % heads == 0)
        return 0;
    return pt_reject(err,
                     "model.%s: %" PRId64 " heads do not divide the encoder's width of %" PRId64
                     "; change heads or width",
                     name, heads, width);
}

int video_gpt_settings_resolve(struct video_gpt_settings *settings, const cJSON *options,
                               const struct encoder_settings *pretrained, struct pt_error *err)
{
    struct video_gpt_config config = read_config(options);
    const struct visual_sizes *usual = find_preset(config.preset)->visual;
    struct encoder_settings *encoder = &settings->encoder;
    const struct vit_shape *blocks = &encoder->shape.blocks;

    *encoder = pretrained != NULL ? *pretrained : new_encoder(&config, usual);
    if (pretrained != NULL)
        vit_adjust_image(&encoder->clip.image, &config.clip.image);
    encoder->clip.frames = given_or(config.clip.frames, usual->frames);
    encoder->shape.table_deviation = config.encoder.table_deviation;

    settings->abstractor = config.abstractor;
    settings->abstractor.queries = given_or(config.abstractor.queries, usual->queries);
    settings->abstractor.heads = given_or(config.abstractor.heads, usual->blocks.heads);
    settings->contrast = config.contrastive;

    if (check_heads("encoder", blocks->heads, blocks->width, err) < 0 ||
        check_heads("abstractor", settings->abstractor.heads, blocks->width, err) < 0)
        return -1;
    return clip_config_check(&encoder->clip, encoder->patch_size, err);
}

bool video_gpt_options_contradict(const cJSON *options, const struct encoder_settings *pretrained)
{
    struct video_gpt_config config = read_config(options);
    struct vit_shape blocks = given_blocks(&config.encoder);

    return vit_image_differs(&config.clip.image, &pretrained->clip.image) ||
           size_differs(config.patch_size, pretrained->patch_size) ||
           vit_shape_differs(&blocks, &pretrained->shape.blocks);
}
