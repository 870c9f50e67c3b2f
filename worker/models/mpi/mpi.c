#include "worker/models/mpi/mpi.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "worker/models/arrangement.h"
#include "worker/models/masking.h"
#include "worker/models/robot/robot.h"

/* floats: the actions' targets, with each patch normalised */
#define NORMAL_TARGETS ACTION_ARRAYS

struct mpi_config {
    struct robot_config robot;
    struct action_config actions;
    bool normalize_pixels;
    double dropout;
};

static const struct option mpi_options[] = {
    ROBOT_PRESET_OPTIONS,
    ROBOT_ENCODER_OPTIONS,
    ROBOT_DECODER_OPTION,
    ROBOT_LANGUAGE_OPTION,
    ACTION_OPTIONS(struct mpi_config, actions),
    {OPTION_FIELD(struct mpi_config, normalize_pixels), .type = OPTION_BOOLEAN, .preset = "true",
     .help = "Predicts each patch less its own mean, and divided by its own deviation."},
    {OPTION_FIELD(struct mpi_config, dropout), .type = OPTION_REAL, .preset = "0.1", .min = 0,
     .max = 1, .below_max = true,
     .help = "On the attention between the predicted frame and the object's query."},
    {0},
};

enum {
    ENCODER,
    DECODER
};
static const struct parameter_group groups[] = {
    [ENCODER] = {"encoder", .fused = false},
    [DECODER] = {"decoder", .fused = false},
    {0},
};

static int mpi_check(const cJSON *options, struct pt_error *err)
{
    struct mpi_config config = {0};
    struct robot_sizes sizes = robot_sizes_read(options);

    if (robot_sizes_check(options, err) < 0)
        return -1;
    if (sizes.encoder.width % (MAP_HEAD_FACTOR * sizes.encoder.heads) != 0)
        return pt_reject(err,
                         "model.encoder.heads: the pooling has twice %" PRId64
                         " heads, which do not divide the width of %" PRId64 "; change either",
                         sizes.encoder.heads, sizes.encoder.width);

    options_fill(mpi_options, options, &config);
    return action_config_check(&config.actions, err);
}

static void declare(struct mpi *mpi, const struct robot_sizes *sizes, struct parameters *parameters)
{
    const struct image_input *images = &mpi->actions.clips.image;
    struct scope encoder = scope_of_file(parameters, &groups[ENCODER], "encoder");
    struct scope decoder = scope_of_file(parameters, &groups[DECODER], "decoder");

    mpi_encoder_declare(&mpi->encoder, encoder, &sizes->encoder, images,
                        mpi->language.bert.shape.width);
    mpi_decoder_declare(&mpi->decoder, decoder, &sizes->decoder, images, sizes->encoder.width);
    mpi_objective_declare(&mpi->objective, scope_within(decoder, "contrast"), sizes->encoder.width);
}

static int set_up(struct mpi *mpi, const cJSON *options, const cJSON *attributes,
                  struct parameters *parameters, struct pt_error *err)
{
    struct mpi_config config = {0};
    struct robot_sizes sizes = robot_sizes_read(options);

    if (mpi_check(options, err) < 0)
        return -1;

    options_fill(mpi_options, options, &config);
    mpi->normalizes = config.normalize_pixels;
    sizes.decoder.norm_epsilon = MPI_NORM_EPSILON;
    sizes.decoder.attention_dropout = config.dropout;

    if (actions_create(&mpi->actions, &config.actions, sizes.image_size, sizes.patch_size,
                       attributes, err) < 0 ||
        language_create(&mpi->language, LANGUAGE_STATES, json_member(options, LANGUAGE_OPTION),
                        attributes, parameters, &groups[ENCODER], err) < 0)
        return -1;

    declare(mpi, &sizes, parameters);
    return 0;
}

static void mpi_destroy(struct model *model)
{
    struct mpi *mpi = (struct mpi *)model;

    language_destroy(&mpi->language);
    actions_destroy(&mpi->actions);
    free(mpi);
}

static struct model *mpi_create(const cJSON *options, const cJSON *attributes,
                                struct parameters *parameters, struct pt_error *err)
{
    struct mpi *mpi = memory_allocate(1, sizeof *mpi, err);

    if (mpi == NULL)
        return NULL;

    mpi->model.type = &mpi_model;
    if (set_up(mpi, options, attributes, parameters, err) < 0) {
        mpi_destroy(&mpi->model);
        return NULL;
    }
    return &mpi->model;
}

