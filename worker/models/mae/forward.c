/* The masked auto-encoder's forward pass. A sample's tokens start with its class token. */
#include "worker/models/mae/mae.h"

#define FILLER (-1)

/* How a half's tokens come from the rows of its embedding. */
struct arrangement {
    int64_t tokens; /* in all samples */
    const struct packing *packing;
    int32_t *rows;      /* or FILLER, for the half's own token */
    int32_t *positions; /* rows of its table */
};

static int32_t *reserve_ids(struct graph *graph, int64_t count)
{
    return graph_host_memory(graph, (size_t)count * sizeof(int32_t));
}

static struct arrangement start_arrangement(struct graph *graph, const struct feed *feed,
                                            int64_t length)
{
    struct arrangement arrangement = {.tokens = feed->count * length};
    int32_t *offsets = reserve_ids(graph, feed->count + 1);

    if (graph->failed)
        return arrangement;

    for (int64_t sample = 0; sample <= feed->count; sample++)
        offsets[sample] = (int32_t)(sample * length);

    arrangement.packing = graph_pack(graph, offsets, feed->keys, feed->count);
    arrangement.rows = reserve_ids(graph, arrangement.tokens);
    arrangement.positions = reserve_ids(graph, arrangement.tokens);
    return arrangement;
}

/* The class token, then the visible patches. */
static struct arrangement arrange_encoder(struct graph *graph, const struct masking *masking,
                                          const struct feed *feed)
{
    int64_t length = 1 + masking->visible;
    struct arrangement arrangement = start_arrangement(graph, feed, length);

    for (int64_t sample = 0; !graph->failed && sample < feed->count; sample++) {
        const int32_t *order = masking_order(masking, feed, sample);
        int32_t *rows = arrangement.rows + sample * length;
        int32_t *positions = arrangement.positions + sample * length;

        rows[0] = FILLER;
        positions[0] = 0;
        for (int64_t i = 0; i < masking->visible; i++) {
            rows[1 + i] = (int32_t)(sample * masking->visible + i);
            positions[1 + i] = 1 + order[i];
        }
    }
    return arrangement;
}

/* The encoder's tokens back in their places, and the mask token in all the others. */
static struct arrangement arrange_decoder(struct graph *graph, const struct masking *masking,
                                          const struct feed *feed)
{
    int64_t length = 1 + masking->patches;
    struct arrangement arrangement = start_arrangement(graph, feed, length);

    for (int64_t sample = 0; !graph->failed && sample < feed->count; sample++) {
        const int32_t *order = masking_order(masking, feed, sample);
        int32_t *rows = arrangement.rows + sample * length;
        int32_t *positions = arrangement.positions + sample * length;
        int32_t class_row = (int32_t)(sample * (1 + masking->visible));

        rows[0] = class_row;
        for (int32_t i = 0; i < masking->patches; i++)
            rows[1 + order[i]] = i < masking->visible ? class_row + 1 + i : FILLER;
        for (int32_t token = 0; token < length; token++)
            positions[token] = token;
    }
    return arrangement;
}

/* As take_rows, for an x that nothing else reads. */
static struct tensor *move_rows(struct graph *graph, struct tensor *x,
                                const struct arrangement *arrangement, struct tensor *filler)
{
    struct tensor *out =
        take_rows(graph, x, arrangement->packing, arrangement->tokens, arrangement->rows, filler);

    if (!graph->failed)
        graph_use_up(graph, x);
    return out;
}

/* All of a half but its last norm. */
static struct tensor *transform(struct graph *graph, const struct mae_half *half, struct tensor *x,
                                struct arrangement arrangement)
{
    x = move_rows(graph, linear(graph, x, &half->embedding), &arrangement, half->token);
    x = add_embedding(graph, x, half->positions.table, arrangement.positions);
    return vit_apply(graph, &half->blocks, x);
}

static struct tensor *keep_hidden(struct graph *graph, struct tensor *x,
                                  const struct masking *masking, const struct feed *feed)
{
    struct arrangement arrangement = {.tokens = feed->count * masking->hidden};

    arrangement.rows = reserve_ids(graph, arrangement.tokens);
    for (int64_t sample = 0; !graph->failed && sample < feed->count; sample++) {
        const int32_t *hidden = masking_order(masking, feed, sample) + masking->visible;
        int32_t *rows = arrangement.rows + sample * masking->hidden;
        int32_t class_row = (int32_t)(sample * (1 + masking->patches));

        for (int64_t i = 0; i < masking->hidden; i++)
            rows[i] = class_row + 1 + hidden[i];
    }
    return move_rows(graph, x, &arrangement, NULL);
}

struct tensor *mae_predict(const struct mae *mae, struct graph *graph, const struct feed *feed)
{
    const struct masking *masking = &mae->masking;
    const float *visible = (const float *)feed->arrays[MASKING_VISIBLE].data;
    struct tensor *x =
        constant(graph, NULL, visible, feed->count * masking->visible, masking->values);

    x = transform(graph, &mae->encoder, x, arrange_encoder(graph, masking, feed));
    x = layer_norm(graph, x, &mae->encoder.norm);

    x = transform(graph, &mae->decoder, x, arrange_decoder(graph, masking, feed));
    x = keep_hidden(graph, x, masking, feed);
    x = layer_norm(graph, x, &mae->decoder.norm);
    return linear(graph, x, &mae->prediction);
}
