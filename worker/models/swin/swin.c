#include "worker/models/swin/swin.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/models/swin/network.h"
#include "worker/models/values.h"

struct swin {
    struct model model;
    struct image_input images;
    struct token_grid grid;
    int64_t target_lead;
    struct swin_network network;

    struct division divided; /* among the model's sequence group */
    struct division whole;   /* for pictures, which each rank draws alone */
    struct communicator alone;
};

/* A feed's arrays, all of patches. */
enum {
    INPUTS,  /* this rank's, as the first block takes them */
    TARGETS, /* this rank's, as the last block leaves them */
    SCRATCH, /* whole samples, in the grid's order */
};

enum {
    FIGURE_L1,
};

static const char *const inputs[] = {"images", NULL};

static const struct metric figures[] = {
    [FIGURE_L1] = {"l1", .lower_is_better = true, .is_headline = true},
    {0},
};

static int swin_check(const cJSON *options, struct pt_error *err)
{
    struct swin_config config;

    return swin_config_read(&config, options, err);
}

static void swin_destroy(struct model *model)
{
    struct swin *swin = (struct swin *)model;

    division_destroy(&swin->divided);
    division_destroy(&swin->whole);
    swin_network_free(&swin->network);
    image_input_destroy(&swin->images);
    free(swin);
}

static int build(struct swin *swin, const cJSON *options, const cJSON *attributes,
                 struct parameters *parameters, struct pt_error *err)
{
    struct swin_config config;

    if (swin_config_read(&config, options, err) < 0 ||
        image_input_create(&swin->images, &config.image, config.patch_size, attributes, err) < 0 ||
        swin_config_fit(&config, &swin->images, &swin->grid, err) < 0)
        return -1;

    swin->target_lead = config.target_lead;
    swin->alone.size = 1;
    if (division_create(&swin->whole, &swin->grid, &swin->alone, err) < 0)
        return -1;
    return swin_network_declare(&swin->network, parameters, &config, &swin->images, err);
}

static struct model *swin_create(const cJSON *options, const cJSON *attributes,
                                 struct parameters *parameters, struct pt_error *err)
{
    struct swin *swin = memory_allocate(1, sizeof *swin, err);

    if (swin == NULL)
        return NULL;

    swin->model.type = &swin_model;
    if (build(swin, options, json_member(attributes, inputs[0]), parameters, err) < 0) {
        swin_destroy(&swin->model);
        return NULL;
    }
    return &swin->model;
}

static int swin_attach(struct model *model, struct dataset *dataset, struct pt_error *err)
{
    struct swin *swin = (struct swin *)model;
    int64_t samples =
        image_input_attach(&swin->images, &dataset->inputs[0], swin->target_lead, err);

    if (samples < 0)
        return -1;

    dataset->samples = samples;
    division_destroy(&swin->divided);
    return division_create(&swin->divided, &swin->grid, model->sequence_group, err);
}

static const struct division *division_for(const struct swin *swin, const struct feed *feed)
{
    return feed->sequence_group->size > 1 ? &swin->divided : &swin->whole;
}

static const struct windows *first_windows(const struct swin *swin, const struct feed *feed)
{
    return division_windows(division_for(swin, feed), 0);
}

static const struct windows *last_windows(const struct swin *swin, const struct feed *feed)
{
    return division_windows(division_for(swin, feed), swin->network.block_count - 1);
}

static const float *floats_of(const struct feed *feed, int array)
{
    return (const float *)feed->arrays[array].data;
}

/* From the scratch array into another. */
static int keep_own_patches(const struct swin *swin, const struct windows *windows,
                            struct feed *feed, int array, struct pt_error *err)
{
    int64_t values = swin->images.patch_values;
    int64_t tokens = grid_tokens(&swin->grid);

    for (int64_t sample = 0; sample < feed->count; sample++) {
        const float *patches = floats_of(feed, SCRATCH) + sample * tokens * values;

        for (int64_t i = 0; i < windows->own_count; i++)
            buffer_append(&feed->arrays[array], patches + windows->own_tokens[i] * values,
                          float_bytes(values));
    }
    return buffer_check(&feed->arrays[array], err);
}

