/* A sample's tokens start with its class token. */
#include "worker/models/mae/network.h"

#include "worker/models/arrangement.h"

static void declare_positions(struct positions *positions, struct scope scope, const char *name,
                              enum position_kind kind, const struct image_input *images,
                              int64_t width)
{
    *positions = (struct positions){
        .kind = kind,
        .grid_rows = images->rows,
        .grid_columns = images->columns,
        .width = width,
        .has_class_row = true,
    };
    positions_declare(positions, scope, name);
}

static void declare_encoder(struct mae_half *half, struct scope scope,
                            const struct mae_settings *settings, const struct image_input *images)
{
    const struct vit_shape *shape = &settings->encoder;
    struct scope embeddings = scope_within(scope, "embeddings");
    struct scope patches = scope_within(embeddings, "patch_embeddings.projection");

    half->embedding =
        vit_declare_patch_embedding(patches, images->channels, images->patch, shape->width, false,
                                    vit_initializer(images->patch_values, shape->width));
    half->embedding.bias = declare_vector(patches, "bias", shape->width, settings->patch_bias);
    half->token = vit_declare_token(embeddings, "cls_token", shape->width);
    declare_positions(&half->positions, embeddings, "position_embeddings", settings->positions,
                      images, shape->width);

    vit_declare(&half->blocks, scope_within(scope, "encoder.layer"), shape);
    half->norm = declare_norm(scope, "layernorm", shape->width, shape->norm_epsilon);
}

static void declare_decoder(struct mae_half *half, struct scope scope,
                            const struct mae_settings *settings, const struct image_input *images)
{
    const struct vit_shape *shape = &settings->decoder;

    half->embedding =
        vit_declare_linear(scope, "decoder_embed", settings->encoder.width, shape->width);
    half->token = vit_declare_token(scope, "mask_token", shape->width);
    declare_positions(&half->positions, scope, "decoder_pos_embed", settings->positions, images,
                      shape->width);

    vit_declare(&half->blocks, scope_within(scope, "decoder_layers"), shape);
    half->norm = declare_norm(scope, "decoder_norm", shape->width, shape->norm_epsilon);
}

void mae_network_declare(struct mae_network *network, struct scope encoder, struct scope decoder,
                         const struct mae_settings *settings, const struct image_input *images)
{
    decoder = scope_within(decoder, "decoder");

    declare_encoder(&network->encoder, scope_within(encoder, "vit"), settings, images);
    declare_decoder(&network->decoder, decoder, settings, images);
    network->prediction =
        vit_declare_linear(decoder, "decoder_pred", settings->decoder.width, images->patch_values);
}

/* How a half's tokens come from the rows of its embedding. */
struct layout {
    struct arrangement tokens;        /* NO_ROW is the half's own token */
    int32_t *positions;               /* rows of its table */
    const struct arrangement *wanted; /* of the half's result; NULL for all */
};

static struct layout start_layout(struct graph *graph, const struct feed *feed, int64_t length)
{
    struct layout layout = {.tokens.rows = feed->count * length};

    layout.tokens.packing = pack_evenly(graph, feed->keys, feed->count, length);
    layout.tokens.ids = reserve_ids(graph, layout.tokens.rows);
    layout.positions = reserve_ids(graph, layout.tokens.rows);
    return layout;
}

/* The class token, then the visible patches. */
static struct layout lay_out_encoder(struct graph *graph, const struct masking *masking,
                                     const struct feed *feed)
{
    int64_t length = 1 + masking->visible;
    struct layout layout = start_layout(graph, feed, length);

    for (int64_t sample = 0; !graph->failed && sample < feed->count; sample++) {
        const int32_t *order = masking_order(masking, feed, sample);
        int32_t *rows = layout.tokens.ids + sample * length;
        int32_t *positions = layout.positions + sample * length;

        rows[0] = NO_ROW;
        positions[0] = 0;
        for (int64_t i = 0; i < masking->visible; i++) {
            rows[1 + i] = (int32_t)(sample * masking->visible + i);
            positions[1 + i] = 1 + order[i];
        }
    }
    return layout;
}

