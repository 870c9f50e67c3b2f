/* The options of an image input, and what they and the training data make of it. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "pipeline/stages/outputs.h"
#include "worker/models/image_input.h"

#define USUAL_SIZE 224

#define FIELD(f) OPTION_FIELD(struct augmentation, f)
const struct option image_augment_options[] = {
    {FIELD(crop), .type = OPTION_REAL, .preset = "0", .min = 0, .max = 1,
     .help = "A random resized crop keeps at least this share of the area. 0 for no crop."},
    {FIELD(crop_aspect), .type = OPTION_REAL, .preset = "1.3333333333333333", .min = 1, .max = 100,
     .help = "A crop's longer side is at most so many times its shorter."},
    {FIELD(flip), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Exchange left and right in half of the images."},
    {FIELD(jitter), .type = OPTION_REAL, .preset = "0", .min = 0, .max = 10,
     .help = "Brightness, contrast and saturation each change by a factor up to this far from 1."},
    {FIELD(hue), .type = OPTION_REAL, .preset = "0", .min = 0, .max = 0.5,
     .help = "The hue turns by up to this share of the circle, either way."},
    {FIELD(auto_augment), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Apply AutoAugment's ImageNet policy."},
    {FIELD(operations), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = AUGMENT_OPERATIONS,
     .help = "Apply so many different ones of nine operations, each either way: none, contrast, "
             "brightness, sharpness, two shears, two shifts and rotation. mPLUG takes 2."},
    {FIELD(magnitude), .type = OPTION_REAL, .preset = "5", .min = 0, .max = AUGMENT_FULL_MAGNITUDE,
     .help = "How strong those operations are. At 10 a rotation is by 30 degrees."},
    {0},
};

const struct option image_statistic_option = {
    .type = OPTION_REAL,
    .help = "One channel's.",
};

/* 0 when no option gives it. */
static int64_t given_side(const struct image_config *config, int64_t side)
{
    return side > 0 ? side : config->image_size;
}

static int check_side(const char *name, int64_t side, int64_t patch, struct pt_error *err)
{
    if (patch < 1 || side % patch == 0)
        return 0;

    int64_t below = side - side % patch;

    return pt_reject(err,
                     "model.%s: %" PRId64 " pixels do not divide into patches of %" PRId64
                     "; set it to a multiple, such as %" PRId64 ", or change the patch size",
                     name, side, patch, below > 0 ? below : patch);
}

static int check_sides(const struct image_config *config, int64_t height, int64_t width,
                       int64_t patch, struct pt_error *err)
{
    bool is_square = config->height == 0 && config->width == 0 && height == width;

    if (check_side(is_square ? "image_size" : "image_height", height, patch, err) < 0)
        return -1;
    return check_side("image_width", width, patch, err);
}

/* They become floats, and an infinite deviation would turn every image into zeros. */
static int check_statistic(const char *name, const cJSON *list, struct pt_error *err)
{
    const cJSON *number;

    cJSON_ArrayForEach(number, list)
        if (fabs(number->valuedouble) > FLT_MAX)
            return pt_reject(err,
                             "model.%s: %g is too large for fp32; leave it out to take the data's",
                             name, number->valuedouble);
    return 0;
}

int image_config_check(const struct image_config *config, int64_t patch, struct pt_error *err)
{
    const cJSON *deviation;

    if (check_statistic(IMAGES_MEAN, config->mean, err) < 0 ||
        check_statistic(IMAGES_DEVIATION, config->deviation, err) < 0)
        return -1;

    cJSON_ArrayForEach(deviation, config->deviation)
        if (deviation->valuedouble < FLT_MIN)
            return pt_reject(err, "model.deviation: values are divided by it; make it positive");

    return check_sides(config, given_side(config, config->height),
                       given_side(config, config->width), patch, err);
}

static int64_t choose_side(int64_t given, const cJSON *attributes, const char *key)
{
    const cJSON *stored = json_member(attributes, key);

    if (given > 0)
        return given;
    return cJSON_IsNumber(stored) && stored->valueint > 0 ? stored->valueint : USUAL_SIZE;
}

int image_channels_check(const cJSON *attributes, int64_t wanted, int64_t *stored,
                         struct pt_error *err)
{
    if (json_get_integer(attributes, IMAGES_CHANNELS, 1, INT32_MAX, stored, err) < 0)
        return pt_reject(err, "is not the output of a pack_images stage (%s); point it at one",
                         err->text);

    bool converts = (*stored == 1 && wanted == 3) || (*stored == 3 && wanted == 1);

