#include "worker/models/video_gpt/video_gpt.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/clips/stored.h"
#include "worker/models/gpt/origin.h"
#include "worker/models/video_gpt/hugging_face.h"

static const char *const inputs[] = {
    [VIDEO_GPT_CLIPS] = "clips", [VIDEO_GPT_TOKENS] = "tokens", NULL};

/* The abstractor's comes first, since metrics show the first group's rate. */
enum {
    ABSTRACTOR,
    TEMPORAL,
    SPATIAL,
    DECODER
};
static const struct parameter_group groups[] = {
    [ABSTRACTOR] = {"abstractor", .fused = false},
    [TEMPORAL] = {"temporal", .fused = false},
    [SPATIAL] = {"spatial", .fused = false},
    [DECODER] = {"decoder", .fused = false},
    {0},
};

enum {
    CAPTION_LOSS,
    CONTRASTIVE_LOSS
};
static const struct metric two_losses[] = {
    [CAPTION_LOSS] = {"caption_loss", .lower_is_better = true},
    [CONTRASTIVE_LOSS] = {"contrastive_loss", .lower_is_better = true},
    {0},
};

static int check_team(const cJSON *options, int64_t size, struct pt_error *err)
{
    return gpt_origin_check_team(json_member(options, "decoder"), video_gpt_usual_decoder(options),
                                 size, err);
}

static int read_settings(struct video_gpt_settings *settings, const cJSON *options,
                         const cJSON *attributes, struct pt_error *err)
{
    const cJSON *description = json_member(attributes, VIDEO_GPT_ENCODER_ATTRIBUTE);
    struct encoder_settings pretrained;

    if (description == NULL)
        return video_gpt_settings_resolve(settings, options, NULL, err);
    if (pretrained_encoder_read(&pretrained, description, err) < 0)
        return pt_wrap(err, "inputs." VIDEO_GPT_ENCODER_ATTRIBUTE);
    return video_gpt_settings_resolve(settings, options, &pretrained, err);
}

static int read_formats(struct video_gpt *self, const struct encoder_settings *encoder,
                        const cJSON *attributes, struct pt_error *err)
{
    const cJSON *clips = json_member(attributes, inputs[VIDEO_GPT_CLIPS]);
    const cJSON *tokens = json_member(attributes, inputs[VIDEO_GPT_TOKENS]);

    self->extraction = cJSON_Duplicate(json_member(clips, CLIPS_EXTRACTION), true);
    if (json_check_memory(err) < 0)
        return -1;
    if (caption_format_read(&self->format, tokens, err) < 0)
        return pt_wrap(err, "inputs.tokens");
    return clip_input_create(&self->clips, &encoder->clip, encoder->patch_size, err);
}

/* In the order of the forward pass. */
static int declare(struct video_gpt *self, const struct video_gpt_settings *settings,
                   const struct gpt_shape *decoder, struct parameters *parameters,
                   struct pt_error *err)
{
    struct scope spatial = scope_of_file(parameters, &groups[SPATIAL], VIDEO_GPT_SPATIAL_FILE);
    struct scope temporal = scope_of_file(parameters, &groups[TEMPORAL], "temporal");
    struct scope abstractor = scope_of_file(parameters, &groups[ABSTRACTOR], "abstractor");
    struct scope language = scope_of_file(parameters, &groups[DECODER], VIDEO_GPT_DECODER_FILE);
    const struct vit_shape *blocks = &settings->encoder.shape.blocks;

    timesformer_declare(&self->encoder, spatial, temporal, &settings->encoder.shape, &self->clips);
    abstractor_declare(&self->abstractor, abstractor, &settings->abstractor, blocks,
                       decoder->sizes.width);
    if (gpt_declare(&self->decoder, language, decoder, err) < 0)
        return -1;

    if (settings->contrast.width > 0)
        contrast_declare(&self->contrast, scope_within(abstractor, "contrastive"),
                         &settings->contrast, settings->abstractor.queries, blocks->width,
                         decoder->sizes.width);
    return 0;
}

/* The origin has seen to this, but a saved model's attributes come from its file. */
static int check_tables(const struct gpt_sizes *decoder, const struct text_format *text,
                        int64_t prefix_rows, struct pt_error *err)
{
    if (text->vocabulary_size > decoder->words ||
        prefix_rows + text->max_length > decoder->positions)
        return pt_reject(err, "the decoder's tables are too small for its tokens; restore the "
                              "model's config.json");
    return 0;
}

static int build(struct video_gpt *self, const cJSON *options, const cJSON *attributes,
                 struct parameters *parameters, struct pt_error *err)
{
    struct video_gpt_settings settings;
    struct gpt_shape decoder;

