/* R3M over a plain Vision Transformer. A frame's embedding is the mean of its tokens. */
#include "worker/models/arrangement.h"
#include "worker/models/r3m/r3m.h"
#include "worker/models/robot/patches.h"

struct v_r3m {
    struct r3m r3m;
    struct patch_embedding embedding;
    struct vit blocks;
    struct norm_layer norm;
};

struct v_r3m_config {
    struct r3m_config r3m;
    bool raw_pixels;
};

static const struct option v_r3m_options[] = {
    ROBOT_PRESET_OPTIONS,
    {OPTION_FIELD(struct v_r3m_config, raw_pixels), .type = OPTION_BOOLEAN,
     .help = "Takes pixels from 0 to 255, as published, and does not normalise them by ImageNet's "
             "statistics. By default true in every preset but \"tiny\"."},
    ROBOT_ENCODER_OPTIONS,
    R3M_REWARD_OPTION,
    ROBOT_LANGUAGE_OPTION,
    {0},
};

/* Raw pixels drown the positions, and a short run has no time to make up for that. */
static bool takes_raw_pixels(const cJSON *options, enum robot_preset preset)
{
    struct v_r3m_config config = {0};

    options_fill(v_r3m_options, options, &config);
    return json_member(options, "raw_pixels") != NULL ? config.raw_pixels : preset != ROBOT_TINY;
}

static struct model *create(const cJSON *options, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err)
{
    struct robot_sizes sizes = robot_sizes_read(options);
    const struct robot_plan plan = {
        .type = &v_r3m_model,
        .bytes = sizeof(struct v_r3m),
        .examples = {EXAMPLES_QUINTET, .raw_pixels = takes_raw_pixels(options, sizes.preset)},
        .language_output = LANGUAGE_MEANS,
    };
    struct robot *robot = robot_create(&plan, options, attributes, parameters, err);

    if (robot == NULL)
        return NULL;

    struct v_r3m *self = (struct v_r3m *)robot;
    const struct vit_shape *shape = &robot->sizes.encoder;
    struct scope file = scope_of_file(parameters, &r3m_groups[R3M_ENCODER], R3M_FILE);
    struct scope scope = scope_within(file, "encoder");

    patch_embedding_declare(&self->embedding, scope_within(scope, "embedding"),
                            &robot->examples.clips.image, shape->width);
    vit_declare(&self->blocks, scope_within(scope, "blocks"), shape);
    self->norm = declare_norm(scope, "norm", shape->width, shape->norm_epsilon);

    r3m_declare_reward(&self->r3m, shape->width, vit_declare_linear, options, parameters);
    return &robot->model;
}

/* A sequence of tokens for each image. */
static struct tensor *encode(struct graph *graph, const struct v_r3m *self, const float *patches,
                             int64_t count)
{
    const struct image_input *images = self->embedding.images;
    const struct packing *packing = pack_evenly(graph, NULL, count, images->rows * images->columns);
    struct tensor *x = embed_images(graph, &self->embedding, patches, count, packing);

    return layer_norm(graph, vit_apply(graph, &self->blocks, x, NULL), &self->norm);
}

static struct model_output forward(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures)
{
    const struct v_r3m *self = (const struct v_r3m *)model;
    const float *patches = (const float *)micro_batch->arrays[EXAMPLE_PATCHES].data;
    struct tensor *tokens = encode(graph, self, patches, micro_batch->count * DRAWN_FRAMES);
    struct tensor *embeddings = mean_pool(graph, tokens);

    return (struct model_output){
        .loss = r3m_loss(graph, &self->r3m, embeddings, micro_batch, step, figures),
    };
}

static struct tensor *embed_batch(const struct model *model, struct graph *graph,
                                  const struct embedding_batch *batch)
{
    struct tensor *tokens =
        encode(graph, (const struct v_r3m *)model, batch->patches, batch->count);

    return batch->is_pooled ? mean_pool(graph, tokens) : tokens;
}

static const struct embedder embedder = {.image_input = robot_image_input, .encode = embed_batch};

const struct model_type v_r3m_model = {
    .variant = {"v-r3m",
                "R3M over a Vision Transformer: it learns from the order of a clip's frames and "
                "from its caption. Its inputs are clips and tokens, and its parameter groups "
                "encoder and reward.",
                v_r3m_options},
    .inputs = robot_inputs,
    .groups = r3m_groups,
    .memory_remedy = "take a smaller model.preset, lower the width or layers of model.encoder, or "
                     "raise parallel.zero and add ranks",
    .figures = r3m_figures,
    .couples_samples = true,
    .needs_pairs = true,
    .check = robot_sizes_check,
    .create = create,
    .destroy = robot_destroy,
    .attach = robot_attach,
    .read_micro_batch = robot_read,
    .forward = forward,
    .origin = &robot_origin,
    .embedder = &embedder,
    .export_files = robot_export_files,
};
