#include "worker/models/voltron/voltron.h"

#include "worker/models/arrangement.h"

struct voltron_config {
    struct masked_config masked;
    double language_dropout;
};

const struct option voltron_options[] = {
    MASKED_OPTIONS,
    ROBOT_LANGUAGE_OPTION,
    {OPTION_FIELD(struct voltron_config, language_dropout), .type = OPTION_REAL, .preset = "0",
     .min = 0, .max = 1, .help = "The share of an epoch's examples that train without a caption."},
    {0},
};

double voltron_language_dropout(const cJSON *options)
{
    struct voltron_config config = {0};

    options_fill(voltron_options, options, &config);
    return config.language_dropout;
}

/* ---- Parameters ---- */

static struct tensor *declare_frames(struct scope scope, int64_t frames, int64_t width)
{
    const struct initializer standard = {NORMAL, 1};

    return frames > 1 ? declare_table(scope, "frames", frames, width, standard) : NULL;
}

static void declare_encoder(struct voltron_encoder *encoder, struct scope scope,
                            const struct robot *robot)
{
    const struct clip_input *clips = &robot->examples.clips;
    int64_t width = robot->sizes.encoder.width;

    patch_embedding_declare(&encoder->patches, scope_within(scope, "patches"), &clips->image,
                            width);
    encoder->frames = declare_frames(scope, clips->frames, width);
    encoder->image_token = vit_declare_token(scope, "image_token", width);

    encoder->text = vit_declare_linear(scope, "text", robot->language.bert.shape.width, width);
    encoder->text_token = vit_declare_token(scope, "text_token", width);

    voltron_stack_declare(&encoder->stack, scope_within(scope, "stack"), &robot->sizes.encoder);
}

static void declare_decoder(struct voltron_decoder *decoder, struct scope scope,
                            const struct robot *robot)
{
    const struct clip_input *clips = &robot->examples.clips;
    int64_t width = robot->sizes.decoder.width;

    decoder->embedding = vit_declare_linear(scope, "embedding", robot->sizes.encoder.width, width);
    decoder->mask_token = vit_declare_token(scope, "mask_token", width);
    declare_grid_positions(&decoder->positions, scope, "positions", &clips->image, width);
    decoder->frames = declare_frames(scope, clips->frames, width);

    voltron_stack_declare(&decoder->stack, scope_within(scope, "stack"), &robot->sizes.decoder);
    decoder->prediction = vit_declare_linear(scope, "prediction", width, clips->image.patch_values);
}

struct voltron *voltron_create(const struct robot_plan *plan, const cJSON *options,
                               const cJSON *attributes, struct parameters *parameters,
                               struct pt_error *err)
{
    struct voltron *self =
        (struct voltron *)masked_create(plan, options, attributes, parameters, err);

    if (self == NULL)
        return NULL;

    struct scope encoder = scope_of_file(parameters, &masked_groups[MASKED_ENCODER], "encoder");
    struct scope decoder =
        scope_of_file(parameters, &masked_groups[MASKED_DECODER], VOLTRON_DECODER_FILE);

    declare_encoder(&self->encoder, encoder, &self->masked.robot);
    declare_decoder(&self->decoder, decoder, &self->masked.robot);
    return self;
}

/* ---- The forward pass ---- */

/* x has `tokens` rows for each frame of each sample. */
static struct tensor *tell_frames_apart(struct graph *graph, struct tensor *x, struct tensor *table,
                                        int64_t tokens)
{
    if (table == NULL)
        return x;

    int32_t *frames = reserve_ids(graph, x->rows);

    for (int64_t row = 0; !graph->failed && row < x->rows; row++)
        frames[row] = (int32_t)(row / tokens % table->rows);
    return add_embedding(graph, x, table, frames);
}

