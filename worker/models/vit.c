#include "worker/models/vit.h"

#include <inttypes.h>
#include <math.h>

#define INNER_RATIO 4

#define FIELD(f) OPTION_FIELD(struct vit_shape, f)
const struct option vit_stack_options[] = {
    {FIELD(layers), .type = OPTION_INTEGER, .min = 1, .max = VIT_MOST_LAYERS,
     .help = "Number of transformer blocks."},
    {FIELD(width), .type = OPTION_INTEGER, .min = 1, .max = 65536,
     .help = "Size of each token's vector."},
    {FIELD(heads), .type = OPTION_INTEGER, .min = 1, .max = 1024,
     .help = "Attention heads, which must divide the width."},
    {FIELD(inner_width), .type = OPTION_INTEGER, .min = 1, .max = 262144,
     .help = "Size of the feed-forward layer; four times the width when absent."},
    {0},
};

struct vit_shape vit_shape_of(const struct vit_shape *given, struct vit_sizes usual,
                              double norm_epsilon)
{
    int64_t width = given_or(given->width, usual.width);

    return (struct vit_shape){
        .layers = given_or(given->layers, usual.layers),
        .width = width,
        .heads = given_or(given->heads, usual.heads),
        .inner_width = given_or(given->inner_width, INNER_RATIO * width),
        .norm_epsilon = norm_epsilon,
        .activation = ACTIVATION_GELU,
    };
}

int vit_shape_check(const struct vit_shape *shape, const char *name, struct pt_error *err)
{
    if (shape->width % shape->heads == 0)
        return 0;
    return pt_reject(err,
                     "model.%s: %" PRId64 " heads do not divide a width of %" PRId64
                     "; change heads or width",
                     name, shape->heads, shape->width);
}

struct initializer vit_initializer(int64_t in, int64_t out)
{
    return (struct initializer){UNIFORM, sqrt(6 / (double)(in + out))};
}

struct linear_layer vit_declare_linear(struct scope scope, const char *name, int64_t in,
                                       int64_t out)
{
    return declare_linear(scope, name, in, out, vit_initializer(in, out));
}

struct tensor *vit_declare_token(struct scope scope, const char *name, int64_t width)
{
    struct parameter_spec spec = {
        .shape = {3, {1, 1, width}},
        .initializer = {NORMAL, 0.02},
        .decays = true,
        .is_table = true,
    };

    return &parameter_declare(scope, name, spec)->tensor;
}

struct vit_attention vit_declare_attention(struct scope scope, const struct vit_shape *shape,
                                           struct initializer in, struct initializer out)
{
    int64_t width = shape->width;
    struct vit_attention layer;

    layer.norm = declare_norm(scope, "layernorm_before", width, shape->norm_epsilon);
    layer.qkv = declare_qkv(scope, "attention.attention.{query,key,value}", width, in);
    layer.projection = declare_linear(scope, "attention.output.dense", width, width, out);
    return layer;
}

struct vit_feed_forward vit_declare_feed_forward(struct scope scope, const struct vit_shape *shape,
                                                 struct initializer in, struct initializer out)
{
    int64_t width = shape->width;
    struct vit_feed_forward layer;

    layer.norm = declare_norm(scope, "layernorm_after", width, shape->norm_epsilon);
    layer.up = declare_linear(scope, "intermediate.dense", width, shape->inner_width, in);
    layer.down = declare_linear(scope, "output.dense", shape->inner_width, width, out);
    return layer;
}

struct linear_layer vit_declare_patch_embedding(struct scope scope, int64_t channels, int64_t patch,
                                                int64_t width, bool has_bias,
                                                struct initializer initializer)
{
    struct parameter_spec weight = {
        .shape = {4, {width, channels, patch, patch}},
        .initializer = initializer,
        .decays = true,
        .is_matrix = true,
    };
    struct parameter_spec bias = {.shape = {1, {width}}};
    struct linear_layer layer = {0};

    layer.weight = &parameter_declare(scope, "weight", weight)->tensor;
    if (has_bias)
        layer.bias = &parameter_declare(scope, "bias", bias)->tensor;
    return layer;
}

void vit_order_patch(const float *patch, int64_t values, int64_t channels, float *out)
{
    int64_t pixels = values / channels;

    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            out[channel * pixels + pixel] = patch[pixel * channels + channel];
}

struct tensor *vit_patch_rows(struct graph *graph, const struct packing *packing,
                              const float *patches, int64_t count, int64_t values, int64_t channels)
{
    float *ordered = graph_host_memory(graph, float_bytes(count * values));

    for (int64_t i = 0; !graph->failed && i < count; i++)
        vit_order_patch(patches + i * values, values, channels, ordered + i * values);
    return constant(graph, packing, ordered, count, values);
}

struct tensor *vit_mix(struct graph *graph, const struct vit_shape *shape,
                       const struct vit_attention *layer, struct tensor *x)
{
    const struct attention_mask all_keys = {.causal = false};
    struct tensor *qkv = linear(graph, layer_norm(graph, x, &layer->norm), &layer->qkv);

    return attention(graph, qkv, shape->heads, all_keys, shape->attention_dropout);
}

struct tensor *vit_attend(struct graph *graph, const struct vit_shape *shape,
                          const struct vit_attention *layer, struct tensor *x)
{
    return linear(graph, vit_mix(graph, shape, layer, x), &layer->projection);
}

struct tensor *vit_feed_forward(struct graph *graph, const struct vit_shape *shape,
                                const struct vit_feed_forward *layer, struct tensor *x)
{
    struct tensor *normal = layer_norm(graph, x, &layer->norm);

    return feed_forward(graph, normal, &layer->up, shape->activation, &layer->down);
}

static void declare_block(struct vit_block *block, struct scope scope,
                          const struct vit_shape *shape)
{
    int64_t width = shape->width;
    struct initializer inner = vit_initializer(width, shape->inner_width);

    block->shape = shape;
    block->attention = vit_declare_attention(scope, shape, vit_initializer(width, 3 * width),
                                             vit_initializer(width, width));
    block->feed_forward = vit_declare_feed_forward(scope, shape, inner, inner);
}

void vit_declare(struct vit *vit, struct scope scope, const struct vit_shape *shape)
{
    vit->shape = *shape;
    for (int i = 0; i < shape->layers; i++)
        declare_block(&vit->blocks[i], scope_within(scope, "%d", i), &vit->shape);
}

static struct tensor *apply_block(struct graph *graph, const void *context, struct tensor *x,
                                  const struct arrangement *wanted)
{
    const struct vit_block *block = context;
    const struct vit_shape *shape = block->shape;
    struct tensor *mixed = keep_rows(graph, vit_mix(graph, shape, &block->attention, x), wanted);

    x = keep_rows(graph, x, wanted);

    struct tensor *change = linear(graph, mixed, &block->attention.projection);

    x = add(graph, x, dropout(graph, change, shape->dropout));
    change = vit_feed_forward(graph, shape, &block->feed_forward, x);
    return add(graph, x, dropout(graph, change, shape->dropout));
}

struct tensor *vit_apply(struct graph *graph, const struct vit *vit, struct tensor *x,
                         const struct arrangement *wanted)
{
    /* Dropout draws by a row's place in its whole sample, so under it all rows go to the end. */
    const struct arrangement *early = vit->shape.dropout == 0 ? wanted : NULL;

    for (int i = 0; i < vit->shape.layers; i++)
        x = narrowing_block(graph, apply_block, &vit->blocks[i], x,
                            i + 1 == vit->shape.layers ? early : NULL);
    return early == wanted ? x : move_rows(graph, x, wanted, NULL);
}
