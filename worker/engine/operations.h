/* worker/engine/operations.h - what a model is written in.
 *
 * Each operation is a forward pass with its backward pass beside it, in operations/. A tensor that
 * is part of a layer is a parameter: it has a gradient, which the backward pass adds to. */
#pragma once

#include "base/number.h"
#include "worker/engine/graph.h"
#include "worker/engine/image_operations.h"

struct linear_layer {
    struct tensor *weight;  /* [out, in], or [in, out] if is_transposed */
    struct tensor *bias;    /* [1, out] or NULL */
    struct span fixed_bias; /* elements of the bias whose gradient is taken as 0 */
    bool is_transposed;
};

struct norm_layer {
    struct tensor *gain; /* [1, width] */
    struct tensor *bias; /* [1, width] or NULL */
    double epsilon;
    bool is_rms; /* RMSNorm: x / max(sqrt(mean(x^2)), epsilon), so epsilon is a floor */
};

/* An activation that wants no gradient, copied from the host's [rows, columns] into the graph's
 * format. packing may be NULL. */
struct tensor *constant(struct graph *graph, const struct packing *packing, const float *values,
                        int64_t rows, int64_t columns);

/* x weight^T + bias. Only a weight that is trained needs x in the backward pass, so a model that
 * has done with x saves memory in frozen layers by calling graph_use_up next. */
struct tensor *linear(struct graph *graph, struct tensor *x, const struct linear_layer *layer);

/* second(first(x)). In fp32 the two are multiplied into one layer first, which is less work once x
 * has more rows than columns. Both have a bias, none of it fixed, and neither is transposed. */
struct tensor *linear_pair(struct graph *graph, struct tensor *x, const struct linear_layer *first,
                           const struct linear_layer *second);

/* down(activation(up(x))). x may be used up next, as with linear. */
struct tensor *feed_forward(struct graph *graph, struct tensor *x, const struct linear_layer *up,
                            enum activation activation, const struct linear_layer *down);

/* down(u v sigmoid(v)), where u and v are the first and second half of up(x). Only those two wait
 * for the backward pass. x may be used up next, as with linear. */
struct tensor *swiglu_feed_forward(struct graph *graph, struct tensor *x,
                                   const struct linear_layer *up, const struct linear_layer *down);

/* An activation by itself. Between two linear layers, feed_forward is faster. */
struct tensor *activate(struct graph *graph, struct tensor *x, enum activation activation);

struct tensor *layer_norm(struct graph *graph, struct tensor *x, const struct norm_layer *layer);

/* layer_norm(residual + dropout(x)); residual may be NULL. x is used up: no later operation may
 * read it. So if it has just been made, as by a linear layer, its memory is given back at once. */
struct tensor *residual_norm(struct graph *graph, struct tensor *residual, struct tensor *x,
                             double dropout_rate, const struct norm_layer *layer);

/* residual + x, with the residual's packing. x is used up, as in residual_norm. */
struct tensor *add(struct graph *graph, struct tensor *residual, struct tensor *x);

/* residual + scales * x (LayerScale). scales is a parameter with an element for each column, or
 * NULL for a plain add. x is used up. */
struct tensor *add_scaled(struct graph *graph, struct tensor *residual, struct tensor *x,
                          struct tensor *scales);

/* Some columns of a packed activation, which is cut into parts of heads * head_size. */
struct attention_input {
    struct tensor *tensor;
    int64_t part;
};

/* Any of the three may be different parts of one tensor. All have the same number of sequences, and
 * keys and values the same lengths. Under a causal mask a sequence's queries stand for the last of
 * its keys, as in decoding with a cache, and so may not outnumber them. */
struct attention_inputs {
    struct attention_input queries;
    struct attention_input keys;
    struct attention_input values;
    int64_t heads;
    int64_t head_size;
    struct attention_mask mask;
    double dropout_rate;
    /* Where these are some of a layer's heads, they draw the dropout that they would in the whole.
     * Both are 0 otherwise. */
    int64_t first_head;
    int64_t all_heads;
};

/* Each sequence of queries attends to its sequence of keys, or gets 0 if that is empty. The result
 * is [queries' rows, heads * head_size], with their packing. */
struct tensor *attend(struct graph *graph, const struct attention_inputs *inputs);