/* x is embedded patches, `tokens` for each frame. The feed says only whose the text is. */
static struct tensor *run_encoder(struct graph *graph, const struct voltron *self, struct tensor *x,
                                  int64_t tokens, const struct feed *feed,
                                  const struct buffer text[TEXT_ARRAYS])
{
    const struct voltron_encoder *encoder = &self->encoder;

    x = tell_frames_apart(graph, x, encoder->frames, tokens);
    x = add_embedding(graph, x, encoder->image_token, NULL);

    struct tensor *words = language_encode(graph, &self->masked.robot.language, feed, text);

    words = add_embedding(graph, linear(graph, words, &encoder->text), encoder->text_token, NULL);
    return voltron_stack_apply(graph, &encoder->stack, join_sequences(graph, x, words), NULL);
}

static struct tensor *embed_visible(struct graph *graph, const struct voltron *self,
                                    const struct feed *feed)
{
    const struct masking *masking = &self->masked.masking;
    const float *values = (const float *)feed->arrays[MASKING_VISIBLE].data;
    int64_t length = masking->frames * masking->visible;
    int64_t rows = feed->count * length;
    int32_t *places = reserve_ids(graph, rows);

    for (int64_t row = 0; !graph->failed && row < rows; row++)
        places[row] = masking_order(masking, feed, row / length)[row % masking->visible];

    const struct packing *packing = pack_evenly(graph, feed->keys, feed->count, length);
    struct tensor *patches = constant(graph, packing, values, rows, masking->values);

    return embed_patches(graph, &self->encoder.patches, patches, places);
}

/* The visible patches' tokens back in their places, and the mask token in all the others. */
static struct tensor *restore_grids(struct graph *graph, const struct voltron *self,
                                    struct tensor *x, const struct feed *feed)
{
    const struct masking *masking = &self->masked.masking;
    int64_t images = feed->count * masking->frames;
    struct arrangement grids =
        arrangement_start(graph, feed->count, masking->frames * masking->patches);

    arrangement_add(&grids, NO_ROW, images * masking->patches, 0);
    for (int64_t image = 0; !graph->failed && image < images; image++) {
        const int32_t *visible = masking_order(masking, feed, image / masking->frames);
        int32_t *grid = grids.ids + image * masking->patches;

        for (int64_t i = 0; i < masking->visible; i++)
            grid[visible[i]] = (int32_t)(image * masking->visible + i);
    }
    return move_rows(graph, x, &grids, self->decoder.mask_token);
}

struct tensor *voltron_encode(struct graph *graph, const struct voltron *self,
                              const struct feed *feed)
{
    const struct masking *masking = &self->masked.masking;
    const struct voltron_decoder *decoder = &self->decoder;
    struct tensor *x = embed_visible(graph, self, feed);

    x = run_encoder(graph, self, x, masking->visible, feed, feed->arrays);
    x = cut_sequences(graph, x, (struct span){0, masking->frames * masking->visible});

    x = restore_grids(graph, self, linear(graph, x, &decoder->embedding), feed);
    x = add_embedding(graph, x, decoder->positions.table,
                      grid_places(graph, &decoder->positions, feed->count * masking->frames));
    return tell_frames_apart(graph, x, decoder->frames, masking->patches);
}

struct arrangement voltron_hidden_rows(struct graph *graph, const struct voltron *self,
                                       const struct tensor *tokens, const struct feed *feed)
{
    const struct masking *masking = &self->masked.masking;
    struct arrangement hidden = {
        .ids = reserve_ids(graph, masking->frames * feed->count * masking->hidden),
    };

    for (int64_t frame = 0; frame < masking->frames; frame++) {
        for (int64_t sample = 0; !graph->failed && sample < feed->count; sample++) {
            const int32_t *order = masking_order(masking, feed, sample);
            int64_t grid = tokens->packing->host_offsets[sample] + frame * masking->patches;

            for (int64_t i = masking->visible; i < masking->patches; i++)
                arrangement_add(&hidden, grid + order[i], 1, 0);
        }
    }
    return hidden;
}

struct tensor *voltron_decode(struct graph *graph, const struct voltron *self,
                              struct tensor *tokens, const struct feed *feed)
{
    struct arrangement hidden = voltron_hidden_rows(graph, self, tokens, feed);

    return voltron_stack_apply(graph, &self->decoder.stack, tokens, &hidden);
}

