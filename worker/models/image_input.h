/* worker/models/image_input.h - a batch of normalised patches, from the shards of images.
 *
 * Patches are fp32, [samples, rows * columns, patch_values], as image/patches.h lays them out. */
#pragma once

#include "base/options.h"
#include "image/augment.h"
#include "worker/models/dataset.h"

struct feed;

/* A size that is 0 was not given, so a model may fill it in from a preset. */
struct image_config {
    int64_t image_size;
    int64_t height;
    int64_t width;
    int64_t channels;
    const char *interpolation;
    struct augmentation augment;
    const cJSON *mean;
    const cJSON *deviation;
};

extern const struct option image_augment_options[];
extern const struct option image_statistic_option;

/* The rows for a model's table, whose struct `config` has a struct image_config `member`. */
/* clang-format off */
#define IMAGE_FIELD(config, member, name, field)                                                   \
    .key = (name), .offset = offsetof(config, member) + offsetof(struct image_config, field)
#define IMAGE_RESIZING_OPTIONS(config, member, usual_filter)                                       \
    {IMAGE_FIELD(config, member, "image_height", height),                                          \
     .type = OPTION_INTEGER, .min = 1, .max = 16384,                                               \
     .help = "Replaces image_size for the height."},                                               \
    {IMAGE_FIELD(config, member, "image_width", width),                                            \
     .type = OPTION_INTEGER, .min = 1, .max = 16384,                                               \
     .help = "Replaces image_size for the width."},                                                \
    {IMAGE_FIELD(config, member, "interpolation", interpolation),                                  \
     .type = OPTION_STRING, .choices = image_filter_names, .preset = (usual_filter),               \
     .help = "How images are resized, with antialiasing."}
#define IMAGE_OPTIONS(config, member)                                                              \
    {IMAGE_FIELD(config, member, "image_size", image_size),                                        \
     .type = OPTION_INTEGER, .min = 1, .max = 16384,                                               \
     .help = "Images are resized to a square of so many pixels a side. By default a preset's; "    \
             "without one they keep their size if all have the same, and otherwise it is 224."},   \
    IMAGE_RESIZING_OPTIONS(config, member, "\"bilinear\""),                                        \
    {IMAGE_FIELD(config, member, "channels", channels),                                            \
     .type = OPTION_INTEGER, .min = 1, .max = 65536,                                               \
     .help = "By default the data's. With 1 or 3, pictures are turned to grey or to colour."},     \
    {IMAGE_FIELD(config, member, "augment", augment),                                              \
     .type = OPTION_OBJECT, .fields = image_augment_options,                                       \
     .help = "Random changes to each training image."},                                            \
    {IMAGE_FIELD(config, member, "mean", mean),                                                    \
     .type = OPTION_LIST, .element = &image_statistic_option,                                      \
     .help = "What is subtracted from each channel, or one number for all; pixels run from 0 to "  \
             "1. By default the training data's mean."},                                           \
    {IMAGE_FIELD(config, member, "deviation", deviation),                                          \
     .type = OPTION_LIST, .element = &image_statistic_option,                                      \
     .help = "What each channel is then divided by. By default the training data's deviation."}
/* clang-format on */

/* For a model's check. Errors start with the option, as in "model.image_size: ". */
int image_config_check(const struct image_config *config, int64_t patch, struct pt_error *err);

/* Refuses the attributes of data that is not images, or whose stored channels cannot become those
 * that are wanted; 0 takes any. */
int image_channels_check(const cJSON *attributes, int64_t wanted, int64_t *stored,
                         struct pt_error *err);

/* Models may read the sizes, and the means and deviations. */
struct image_input {
    int64_t height;
    int64_t width;
    int64_t channels;
    int64_t patch;        /* pixels a side */
    int64_t rows;         /* of patches */
    int64_t columns;      /* of patches */
    int64_t patch_values; /* patch * patch * channels */

    float *mean;      /* [patch, channels], with all rows alike */
    float *deviation; /* likewise */
    bool are_floats;  /* stored so, and not as bytes that are divided by 255 */
    bool is_picture;  /* values are brightnesses from 0 to 1, not some other quantity */
    enum image_filter filter;
    struct augmentation augmentation;

    /* Of the attached data. */
    const struct dataset_input *source;
    int field;
    bool is_noise;
    bool channels_first;
    int64_t lead;
};

static inline int64_t image_input_values(const struct image_input *input)
{
    return input->height * input->width * input->channels;
}

/* For a model's create. attributes are those of the training input itself, not the object that
 * holds every input's. input must be zeroed. */
int image_input_create(struct image_input *input, const struct image_config *config, int64_t patch,
                       const cJSON *attributes, struct pt_error *err);
/* Also after a failed create. */
void image_input_destroy(struct image_input *input);

/* For a model's attach. A sample's target is the sample `lead` places later; with 0, itself.
 * Returns how many samples have a target, which is at least 1, or -1 for data that does not fit. */
int64_t image_input_attach(struct image_input *input, const struct dataset_input *source,
                           int64_t lead, struct pt_error *err);

/* Decodes one image's file into its patches. key is that of its sample in a feed for training, and
 * NULL for no augmentation. Images of one size that share a key are changed in the same way. */
int image_input_prepare(const struct image_input *input, const struct buffer *file,
                        const uint64_t *key, float *patches, struct pt_error *err);

/* Likewise for a part of the image, which is not augmented. */
int image_input_prepare_part(const struct image_input *input, const struct buffer *file,
                             struct image_box part, float *patches, struct pt_error *err);

/* Makes room for the patches of so many more images, and returns it. */
float *image_input_extend(const struct image_input *input, int64_t images, struct buffer *patches,
                          struct pt_error *err);

/* Appends the patches of the feed's samples, which are augmented if it is for training. Noise is
 * drawn from the feed's keys, and neither augmented nor normalised. */
int image_input_read(const struct image_input *input, const struct feed *feed,
                     struct buffer *patches, struct pt_error *err);

/* Whether targets differ from inputs: with a lead, or for noise. */
bool image_input_has_own_targets(const struct image_input *input);
/* Likewise for the targets. Each is augmented exactly as its input is. */
int image_input_read_targets(const struct image_input *input, const struct feed *feed,
                             struct buffer *patches, struct pt_error *err);

/* Makes an empty sheet with room for rows x columns images, for a model's draw. */
int image_input_start_sheet(const struct image_input *input, int64_t rows, int64_t columns,
                            struct image *sheet, struct pt_error *err);
/* Draws one sample's patches into a place of the sheet, undoing the normalisation. Of values that
 * are no picture, it shows the first channel, from blue to red. Small images are enlarged. */
void image_input_draw(const struct image_input *input, const float *patches, int64_t row,
                      int64_t column, struct image *sheet);