    if (wanted == 0 || wanted == *stored || converts ||
        cJSON_IsTrue(json_member(attributes, IMAGES_NOISE)))
        return 0;
    return pt_reject(err,
                     "has %" PRId64 " channels, and the model %" PRId64
                     "; change model.channels, or the data",
                     *stored, wanted);
}

static int choose_sizes(struct image_input *input, const struct image_config *config,
                        const cJSON *attributes, struct pt_error *err)
{
    int64_t stored_channels = 0;

    if (image_channels_check(attributes, config->channels, &stored_channels, err) < 0)
        return pt_wrap(err, "the input of images");

    input->channels = config->channels > 0 ? config->channels : stored_channels;
    input->height = choose_side(given_side(config, config->height), attributes, IMAGES_HEIGHT);
    input->width = choose_side(given_side(config, config->width), attributes, IMAGES_WIDTH);
    input->rows = input->height / input->patch;
    input->columns = input->width / input->patch;
    input->patch_values = input->patch * input->patch * input->channels;
    return check_sides(config, input->height, input->width, input->patch, err);
}

static double number_at(const cJSON *list, int index)
{
    return cJSON_GetNumberValue(cJSON_GetArrayItem(list, index));
}

/* Fills all of a patch's row. From colour to grey, the mean is exact, and the deviation is that of
 * channels which rise and fall together. */
static int spread_statistic(const struct image_input *input, const cJSON *list, float *values)
{
    int64_t count = cJSON_GetArraySize(list);
    int64_t filled = 0;
    const cJSON *number;

    if (count == 3 && input->channels == 1) {
        values[filled++] = (float)(0.299 * number_at(list, 0) + 0.587 * number_at(list, 1) +
                                   0.114 * number_at(list, 2));
    } else if (count == 1 || count == input->channels) {
        cJSON_ArrayForEach(number, list)
            values[filled++] = (float)number->valuedouble;
    } else {
        return -1;
    }

    for (int64_t i = filled; i < input->patch * input->channels; i++)
        values[i] = values[i - filled];
    return 0;
}

static float *choose_statistic(const struct image_input *input, const char *name,
                               const cJSON *given, const cJSON *attributes, struct pt_error *err)
{
    const cJSON *list = cJSON_GetArraySize(given) > 0 ? given : json_member(attributes, name);
    float *values = memory_allocate((size_t)(input->patch * input->channels), sizeof *values, err);

    if (values == NULL || spread_statistic(input, list, values) == 0)
        return values;

    free(values);
    pt_reject(
        err, "model.%s: %s %d numbers for %" PRId64 " channels; give one for each, or one for all",
        name, list == given ? "has" : "the data has", cJSON_GetArraySize(list), input->channels);
    return NULL;
}

/* Values from 0 to 1 cannot deviate by more than a half. A deviation of exactly 1 stands for a
 * channel that never changes, such as the blue of a micrograph in red and green. */
static bool holds_pictures(const struct image_input *input, const cJSON *attributes)
{
    const cJSON *number;
    bool fits = input->channels == 1 || input->channels == 3;
    bool varies = false;

    cJSON_ArrayForEach(number, json_member(attributes, IMAGES_MEAN))
        fits = fits && fabs(number->valuedouble - 0.5) <= 0.5;
    cJSON_ArrayForEach(number, json_member(attributes, IMAGES_DEVIATION)) {
        fits = fits && (number->valuedouble <= 0.5 || number->valuedouble == 1);
        varies = varies || number->valuedouble != 1;
    }
    return fits && varies;
}

int image_input_create(struct image_input *input, const struct image_config *config, int64_t patch,
                       const cJSON *attributes, struct pt_error *err)
{
    input->patch = patch;
    input->augmentation = config->augment;
    if (image_config_check(config, patch, err) < 0 ||
        choose_sizes(input, config, attributes, err) < 0)
        return -1;

    if (config->interpolation != NULL)
        input->filter = (enum image_filter)options_index(image_filter_names, config->interpolation);

    input->are_floats = cJSON_IsTrue(json_member(attributes, IMAGES_ARE_FLOATS));
    input->is_picture = holds_pictures(input, attributes);
    input->mean = choose_statistic(input, IMAGES_MEAN, config->mean, attributes, err);
    if (input->mean == NULL)
        return -1;

    input->deviation =
        choose_statistic(input, IMAGES_DEVIATION, config->deviation, attributes, err);
    return input->deviation != NULL ? 0 : -1;
}

void image_input_destroy(struct image_input *input)
{
    free(input->mean);
    free(input->deviation);
}
