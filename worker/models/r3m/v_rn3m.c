/* R3M over a ResNet. Batch norm's statistics cover all five frames of a micro-batch's clips. */
#include "worker/models/r3m/r3m.h"
#include "worker/models/resnet.h"

struct v_rn3m {
    struct r3m r3m;
    struct resnet resnet;
};

struct resnet_config {
    int64_t base_width;
    const cJSON *depths;
};

struct v_rn3m_config {
    struct r3m_config r3m;
    struct resnet_config resnet;
};

static const struct option depth_option = {
    .type = OPTION_INTEGER, .min = 1, .max = RESNET_MOST_DEPTH};

#define RESNET_FIELD(f) OPTION_FIELD(struct resnet_config, f)
static const struct option resnet_options[] = {
    {RESNET_FIELD(base_width), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Channels of the first convolution. An embedding has 32 times as many."},
    {RESNET_FIELD(depths), .type = OPTION_LIST, .element = &depth_option,
     .help = "Bottlenecks in each of the four stages."},
    {0},
};

static const struct option v_rn3m_options[] = {
    ROBOT_PRESET_OPTIONS,
    {OPTION_FIELD(struct v_rn3m_config, resnet), .type = OPTION_OBJECT, .fields = resnet_options,
     .help = "The network that makes the representation. It is ResNet-50 in every preset but "
             "\"tiny\"."},
    R3M_REWARD_OPTION,
    ROBOT_LANGUAGE_OPTION,
    {0},
};

static const struct resnet_shape tiny = {.channels = 3, .base_width = 8, .depths = {1, 1, 1, 1}};
static const struct resnet_shape fifty = {.channels = 3, .base_width = 64, .depths = {3, 4, 6, 3}};

static struct resnet_config read_config(const cJSON *options)
{
    struct v_rn3m_config config = {0};

    options_fill(v_rn3m_options, options, &config);
    return config.resnet;
}

static int check(const cJSON *options, struct pt_error *err)
{
    const cJSON *depths = read_config(options).depths;

    if (depths != NULL && cJSON_GetArraySize(depths) != RESNET_STAGES)
        return pt_reject(err,
                         "model.resnet.depths: a ResNet has %d stages, not %d; give a number for "
                         "each, such as [3, 4, 6, 3]",
                         RESNET_STAGES, cJSON_GetArraySize(depths));
    return 0;
}

static struct resnet_shape choose_shape(const struct robot_sizes *sizes, const cJSON *options)
{
    struct resnet_config config = read_config(options);
    struct resnet_shape shape = sizes->preset == ROBOT_TINY ? tiny : fifty;

    shape.height = sizes->image_size;
    shape.width = sizes->image_size;
    shape.base_width = given_or(config.base_width, shape.base_width);
    for (int stage = 0; config.depths != NULL && stage < RESNET_STAGES; stage++)
        shape.depths[stage] = cJSON_GetArrayItem(config.depths, stage)->valueint;
    return shape;
}

static struct model *create(const cJSON *options, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err)
{
    const struct robot_plan plan = {
        .type = &v_rn3m_model,
        .bytes = sizeof(struct v_rn3m),
        .examples = {EXAMPLES_QUINTET, .patch = 1, .raw_pixels = true},
        .language_output = LANGUAGE_MEANS,
    };
    struct robot *robot = robot_create(&plan, options, attributes, parameters, err);

    if (robot == NULL)
        return NULL;

    struct v_rn3m *self = (struct v_rn3m *)robot;
    struct resnet_shape shape = choose_shape(&robot->sizes, options);
    struct scope file = scope_of_file(parameters, &r3m_groups[R3M_ENCODER], R3M_FILE);

    resnet_declare(&self->resnet, scope_within(file, "encoder"), &shape);
    r3m_declare_reward(&self->r3m, resnet_features(&shape), declare_fan_in_linear, options,
                       parameters);
    return &robot->model;
}

/* A row for each image. */
static struct tensor *encode(struct graph *graph, const struct resnet *resnet, const float *pixels,
                             int64_t count)
{
    const struct resnet_shape *shape = &resnet->shape;
    int64_t rows = count * shape->height * shape->width;

    return resnet_apply(graph, resnet, constant(graph, NULL, pixels, rows, shape->channels));
}

static struct model_output forward(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures)
{
    const struct v_rn3m *self = (const struct v_rn3m *)model;
    const float *pixels = (const float *)micro_batch->arrays[EXAMPLE_PATCHES].data;
    struct tensor *embeddings =
        encode(graph, &self->resnet, pixels, micro_batch->count * DRAWN_FRAMES);

    return (struct model_output){
        .loss = r3m_loss(graph, &self->r3m, embeddings, micro_batch, step, figures),
    };
}

/* Pooled or not, an image has one token. */
static struct tensor *embed_batch(const struct model *model, struct graph *graph,
                                  const struct embedding_batch *batch)
{
    return encode(graph, &((const struct v_rn3m *)model)->resnet, batch->patches, batch->count);
}

static const struct embedder embedder = {.image_input = robot_image_input, .encode = embed_batch};

const struct model_type v_rn3m_model = {
    .variant = {"v-rn3m",
                "R3M over a ResNet: it learns from the order of a clip's frames and from its "
                "caption. Its inputs are clips and tokens, and its parameter groups encoder and "
                "reward.",
                v_rn3m_options},
    .inputs = robot_inputs,
    .groups = r3m_groups,
    .memory_remedy = "take a smaller model.preset, lower the base_width or depths of model.resnet, "
                     "or raise parallel.zero and add ranks",
    .figures = r3m_figures,
    .couples_samples = true,
    .needs_pairs = true,
    .check = check,
    .create = create,
    .destroy = robot_destroy,
    .attach = robot_attach,
    .read_micro_batch = robot_read,
    .forward = forward,
    .origin = &robot_origin,
    .embedder = &embedder,
    .export_files = robot_export_files,
};
