#include "pipeline/stages/stages.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/output.h"
#include "base/random.h"
#include "image/encode.h"
#include "image/npy.h"
#include "pipeline/stages/images/scene.h"
#include "pipeline/stages/outputs.h"
#include "pipeline/stages/packing/conveyor.h"
#include "shard/writer.h"
#include "video/writer.h"

#define SEQUENCE_FILE "shapes.npy"
/* Noise is never read, so its shards only bound the windows of the order. */
#define NOISE_SHARD_SAMPLES (1 << 20)
#define SAMPLES_PER_VALIDATION 10

#define VIDEO_FOLDER "videos"
#define VIDEO_FRAME_RATE 8
/* A clip is drawn whole before it is encoded. */
#define MOST_CLIP_PIXELS (1 << 28)

enum {
    SYNTHETIC_IMAGES,
    SYNTHETIC_SEQUENCE,
    SYNTHETIC_VIDEOS,
    SYNTHETIC_NOISE,
};

static const char *const form_names[] = {
    [SYNTHETIC_IMAGES] = "images",
    [SYNTHETIC_SEQUENCE] = "sequence",
    [SYNTHETIC_VIDEOS] = "videos",
    [SYNTHETIC_NOISE] = "noise",
    NULL,
};

struct synthetic_config {
    const char *form;
    int64_t count;
    int64_t height;
    int64_t width;
    int64_t channels;
    int64_t shapes;
    int64_t frames;
    int64_t seed;
};

#define FIELD(f) OPTION_FIELD(struct synthetic_config, f)
static const struct option synthetic_options[] = {
    {FIELD(form), .type = OPTION_STRING, .choices = form_names, .preset = "\"images\"",
     .help = "For pack_images to read: images, as PNG files in a folder for each kind of shape; or "
             "sequence, as one .npy array in which shapes move. For extract_frames to read: "
             "videos, as MP4 files of one moving shape, with captions and boxes. For a model to "
             "read: noise, as shards that take no room."},
    {FIELD(count), .type = OPTION_INTEGER, .preset = "1024", .min = 1, .max = 1e10,
     .help = "Samples. Noise and videos get a tenth as many again for validation."},
    {FIELD(height), .type = OPTION_INTEGER, .preset = "32", .min = 1, .max = 16384,
     .help = "Rows of pixels."},
    {FIELD(width), .type = OPTION_INTEGER, .preset = "32", .min = 1, .max = 16384,
     .help = "Columns of pixels."},
    {FIELD(channels), .type = OPTION_INTEGER, .preset = "3", .min = 1, .max = 4096,
     .help = "Values in each pixel; 1 or 3 for images, and 3 for videos."},
    {FIELD(shapes), .type = OPTION_INTEGER, .preset = "3", .min = 1, .max = SCENE_MOST_SHAPES,
     .help = "Shapes in each picture. A video has one."},
    {FIELD(frames), .type = OPTION_INTEGER, .preset = "8", .min = 2, .max = 1e5,
     .help = "Frames in each video, at 8 a second."},
    {FIELD(seed), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 1e15,
     .help = "Decides the shapes, their colours and their paths."},
    {0},
};

/* What one thread draws with. */
struct easel {
    struct image image;
    struct buffer pixels; /* of a clip */
    struct buffer file;
    struct video_child *encoder;
};

struct drawing {
    const struct stage_job *job;
    struct synthetic_config config;
    struct easel easels[CONVEYOR_MOST_WORKERS];

    /* The file that all samples share, if there is one, and what each has to add to it. */
    struct output *output;
    struct buffer entries[CONVEYOR_MOST_PLACES];
    int64_t end;
    const char *unit;
};

static uint64_t scene_key(const struct synthetic_config *config, int64_t index)
{
    return random_derive(random_purpose((uint64_t)config->seed, "scenes"), (uint64_t)index);
}

