#include "pipeline/stages/stages.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fence.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/output.h"
#include "base/random.h"
#include "base/text.h"
#include "image/encode.h"
#include "image/npy.h"
#include "pipeline/stages/images/scene.h"
#include "pipeline/stages/outputs.h"
#include "shard/writer.h"

#define SEQUENCE_FILE "shapes.npy"
/* Noise is never read, so its shards only bound the windows of the order. */
#define NOISE_SHARD_SAMPLES (1 << 20)
#define NOISE_SAMPLES_PER_VALIDATION 10

struct synthetic_config {
    const char *form;
    int64_t count;
    int64_t height;
    int64_t width;
    int64_t channels;
    int64_t shapes;
    int64_t seed;
};

#define FIELD(f) OPTION_FIELD(struct synthetic_config, f)
static const struct option synthetic_options[] = {
    {FIELD(form), .type = OPTION_STRING, .preset = "\"images\"",
     .help = "For pack_images to read: images, as PNG files in a folder for each kind of shape; or "
             "sequence, as one .npy array in which shapes move. For a model to read: noise, as "
             "shards that take no room."},
    {FIELD(count), .type = OPTION_INTEGER, .preset = "1024", .min = 1, .max = 1e10,
     .help = "Samples. Noise gets a tenth as many again for validation."},
    {FIELD(height), .type = OPTION_INTEGER, .preset = "32", .min = 1, .max = 16384,
     .help = "Rows of pixels."},
    {FIELD(width), .type = OPTION_INTEGER, .preset = "32", .min = 1, .max = 16384,
     .help = "Columns of pixels."},
    {FIELD(channels), .type = OPTION_INTEGER, .preset = "3", .min = 1, .max = 4096,
     .help = "Values in each pixel; 1 or 3 for images."},
    {FIELD(shapes), .type = OPTION_INTEGER, .preset = "3", .min = 1, .max = SCENE_MOST_SHAPES,
     .help = "Shapes in each picture."},
    {FIELD(seed), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 1e15,
     .help = "Decides the shapes, their colours and their paths."},
    {0},
};

struct drawing {
    const struct stage_job *job;
    struct synthetic_config config;
    struct image image;
    struct buffer bytes;
    struct output *output;
};

static struct scene create_scene(const struct synthetic_config *config, int64_t index, bool wraps)
{
    uint64_t key = random_derive(random_purpose((uint64_t)config->seed, "scenes"), (uint64_t)index);

    return scene_create(key, config->height, config->width, (int)config->shapes, wraps);
}

typedef int sample_writer(struct drawing *drawing, int64_t index, struct pt_error *err);

static int write_samples(struct drawing *drawing, sample_writer *write, struct pt_error *err)
{
    struct reporter *reporter = drawing->job->reporter;

    reporter_phase(reporter, "drawing");
    for (int64_t index = 0; index < drawing->config.count; index++) {
        if (reporter_asked_to_leave(reporter))
            return STAGE_LEFT;

        buffer_truncate(&drawing->bytes, 0);
        if (write(drawing, index, err) < 0)
            return -1;
        reporter_progress(reporter, index + 1, drawing->config.count, "images");
    }
    return STAGE_DONE;
}

/* Syncing each of many small files would take far longer than drawing them. So they are synced
 * together, and an attempt trusts none that an earlier one left. */
static int write_unsynced(const char *path, const struct buffer *bytes, struct pt_error *err)
{
    if (fence_check(err) < 0)
        return -1;

    FILE *file = fopen(path, "we");

    if (file == NULL)
        return pt_fail_errno(err, "cannot create %s", path);

    bool is_written = fwrite(bytes->data, 1, bytes->size, file) == bytes->size;

    return fclose(file) == 0 && is_written ? 0 : pt_fail_errno(err, "cannot write %s", path);
}

static int sync_all(const char *folder, struct pt_error *err)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (descriptor < 0)
        return pt_fail_errno(err, "cannot open the folder %s", folder);

    int result = syncfs(descriptor) < 0 ? pt_fail_errno(err, "cannot sync %s", folder) : 0;

    close(descriptor);
    return result;
}

static int write_image(struct drawing *drawing, int64_t index, struct pt_error *err)
{
    struct scene scene = create_scene(&drawing->config, index, false);
    const char *class = shape_kind_name(scene.shapes[0].kind);
    char folder[PATH_MAX];
    char path[PATH_MAX];

    if (path_format(folder, err, "%s/%s", drawing->job->output, class) < 0 ||
        path_format(path, err, "%s/%06" PRId64 ".png", folder, index) < 0)
        return -1;

    if (scene_draw(&scene, 0, drawing->config.channels, IMAGE_BYTES, &drawing->image, err) < 0 ||
        image_encode_png(&drawing->image, &drawing->bytes, err) < 0 ||
        folder_create(folder, err) < 0)
        return -1;
    return write_unsynced(path, &drawing->bytes, err);
}

static int write_images(struct drawing *drawing, struct pt_error *err)
{
    int outcome = write_samples(drawing, write_image, err);

    return outcome == STAGE_DONE ? sync_all(drawing->job->output, err) : outcome;
}

