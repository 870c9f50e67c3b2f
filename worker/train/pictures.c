#include "worker/train/pictures.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "image/encode.h"
#include "worker/train/cadence.h"

#define FIELD(f) OPTION_FIELD(struct pictures_config, f)
const struct option pictures_options[] = {
    {FIELD(every_steps), .type = OPTION_INTEGER, .preset = "1000", .min = 0, .max = 1e12,
     .help = "Draws after every so many steps, and after the last; 0 for only that."},
    {FIELD(samples), .type = OPTION_INTEGER, .preset = "4", .min = 0, .max = 256,
     .help = "How many training samples a picture shows; 0 for no pictures."},
    {0},
};

int pictures_open(struct pictures *pictures, struct pt_error *err)
{
    const struct replica *replica = pictures->stepper->replica;
    const struct model *model = replica->model;
    int64_t count = smaller(pictures->config->samples, replica->dataset.samples);

    if (model->type->draw == NULL || count == 0)
        return 0;

    pictures->samples = memory_allocate((size_t)count, sizeof *pictures->samples, err);
    pictures->keys = memory_allocate((size_t)count, sizeof *pictures->keys, err);
    if (pictures->samples == NULL || pictures->keys == NULL)
        return -1;

    for (int64_t i = 0; i < count; i++) {
        pictures->samples[i] = span_share(replica->dataset.samples, count, i).first;
        pictures->keys[i] = batches_evaluation_key(pictures->samples[i]);
    }

    pictures->feed.samples = pictures->samples;
    pictures->feed.keys = pictures->keys;
    pictures->feed.count = count;
    return model->type->read_micro_batch(model, &pictures->feed, err);
}

void pictures_close(struct pictures *pictures)
{
    feed_free(&pictures->feed);
    free(pictures->keys);
    free(pictures->samples);
}

bool pictures_are_due(const struct pictures *pictures, int64_t step)
{
    return step > 0 && period_ends_within(pictures->config->every_steps, (struct span){step, 1});
}

static int save(const struct image *picture, const char *output, struct board *board, int64_t step,
                struct pt_error *err)
{
    char folder[PATH_MAX];
    char path[PATH_MAX];

    if (path_format(folder, err, "%s/pictures", output) < 0 || folder_create(folder, err) < 0 ||
        path_format(path, err, "%s/step-%" PRId64 ".png", folder, step) < 0)
        return -1;

    struct buffer file = {0};
    int status = image_encode_png(picture, &file, err);

    if (status == 0)
        status = output_save(path, file.data, file.size, err);
    if (status == 0)
        status = board_add_picture(board, step, picture, &file, err);

    buffer_free(&file);
    return status;
}

int pictures_draw(struct pictures *pictures, int64_t step, struct pt_error *err)
{
    const struct stage_job *job = pictures->stepper->replica->job;
    struct image picture = {0};

    if (pictures->feed.count == 0)
        return 0;

    int status = step_draw(pictures->stepper, &pictures->feed, &picture, err);

    if (status < 0)
        pt_wrap(err, "drawing %" PRId64 " samples (pictures.samples)", pictures->feed.count);
    else if (job->rank == 0)
        status = save(&picture, job->output, pictures->board, step, err);

    image_free(&picture);
    return status;
}