/* The encoder's tokens back in their places, and the mask token in all the others. */
static struct layout lay_out_decoder(struct graph *graph, const struct masking *masking,
                                     const struct feed *feed)
{
    int64_t length = 1 + masking->patches;
    struct layout layout = start_layout(graph, feed, length);

    for (int64_t sample = 0; !graph->failed && sample < feed->count; sample++) {
        const int32_t *order = masking_order(masking, feed, sample);
        int32_t *rows = layout.tokens.ids + sample * length;
        int32_t *positions = layout.positions + sample * length;
        int32_t class_row = (int32_t)(sample * (1 + masking->visible));

        rows[0] = class_row;
        for (int32_t i = 0; i < masking->patches; i++)
            rows[1 + order[i]] = i < masking->visible ? class_row + 1 + i : NO_ROW;
        for (int32_t token = 0; token < length; token++)
            positions[token] = token;
    }
    return layout;
}

/* All of a half but its last norm. */
static struct tensor *transform(struct graph *graph, const struct mae_half *half, struct tensor *x,
                                struct layout layout)
{
    x = move_rows(graph, linear(graph, x, &half->embedding), &layout.tokens, half->token);
    x = add_embedding(graph, x, half->positions.table, layout.positions);
    return vit_apply(graph, &half->blocks, x, layout.wanted);
}

/* Of the decoder's tokens. */
static struct arrangement hidden_rows(struct graph *graph, const struct masking *masking,
                                      const struct feed *feed)
{
    struct arrangement arrangement = {.rows = feed->count * masking->hidden};

    arrangement.ids = reserve_ids(graph, arrangement.rows);
    for (int64_t sample = 0; !graph->failed && sample < feed->count; sample++) {
        const int32_t *hidden = masking_order(masking, feed, sample) + masking->visible;
        int32_t *rows = arrangement.ids + sample * masking->hidden;
        int32_t class_row = (int32_t)(sample * (1 + masking->patches));

        for (int64_t i = 0; i < masking->hidden; i++)
            rows[i] = class_row + 1 + hidden[i];
    }
    return arrangement;
}

struct tensor *mae_predict(struct graph *graph, const struct mae_network *network,
                           const struct masking *masking, const struct feed *feed)
{
    const float *visible = (const float *)feed->arrays[MASKING_VISIBLE].data;
    struct tensor *x =
        constant(graph, NULL, visible, feed->count * masking->visible, masking->values);

    x = transform(graph, &network->encoder, x, lay_out_encoder(graph, masking, feed));
    x = layer_norm(graph, x, &network->encoder.norm);

    struct layout layout = lay_out_decoder(graph, masking, feed);
    struct arrangement hidden = hidden_rows(graph, masking, feed);

    layout.wanted = &hidden;
    x = transform(graph, &network->decoder, x, layout);
    x = layer_norm(graph, x, &network->decoder.norm);
    return linear(graph, x, &network->prediction);
}

/* The class token, then all patches. */
static struct layout lay_out_whole(struct graph *graph, int64_t patches, const struct feed *feed)
{
    struct layout layout = start_layout(graph, feed, 1 + patches);

    for (int64_t row = 0; !graph->failed && row < layout.tokens.rows; row++) {
        int64_t sample = row / (1 + patches);
        int64_t token = row % (1 + patches);

        layout.tokens.ids[row] = token == 0 ? NO_ROW : (int32_t)(sample * patches + token - 1);
        layout.positions[row] = (int32_t)token;
    }
    return layout;
}

struct tensor *mae_features(struct graph *graph, const struct mae_network *network,
                            const struct masking *masking, const struct embedding_batch *batch)
{
    const struct feed feed = {.keys = batch->keys, .count = batch->count};
    struct tensor *x = vit_patch_rows(graph, NULL, batch->patches, batch->count * masking->patches,
                                      masking->values, masking->channels);

    x = transform(graph, &network->encoder, x, lay_out_whole(graph, masking->patches, &feed));
    x = layer_norm(graph, x, &network->encoder.norm);
    if (!batch->is_pooled)
        return x;
    return mean_pool(graph, cut_sequences(graph, x, (struct span){1, masking->patches}));
}
