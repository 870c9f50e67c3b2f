#include "worker/models/vit.h"

#include <math.h>

struct initializer vit_initializer(int64_t in, int64_t out)
{
    return (struct initializer){UNIFORM, sqrt(6 / (double)(in + out))};
}

static void declare_block(struct vit_block *block, struct scope scope,
                          const struct vit_shape *shape)
{
    int64_t width = shape->width;
    int64_t inner = shape->inner_width;
    double epsilon = shape->norm_epsilon;

    block->shape = shape;
    block->attention_norm = declare_norm(scope, "layernorm_before", width, epsilon);
    block->qkv = declare_qkv(scope, "attention.attention.{query,key,value}", width,
                             vit_initializer(width, 3 * width));
    block->projection = declare_linear(scope, "attention.output.dense", width, width,
                                       vit_initializer(width, width));

    block->feed_forward_norm = declare_norm(scope, "layernorm_after", width, epsilon);
    block->up =
        declare_linear(scope, "intermediate.dense", width, inner, vit_initializer(width, inner));
    block->down =
        declare_linear(scope, "output.dense", inner, width, vit_initializer(inner, width));
}

void vit_declare(struct vit *vit, struct scope scope, const struct vit_shape *shape)
{
    vit->shape = *shape;
    for (int i = 0; i < shape->layers; i++)
        declare_block(&vit->blocks[i], scope_within(scope, "%d", i), &vit->shape);
}

static struct tensor *apply_block(struct graph *graph, const void *context, struct tensor *x)
{
    const struct vit_block *block = context;
    const struct vit_shape *shape = block->shape;
    const struct attention_mask all_keys = {.causal = false};

    struct tensor *qkv = linear(graph, layer_norm(graph, x, &block->attention_norm), &block->qkv);
    struct tensor *mixed = attention(graph, qkv, shape->heads, all_keys, shape->attention_dropout);
    struct tensor *change = linear(graph, mixed, &block->projection);

    x = add(graph, x, dropout(graph, change, shape->dropout));

    struct tensor *normal = layer_norm(graph, x, &block->feed_forward_norm);

    change = feed_forward(graph, normal, &block->up, ACTIVATION_GELU, &block->down);
    return add(graph, x, dropout(graph, change, shape->dropout));
}

struct tensor *vit_apply(struct graph *graph, const struct vit *vit, struct tensor *x)
{
    for (int i = 0; i < vit->shape.layers; i++)
        x = recomputable(graph, apply_block, &vit->blocks[i], x);
    return x;
}
