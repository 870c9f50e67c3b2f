#include "pipeline/stages/images/settings.h"

#include <string.h>

#include "image/decode.h"

static const char *const form_names[] = {
    [FORM_IDX] = "idx",       [FORM_WEBDATASET] = "webdataset", [FORM_ARRAYS] = "arrays",
    [FORM_IMAGES] = "images", [FORM_ARCHIVES] = "archives",     [DATA_FORMS] = NULL,
};

static const char *const axes_names[] = {"nchw", "nhwc", "nhw", "chw", "hwc", "hw", NULL};

#define FIELD(f) OPTION_FIELD(struct pack_settings, f)
const struct option pack_options[] = {
    {FIELD(data), .type = OPTION_INPUT, .required = true, .is_pattern = true,
     .help = "Images in a folder or an archive, IDX files, .npy arrays or WebDataset shards: a "
             "file, a folder, or a pattern such as shards/train-{000..127}.tar or years/*.npy."},
    {FIELD(form), .type = OPTION_STRING, .choices = form_names,
     .help = "How to read the data. Without it, the files tell."},
    {FIELD(axes), .type = OPTION_STRING, .choices = axes_names,
     .help = "The axes of .npy arrays; those without n hold one sample. "
             "Without it, channels come first unless the last axis is at most 4 long."},
    {FIELD(image_field), .type = OPTION_STRING,
     .help = "The field of WebDataset samples that holds the image, such as left.jpg. Without it, "
             "any of jpg, jpeg, png, bmp and npy."},
    {FIELD(class_field), .type = OPTION_STRING,
     .help = "The field of WebDataset samples that holds the class, or \"\" for none. Without it, "
             "cls if the first shard has that."},

    {FIELD(size), .type = OPTION_INTEGER, .min = 1, .max = MOST_SIDE,
     .help = "Resize each image so that its shorter side has so many pixels. Without this or "
             "height and width, files are stored as they are."},
    {FIELD(height), .type = OPTION_INTEGER, .min = 1, .max = MOST_SIDE,
     .help = "With width, and in place of size: resize each image to exactly this."},
    {FIELD(width), .type = OPTION_INTEGER, .min = 1, .max = MOST_SIDE, .help = "See height."},
    {FIELD(crop), .type = OPTION_BOOLEAN, .preset = "true",
     .help = "Keep only the middle of a resized image, which for size is a square. Otherwise size "
             "keeps each image's proportions, and height and width stretch it."},
    {FIELD(quality), .type = OPTION_INTEGER, .preset = "95", .min = 1, .max = 100,
     .help = "The quality of a JPEG that was resized. Other pictures become PNG."},

    {FIELD(val), .type = OPTION_REAL, .preset = "0.1", .min = 0, .max = 1, .below_max = true,
     .help = "The share of samples to set aside for validation, unless the data has such a split. "
             "Those of arrays are the last."},
    {FIELD(seed), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 1e15,
     .help = "Decides which samples are set aside, and the order in the shards."},
    {FIELD(most_samples), .type = OPTION_OBJECT, .fields = most_samples_options,
     .help = "Smaller splits, for a quick trial."},

    {FIELD(skip_broken), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 1e6,
     .help = "Leave out up to so many broken images, and list them in skipped.txt. One more fails "
             "the stage."},
    {FIELD(most_pixels), .type = OPTION_INTEGER, .preset = "134217728", .min = 1,
     .max = IMAGE_MOST_PIXELS,
     .help = "An image with more pixels counts as broken, and is not decoded."},
    {FIELD(shard_samples), .type = OPTION_INTEGER, .min = 1, .max = 1 << 20,
     .help = "Samples in each shard. Without it 4096, or as many arrays as fill 1 GiB if that is "
             "fewer. WebDataset shards keep their own."},
    {0},
};

int pack_settings_check(const struct pack_settings *settings, struct pt_error *err)
{
    if (settings_check_sides(settings->size, settings->height, settings->width, err) < 0)
        return -1;
    if (settings->image_field != NULL && settings->image_field[0] == '\0')
        return pt_reject(err, "image_field: is empty; name a field, such as jpg");
    return 0;
}

enum data_form pack_settings_form(const struct pack_settings *settings)
{
    if (settings->form == NULL)
        return DATA_FORMS;
    return (enum data_form)options_index(form_names, settings->form);
}

bool pack_settings_channels_first(const struct pack_settings *settings)
{
    return settings->axes != NULL && strstr(settings->axes, "chw") != NULL;
}

bool pack_settings_resize(const struct pack_settings *settings)
{
    return settings->size > 0 || settings->height > 0;
}
