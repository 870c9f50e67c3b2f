#include "worker/models/robot/blocks.h"

#define RMS_FLOOR 1e-8

static const struct initializer first_scales = {CONSTANT, 0.1};

struct norm_layer declare_rms_norm(struct scope scope, const char *name, int64_t width)
{
    const struct initializer ones = {CONSTANT, 1};

    return (struct norm_layer){
        .gain = declare_vector(scope_within(scope, "%s", name), "weight", width, ones),
        .epsilon = RMS_FLOOR,
        .is_rms = true,
    };
}

struct swiglu_layer declare_swiglu(struct scope scope, const char *name, int64_t width,
                                   int64_t inner_width)
{
    struct scope within = scope_within(scope, "%s", name);
    struct swiglu_layer layer;

    layer.up = vit_declare_linear(within, "up", width, 2 * inner_width);
    layer.down = vit_declare_linear(within, "down", inner_width, width);
    return layer;
}

static void declare_block(struct voltron_block *block, struct scope scope,
                          const struct voltron_stack *stack)
{
    int64_t width = stack->shape.width;

    block->stack = stack;

    block->attention_norm = declare_rms_norm(scope, "attention_norm", width);
    block->qkv = declare_qkv(scope, "qkv", width, vit_initializer(width, 3 * width));
    block->projection = vit_declare_linear(scope, "projection", width, width);
    block->attention_scales = declare_vector(scope, "attention_scales", width, first_scales);

    block->mlp_norm = declare_rms_norm(scope, "mlp_norm", width);
    block->mlp = declare_swiglu(scope, "mlp", width, stack->shape.inner_width);
    block->mlp_scales = declare_vector(scope, "mlp_scales", width, first_scales);
}

void voltron_stack_declare(struct voltron_stack *stack, struct scope scope,
                           const struct vit_shape *shape)
{
    stack->shape = *shape;
    for (int i = 0; i < shape->layers; i++)
        declare_block(&stack->blocks[i], scope_within(scope, "blocks.%d", i), stack);
    stack->norm = declare_rms_norm(scope, "norm", shape->width);
}

static struct tensor *apply_block(struct graph *graph, const void *context, struct tensor *x,
                                  const struct arrangement *wanted)
{
    const struct voltron_block *block = context;
    const struct voltron_stack *stack = block->stack;

    struct tensor *qkv = linear(graph, layer_norm(graph, x, &block->attention_norm), &block->qkv);
    struct tensor *mixed = attention(graph, qkv, stack->shape.heads, stack->mask, 0);

    mixed = keep_rows(graph, mixed, wanted);
    x = keep_rows(graph, x, wanted);
    x = add_scaled(graph, x, linear(graph, mixed, &block->projection), block->attention_scales);

    struct tensor *normal = layer_norm(graph, x, &block->mlp_norm);
    struct tensor *change = swiglu_feed_forward(graph, normal, &block->mlp.up, &block->mlp.down);

    return add_scaled(graph, x, change, block->mlp_scales);
}

struct tensor *voltron_stack_apply(struct graph *graph, const struct voltron_stack *stack,
                                   struct tensor *x, const struct arrangement *wanted)
{
    for (int i = 0; i < stack->shape.layers; i++)
        x = narrowing_block(graph, apply_block, &stack->blocks[i], x,
                            i + 1 == stack->shape.layers ? wanted : NULL);
    return layer_norm(graph, x, &stack->norm);
}
