#include "worker/models/swin/config.h"

#include <inttypes.h>
#include <string.h>

#include "base/number.h"

enum {
    PRESET_MINI,
    PRESET_TINY,
    PRESET_BASE,
    PRESET_LARGE,
    PRESET_LARGE_PLUS,
    PRESET_HUGE,
    PRESET_GIANT,
    PRESET_22B,
};

static const char *const preset_names[] = {
    [PRESET_MINI] = "mini",   [PRESET_TINY] = "tiny",         [PRESET_BASE] = "base",
    [PRESET_LARGE] = "large", [PRESET_LARGE_PLUS] = "large+", [PRESET_HUGE] = "huge",
    [PRESET_GIANT] = "giant", [PRESET_22B] = "22b",           NULL,
};

/* All but the first are those of Argonne's Megatron-DeepSpeed fork. */
static const struct swin_sizes presets[] = {
    [PRESET_MINI] = {4, 64, 256, 4},
    [PRESET_TINY] = {6, 512, 512, 8},
    [PRESET_BASE] = {12, 768, 3072, 12},
    [PRESET_LARGE] = {24, 1024, 4096, 16},
    [PRESET_LARGE_PLUS] = {24, 1032, 4096, 24},
    [PRESET_HUGE] = {32, 1280, 5120, 16},
    [PRESET_GIANT] = {48, 1664, 8192, 16},
    [PRESET_22B] = {48, 6144, 24576, 48},
};

static const char *const attentions[] = {"scaled", "cosine", NULL};

#define SIZE(f) OPTION_FIELD(struct swin_sizes, f)
static const struct option size_options[] = {
    {SIZE(layers), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Number of blocks. Every second one has shifted windows."},
    {SIZE(width), .type = OPTION_INTEGER, .min = 1, .max = 65536,
     .help = "Size of each token's vector."},
    {SIZE(heads), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Attention heads, which must divide the width."},
    {SIZE(inner_width), .type = OPTION_INTEGER, .min = 1, .max = 262144,
     .help = "Size of the feed-forward layer; four times the width if only that is given."},
    {0},
};

#define AXIS(f) OPTION_FIELD(struct swin_periodic, f)
static const struct option periodic_options[] = {
    {AXIS(height), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "The top and bottom edges are neighbours."},
    {AXIS(width), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "The left and right edges are neighbours, as with longitude."},
    {0},
};

#define FIELD(f) OPTION_FIELD(struct swin_config, f)
const struct option swin_options[] = {
    {FIELD(preset), .type = OPTION_STRING, .choices = preset_names, .preset = "\"tiny\"",
     .help = "Gives the encoder's sizes."},
    {FIELD(encoder), .type = OPTION_OBJECT, .fields = size_options,
     .help = "Sizes that replace the preset's."},
    {FIELD(patch_size), .type = OPTION_INTEGER, .preset = "16", .min = 1, .max = 256,
     .help = "Pixels a side of the patch that makes one token."},
    {FIELD(window_size), .type = OPTION_INTEGER, .preset = "7", .min = 1, .max = 16384,
     .help = "Tokens a side of a window. It must divide the grid of tokens, or else cover it."},
    {FIELD(window_height), .type = OPTION_INTEGER, .min = 1, .max = 16384,
     .help = "Replaces window_size for the height."},
    {FIELD(window_width), .type = OPTION_INTEGER, .min = 1, .max = 16384,
     .help = "Replaces window_size for the width."},
    {FIELD(periodic), .type = OPTION_OBJECT, .fields = periodic_options,
     .help = "The axes along which a shifted window may join opposite edges."},
    {FIELD(attention), .type = OPTION_STRING, .choices = attentions, .preset = "\"scaled\"",
     .help = "\"scaled\" dot products, or \"cosine\" with a learned scale for each head."},
    {FIELD(target_lead), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 1e6,
     .help = "The target is the field so many steps later in a sequence; 0 for the input itself."},
    IMAGE_OPTIONS(struct swin_config, image),
    {0},
};

static int complete_sizes(struct swin_sizes *sizes, const char *name, struct pt_error *err)
{
    const struct swin_sizes *preset = &presets[options_index(preset_names, name)];

    sizes->inner_width =
        given_or(sizes->inner_width, sizes->width > 0 ? 4 * sizes->width : preset->inner_width);
    sizes->layers = given_or(sizes->layers, preset->layers);
    sizes->width = given_or(sizes->width, preset->width);
    sizes->heads = given_or(sizes->heads, preset->heads);

    if (sizes->width % sizes->heads != 0)
        return pt_reject(err,
                         "model.encoder.heads: %" PRId64 " does not divide the width, %" PRId64
                         "; change one of them",
                         sizes->heads, sizes->width);
    return 0;
}

bool swin_config_is_cosine(const struct swin_config *config)
{
    return strcmp(config->attention, "cosine") == 0;
}

int swin_config_read(struct swin_config *config, const cJSON *options, struct pt_error *err)
{
    options_fill(swin_options, options, config);
    config->window_height = given_or(config->window_height, config->window_size);
    config->window_width = given_or(config->window_width, config->window_size);

    if (complete_sizes(&config->encoder, config->preset, err) < 0)
        return -1;
    return image_config_check(&config->image, config->patch_size, err);
}

static int64_t nearest_divisor(int64_t number, int64_t near)
{
    for (int64_t distance = 0;; distance++) {
        if (number % (near + distance) == 0)
            return near + distance;
        if (number % (near - distance) == 0)
            return near - distance;
    }
}

static int fit_axis(struct grid_axis *axis, const char *name, struct pt_error *err)
{
    axis->window = smaller(axis->window, axis->tokens);
    if (axis->tokens % axis->window == 0)
        return 0;

    return pt_reject(err,
                     "model.window_size: a window of %" PRId64 " tokens does not divide the "
                     "images' %s of %" PRId64 " tokens; set model.window_%s to a divisor such as "
                     "%" PRId64 ", or change model.image_size or patch_size",
                     axis->window, name, axis->tokens, name,
                     nearest_divisor(axis->tokens, axis->window));
}

int swin_config_fit(const struct swin_config *config, const struct image_input *images,
                    struct token_grid *grid, struct pt_error *err)
{
    grid->down = (struct grid_axis){images->rows, config->window_height, config->periodic.height};
    grid->across =
        (struct grid_axis){images->columns, config->window_width, config->periodic.width};

    if (fit_axis(&grid->down, "height", err) < 0)
        return -1;
    return fit_axis(&grid->across, "width", err);
}
