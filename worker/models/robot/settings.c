#include "worker/models/robot/settings.h"

#include <inttypes.h>

#include "worker/models/image_input.h"

#define NORM_EPSILON 1e-6

const char *const robot_preset_names[] = {
    [ROBOT_TINY] = "tiny",
    [ROBOT_SMALL] = "small",
    [ROBOT_BASE] = "base",
    NULL,
};

static const struct option all_options[] = {
    ROBOT_PRESET_OPTIONS,
    ROBOT_ENCODER_OPTIONS,
    ROBOT_DECODER_OPTION,
    {0},
};

static const struct preset {
    int64_t image_size;
    int64_t patch_size;
    struct vit_sizes encoder;
    struct vit_sizes decoder;
} presets[] = {
    [ROBOT_TINY] = {32, 8, {3, 64, 2}, {2, 64, 2}},
    [ROBOT_SMALL] = {224, 16, {12, 384, 6}, {6, 192, 6}},
    [ROBOT_BASE] = {224, 16, {12, 768, 12}, {8, 512, 16}},
};

static struct robot_sizes from_preset(const struct robot_config *config, enum robot_preset number)
{
    const struct preset *preset = &presets[number];

    return (struct robot_sizes){
        .preset = number,
        .image_size = given_or(config->image_size, preset->image_size),
        .patch_size = given_or(config->patch_size, preset->patch_size),
        .encoder = vit_shape_of(&config->encoder, preset->encoder, NORM_EPSILON),
        .decoder = vit_shape_of(&config->decoder, preset->decoder, NORM_EPSILON),
    };
}

struct robot_sizes robot_sizes_read(const cJSON *options)
{
    struct robot_config config = {0};

    options_fill(all_options, options, &config);
    return from_preset(&config,
                       (enum robot_preset)options_index(robot_preset_names, config.preset));
}

static int check_stack(const struct vit_shape *shape, const char *name, struct pt_error *err)
{
    if (shape->width % 4 != 0)
        return pt_reject(
            err,
            "model.%s.width: is %" PRId64
            ", and the sines that tell a patch's place need a multiple of 4; change it",
            name, shape->width);
    return vit_shape_check(shape, name, err);
}

int robot_sizes_check(const cJSON *options, struct pt_error *err)
{
    struct robot_sizes sizes = robot_sizes_read(options);

    if (check_stack(&sizes.encoder, "encoder", err) < 0 ||
        check_stack(&sizes.decoder, "decoder", err) < 0)
        return -1;

    const struct image_config image = {.image_size = sizes.image_size};

    return image_config_check(&image, sizes.patch_size, err);
}