/* Channel after channel, as weather fields are usually kept. */
static int write_frame(struct drawing *drawing, int64_t index, struct pt_error *err)
{
    struct scene scene = create_scene(&drawing->config, 0, true);
    struct image *image = &drawing->image;

    if (scene_draw(&scene, (double)index, drawing->config.channels, IMAGE_FLOATS, image, err) < 0)
        return -1;

    float *planes = buffer_extend(&drawing->bytes, image_bytes(image));

    if (planes == NULL)
        return buffer_check(&drawing->bytes, err);

    for (int64_t channel = 0; channel < image->channels; channel++)
        for (int64_t i = channel; i < image_values(image); i += image->channels)
            *planes++ = image->floats[i];
    return output_write(drawing->output, drawing->bytes.data, drawing->bytes.size, err);
}

static int write_sequence(struct drawing *drawing, struct pt_error *err)
{
    const struct synthetic_config *config = &drawing->config;
    int64_t shape[] = {config->count, config->channels, config->height, config->width};
    struct buffer *header = &drawing->bytes;
    char path[PATH_MAX];

    npy_print_header(header, IMAGE_FLOATS, shape, COUNT_OF(shape));
    if (buffer_check(header, err) < 0 ||
        path_format(path, err, "%s/" SEQUENCE_FILE, drawing->job->output) < 0)
        return -1;

    drawing->output = output_create(path, err);
    if (drawing->output == NULL ||
        output_write(drawing->output, header->data, header->size, err) < 0)
        return -1;

    int outcome = write_samples(drawing, write_frame, err);

    return outcome == STAGE_DONE ? output_finish(drawing->output, err) : outcome;
}

static void add_repeated(cJSON *attributes, const char *name, double value, int64_t count)
{
    cJSON *array = cJSON_AddArrayToObject(attributes, name);

    for (int64_t i = 0; array != NULL && i < count; i++)
        cJSON_AddItemToArray(array, cJSON_CreateNumber(value));
}

static int write_noise(struct drawing *drawing, struct pt_error *err)
{
    static const char *const no_fields[] = {NULL};
    const struct synthetic_config *config = &drawing->config;
    int64_t aside = divide_up(config->count, NOISE_SAMPLES_PER_VALIDATION);
    struct shard_split splits[] = {
        {TRAINING_SPLIT, "noise", no_fields, config->count, NOISE_SHARD_SAMPLES},
        {VALIDATION_SPLIT, "noise", no_fields, aside, NOISE_SHARD_SAMPLES},
    };
    cJSON *attributes = cJSON_CreateObject();

    cJSON_AddNumberToObject(attributes, IMAGES_CHANNELS, (double)config->channels);
    cJSON_AddNumberToObject(attributes, IMAGES_HEIGHT, (double)config->height);
    cJSON_AddNumberToObject(attributes, IMAGES_WIDTH, (double)config->width);
    add_repeated(attributes, IMAGES_MEAN, 0, config->channels);
    add_repeated(attributes, IMAGES_DEVIATION, 1, config->channels);
    cJSON_AddTrueToObject(attributes, IMAGES_ARE_FLOATS);
    cJSON_AddTrueToObject(attributes, IMAGES_NOISE);

    int result =
        shard_manifest_save(drawing->job->output, splits, COUNT_OF(splits), attributes, err);

    cJSON_Delete(attributes);
    return result;
}

static const struct synthetic_form {
    const char *name;
    int (*write)(struct drawing *drawing, struct pt_error *err);
} forms[] = {
    {"images", write_images},
    {"sequence", write_sequence},
    {"noise", write_noise},
};

static const struct synthetic_form *find_form(const char *name, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = name};

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (strcmp(forms[i].name, name) == 0)
            return &forms[i];
        suggestion_offer(&suggestion, forms[i].name);
    }

    pt_reject(err, "form: '%.100s' is unknown; %s", name, suggestion_text(&suggestion));
    return NULL;
}

static int check(const cJSON *options, struct pt_error *err)
{
    struct synthetic_config config;

    options_fill(synthetic_options, options, &config);

    const struct synthetic_form *form = find_form(config.form, err);

    if (form == NULL)
        return -1;
    if (form->write == write_images && config.channels != 1 && config.channels != 3)
        return pt_reject(err, "channels: images have 1 or 3; set that, or the form \"sequence\"");

    /* pack_images would take so narrow a last axis for the channels. */
    if (form->write == write_sequence && config.width <= 4)
        return pt_reject(err, "width: a sequence needs at least 5; raise it");
    return 0;
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct drawing drawing = {.job = job};

    options_fill(synthetic_options, job->options, &drawing.config);

    const struct synthetic_form *form = find_form(drawing.config.form, err);
    int outcome = form != NULL ? form->write(&drawing, err) : -1;

    output_destroy(drawing.output);
    buffer_free(&drawing.bytes);
    image_free(&drawing.image);
    return outcome;
}

const struct stage_type synthetic_stage = {
    .variant = {"synthetic", "Makes data: pictures of shapes, shapes that move, or noise.",
                synthetic_options},
    .version = 1,
    .ranks = STAGE_ONE_RANK,
    .is_on_demand = true,
    .check = check,
    .run = run,
};