struct tensor *voltron_error(struct graph *graph, const struct voltron *self, struct tensor *hidden,
                             int64_t frame, const struct feed *micro_batch, const struct feed *step)
{
    const struct masking *masking = &self->masked.masking;
    int64_t count = micro_batch->count * masking->hidden;
    struct arrangement of_frame = {.ids = reserve_ids(graph, count)};

    arrangement_add(&of_frame, frame * count, count, 1);

    struct tensor *predicted =
        linear(graph, arrange_rows(graph, hidden, &of_frame, NULL), &self->decoder.prediction);

    return masking_error(graph, masking, predicted, frame, micro_batch, step);
}

/* No patch's token ever sees the text in V-Gen's decoder, so that can be left out. */
int voltron_draw(const struct model *model, struct graph *graph, const struct feed *feed,
                 struct image *picture, struct pt_error *err)
{
    const struct voltron *self = (const struct voltron *)model;
    struct tensor *x = voltron_encode(graph, self, feed);

    x = linear(graph, voltron_decode(graph, self, x, feed), &self->decoder.prediction);
    return masked_draw(&self->masked, graph, feed, x, picture, err);
}

/* ---- Features ---- */

/* They last for the pass. */
static void make_null_captions(struct graph *graph, const struct caption_format *format,
                               int64_t count, struct buffer text[TEXT_ARRAYS])
{
    int32_t *offsets = reserve_ids(graph, count + 1);
    int32_t *tokens = reserve_ids(graph, count);
    size_t bytes = (size_t)count * sizeof *tokens;

    for (int32_t i = 0; !graph->failed && i < count; i++) {
        tokens[i] = (int32_t)format->start_id;
        offsets[i + 1] = i + 1;
    }

    text[TEXT_OFFSETS] = (struct buffer){(char *)offsets, .size = bytes + sizeof *offsets};
    text[TEXT_TOKENS] = (struct buffer){(char *)tokens, .size = bytes};
    text[TEXT_POSITIONS] = (struct buffer){(char *)reserve_ids(graph, count), .size = bytes};
}

/* Each image as all of its sample's frames. */
static struct tensor *embed_still(struct graph *graph, const struct voltron *self,
                                  const struct embedding_batch *batch)
{
    int64_t frames = self->masked.masking.frames;
    int64_t patches = self->masked.masking.patches;
    struct arrangement repeated = arrangement_start(graph, batch->count, frames * patches);
    struct tensor *x =
        embed_images(graph, &self->encoder.patches, batch->patches, batch->count, NULL);

    for (int64_t image = 0; image < batch->count * frames; image++)
        arrangement_add(&repeated, image / frames * patches, patches, 1);
    return move_rows(graph, x, &repeated, NULL);
}

/* The last frame's tokens, and then those of the text if there is any; or the mean of the former.
 */
static struct tensor *encode(const struct model *model, struct graph *graph,
                             const struct embedding_batch *batch)
{
    const struct voltron *self = (const struct voltron *)model;
    const struct masking *masking = &self->masked.masking;
    const struct caption_format *format = &self->masked.robot.examples.format;
    const struct feed feed = {.keys = batch->keys, .count = batch->count};
    const struct buffer *text = batch->text;
    struct span kept = {(masking->frames - 1) * masking->patches, masking->patches};
    struct buffer null_captions[TEXT_ARRAYS];

    if (text == NULL) {
        make_null_captions(graph, format, batch->count, null_captions);
        text = null_captions;
    } else if (!batch->is_pooled) {
        kept.count += format->text.max_length;
    }
    if (graph->failed)
        return graph_nothing(graph);

    struct tensor *x = embed_still(graph, self, batch);

    x = cut_sequences(graph, run_encoder(graph, self, x, masking->patches, &feed, text), kept);
    return batch->is_pooled ? mean_pool(graph, x) : x;
}

const struct embedder voltron_embedder = {
    .image_input = robot_image_input,
    .text_format = robot_text_format,
    .tokenizer_folder = LANGUAGE_FOLDER,
    .encode = encode,
};