static struct scene create_scene(const struct synthetic_config *config, int64_t index, bool wraps)
{
    uint64_t key = scene_key(config, index);

    return scene_create(key, config->height, config->width, (int)config->shapes, wraps);
}

static int store_entry(void *context, struct parcel parcel, struct pt_error *err)
{
    struct drawing *drawing = context;
    struct buffer *entry = &drawing->entries[parcel.place];

    if (entry->size > 0 && output_write(drawing->output, entry->data, entry->size, err) < 0)
        return -1;

    buffer_truncate(entry, 0);
    reporter_progress(drawing->job->reporter, parcel.number + 1, drawing->end, drawing->unit);
    return 0;
}

static int write_samples(struct drawing *drawing, conveyor_step *draw, struct span samples,
                         const char *unit, struct pt_error *err)
{
    struct conveyor conveyor = {.make = draw, .store = store_entry, .context = drawing};

    drawing->end = samples.first + samples.count;
    drawing->unit = unit;
    reporter_phase(drawing->job->reporter, "drawing");
    return conveyor_run(&conveyor, drawing->job, samples, err);
}

/* Syncing each of many small files would take far longer than drawing them. So they are synced
 * together, and an attempt trusts none that an earlier one left. */
static int write_unsynced(const char *path, const struct buffer *bytes, struct pt_error *err)
{
    return output_save_unsynced(path, bytes->data, bytes->size, err);
}

static int write_image(void *context, struct parcel parcel, struct pt_error *err)
{
    struct drawing *drawing = context;
    struct easel *easel = &drawing->easels[parcel.worker];
    struct scene scene = create_scene(&drawing->config, parcel.number, false);
    const char *class = shape_kind_name(scene.shapes[0].kind);
    char folder[PATH_MAX];
    char path[PATH_MAX];

    if (path_format(folder, err, "%s/%s", drawing->job->output, class) < 0 ||
        path_format(path, err, "%s/%06" PRId64 ".png", folder, parcel.number) < 0)
        return -1;

    buffer_truncate(&easel->file, 0);
    if (scene_draw(&scene, 0, drawing->config.channels, IMAGE_BYTES, &easel->image, err) < 0 ||
        image_encode_png(&easel->image, &easel->file, err) < 0 || folder_create(folder, err) < 0)
        return -1;
    return write_unsynced(path, &easel->file, err);
}

static int write_images(struct drawing *drawing, struct pt_error *err)
{
    struct span samples = {0, drawing->config.count};
    int outcome = write_samples(drawing, write_image, samples, "images", err);

    return outcome == STAGE_DONE ? folder_sync_disk(drawing->job->output, err) : outcome;
}

/* Channel after channel, as weather fields are usually kept. */
static int draw_frame(void *context, struct parcel parcel, struct pt_error *err)
{
    struct drawing *drawing = context;
    struct scene scene = create_scene(&drawing->config, 0, true);
    struct image *image = &drawing->easels[parcel.worker].image;
    struct buffer *entry = &drawing->entries[parcel.place];

    if (scene_draw(&scene, (double)parcel.number, drawing->config.channels, IMAGE_FLOATS, image,
                   err) < 0)
        return -1;

    float *planes = buffer_extend(entry, image_bytes(image));

    if (planes == NULL)
        return buffer_check(entry, err);

    for (int64_t channel = 0; channel < image->channels; channel++)
        for (int64_t i = channel; i < image_values(image); i += image->channels)
            *planes++ = image->floats[i];
    return 0;
}

static int write_sequence(struct drawing *drawing, struct pt_error *err)
{
    const struct synthetic_config *config = &drawing->config;
    int64_t shape[] = {config->count, config->channels, config->height, config->width};
    struct buffer *header = &drawing->easels[0].file;
    char path[PATH_MAX];

    npy_print_header(header, IMAGE_FLOATS, shape, COUNT_OF(shape));
    if (buffer_check(header, err) < 0 ||
        path_format(path, err, "%s/" SEQUENCE_FILE, drawing->job->output) < 0)
        return -1;

    drawing->output = output_create(path, err);
    if (drawing->output == NULL ||
        output_write(drawing->output, header->data, header->size, err) < 0)
        return -1;

    int outcome =
        write_samples(drawing, draw_frame, (struct span){0, config->count}, "images", err);

    return outcome == STAGE_DONE ? output_finish(drawing->output, err) : outcome;
}