/* attend, with each sequence on itself. qkv is [rows, 3 width]: queries, keys, then values. */
struct tensor *attention(struct graph *graph, struct tensor *qkv, int64_t heads,
                         struct attention_mask mask, double dropout_rate);

/* Makes attention's scores cos(q, k) exp(min(log_scales[head], ln 100)), as in Swin V2. log_scales
 * is a parameter of `heads` elements. qkv is used up, as x is in residual_norm. */
struct tensor *cosine_queries_and_keys(struct graph *graph, struct tensor *qkv, int64_t heads,
                                       struct tensor *log_scales);

/* The rows of all three are the cells of some grids, row by row and one grid after another. */
struct deformable_inputs {
    struct tensor *values;  /* [cells, heads, head_size] */
    struct tensor *offsets; /* [cells, heads, points, 2]: x, then y */
    struct tensor *logits;  /* [cells, heads, points] */
    struct sampling_grid grid;
};

/* Deformable attention (arXiv:2010.04159) on one level. For each cell and head, it samples the
 * head's values bilinearly at the points, and sums them by the softmax of the logits. Beyond the
 * grid's edge the values are 0. The result has the values' sizes and the offsets' packing. */
struct tensor *attend_deformably(struct graph *graph, const struct deformable_inputs *inputs);

/* x is used up, as in residual_norm. */
struct tensor *dropout(struct graph *graph, struct tensor *x, double rate);

/* table[ids], for packed rows. ids is on the host, within the table, and outlives the pass. */
struct tensor *embed(struct graph *graph, const struct packing *packing, struct tensor *table,
                     const int32_t *ids);

/* x + table[ids]. NULL ids stand for row 0 throughout. x is used up, as in residual_norm. */
struct tensor *add_embedding(struct graph *graph, struct tensor *x, struct tensor *table,
                             const int32_t *ids);

/* All of a parameter as an activation, with no packing: learned queries, a class token. */
struct tensor *whole_table(struct graph *graph, struct tensor *table);

/* `rows` rows, of which row i is x's row ids[i]; a row may be taken often. An id of -1 stands for
 * the one row of the parameter `filler`, or for zeros if that is NULL. ids is on the host, and is
 * copied. packing is the result's, and may be NULL. The backward pass does not read x, so a model
 * that has done with it may call graph_use_up next. */
struct tensor *take_rows(struct graph *graph, struct tensor *x, const struct packing *packing,
                         int64_t rows, const int32_t *ids, struct tensor *filler);

/* top's rows, and then bottom's. packing is the result's, and may be NULL. Either may be used up
 * next, as with take_rows. */
struct tensor *join_rows(struct graph *graph, struct tensor *top, struct tensor *bottom,
                         const struct packing *packing);

/* Each row of left, continued by that of right, with left's packing. Either may be used up next. */
struct tensor *join_columns(struct graph *graph, struct tensor *left, struct tensor *right);

/* The same elements in the same order, in other rows. packing is the result's, and may be NULL. */
struct tensor *reshape(struct graph *graph, struct tensor *x, const struct packing *packing,
                       int64_t rows, int64_t columns);

/* x^T, with no packing. It is meant for small matrices, such as a batch's similarities. */
struct tensor *transpose(struct graph *graph, struct tensor *x);

/* One row for each sequence: the mean of its rows. */
struct tensor *mean_pool(struct graph *graph, struct tensor *x);

/* One row for each sequence: each column's maximum, whose gradient goes to the first row that has
 * it. x may be used up next, as with take_rows. */
struct tensor *max_pool(struct graph *graph, struct tensor *x);

/* A learned temperature. While it is outside its bounds, the nearer one stands for it, and it gets
 * no gradient. */
struct temperature {
    struct tensor *logarithm; /* a parameter of one element */
    double least;
    double most;
};

/* x / max(|x|, 1e-12), row by row, and divided by the temperature unless that is NULL. So the
 * dot_products of rows with one and rows without are a contrastive loss's logits. x is used up, as
 * in residual_norm. */
struct tensor *unit_rows(struct graph *graph, struct tensor *x,
                         const struct temperature *temperature);

/* x y^T, of two activations, with x's packing. It is in fp32 whatever their format, and is for
 * pooling, take_rows, transpose and cross_entropy. */