static int mpi_attach(struct model *model, struct dataset *dataset, struct pt_error *err)
{
    struct mpi *mpi = (struct mpi *)model;

    if (actions_attach(&mpi->actions, dataset, err) < 0)
        return -1;
    return language_attach(&mpi->language, &mpi->actions.captions, err);
}

static int normalize_targets(const struct image_input *images, struct feed *feed,
                             struct pt_error *err)
{
    const float *targets = (const float *)feed->arrays[ACTION_TARGETS].data;
    int64_t values = feed->count * image_input_values(images);
    float *normal = buffer_extend(&feed->arrays[NORMAL_TARGETS], float_bytes(values));

    if (buffer_check(&feed->arrays[NORMAL_TARGETS], err) < 0)
        return -1;

    for (int64_t first = 0; first < values; first += images->patch_values)
        patch_normalize(targets + first, images->patch_values, normal + first);
    return 0;
}

static int mpi_read_micro_batch(const struct model *model, struct feed *feed, struct pt_error *err)
{
    const struct mpi *mpi = (const struct mpi *)model;

    if (actions_read(&mpi->actions, feed, err) < 0)
        return -1;
    return mpi->normalizes ? normalize_targets(&mpi->actions.clips.image, feed, err) : 0;
}

struct mpi_encoding mpi_encode(const struct mpi *mpi, struct graph *graph, const struct feed *feed)
{
    const int32_t *wanted = (const int32_t *)feed->arrays[ACTION_TARGET_ROLES].data;
    struct arrangement roles = {.ids = reserve_ids(graph, feed->count * MPI_INPUT_FRAMES)};
    struct frame_pairs pairs = {
        .count = feed->count,
        .patches = (const float *)feed->arrays[ACTION_INPUTS].data,
        .roles = roles.ids,
    };

    for (int64_t i = 0; i < feed->count; i++) {
        arrangement_add(&roles, ACTION_PRE, 1, 0);
        arrangement_add(&roles, action_second_input((enum action_role)wanted[i]), 1, 0);
    }

    struct tensor *states = language_encode(graph, &mpi->language, feed, feed->arrays);
    struct mpi_encoding encoding = {.keys = feed->keys};

    encoding.frames = mpi_encode_frames(graph, &mpi->encoder, &pairs);
    encoding.caption = mpi_encode_text(graph, &mpi->encoder, states);
    encoding.wanted_roles =
        embed(graph, encoding.frames.pooled->packing, mpi->encoder.roles, wanted);
    return encoding;
}

static struct model_output mpi_forward(const struct model *model, struct graph *graph,
                                       const struct feed *micro_batch, const struct feed *step,
                                       float *figures)
{
    const struct mpi *mpi = (const struct mpi *)model;
    int pixels = mpi->normalizes ? NORMAL_TARGETS : ACTION_TARGETS;
    const struct mpi_targets targets = {
        .patches = (const float *)micro_batch->arrays[pixels].data,
        .boxes = (const float *)micro_batch->arrays[ACTION_BOXES].data,
        .frame_values = image_input_values(&mpi->actions.clips.image),
        .step_samples = step->count,
    };

    struct mpi_encoding encoding = mpi_encode(mpi, graph, micro_batch);
    struct mpi_prediction prediction = mpi_decode(graph, &mpi->decoder, &encoding);

    return (struct model_output){
        .loss = mpi_loss(graph, &mpi->objective, &encoding, &prediction, &targets, figures),
    };
}

static int mpi_export_files(const struct model *model, const char *folder, struct pt_error *err)
{
    const struct mpi *mpi = (const struct mpi *)model;

    return language_export(&mpi->language, &mpi->actions.captions, folder, err);
}

const struct model_type mpi_model = {
    .variant = {"mpi",
                "Manipulation by Predicting the Interaction: from two frames of an action and its "
                "caption, it predicts the third frame and the box of the object that changes. Its "
                "inputs are clips and tokens, and its parameter groups encoder and decoder.",
                mpi_options},
    .inputs = robot_inputs,
    .groups = groups,
    .memory_remedy = "take a smaller model.preset, lower the width or layers of model.encoder and "
                     "model.decoder, or raise parallel.zero and add ranks",
    .figures = mpi_figures,
    .couples_samples = true,
    .check = mpi_check,
    .create = mpi_create,
    .destroy = mpi_destroy,
    .attach = mpi_attach,
    .read_micro_batch = mpi_read_micro_batch,
    .forward = mpi_forward,
    .draw = mpi_draw,
    .origin = &robot_origin,
    .embedder = &mpi_embedder,
    .export_files = mpi_export_files,
};
