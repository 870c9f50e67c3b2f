/* worker/models/robot/settings.h - the sizes of a robot model, and where its language comes from.
 *
 * A preset gives every size, and the recipe's own options change them. Each model's table has only
 * the rows that it reads. */
#pragma once

#include "worker/models/robot/language.h"
#include "worker/models/vit.h"

/* The first member of a model's own struct of options. A size that is 0 was not given. */
struct robot_config {
    const char *preset;
    int64_t image_size;
    int64_t patch_size;
    struct vit_shape encoder;
    struct vit_shape decoder;
    struct language_config language;
};

/* clang-format off */
#define ROBOT_FIELD(f) OPTION_FIELD(struct robot_config, f)
#define ROBOT_PRESET_OPTIONS                                                                       \
    {ROBOT_FIELD(preset), .type = OPTION_STRING, .preset = "\"tiny\"",                             \
     .choices = robot_preset_names,                                                                \
     .help = "Gives all sizes that are absent: \"tiny\", or the papers' \"small\" or \"base\"."},  \
    {ROBOT_FIELD(image_size), .type = OPTION_INTEGER, .min = 1, .max = 16384,                      \
     .help = "Frames are resized to a square of so many pixels a side."}
#define ROBOT_ENCODER_OPTIONS                                                                      \
    {ROBOT_FIELD(patch_size), .type = OPTION_INTEGER, .min = 1, .max = 1024,                       \
     .help = "Pixels on a side of a patch. It must divide image_size."},                           \
    {ROBOT_FIELD(encoder), .type = OPTION_OBJECT, .fields = vit_stack_options,                     \
     .help = "The transformer that makes the representation."}
#define ROBOT_DECODER_OPTION                                                                       \
    {ROBOT_FIELD(decoder), .type = OPTION_OBJECT, .fields = vit_stack_options,                     \
     .help = "The transformer that makes predictions from it."}
#define ROBOT_LANGUAGE_OPTION                                                                      \
    {ROBOT_FIELD(language), .type = OPTION_OBJECT, .fields = language_options,                     \
     .help = "The frozen encoder of captions."}
/* clang-format on */

enum robot_preset {
    ROBOT_TINY,
    ROBOT_SMALL,
    ROBOT_BASE,
};

/* By enum robot_preset; ends with NULL. */
extern const char *const robot_preset_names[];

struct robot_sizes {
    enum robot_preset preset;
    int64_t image_size;
    int64_t patch_size;
    struct vit_shape encoder; /* both with GELU, an epsilon of 1e-6 and no dropout */
    struct vit_shape decoder;
};

/* options are those of any of the models. */
struct robot_sizes robot_sizes_read(const cJSON *options);

/* The check of a model that has ROBOT_ENCODER_OPTIONS. */
int robot_sizes_check(const cJSON *options, struct pt_error *err);

/* The origin of a model that has ROBOT_LANGUAGE_OPTION. */
extern const struct origin robot_origin;
