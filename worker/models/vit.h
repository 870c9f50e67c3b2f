/* worker/models/vit.h - a stack of pre-norm transformer blocks, as in the Vision Transformer
 * (Dosovitskiy et al., arXiv:2010.11929).
 *
 * What makes the tokens, and the norm after the last block, are the model's own. Parameters have
 * the names that Hugging Face's ViT has in its files. */
#pragma once

#include "worker/models/layers.h"

#define VIT_MOST_LAYERS 96

struct vit_shape {
    int64_t layers;
    int64_t width;
    int64_t heads;
    int64_t inner_width;
    double norm_epsilon;
    double dropout; /* on each sublayer's output */
    double attention_dropout;
};

struct vit_block {
    const struct vit_shape *shape;
    struct norm_layer attention_norm;
    struct linear_layer qkv;
    struct linear_layer projection;
    struct norm_layer feed_forward_norm;
    struct linear_layer up;
    struct linear_layer down;
};

struct vit {
    struct vit_shape shape;
    struct vit_block blocks[VIT_MOST_LAYERS];
};

/* Xavier's uniform start, which the blocks' weights have. */
struct initializer vit_initializer(int64_t in, int64_t out);

/* Block i is named <scope>.<i>. vit must not move. */
void vit_declare(struct vit *vit, struct scope scope, const struct vit_shape *shape);

/* x is [tokens, width], and its packing says which tokens see each other. */
struct tensor *vit_apply(struct graph *graph, const struct vit *vit, struct tensor *x);
