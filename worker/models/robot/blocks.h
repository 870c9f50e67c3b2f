/* worker/models/robot/blocks.h - Voltron's transformer (Karamcheti et al., arXiv:2302.12766).
 *
 * It is the Vision Transformer's, with RMSNorm, SwiGLU and LayerScale. Of a struct vit_shape it
 * reads the four sizes. */
#pragma once

#include "worker/models/vit.h"

/* <name>.weight from one, for layer_norm and residual_norm. */
struct norm_layer declare_rms_norm(struct scope scope, const char *name, int64_t width);

/* For swiglu_feed_forward: <name>.up, with 2 inner_width outputs, and <name>.down. */
struct swiglu_layer {
    struct linear_layer up;
    struct linear_layer down;
};

struct swiglu_layer declare_swiglu(struct scope scope, const char *name, int64_t width,
                                   int64_t inner_width);

struct voltron_block {
    const struct voltron_stack *stack;

    struct norm_layer attention_norm;
    struct linear_layer qkv;
    struct linear_layer projection;
    struct tensor *attention_scales;

    struct norm_layer mlp_norm;
    struct swiglu_layer mlp;
    struct tensor *mlp_scales;
};

/* Blocks, and the norm after the last. */
struct voltron_stack {
    struct vit_shape shape;
    struct attention_mask mask; /* the owner's to set; at first every token sees all */
    struct voltron_block blocks[VIT_MOST_LAYERS];
    struct norm_layer norm;
};

/* <scope>.blocks.<i> and <scope>.norm. stack must be zeroed, and not move. */
void voltron_stack_declare(struct voltron_stack *stack, struct scope scope,
                           const struct vit_shape *shape);

/* x is [tokens, width], and its packing says which tokens see each other. wanted is as for
 * vit_apply. */
struct tensor *voltron_stack_apply(struct graph *graph, const struct voltron_stack *stack,
                                   struct tensor *x, const struct arrangement *wanted);