static int encode_video(struct easel *easel, const struct scene *scene, int64_t frames,
                        struct pt_error *err)
{
    struct buffer *pixels = &easel->pixels;
    struct video_clip clip = {frames, scene->height, scene->width, VIDEO_FRAME_RATE, NULL};

    buffer_truncate(pixels, 0);
    for (int64_t frame = 0; frame < clip.frames; frame++) {
        if (scene_draw(scene, (double)frame, 3, IMAGE_BYTES, &easel->image, err) < 0)
            return -1;
        buffer_append(pixels, easel->image.bytes, image_bytes(&easel->image));
    }
    if (buffer_check(pixels, err) < 0)
        return -1;

    clip.pixels = (const uint8_t *)pixels->data;
    buffer_truncate(&easel->file, 0);
    return video_write(easel->encoder, &clip, &easel->file, err);
}

static int annotate_video(const struct scene *scene, int64_t frames, const char *name,
                          struct buffer *row, struct pt_error *err)
{
    const struct shape *shape = &scene->shapes[0];
    const char *colour = shape_colour_name(shape);
    const char *kind = shape_kind_name(shape->kind);

    buffer_print(row, "{\"video\": \"%s\", \"caption\": \"%s %s %s moves %s\", \"boxes\": [", name,
                 strchr("aeiou", colour[0]) != NULL ? "an" : "a", colour, kind,
                 shape_direction_name(shape));

    for (int64_t frame = 0; frame < frames; frame++) {
        struct image_box box = scene_tight_box(scene, 0, (double)frame);

        buffer_print(row, "%s{\"frame\": %" PRId64 ", \"label\": \"%s %s\", ",
                     frame > 0 ? ", " : "", frame, colour, kind);
        buffer_print(row, "\"x\": %.3f, \"y\": %.3f, \"width\": %.3f, \"height\": %.3f}", box.left,
                     box.top, box.width, box.height);
    }

    buffer_print(row, "]}\n");
    return buffer_check(row, err);
}

static int write_video(void *context, struct parcel parcel, struct pt_error *err)
{
    struct drawing *drawing = context;
    struct easel *easel = &drawing->easels[parcel.worker];
    const struct synthetic_config *config = &drawing->config;
    struct scene scene = scene_create_crossing(scene_key(config, parcel.number), config->height,
                                               config->width, config->frames - 1);
    char name[64];
    char path[PATH_MAX];

    snprintf(name, sizeof name, VIDEO_FOLDER "/%06" PRId64 ".mp4", parcel.number);
    if (path_format(path, err, "%s/%s", drawing->job->output, name) < 0 ||
        encode_video(easel, &scene, config->frames, err) < 0 ||
        write_unsynced(path, &easel->file, err) < 0)
        return -1;
    return annotate_video(&scene, config->frames, name, &drawing->entries[parcel.place], err);
}

static int write_video_split(struct drawing *drawing, const char *annotations, struct span samples,
                             struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/%s", drawing->job->output, annotations) < 0)
        return -1;

    output_destroy(drawing->output);
    drawing->output = output_create(path, err);
    if (drawing->output == NULL)
        return -1;

    int outcome = write_samples(drawing, write_video, samples, "videos", err);

    return outcome == STAGE_DONE ? output_finish(drawing->output, err) : outcome;
}