struct tensor *dot_products(struct graph *graph, struct tensor *x, struct tensor *y);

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

/* ---- Losses from a number for each row ----
 *
 * Those numbers are [rows, 1] with the input's packing, and in fp32 whatever its format. They are
 * for take_rows, reshape, join_rows, join_columns, and the functions here. */

/* The length of each row of x - y, or of x if y is NULL. Where it is 0, so is the gradient. */
struct tensor *row_distances(struct graph *graph, struct tensor *x, struct tensor *y,
                             enum distance_metric metric);

struct verdicts {
    struct tensor *losses;
    struct tensor *merits; /* a constant, for a figure; it lasts for the pass */
};

/* Boxes are [rows, 4]: the centre's x and y, width and height. targets is on the host, and is
 * copied. A loss is the mean absolute error of the four, plus 1 - GIoU. A merit is the IoU. */
struct verdicts judge_boxes(struct graph *graph, struct tensor *boxes, const float *targets);

/* Each row of scores is a positive's, and then its negatives'. With e = exp(scale scores), a loss
 * is R3M's -ln(1e-8 + e[0] / (1e-8 + sum(e))), so a scale of -1 suits distances. A merit is 1 if
 * the positive is strictly ahead of the first `rivals` negatives, and otherwise 0. */
struct verdicts judge_contrasts(struct graph *graph, struct tensor *scores, double scale,
                                int64_t rivals);

/* It stands for factor times the sum of the values. */
struct loss_term {
    struct tensor *values; /* in fp32, of any sizes: another loss, or a number for each row */
    double factor;
    double weight; /* in the total; with 0 the term is only a figure, and need not be finite */
    float *figure; /* a float on the device that the term is added to, unweighted; or NULL */
};

/* A loss, 1 x 1: the weighted sum of the terms, which are copied. A figure is an effect, as in
 * squared_error. */
struct tensor *total_loss(struct graph *graph, const struct loss_term *terms, size_t count);

/* ---- Softmax cross-entropy ---- */

/* What each row should predict. The arrays are on the host, and are copied. */
struct targets {
    const int32_t *classes; /* [rows]; -1 for a row that has no loss */
    const float *weights;   /* [rows], or NULL for ones */
    double factor;          /* on the sum over the rows */
    double smoothing;       /* this much of each target is spread over all classes alike */
    float *figure;          /* a float on the device that the loss is added to, or NULL */
};

/* A loss, 1 x 1. logits is [rows, classes]. A figure is an effect, as in squared_error. */
struct tensor *cross_entropy(struct graph *graph, struct tensor *logits,
                             const struct targets *targets);

/* How the holders of a vocabulary's ranges tell each other what they found. */
struct vocabulary_exchange {
    int64_t parts; /* in the order of their ranges */
    int64_t part;
    /* An all-gather in place, on the device: `all` has `bytes` for each part, of which this part's
     * are filled in. It is called in the forward pass alone, once, unless there are no rows. */
    int (*gather)(void *context, void *all, size_t bytes, struct pt_error *err);
    void *context;
};

/* All of a vocabulary, or a range of it. Its logits are x table^T, and are made a few thousand
 * tokens at a time. At most 128 MiB of them wait for the backward pass, which makes the rest again.
 */
struct vocabulary {
    struct tensor *table; /* [tokens in the range, width]; rows past `size` are padding */
    int64_t first_token;
    int64_t size;                               /* of the whole */
    const struct vocabulary_exchange *exchange; /* NULL if the range is the whole */
};

/* cross_entropy of the logits. All parts give the same x and targets, and each gets 1 / parts of
 * the loss. Seeding that on every part gives each table the gradient of the whole loss, and each x
 * its range's term of that gradient. */
struct tensor *vocabulary_cross_entropy(struct graph *graph, struct tensor *x,
                                        const struct vocabulary *vocabulary,
                                        const struct targets *targets);

/* Each row's token with the highest logit in the whole vocabulary; the lowest, in a tie. It means
 * nothing unless the row's log-sum-exp is finite. `tokens` and `log_sums` are [rows] on the host,
 * and may be read once the device has finished. */
void vocabulary_best(struct graph *graph, struct tensor *x, const struct vocabulary *vocabulary,
                     int32_t *tokens, float *log_sums);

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