    if (read_settings(&settings, options, attributes, err) < 0 ||
        read_formats(self, &settings.encoder, attributes, err) < 0)
        return -1;
    if (gpt_shape_read(&decoder, json_member(attributes, VIDEO_GPT_DECODER_ATTRIBUTE), err) < 0)
        return pt_wrap(err, "inputs." VIDEO_GPT_DECODER_ATTRIBUTE);
    if (check_tables(&decoder.sizes, &self->format.text, settings.abstractor.queries, err) < 0)
        return -1;
    return declare(self, &settings, &decoder, parameters, err);
}

static void destroy(struct model *model)
{
    struct video_gpt *self = (struct video_gpt *)model;

    clip_input_destroy(&self->clips);
    cJSON_Delete(self->extraction);
    free(self);
}

static struct model *create(const cJSON *options, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err)
{
    struct video_gpt *self = memory_allocate(1, sizeof *self, err);

    if (self == NULL)
        return NULL;
    if (build(self, options, attributes, parameters, err) < 0) {
        destroy(&self->model);
        return NULL;
    }

    /* A head makes all micro-batches but one run twice, so there is none without need. */
    self->type = video_gpt_model;
    if (!video_gpt_contrasts(self)) {
        self->type.head = NULL;
        self->type.figures = NULL;
        self->type.evaluator = &video_gpt_evaluator;
    }

    self->model.type = &self->type;
    return &self->model;
}

static int attach(struct model *model, struct dataset *dataset, struct pt_error *err)
{
    struct video_gpt *self = (struct video_gpt *)model;
    const struct dataset_input *tokens = &dataset->inputs[VIDEO_GPT_TOKENS];

    if (clip_input_attach(&self->clips, &dataset->inputs[VIDEO_GPT_CLIPS], err) < 0)
        return -1;
    return caption_input_open(&self->captions, tokens, &self->format, err);
}

static int read_micro_batch(const struct model *model, struct feed *feed, struct pt_error *err)
{
    const struct video_gpt *self = (const struct video_gpt *)model;
    struct span all = {0, feed->count};
    struct span own = team_share(model->ranks.team, feed->count);
    struct buffer *patches = &feed->arrays[VIDEO_GPT_PATCHES];

    if (caption_input_read(&self->captions, feed, all, feed->arrays, err) < 0 ||
        clip_input_read(&self->clips, feed, own, patches, err) < 0)
        return -1;
    return timesformer_order_patches(&self->clips, patches, err);
}

static int read_step(const struct model *model, struct feed *feed, struct pt_error *err)
{
    const struct video_gpt *self = (const struct video_gpt *)model;

    return caption_input_read_offsets(&self->captions, feed, &feed->arrays[TEXT_OFFSETS], err);
}

/* The caption loss is the mean over all of the step's tokens. */
static struct model_output forward(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures)
{
    const struct video_gpt *self = (const struct video_gpt *)model;
    double factor = 1 / (double)video_gpt_count_targets(step, (struct span){0, step->count});
    float *figure = video_gpt_contrasts(self) ? &figures[CAPTION_LOSS] : NULL;
    struct tensor *abstract = video_gpt_watch(self, graph, micro_batch);
    struct model_output output = {0};

    output.loss = video_gpt_caption_loss(self, graph, micro_batch, abstract, factor, figure);
    if (video_gpt_contrasts(self))
        output.features = video_gpt_features(self, graph, micro_batch, abstract);
    return output;
}

static struct tensor *head(const struct model *model, struct graph *graph, struct tensor *features,
                           const struct feed *step, float *figures)
{
    const struct video_gpt *self = (const struct video_gpt *)model;
    const struct communicator *all = model->ranks.all;
    struct span own = span_share(step->count, all->size, all->rank);

    return contrast_loss(graph, &self->contrast, features, own, &figures[CONTRASTIVE_LOSS]);
}

static int export_files(const struct model *model, const char *folder, struct pt_error *err)
{
    const struct video_gpt *self = (const struct video_gpt *)model;
    char decoder[PATH_MAX];

    if (path_format(decoder, err, "%s/" VIDEO_GPT_DECODER_FOLDER, folder) < 0)
        return -1;
    return text_input_export_tokenizer(&self->captions.text, decoder, err);
}

const struct model_type video_gpt_model = {
    .variant = {"video_gpt",
                "mPLUG-Video: a TimeSformer, an abstractor and a GPT that learn to caption clips. "
                "Its inputs are clips and tokens, and its parameter groups abstractor, temporal, "
                "spatial and decoder.",
                video_gpt_options},
    .inputs = inputs,
    .groups = groups,
    .memory_remedy = "take a smaller model.preset, freeze optimizer.decoder or optimizer.spatial, "
                     "or add ranks and raise parallel.tensor or parallel.zero",
    .figures = two_losses,
    .check_team = check_team,
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .read_micro_batch = read_micro_batch,
    .read_step = read_step,
    .forward = forward,
    .head = head,
    .evaluator = &video_gpt_evaluator_with_recall,
    .origin = &video_gpt_origin,
    .predictor = &video_gpt_predictor,
    .export_files = export_files,
};
