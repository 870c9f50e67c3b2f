#include "worker/models/mae/settings.h"

#include <inttypes.h>

#include "worker/models/vit_folder.h"

enum {
    PRESET_TINY,
    PRESET_BASE,
    PRESET_LARGE,
    PRESET_HUGE,
    PRESET_UGENTERAAN,
};

static const char *const preset_names[] = {
    [PRESET_TINY] = "tiny",
    [PRESET_BASE] = "base",
    [PRESET_LARGE] = "large",
    [PRESET_HUGE] = "huge",
    [PRESET_UGENTERAAN] = "ugenteraan",
    NULL,
};

struct mae_config {
    const char *preset;
    const char *pretrained;
    struct image_config image;
    int64_t patch_size;
    struct vit_shape encoder;
    struct vit_shape decoder;
    const char *positions;
    double mask_ratio;
    bool normalize_pixels;
    double dropout;
    double attention_dropout;
};

#define FIELD(f) OPTION_FIELD(struct mae_config, f)
const struct option mae_options[] = {
    {FIELD(preset), .type = OPTION_STRING, .choices = preset_names,
     .help = "Gives image_size, and all that is absent below: \"tiny\", Meta's \"base\", \"large\" "
             "or \"huge\", or \"ugenteraan\". Without one, all but image_size is as in \"tiny\"."},
    {FIELD(pretrained), .type = OPTION_INPUT,
     .help = "A pretrained stage or a Hugging Face folder, with a ViTMAEForPreTraining. It takes "
             "the preset's place, and decides all sizes, the images' too."},
    IMAGE_OPTIONS(struct mae_config, image),
    {FIELD(patch_size), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Pixels on a side of a patch. It must divide the images' height and width."},
    {FIELD(encoder), .type = OPTION_OBJECT, .fields = vit_stack_options,
     .help = "The transformer that sees the visible patches."},
    {FIELD(decoder), .type = OPTION_OBJECT, .fields = vit_stack_options,
     .help = "The transformer that predicts the hidden ones."},
    {FIELD(positions), .type = OPTION_STRING, .choices = position_kind_names,
     .help = "The tables that tell a patch's place: the fixed \"sine_2d\" or \"sine_1d\", or "
             "\"learned\"."},
    {FIELD(mask_ratio), .type = OPTION_REAL, .min = 1e-6, .max = 1, .below_max = true,
     .help = "The share of each image's patches that is hidden."},
    {FIELD(normalize_pixels), .type = OPTION_BOOLEAN,
     .help = "Predicts each patch less its own mean, and divided by its own deviation."},
    {FIELD(dropout), .type = OPTION_REAL, .min = 0, .max = 1, .below_max = true,
     .help = "Dropout on each sublayer's output."},
    {FIELD(attention_dropout), .type = OPTION_REAL, .min = 0, .max = 1, .below_max = true,
     .help = "Dropout on attention weights."},
    {0},
};

struct preset {
    int64_t image_size;
    int64_t patch_size;
    struct vit_sizes encoder;
    struct vit_sizes decoder;
    enum position_kind positions;
    double norm_epsilon;
    double dropout;
    double attention_dropout;
};

static const struct preset presets[] = {
    [PRESET_TINY] = {32, 4, {4, 96, 3}, {2, 64, 2}, POSITIONS_SINE_2D, 1e-6, 0, 0},
    [PRESET_BASE] = {224, 16, {12, 768, 12}, {8, 512, 16}, POSITIONS_SINE_2D, 1e-6, 0, 0},
    [PRESET_LARGE] = {224, 16, {24, 1024, 16}, {8, 512, 16}, POSITIONS_SINE_2D, 1e-6, 0, 0},
    [PRESET_HUGE] = {224, 14, {32, 1280, 16}, {8, 512, 16}, POSITIONS_SINE_2D, 1e-6, 0, 0},
    [PRESET_UGENTERAAN] = {224, 16, {12, 512, 8}, {8, 256, 8}, POSITIONS_SINE_1D, 1e-5, 0.1, 0.05},
};

static struct mae_config read_config(const cJSON *options)
{
    struct mae_config config = {0};

    options_fill(mae_options, options, &config);
    return config;
}

const char *mae_pretrained_folder(const cJSON *options)
{
    return read_config(options).pretrained;
}

static struct vit_shape new_stack(const struct vit_shape *given, struct vit_sizes usual,
                                  const struct preset *preset)
{
    struct vit_shape shape = vit_shape_of(given, usual, preset->norm_epsilon);

    shape.dropout = preset->dropout;
    shape.attention_dropout = preset->attention_dropout;
    return shape;
}

static struct mae_settings from_preset(const struct mae_config *config, const struct preset *preset)
{
    struct mae_settings settings = {
        .image = config->image,
        .patch_size = given_or(config->patch_size, preset->patch_size),
        .encoder = new_stack(&config->encoder, preset->encoder, preset),
        .decoder = new_stack(&config->decoder, preset->decoder, preset),
        .positions = preset->positions,
        .mask_ratio = 0.75,
        .normalize_pixels = true,
    };

    if (config->preset != NULL)
        settings.image.image_size = given_or(config->image.image_size, preset->image_size);
    return settings;
}

static struct mae_settings from_pretrained(const struct mae_config *config,
                                           const struct mae_settings *pretrained)
{
    struct mae_settings settings = *pretrained;

    vit_adjust_image(&settings.image, &config->image);
    return settings;
}

/* These change no tensor's size, so they apply to a pretrained model too. */
static void adjust_training(struct mae_settings *settings, const struct mae_config *config,
                            const cJSON *options)
{
    if (config->positions != NULL)
        settings->positions =
            (enum position_kind)options_index(position_kind_names, config->positions);
    if (json_member(options, "mask_ratio") != NULL)
        settings->mask_ratio = config->mask_ratio;
    if (json_member(options, "normalize_pixels") != NULL)
        settings->normalize_pixels = config->normalize_pixels;
    if (json_member(options, "dropout") != NULL)
        settings->encoder.dropout = config->dropout;
    if (json_member(options, "attention_dropout") != NULL)
        settings->encoder.attention_dropout = config->attention_dropout;

    settings->decoder.dropout = settings->encoder.dropout;
    settings->decoder.attention_dropout = settings->encoder.attention_dropout;
}

static int check_stack(const char *name, const struct vit_shape *shape,
                       enum position_kind positions, struct pt_error *err)
{
    if (vit_shape_check(shape, name, err) < 0)
        return -1;
    if (positions == POSITIONS_SINE_2D && shape->width % 4 != 0)
        return pt_reject(err,
                         "model.%s.width: is %" PRId64 ", and \"sine_2d\" positions need a "
                         "multiple of 4; change it, or model.positions",
                         name, shape->width);
    return 0;
}

int mae_settings_resolve(struct mae_settings *settings, const cJSON *options,
                         const struct mae_settings *pretrained, struct pt_error *err)
{
    struct mae_config config = read_config(options);
    const struct preset *preset =
        &presets[config.preset != NULL ? options_index(preset_names, config.preset) : PRESET_TINY];

    *settings =
        pretrained != NULL ? from_pretrained(&config, pretrained) : from_preset(&config, preset);
    adjust_training(settings, &config, options);

    if (check_stack("encoder", &settings->encoder, settings->positions, err) < 0 ||
        check_stack("decoder", &settings->decoder, settings->positions, err) < 0)
        return -1;
    return image_config_check(&settings->image, settings->patch_size, err);
}

bool mae_options_contradict(const cJSON *options, const struct mae_settings *pretrained)
{
    struct mae_config config = read_config(options);

    return vit_image_differs(&config.image, &pretrained->image) ||
           size_differs(config.patch_size, pretrained->patch_size) ||
           vit_shape_differs(&config.encoder, &pretrained->encoder) ||
           vit_shape_differs(&config.decoder, &pretrained->decoder);
}
