/* worker/models/vit.h - a stack of pre-norm transformer blocks, as in the Vision Transformer
 * (Dosovitskiy et al., arXiv:2010.11929).
 *
 * What makes the tokens, and the norm after the last block, are the model's own. Parameters have
 * the names that Hugging Face's ViT has in its files. */
#pragma once

#include "base/options.h"
#include "worker/models/arrangement.h"
#include "worker/models/layers.h"

#define VIT_MOST_LAYERS 96

struct vit_shape {
    int64_t layers;
    int64_t width;
    int64_t heads;
    int64_t inner_width;
    double norm_epsilon;
    enum activation activation;
    double dropout; /* on each sublayer's output */
    double attention_dropout;
};

/* For an object over a struct vit_shape. A size that is not given stays 0. */
extern const struct option vit_stack_options[];

/* A preset's. */
struct vit_sizes {
    int64_t layers;
    int64_t width;
    int64_t heads;
};

/* What those options have given, and else the usual sizes; with GELU, and no dropout. */
struct vit_shape vit_shape_of(const struct vit_shape *given, struct vit_sizes usual,
                              double norm_epsilon);
/* name is that of the model's option. */
int vit_shape_check(const struct vit_shape *shape, const char *name, struct pt_error *err);

/* The two sublayers of a block, for models that put them together in other ways too. */
struct vit_attention {
    struct norm_layer norm;
    struct linear_layer qkv;
    struct linear_layer projection;
};

struct vit_feed_forward {
    struct norm_layer norm;
    struct linear_layer up;
    struct linear_layer down;
};

struct vit_block {
    const struct vit_shape *shape;
    struct vit_attention attention;
    struct vit_feed_forward feed_forward;
};

struct vit {
    struct vit_shape shape;
    struct vit_block blocks[VIT_MOST_LAYERS];
};

/* Xavier's uniform start, which the blocks' weights have. */
struct initializer vit_initializer(int64_t in, int64_t out);

/* declare_linear, with that start. */
struct linear_layer vit_declare_linear(struct scope scope, const char *name, int64_t in,
                                       int64_t out);

/* <name>, [1, 1, width]: one learned row with decay, such as a class token or a mask token. */
struct tensor *vit_declare_token(struct scope scope, const char *name, int64_t width);

/* in is for a sublayer's first matrix, and out for its second. */
struct vit_attention vit_declare_attention(struct scope scope, const struct vit_shape *shape,
                                           struct initializer in, struct initializer out);
struct vit_feed_forward vit_declare_feed_forward(struct scope scope, const struct vit_shape *shape,
                                                 struct initializer in, struct initializer out);

/* <scope>.weight, which files hold as a convolution, and optionally <scope>.bias from zero. */
struct linear_layer vit_declare_patch_embedding(struct scope scope, int64_t channels, int64_t patch,
                                                int64_t width, bool has_bias,
                                                struct initializer initializer);
/* Copies a patch from the order of image/patches.h into that layer's, which is by channel. */
void vit_order_patch(const float *patch, int64_t values, int64_t channels, float *out);
/* So many whole patches in that order, as a constant. packing may be NULL. */
struct tensor *vit_patch_rows(struct graph *graph, const struct packing *packing,
                              const float *patches, int64_t count, int64_t values,
                              int64_t channels);

/* What the heads find, before their projection. */
struct tensor *vit_mix(struct graph *graph, const struct vit_shape *shape,
                       const struct vit_attention *layer, struct tensor *x);

/* Each returns what the sublayer adds to x, before any dropout. */
struct tensor *vit_attend(struct graph *graph, const struct vit_shape *shape,
                          const struct vit_attention *layer, struct tensor *x);
struct tensor *vit_feed_forward(struct graph *graph, const struct vit_shape *shape,
                                const struct vit_feed_forward *layer, struct tensor *x);

/* Block i is named <scope>.<i>. vit must not move. */
void vit_declare(struct vit *vit, struct scope scope, const struct vit_shape *shape);

/* x is [tokens, width], and its packing says which tokens see each other. The result has only the
 * wanted rows, or all if that is NULL. The others' work ends with the last attention. */
struct tensor *vit_apply(struct graph *graph, const struct vit *vit, struct tensor *x,
                         const struct arrangement *wanted);