static int swin_read_micro_batch(const struct model *model, struct feed *feed, struct pt_error *err)
{
    const struct swin *swin = (const struct swin *)model;
    struct buffer *scratch = &feed->arrays[SCRATCH];

    if (image_input_read(&swin->images, feed, scratch, err) < 0 ||
        keep_own_patches(swin, first_windows(swin, feed), feed, INPUTS, err) < 0)
        return -1;

    if (image_input_has_own_targets(&swin->images)) {
        buffer_truncate(scratch, 0);
        if (image_input_read_targets(&swin->images, feed, scratch, err) < 0)
            return -1;
    }
    return keep_own_patches(swin, last_windows(swin, feed), feed, TARGETS, err);
}

static struct tensor *predict(const struct swin *swin, struct graph *graph, const struct feed *feed)
{
    return swin_network_run(graph, &swin->network, division_for(swin, feed),
                            floats_of(feed, INPUTS), feed->count);
}

static struct model_output swin_forward(const struct model *model, struct graph *graph,
                                        const struct feed *micro_batch, const struct feed *step,
                                        float *sums)
{
    const struct swin *swin = (const struct swin *)model;
    int64_t step_values = step->count * grid_tokens(&swin->grid) * swin->images.patch_values;
    struct tensor *output = predict(swin, graph, micro_batch);
    struct tensor *loss = squared_error(graph, output, floats_of(micro_batch, TARGETS),
                                        1 / (double)step_values, &sums[FIGURE_L1]);

    return (struct model_output){.loss = loss};
}

/* A sample to a column. rows lie in the order of the windows, all of which this rank holds. */
static void draw_row(const struct swin *swin, const struct windows *windows, const float *rows,
                     int64_t samples, float *patches, int64_t row, struct image *picture)
{
    int64_t values = swin->images.patch_values;

    for (int64_t sample = 0; sample < samples; sample++) {
        for (int64_t i = 0; i < windows->own_count; i++, rows += values)
            memcpy(patches + windows->own_tokens[i] * values, rows, float_bytes(values));
        image_input_draw(&swin->images, patches, row, sample, picture);
    }
}

/* Inputs above targets above outputs. */
static int swin_draw(const struct model *model, struct graph *graph, const struct feed *feed,
                     struct image *picture, struct pt_error *err)
{
    const struct swin *swin = (const struct swin *)model;
    const struct windows *first = first_windows(swin, feed);
    const struct windows *last = last_windows(swin, feed);
    float *patches =
        graph_host_memory(graph, float_bytes(first->own_count * swin->images.patch_values));
    const float *outputs = values_fetch(graph, predict(swin, graph, feed), err);

    if (outputs == NULL || image_input_start_sheet(&swin->images, 3, feed->count, picture, err) < 0)
        return -1;

    draw_row(swin, first, floats_of(feed, INPUTS), feed->count, patches, 0, picture);
    draw_row(swin, last, floats_of(feed, TARGETS), feed->count, patches, 1, picture);
    draw_row(swin, last, outputs, feed->count, patches, 2, picture);
    return 0;
}

const struct model_type swin_model = {
    .variant = {"swin",
                "Swin V2 from image to image: it learns to give back its input, or a later field "
                "of a sequence. Its input is images, and its parameter groups are embedding, "
                "blocks and head.",
                swin_options},
    .inputs = inputs,
    .groups = swin_groups,
    .memory_remedy = "take a smaller model.preset, lower model.width or layers, or raise "
                     "parallel.zero and add ranks",
    .figures = figures,
    .splits_sequences = true,
    .check = swin_check,
    .create = swin_create,
    .destroy = swin_destroy,
    .attach = swin_attach,
    .read_micro_batch = swin_read_micro_batch,
    .forward = swin_forward,
    .draw = swin_draw,
};
