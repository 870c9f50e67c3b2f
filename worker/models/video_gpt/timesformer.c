#include "worker/models/video_gpt/timesformer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/models/arrangement.h"

struct initializer timesformer_initializer(int64_t width)
{
    return (struct initializer){NORMAL, 0.015 * sqrt(768 / (double)width)};
}

/* Unlike a table of words, it is not decayed. */
static struct tensor *declare_tokens(struct scope scope, const char *name, int64_t count,
                                     int64_t width, struct initializer initializer)
{
    struct parameter_spec spec = {
        .shape = {3, {1, count, width}},
        .columns = width,
        .initializer = initializer,
        .is_table = true,
    };

    return &parameter_declare(scope, name, spec)->tensor;
}

static void declare_embedding(struct timesformer *encoder, struct scope spatial,
                              struct scope temporal, const struct image_input *frame)
{
    const struct timesformer_shape *shape = &encoder->shape;
    int64_t width = shape->blocks.width;
    struct initializer usual = timesformer_initializer(width);
    struct initializer times = {NORMAL, shape->table_deviation};
    struct initializer places = shape->table_deviation > 0 ? times : usual;

    encoder->patch_embedding = vit_declare_patch_embedding(
        scope_within(spatial, "patch_embeddings.projection"), frame->channels, frame->patch, width,
        !shape->norms_embedding, usual);
    encoder->times = declare_tokens(temporal, "time_embeddings", encoder->frames, width, times);
    encoder->class_token = declare_tokens(spatial, "cls_token", 1, width, usual);
    encoder->places =
        declare_tokens(spatial, "position_embeddings", 1 + encoder->patches, width, places);

    if (shape->norms_embedding)
        encoder->embedding_norm =
            declare_norm(spatial, "layernorm", width, shape->blocks.norm_epsilon);
}

/* depth counts from 1. */
static void declare_block(struct timesformer_block *block, struct scope spatial,
                          struct scope temporal, const struct vit_shape *shape, int depth)
{
    struct initializer usual = timesformer_initializer(shape->width);
    struct initializer damped = {NORMAL, usual.scale / sqrt(2.0 * depth)};
    struct initializer zeros = {CONSTANT, 0};

    block->time = vit_declare_attention(temporal, shape, usual, usual);
    block->time_output = declare_linear(temporal, "dense", shape->width, shape->width, zeros);
    block->space = vit_declare_attention(spatial, shape, usual, damped);
    block->feed_forward = vit_declare_feed_forward(spatial, shape, usual, damped);
}

void timesformer_declare(struct timesformer *encoder, struct scope spatial, struct scope temporal,
                         const struct timesformer_shape *shape, const struct clip_input *input)
{
    const struct vit_shape *blocks = &shape->blocks;

    encoder->shape = *shape;
    encoder->frames = input->frames;
    encoder->patches = input->image.rows * input->image.columns;

    declare_embedding(encoder, scope_within(spatial, "embeddings"),
                      scope_within(temporal, "embeddings"), &input->image);
    for (int i = 0; i < blocks->layers; i++)
        declare_block(&encoder->blocks[i], scope_within(spatial, "encoder.layer.%d", i),
                      scope_within(temporal, "encoder.layer.%d", i), blocks, i + 1);
    encoder->norm = declare_norm(spatial, "layernorm", blocks->width, blocks->norm_epsilon);
}

int timesformer_order_patches(const struct clip_input *input, struct buffer *patches,
                              struct pt_error *err)
{
    int64_t values = input->image.patch_values;
    size_t bytes = float_bytes(values);
    float *copy = memory_allocate(1, bytes, err);

    if (copy == NULL)
        return -1;

    for (size_t done = 0; done < patches->size; done += bytes) {
        memcpy(copy, patches->data + done, bytes);
        vit_order_patch(copy, values, input->image.channels, (float *)(patches->data + done));
    }

    free(copy);
    return 0;
}

/* The sequences that attend in time, and the way back from them to the clips' tokens. */
struct time_arrangements {
    struct arrangement there; /* a sequence for each place of each clip: its patch in every frame */
    struct arrangement back;  /* the class tokens get zeros */
};

/* Likewise in space. */
struct space_arrangements {
    struct arrangement there;   /* a sequence for each frame: the class token, and its patches */
    struct arrangement classes; /* of those rows, a sequence for each clip: its class tokens */
    struct arrangement back; /* from those rows, followed by one more for each clip's class token */
};

/* What a block needs in one pass. */
struct block_pass {
    const struct vit_shape *shape;
    const struct timesformer_block *block;
    struct time_arrangements time;
    struct space_arrangements space;
};

static struct time_arrangements arrange_time(struct graph *graph, const struct timesformer *encoder,
                                             int64_t clips)
{
    int64_t frames = encoder->frames;
    int64_t patches = encoder->patches;
    int64_t tokens = timesformer_tokens(encoder);
    struct time_arrangements rows;

    rows.there = arrangement_start(graph, clips * patches, frames);
    rows.back = arrangement_start(graph, clips, tokens);

    for (int64_t clip = 0; clip < clips; clip++) {
        for (int64_t place = 0; place < patches; place++)
            arrangement_add(&rows.there, clip * tokens + 1 + place, frames, patches);

        arrangement_add(&rows.back, NO_ROW, 1, 0);
        for (int64_t frame = 0; frame < frames; frame++)
            arrangement_add(&rows.back, clip * patches * frames + frame, patches, frames);
    }
    return rows;
}

