/* V-MVP: Voltron's baseline without language, a masked auto-encoder on single frames of clips. Its
 * network is mae's, so its export is a ViTMAEForPreTraining. */
#include "worker/models/mae/hugging_face.h"
#include "worker/models/mae/network.h"
#include "worker/models/voltron/masked.h"

struct v_mvp {
    struct masked masked;
    struct mae_settings settings;
    struct mae_network network;
};

static const char *const inputs[] = {"clips", NULL};
static const struct option options[] = {MASKED_OPTIONS, {0}};
static const struct metric metrics[] = {RECONSTRUCTION_METRIC, {0}};

static struct model *create(const cJSON *given, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err)
{
    const struct robot_plan plan = {&v_mvp_model, sizeof(struct v_mvp),
                                    .examples.format = EXAMPLES_FRAME};
    struct v_mvp *self = (struct v_mvp *)masked_create(&plan, given, attributes, parameters, err);

    if (self == NULL)
        return NULL;

    struct robot *robot = &self->masked.robot;
    const struct image_input *images = &robot->examples.clips.image;

    self->settings = (struct mae_settings){
        .patch_size = images->patch,
        .encoder = robot->sizes.encoder,
        .decoder = robot->sizes.decoder,
        .positions = POSITIONS_SINE_2D,
        .patch_bias = fan_in_initializer(images->patch_values),
        .mask_ratio = self->masked.masking.ratio,
        .normalize_pixels = self->masked.masking.normalizes,
    };
    mae_network_declare(&self->network,
                        scope_of_file(parameters, &masked_groups[MASKED_ENCODER], MAE_FILE),
                        scope_of_file(parameters, &masked_groups[MASKED_DECODER], MAE_FILE),
                        &self->settings, images);
    return &robot->model;
}

static struct model_output forward(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures)
{
    const struct v_mvp *self = (const struct v_mvp *)model;
    const struct masking *masking = &self->masked.masking;
    struct tensor *predicted = mae_predict(graph, &self->network, masking, micro_batch);
    struct tensor *error = masking_error(graph, masking, predicted, 0, micro_batch, step);

    return (struct model_output){
        .loss = total_loss(graph, &(struct loss_term){error, 1, 1, figures}, 1)};
}

static int draw(const struct model *model, struct graph *graph, const struct feed *feed,
                struct image *picture, struct pt_error *err)
{
    const struct v_mvp *self = (const struct v_mvp *)model;
    struct tensor *predicted = mae_predict(graph, &self->network, &self->masked.masking, feed);

    return masked_draw(&self->masked, graph, feed, predicted, picture, err);
}

static struct tensor *encode(const struct model *model, struct graph *graph,
                             const struct embedding_batch *batch)
{
    const struct v_mvp *self = (const struct v_mvp *)model;

    return mae_features(graph, &self->network, &self->masked.masking, batch);
}

static int export_files(const struct model *model, const char *folder, struct pt_error *err)
{
    const struct v_mvp *self = (const struct v_mvp *)model;

    return vit_mae_save(&self->settings, robot_image_input(model), folder, err);
}

static const struct embedder embedder = {.image_input = robot_image_input, .encode = encode};

const struct model_type v_mvp_model = {
    .variant = {"v-mvp",
                "Voltron's masked auto-encoder on single frames, without language. Its input is "
                "clips, and its parameter groups encoder and decoder.",
                options},
    .inputs = inputs,
    .spare_input = "tokens",
    .groups = masked_groups,
    .memory_remedy = MASKED_MEMORY_REMEDY,
    .figures = metrics,
    .check = masked_check,
    .create = create,
    .destroy = robot_destroy,
    .attach = robot_attach,
    .read_micro_batch = masked_read,
    .forward = forward,
    .draw = draw,
    .embedder = &embedder,
    .export_files = export_files,
};
