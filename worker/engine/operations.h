/* worker/engine/operations.h - what a model is written in.
 *
 * Each operation is a forward pass with its backward pass beside it, in operations/. A tensor that
 * is part of a layer is a parameter: it has a gradient, which the backward pass adds to. */
#pragma once

#include "base/number.h"
#include "worker/engine/graph.h"

struct linear_layer {
    struct tensor *weight;  /* [out, in] */
    struct tensor *bias;    /* [1, out] or NULL */
    struct span fixed_bias; /* elements of the bias whose gradient is taken as 0 */
};

struct norm_layer {
    struct tensor *gain; /* [1, width] */
    struct tensor *bias; /* [1, width] */
    double epsilon;
};

/* An activation that wants no gradient, copied from the host's [rows, columns] into the graph's
 * format. packing may be NULL. */
struct tensor *constant(struct graph *graph, const struct packing *packing, const float *values,
                        int64_t rows, int64_t columns);

/* x weight^T + bias */
struct tensor *linear(struct graph *graph, struct tensor *x, const struct linear_layer *layer);

/* down(activation(up(x))) */
struct tensor *feed_forward(struct graph *graph, struct tensor *x, const struct linear_layer *up,
                            enum activation activation, const struct linear_layer *down);

struct tensor *layer_norm(struct graph *graph, struct tensor *x, const struct norm_layer *layer);

/* layer_norm(residual + dropout(x)); residual may be NULL. x is used up: no later operation may
 * read it. So if it has just been made, as by a linear layer, its memory is given back at once. */
struct tensor *residual_norm(struct graph *graph, struct tensor *residual, struct tensor *x,
                             double dropout_rate, const struct norm_layer *layer);

/* residual + x, with the residual's packing. x is used up, as in residual_norm. */
struct tensor *add(struct graph *graph, struct tensor *residual, struct tensor *x);

/* Each sequence attends to itself. qkv is [rows, 3 width]: queries, then keys, then values. */
struct tensor *attention(struct graph *graph, struct tensor *qkv, int64_t heads,
                         struct attention_mask mask, double dropout_rate);

/* Makes attention's scores cos(q, k) exp(min(log_scales[head], ln 100)), as in Swin V2. log_scales
 * is a parameter of `heads` elements. qkv is used up, as x is in residual_norm. */
struct tensor *cosine_queries_and_keys(struct graph *graph, struct tensor *qkv, int64_t heads,
                                       struct tensor *log_scales);

struct tensor *dropout(struct graph *graph, struct tensor *x, double rate);

/* table[ids], for packed rows. ids is on the host, within the table, and outlives the pass. */
struct tensor *embed(struct graph *graph, const struct packing *packing, struct tensor *table,
                     const int32_t *ids);

/* x + table[ids]. NULL ids stand for row 0 throughout. x is used up, as in residual_norm. */
struct tensor *add_embedding(struct graph *graph, struct tensor *x, struct tensor *table,
                             const int32_t *ids);

/* `rows` rows, of which row i is x's row ids[i]; no row may be taken twice. An id of -1 stands for
 * the one row of the parameter `filler`, or for zeros if that is NULL. ids is on the host, and is
 * copied. packing is the result's, and may be NULL. The backward pass does not read x, so a model
 * that has done with it may call graph_use_up next. */
struct tensor *take_rows(struct graph *graph, struct tensor *x, const struct packing *packing,
                         int64_t rows, const int32_t *ids, struct tensor *filler);

/* One row for each sequence: the mean of its rows. */
struct tensor *mean_pool(struct graph *graph, struct tensor *x);

/* A loss, 1 x 1: factor times the sum of (x - targets)^2. targets is on the host, has x's sizes,
 * and is copied. Unless figure is NULL, factor times the sum of |x - targets| is added to that
 * float on the device; this is an effect, which a recomputable block may not have. */
struct tensor *squared_error(struct graph *graph, struct tensor *x, const float *targets,
                             double factor, float *figure);

/* A stretch of a model, such as a layer. It reads no activation but x, and has no effect but its
 * result. */
typedef struct tensor *block_function(struct graph *graph, const void *block, struct tensor *x);

/* function(graph, block, x). A graph that recomputes keeps only x and the result, and calls the
 * function again in the backward pass, for the same bits. A pass that does not train keeps no more
 * either. block outlives the pass. */
struct tensor *recomputable(struct graph *graph, block_function *function, const void *block,
                            struct tensor *x);

/* ---- The extreme classifier ----
 *
 * Its weight gradient would be as large as the weights, and is never stored: the pass that finds
 * the loss also takes the SGD step. So it runs once in a step, on the whole batch. */

/* What a tensor that updates itself needs from its optimizer, in place of a gradient. */
struct fused_sgd {
    struct sgd_rule rule;
    float *velocities;     /* NULL with no momentum */
    uint64_t rounding_key; /* the step's, for a tensor that is kept in bf16 */
};

/* One rank's range of the labels. */
struct classifier_layer {
    struct tensor *weight; /* [labels in the range, width], in fp32 or bf16 */
    int64_t first_label;
    const struct fused_sgd *sgd;
};

/* Returns loss_factor times the summed binary cross-entropy, 1 x 1, and updates the weights. x gets
 * the gradient of the plain sum at once, so the loss needs no seeding. positives is on the
 * device. */
struct tensor *classifier_train(struct graph *graph, struct tensor *x,
                                const struct classifier_layer *layer, struct label_lists positives,
                                double loss_factor);

/* Returns the same loss, changes nothing, and fills the ranking's scores and labels. */
struct tensor *classifier_rank(struct graph *graph, const struct tensor *x,
                               const struct classifier_layer *layer, struct label_lists positives,
                               double loss_factor, const struct classifier_ranking *ranking);
