#include "worker/models/mae/mae.h"

#include <stdlib.h>

#include "base/memory.h"
#include "worker/models/mae/hugging_face.h"
#include "worker/models/values.h"

static const char *const inputs[] = {"images", NULL};

enum {
    ENCODER,
    DECODER
};
static const struct parameter_group groups[] = {
    [ENCODER] = {"encoder", .fused = false},
    [DECODER] = {"decoder", .fused = false},
    {0},
};

static int set_up(struct mae *mae, const cJSON *options, const cJSON *attributes,
                  struct pt_error *err)
{
    const cJSON *description = json_member(attributes, MAE_PRETRAINED_ATTRIBUTE);
    struct mae_settings *settings = &mae->settings;
    struct mae_settings described;
    const struct mae_settings *pretrained = description != NULL ? &described : NULL;

    if (description != NULL && vit_mae_read(&described, description, err) < 0)
        return pt_wrap(err, "inputs." MAE_PRETRAINED_ATTRIBUTE);
    if (mae_settings_resolve(settings, options, pretrained, err) < 0 ||
        image_input_create(&mae->images, &settings->image, settings->patch_size,
                           json_member(attributes, inputs[0]), err) < 0)
        return -1;

    /* They point into JSON that need not last. */
    settings->image = (struct image_config){0};
    return masking_init(&mae->masking, &mae->images, 1, settings->mask_ratio,
                        settings->normalize_pixels, err);
}

static void mae_destroy(struct model *model)
{
    struct mae *mae = (struct mae *)model;

    image_input_destroy(&mae->images);
    free(mae);
}

static struct model *mae_create(const cJSON *options, const cJSON *attributes,
                                struct parameters *parameters, struct pt_error *err)
{
    struct mae *mae = memory_allocate(1, sizeof *mae, err);

    if (mae == NULL)
        return NULL;
    if (set_up(mae, options, attributes, err) < 0) {
        mae_destroy(&mae->model);
        return NULL;
    }

    struct scope encoder = scope_of_file(parameters, &groups[ENCODER], MAE_FILE);
    struct scope decoder = scope_of_file(parameters, &groups[DECODER], MAE_FILE);

    mae->model.type = &mae_model;
    mae_network_declare(&mae->network, encoder, decoder, &mae->settings, &mae->images);
    return &mae->model;
}

static int mae_attach(struct model *model, struct dataset *dataset, struct pt_error *err)
{
    struct mae *mae = (struct mae *)model;

    return image_input_attach(&mae->images, &dataset->inputs[0], 0, err) < 0 ? -1 : 0;
}

static int mae_read_micro_batch(const struct model *model, struct feed *feed, struct pt_error *err)
{
    const struct mae *mae = (const struct mae *)model;

    if (image_input_read(&mae->images, feed, &feed->arrays[MAE_PATCHES], err) < 0)
        return -1;
    return masking_apply(&mae->masking, &feed->arrays[MAE_PATCHES], feed, err);
}

/* The mean over all values of the step's hidden patches. */
static struct model_output mae_forward(const struct model *model, struct graph *graph,
                                       const struct feed *micro_batch, const struct feed *step,
                                       float *figures)
{
    const struct mae *mae = (const struct mae *)model;
    struct tensor *predicted = mae_predict(graph, &mae->network, &mae->masking, micro_batch);

    (void)figures;
    return (struct model_output){
        .loss = masking_error(graph, &mae->masking, predicted, 0, micro_batch, step)};
}

static int mae_draw(const struct model *model, struct graph *graph, const struct feed *feed,
                    struct image *picture, struct pt_error *err)
{
    const struct mae *mae = (const struct mae *)model;
    struct tensor *predicted = mae_predict(graph, &mae->network, &mae->masking, feed);
    const float *values = values_fetch(graph, predicted, err);

    if (values == NULL)
        return -1;
    return masking_draw(&mae->masking, &mae->images, &feed->arrays[MAE_PATCHES], feed, values,
                        picture, err);
}

static const struct image_input *mae_image_input(const struct model *model)
{
    return &((const struct mae *)model)->images;
}

static struct tensor *mae_encode(const struct model *model, struct graph *graph,
                                 const struct embedding_batch *batch)
{
    const struct mae *mae = (const struct mae *)model;

    return mae_features(graph, &mae->network, &mae->masking, batch);
}

static const struct embedder embedder = {.image_input = mae_image_input, .encode = mae_encode};

static int mae_export_files(const struct model *model, const char *folder, struct pt_error *err)
{
    const struct mae *mae = (const struct mae *)model;

    return vit_mae_save(&mae->settings, &mae->images, folder, err);
}

const struct model_type mae_model = {
    .variant = {"mae",
                "A masked auto-encoder: a Vision Transformer that learns by predicting the hidden "
                "patches of images. Its input is images, and its parameter groups encoder and "
                "decoder.",
                mae_options},
    .inputs = inputs,
    .groups = groups,
    .memory_remedy = "take a smaller model.preset, lower the width or layers of model.encoder and "
                     "model.decoder, or raise parallel.zero and add ranks",
    .create = mae_create,
    .destroy = mae_destroy,
    .attach = mae_attach,
    .read_micro_batch = mae_read_micro_batch,
    .forward = mae_forward,
    .draw = mae_draw,
    .origin = &mae_origin,
    .embedder = &embedder,
    .export_files = mae_export_files,
};