static struct space_arrangements arrange_space(struct graph *graph,
                                               const struct timesformer *encoder, int64_t clips)
{
    int64_t frames = encoder->frames;
    int64_t patches = encoder->patches;
    int64_t tokens = timesformer_tokens(encoder);
    int64_t length = 1 + patches;
    struct space_arrangements rows;

    rows.there = arrangement_start(graph, clips * frames, length);
    rows.classes = arrangement_start(graph, clips, frames);
    rows.back = arrangement_start(graph, clips, tokens);

    for (int64_t clip = 0; clip < clips; clip++) {
        arrangement_add(&rows.classes, clip * frames * length, frames, length);
        arrangement_add(&rows.back, clips * frames * length + clip, 1, 0);

        for (int64_t frame = 0; frame < frames; frame++) {
            arrangement_add(&rows.there, clip * tokens, 1, 0);
            arrangement_add(&rows.there, clip * tokens + 1 + frame * patches, patches, 1);
            arrangement_add(&rows.back, (clip * frames + frame) * length + 1, patches, 1);
        }
    }
    return rows;
}

static struct tensor *attend_in_time(struct graph *graph, const struct block_pass *pass,
                                     struct tensor *x)
{
    const struct timesformer_block *block = pass->block;

    x = arrange_rows(graph, x, &pass->time.there, NULL);
    x = vit_mix(graph, pass->shape, &block->time, x);
    x = linear_pair(graph, x, &block->time.projection, &block->time_output);
    return move_rows(graph, x, &pass->time.back, NULL);
}

/* The class token attends in every frame, and takes the mean of what it finds. */
static struct tensor *attend_in_space(struct graph *graph, const struct block_pass *pass,
                                      struct tensor *x)
{
    x = arrange_rows(graph, x, &pass->space.there, NULL);
    x = vit_attend(graph, pass->shape, &pass->block->space, x);

    struct tensor *classes = mean_pool(graph, arrange_rows(graph, x, &pass->space.classes, NULL));

    return move_rows(graph, join_rows(graph, x, classes, NULL), &pass->space.back, NULL);
}

static struct tensor *apply_block(struct graph *graph, const void *context, struct tensor *x)
{
    const struct block_pass *pass = context;

    x = add(graph, x, attend_in_time(graph, pass, x));
    x = add(graph, x, attend_in_space(graph, pass, x));
    return add(graph, x, vit_feed_forward(graph, pass->shape, &pass->block->feed_forward, x));
}

static struct tensor *embed_patches(struct graph *graph, const struct timesformer *encoder,
                                    const float *values, int64_t clips)
{
    int64_t patches = encoder->patches;
    int64_t clip_patches = encoder->frames * patches;
    struct arrangement times = arrangement_start(graph, clips, clip_patches);
    struct arrangement tokens = arrangement_start(graph, clips, 1 + clip_patches);
    struct arrangement places = arrangement_start(graph, clips, 1 + clip_patches);

    for (int64_t clip = 0; clip < clips; clip++) {
        arrangement_add(&tokens, NO_ROW, 1, 0);
        arrangement_add(&tokens, clip * clip_patches, clip_patches, 1);

        arrangement_add(&places, 0, 1, 0);
        for (int64_t frame = 0; frame < encoder->frames; frame++) {
            arrangement_add(&places, 1, patches, 1);
            arrangement_add(&times, frame, patches, 0);
        }
    }

    const struct linear_layer *embedding = &encoder->patch_embedding;
    struct tensor *x =
        constant(graph, NULL, values, clips * clip_patches, embedding->weight->columns);

    x = add_embedding(graph, linear(graph, x, embedding), encoder->times, times.ids);
    x = move_rows(graph, x, &tokens, encoder->class_token);
    x = add_embedding(graph, x, encoder->places, places.ids);
    return encoder->shape.norms_embedding ? layer_norm(graph, x, &encoder->embedding_norm) : x;
}

struct tensor *timesformer_encode(struct graph *graph, const struct timesformer *encoder,
                                  const float *patches, int64_t clips)
{
    const struct vit_shape *shape = &encoder->shape.blocks;
    struct block_pass *passes = graph_host_memory(graph, (size_t)shape->layers * sizeof *passes);
    struct time_arrangements time = arrange_time(graph, encoder, clips);
    struct space_arrangements space = arrange_space(graph, encoder, clips);
    struct tensor *x = embed_patches(graph, encoder, patches, clips);

    for (int i = 0; i < shape->layers && !graph->failed; i++) {
        passes[i] = (struct block_pass){shape, &encoder->blocks[i], time, space};
        x = recomputable(graph, apply_block, &passes[i], x);
    }
    return layer_norm(graph, x, &encoder->norm);
}