/* Without the reporter, they never leave in the middle of a clip. */
static int create_encoders(struct drawing *drawing, struct pt_error *err)
{
    for (int worker = 0; worker < conveyor_workers(drawing->job, drawing->config.count); worker++) {
        drawing->easels[worker].encoder = video_child_create(VIDEO_TIMEOUT_S, NULL, err);
        if (drawing->easels[worker].encoder == NULL)
            return -1;
    }
    return 0;
}

static int write_videos(struct drawing *drawing, struct pt_error *err)
{
    struct span training = {0, drawing->config.count};
    struct span validation = {training.count, divide_up(training.count, SAMPLES_PER_VALIDATION)};
    char folder[PATH_MAX];

    if (create_encoders(drawing, err) < 0 ||
        path_format(folder, err, "%s/" VIDEO_FOLDER, drawing->job->output) < 0 ||
        folder_create(folder, err) < 0)
        return -1;

    int outcome = write_video_split(drawing, "train.jsonl", training, err);

    if (outcome == STAGE_DONE)
        outcome = write_video_split(drawing, "val.jsonl", validation, err);
    return outcome == STAGE_DONE ? folder_sync_disk(folder, err) : outcome;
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
    int64_t aside = divide_up(config->count, SAMPLES_PER_VALIDATION);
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

static int (*const writers[])(struct drawing *drawing, struct pt_error *err) = {
    [SYNTHETIC_IMAGES] = write_images,
    [SYNTHETIC_SEQUENCE] = write_sequence,
    [SYNTHETIC_VIDEOS] = write_videos,
    [SYNTHETIC_NOISE] = write_noise,
};

static int check_videos(const struct synthetic_config *config, struct pt_error *err)
{
    if (config->channels != 3)
        return pt_reject(err, "channels: videos have 3; remove the option");
    if (smaller(config->height, config->width) < 8 ||
        larger(config->height, config->width) > VIDEO_WRITER_MOST_SIDE)
        return pt_reject(err, "height and width: a video's are from 8 to %d; change them",
                         VIDEO_WRITER_MOST_SIDE);
    if (config->frames * config->height * config->width > MOST_CLIP_PIXELS)
        return pt_reject(err, "frames: a video holds at most %d pixels in all; make it smaller",
                         MOST_CLIP_PIXELS);
    return 0;
}

static int check(const cJSON *options, struct pt_error *err)
{
    struct synthetic_config config;

    options_fill(synthetic_options, options, &config);

    size_t form = options_index(form_names, config.form);

    if (form == SYNTHETIC_IMAGES && config.channels != 1 && config.channels != 3)
        return pt_reject(err, "channels: images have 1 or 3; set that, or the form \"sequence\"");

    /* pack_images would take so narrow a last axis for the channels. */
    if (form == SYNTHETIC_SEQUENCE && config.width <= 4)
        return pt_reject(err, "width: a sequence needs at least 5; raise it");
    return form == SYNTHETIC_VIDEOS ? check_videos(&config, err) : 0;
}

static void drawing_free(struct drawing *drawing)
{
    for (int worker = 0; worker < CONVEYOR_MOST_WORKERS; worker++) {
        struct easel *easel = &drawing->easels[worker];

        video_child_destroy(easel->encoder);
        buffer_free(&easel->pixels);
        buffer_free(&easel->file);
        image_free(&easel->image);
    }

    for (int place = 0; place < CONVEYOR_MOST_PLACES; place++)
        buffer_free(&drawing->entries[place]);
    output_destroy(drawing->output);
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct drawing drawing = {.job = job};

    options_fill(synthetic_options, job->options, &drawing.config);

    int outcome = writers[options_index(form_names, drawing.config.form)](&drawing, err);

    drawing_free(&drawing);
    return outcome;
}

const struct stage_type synthetic_stage = {
    .variant = {"synthetic", "Makes data: pictures of shapes, shapes that move, videos, or noise.",
                synthetic_options},
    .version = 1,
    .ranks = STAGE_ONE_RANK,
    .is_threaded = true,
    .is_on_demand = true,
    .check = check,
    .run = run,
};
