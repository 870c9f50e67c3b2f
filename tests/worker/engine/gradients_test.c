/* Every operation's backward pass, against central differences of its own forward pass. */
#include <stdlib.h>

#include "base/memory.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "worker/engine/cpu/cpu.h"
#include "worker/engine/operations.h"

#define MOST_INPUTS 5
#define STEP 0.01F

/* What rounding in fp32 and the step's curvature leave, as a share of the largest gradient. */
#define TOLERANCE 2e-3

/* Four sequences: one of a single row, one empty, and one longer than a block of queries. */
#define SEQUENCES 4
#define ROWS 73
static const int32_t offsets[SEQUENCES + 1] = {0, 5, 6, 6, ROWS};
static const uint64_t sample_keys[SEQUENCES] = {11, 12, 13, 14};

#define TABLE_ROWS 259
#define LABELS 101

struct operation_case {
    const char *name;
    struct tensor *(*run)(struct graph *graph, struct tensor *in);
    int64_t shapes[MOST_INPUTS][2];
};

static struct tensor *run_linear(struct graph *graph, struct tensor *in)
{
    return linear(graph, &in[0], &(struct linear_layer){.weight = &in[1], .bias = &in[2]});
}

static struct tensor *run_linear_without_bias(struct graph *graph, struct tensor *in)
{
    return linear(graph, &in[0], &(struct linear_layer){.weight = &in[1]});
}

static struct tensor *run_feed_forward(struct graph *graph, struct tensor *in)
{
    return feed_forward(graph, &in[0], &(struct linear_layer){.weight = &in[1], .bias = &in[2]},
                        ACTIVATION_GELU, &(struct linear_layer){.weight = &in[3], .bias = &in[4]});
}

static struct tensor *run_layer_norm(struct graph *graph, struct tensor *in)
{
    return layer_norm(graph, &in[0], &(struct norm_layer){&in[1], &in[2], .epsilon = 1e-5});
}

static struct tensor *run_residual_norm(struct graph *graph, struct tensor *in)
{
    return residual_norm(graph, &in[3], &in[0], 0.3,
                         &(struct norm_layer){&in[1], &in[2], .epsilon = 1e-5});
}

static struct tensor *run_convolution(struct graph *graph, struct tensor *in)
{
    return convolve(graph, &in[0], &(struct convolution_layer){&in[1], {3, 4, 3, 1, 1}});
}

static struct tensor *run_strided_convolutions(struct graph *graph, struct tensor *in)
{
    struct tensor *x =
        convolve(graph, &in[0], &(struct convolution_layer){&in[1], {5, 6, 7, 2, 3}});

    x = convolve(graph, x, &(struct convolution_layer){&in[2], {3, 3, 1, 1, 0}});
    return convolve(graph, x, &(struct convolution_layer){&in[3], {3, 3, 1, 2, 0}});
}

static struct tensor *run_window_pool(struct graph *graph, struct tensor *in)
{
    return max_pool_windows(graph, &in[0], (struct stencil){3, 4, 3, 2, 1});
}

static struct batch_norm_layer batch_norm_of(struct tensor *in)
{
    static float moments[] = {0.5F, 2, 1};
    static struct tensor running = {1, 3, .values = moments, .is_constant = true};

    return (struct batch_norm_layer){&in[1], &in[2], &running, &running, 1e-5};
}

static struct tensor *run_batch_norm(struct graph *graph, struct tensor *in)
{
    struct batch_norm_layer layer = batch_norm_of(in);

    return batch_norm(graph, &in[0], &layer);
}

static struct tensor *run_batch_norm_in_evaluation(struct graph *graph, struct tensor *in)
{
    graph->training = false;
    return run_batch_norm(graph, in);
}

static struct tensor *run_rectified_batch_norm(struct graph *graph, struct tensor *in)
{
    struct batch_norm_layer layer = batch_norm_of(in);

    return rectified_batch_norm(graph, &in[3], &in[0], &layer);
}

static struct tensor *run_attention(struct graph *graph, struct tensor *in)
{
    return attention(graph, &in[0], 2, (struct attention_mask){0}, 0);
}

static struct tensor *run_attention_with_dropout(struct graph *graph, struct tensor *in)
{
    return attention(graph, &in[0], 3, (struct attention_mask){0}, 0.3);
}

static struct tensor *run_causal_attention(struct graph *graph, struct tensor *in)
{
    return attention(graph, &in[0], 1, (struct attention_mask){.causal = true}, 0);
}

static struct tensor *run_prefix_attention(struct graph *graph, struct tensor *in)
{
    return attention(graph, &in[0], 2, (struct attention_mask){.causal = true, .prefix = 7}, 0.3);
}

static struct tensor *run_dropout(struct graph *graph, struct tensor *in)
{
    return dropout(graph, &in[0], 0.4);
}

/* With repeats, and with ids on both sides of 256, where the sort takes a second pass. */
static const int32_t *repeating_ids(void)
{
    static int32_t ids[ROWS];

    for (int row = 0; row < ROWS; row++)
        ids[row] = row % 2 == 0 ? 2 : (row % 7) * (TABLE_ROWS - 1) / 6;
    return ids;
}

static struct tensor *run_embed(struct graph *graph, struct tensor *in)
{
    return embed(graph, graph_pack(graph, offsets, sample_keys, SEQUENCES), &in[0],
                 repeating_ids());
}

static struct tensor *run_add_embedding(struct graph *graph, struct tensor *in)
{
    return add_embedding(graph, &in[0], &in[1], repeating_ids());
}

static struct tensor *run_add_first_row(struct graph *graph, struct tensor *in)
{
    return add_embedding(graph, &in[0], &in[1], NULL);
}

static struct tensor *run_mean_pool(struct graph *graph, struct tensor *in)
{
    return mean_pool(graph, &in[0]);
}

static struct tensor *run_add(struct graph *graph, struct tensor *in)
{
    return add(graph, &in[0], &in[1]);
}

/* The branch is used up, and the residual gets a gradient both ways. */
static struct tensor *run_pre_norm_block(struct graph *graph, struct tensor *in)
{
    struct tensor *x = dropout(graph, &in[0], 0.1);
    struct tensor *change =
        layer_norm(graph, x, &(struct norm_layer){&in[1], &in[2], .epsilon = 1e-5});

    return add(graph, x, linear(graph, change, &(struct linear_layer){.weight = &in[3]}));
}

static struct tensor *data(struct graph *graph, int64_t columns)
{
    float *values = test_random_floats(7, ROWS * columns, 1);
    struct tensor *x = constant(graph, NULL, values, ROWS, columns);

    free(values);
    return x;
}

static struct tensor *run_constants(struct graph *graph, struct tensor *in)
{
    struct tensor *x = linear(graph, data(graph, 5), &(struct linear_layer){.weight = &in[0]});

    x = add(graph, data(graph, 3), x);
    return add(graph, x, data(graph, 3));
}

/* It leaves some rows out, and fills some in. */
static struct tensor *take_some_rows(struct graph *graph, struct tensor *x, struct tensor *filler)
{
    int32_t ids[50];

    for (int row = 0; row < 50; row++)
        ids[row] = row % 4 == 0 ? -1 : row * 10 % ROWS;
    return take_rows(graph, x, NULL, 50, ids, filler);
}

static struct tensor *run_take_rows(struct graph *graph, struct tensor *in)
{
    return take_some_rows(graph, &in[0], &in[1]);
}

static struct tensor *run_take_rows_without_filler(struct graph *graph, struct tensor *in)
{
    return take_some_rows(graph, &in[0], NULL);
}

static struct tensor *run_take_constant_rows(struct graph *graph, struct tensor *in)
{
    return take_some_rows(graph, data(graph, 5), &in[0]);
}

static struct tensor *run_cosine(struct graph *graph, struct tensor *in)
{
    return cosine_queries_and_keys(graph, &in[0], 2, &in[1]);
}

/* The product's values are used up. */
static struct tensor *run_cosine_attention(struct graph *graph, struct tensor *in)
{
    struct tensor *qkv = linear(graph, &in[0], &(struct linear_layer){.weight = &in[1]});

    qkv = cosine_queries_and_keys(graph, qkv, 2, &in[2]);
    return attention(graph, qkv, 2, (struct attention_mask){0}, 0);
}

static struct tensor *run_squared_error(struct graph *graph, struct tensor *in)
{
    float *targets = test_random_floats(7, tensor_elements(&in[0]), 1);
    struct tensor *loss = squared_error(graph, &in[0], targets, 0.3, NULL);

    free(targets);
    return loss;
}

static struct tensor *run_transposed_linear(struct graph *graph, struct tensor *in)
{
    struct linear_layer layer = {.weight = &in[1], .bias = &in[2], .is_transposed = true};

    return linear(graph, &in[0], &layer);
}

/* What the layer before made is used up, which frees it only if up's weight is frozen. */
static struct tensor *run_gated(struct graph *graph, struct tensor *in, enum activation activation)
{
    struct linear_layer up = {.weight = &in[1], .bias = &in[2]};
    struct linear_layer down = {.weight = &in[3], .is_transposed = true};
    struct tensor *x = dropout(graph, &in[0], 0.1);
    struct tensor *out = feed_forward(graph, x, &up, activation, &down);

    graph_use_up(graph, x);
    return out;
}

static struct tensor *run_tanh_gelu(struct graph *graph, struct tensor *in)
{
    return run_gated(graph, in, ACTIVATION_TANH_GELU);
}

static struct tensor *run_quick_gelu(struct graph *graph, struct tensor *in)
{
    return run_gated(graph, in, ACTIVATION_QUICK_GELU);
}

/* Fewer queries than keys: one, none of one key, none of none, and six. */
#define QUERIES 7

static struct tensor *pack_queries(struct graph *graph, struct tensor *queries)
{
    static const int32_t query_offsets[SEQUENCES + 1] = {0, 1, 1, 1, QUERIES};

    queries->packing = graph_pack(graph, query_offsets, sample_keys, SEQUENCES);
    return queries;
}

static struct tensor *run_cross_attention(struct graph *graph, struct tensor *in)
{
    struct attention_inputs inputs = {
        {pack_queries(graph, &in[0]), 0}, {&in[1], 0}, {&in[2], 0}, 2, 2, .dropout_rate = 0.3};

    return attend(graph, &inputs);
}

/* Both tensors have columns that are not read. */
static struct tensor *run_cached_attention(struct graph *graph, struct tensor *in)
{
    struct attention_inputs inputs = {
        {pack_queries(graph, &in[0]), 0}, {&in[1], 1}, {&in[1], 2}, 1, 2, .mask.causal = true};

    return attend(graph, &inputs);
}

static struct tensor *run_repeated_rows(struct graph *graph, struct tensor *in)
{
    static const int32_t ids[] = {4, 0, -1, 4, 2, 4, -1, 0};

    return take_rows(graph, whole_table(graph, &in[0]), NULL, COUNT_OF(ids), ids, &in[1]);
}

static struct tensor *run_join_rows(struct graph *graph, struct tensor *in)
{
    return join_rows(graph, join_rows(graph, &in[0], &in[1], NULL), &in[0], NULL);
}

static struct tensor *run_transpose(struct graph *graph, struct tensor *in)
{
    return transpose(graph, reshape(graph, &in[0], NULL, 3, 4));
}

/* Few rows, so that no step changes a winner. */
static struct tensor *run_max_pool(struct graph *graph, struct tensor *in)
{
    return max_pool(graph, pack_queries(graph, &in[0]));
}

static struct tensor *run_unit_rows(struct graph *graph, struct tensor *in)
{
    return unit_rows(graph, &in[0], NULL);
}

static struct tensor *run_temperature(struct graph *graph, struct tensor *in)
{
    return unit_rows(graph, &in[0], &(struct temperature){&in[1], 0.01, 100});
}

static struct tensor *run_dot_products(struct graph *graph, struct tensor *in)
{
    return dot_products(graph, &in[0], &in[1]);
}

static const struct targets five_targets = {
    .classes = (const int32_t[]){3, -1, 0, 6, 3},
    .weights = (const float[]){1, 1, 2, 0.5F, 0},
    .factor = 0.7,
    .smoothing = 0.1,
};

static struct tensor *run_cross_entropy(struct graph *graph, struct tensor *in)
{
    return cross_entropy(graph, &in[0], &five_targets);
}

/* The table's last row is padding. */
static struct tensor *run_vocabulary(struct graph *graph, struct tensor *in)
{
    struct vocabulary vocabulary = {.table = &in[1], .size = 7};

    return vocabulary_cross_entropy(graph, &in[0], &vocabulary, &five_targets);
}

static struct tensor *run_rms_norm(struct graph *graph, struct tensor *in)
{
    struct norm_layer layer = {&in[1], .epsilon = 1e-8, .is_rms = true};

    return residual_norm(graph, &in[2], &in[0], 0, &layer);
}

static struct tensor *run_floored_rms_norm(struct graph *graph, struct tensor *in)
{
    return layer_norm(graph, &in[0], &(struct norm_layer){&in[1], .epsilon = 3, .is_rms = true});
}

/* x is freed only if both weights are frozen. */
static struct tensor *run_linear_pair(struct graph *graph, struct tensor *in)
{
    struct linear_layer first = {.weight = &in[1], .bias = &in[2]};
    struct linear_layer second = {.weight = &in[3], .bias = &in[4]};
    struct tensor *x = dropout(graph, &in[0], 0.1);
    struct tensor *out = linear_pair(graph, x, &first, &second);

    graph_use_up(graph, x);
    return out;
}

/* As in run_gated, x is freed only if up's weight is frozen. */
static struct tensor *run_swiglu(struct graph *graph, struct tensor *in)
{
    struct linear_layer up = {.weight = &in[1], .bias = &in[2]};
    struct linear_layer down = {.weight = &in[3], .bias = &in[4]};
    struct tensor *x = dropout(graph, &in[0], 0.1);
    struct tensor *out = swiglu_feed_forward(graph, x, &up, &down);

    graph_use_up(graph, x);
    return out;
}

/* The branch is freed only if the scales are frozen. */
static struct tensor *run_add_scaled(struct graph *graph, struct tensor *in)
{
    return add_scaled(graph, &in[0], dropout(graph, &in[1], 0.1), &in[2]);
}

static struct tensor *run_relu(struct graph *graph, struct tensor *in)
{
    return activate(graph, &in[0], ACTIVATION_RELU);
}

static struct tensor *run_join_columns(struct graph *graph, struct tensor *in)
{
    return join_columns(graph, join_columns(graph, &in[0], &in[1]), &in[0]);
}

/* The points stay midway between cells, where no step takes them over a crease. */
static struct tensor *run_deformable_attention(struct graph *graph, struct tensor *in)
{
    struct deformable_inputs inputs = {&in[0], &in[1], &in[2], {2, 3, 2, 3, -0.5F, 0.125F}};

    return attend_deformably(graph, &inputs);
}

static struct tensor *run_distances(struct graph *graph, struct tensor *in)
{
    return row_distances(graph, &in[0], &in[1], METRIC_L2);
}

static struct tensor *run_lengths(struct graph *graph, struct tensor *in)
{
    return row_distances(graph, &in[0], NULL, METRIC_L1);
}

/* A target that overlaps its box, one apart from it, one within it, and one around it. */
static struct tensor *run_boxes(struct graph *graph, struct tensor *in)
{
    static const float targets[][BOX_COLUMNS] = {{0.4F, 0.6F, 0.5F, 0.45F},
                                                 {2, 0.5F, 0.3F, 0.2F},
                                                 {0.5F, 0.45F, 0.02F, 0.03F},
                                                 {0, 1, 3, 3}};

    return judge_boxes(graph, activate(graph, &in[0], ACTIVATION_SIGMOID), targets[0]).losses;
}

static struct tensor *run_contrasts(struct graph *graph, struct tensor *in)
{
    return judge_contrasts(graph, &in[0], -1.5, 1).losses;
}

static struct tensor *run_total_loss(struct graph *graph, struct tensor *in)
{
    struct loss_term terms[] = {
        {&in[0], 0.5, .weight = 3}, {&in[1], 2, .weight = -1}, {&in[0], 7, .weight = 0}};

    return total_loss(graph, terms, COUNT_OF(terms));
}

/* One tensor read three times, and an operation whose result is never used. */
static struct tensor *run_branches(struct graph *graph, struct tensor *in)
{
    struct linear_layer layer = {.weight = &in[1], .bias = &in[2]};
    struct tensor *x = linear(graph, &in[0], &layer);

    mean_pool(graph, x);

    struct tensor *change = linear(graph, x, &layer);

    return residual_norm(graph, dropout(graph, x, 0.2), change, 0,
                         &(struct norm_layer){&in[3], &in[4], .epsilon = 1e-5});
}

/* A linear layer has read x in between, so its values cannot be given back. */
static struct tensor *run_used_up_input(struct graph *graph, struct tensor *in)
{
    struct linear_layer layer = {.weight = &in[1], .bias = &in[2]};
    struct tensor *x = linear(graph, &in[0], &layer);

    return residual_norm(graph, linear(graph, x, &layer), x, 0.2,
                         &(struct norm_layer){&in[3], &in[4], .epsilon = 1e-5});
}

/* It would use its x up, if that were not needed to run it again. */
static struct tensor *inner_block(struct graph *graph, const void *block, struct tensor *x)
{
    struct tensor *in = (struct tensor *)block;

    x = residual_norm(graph, NULL, x, 0.2, &(struct norm_layer){&in[3], &in[4], .epsilon = 1e-5});
    return linear(graph, x, &(struct linear_layer){.weight = &in[1], .bias = &in[2]});
}

static struct tensor *outer_block(struct graph *graph, const void *block, struct tensor *x)
{
    return dropout(graph, recomputable(graph, inner_block, block, dropout(graph, x, 0.1)), 0.3);
}

static struct tensor *empty_block(struct graph *graph, const void *block, struct tensor *x)
{
    (void)block;
    return dropout(graph, x, 0);
}

static struct tensor *run_recomputed(struct graph *graph, struct tensor *in)
{
    graph->recomputes = true;
    return recomputable(graph, empty_block, NULL, recomputable(graph, outer_block, in, &in[0]));
}

static const struct operation_case operations[] = {
    {"linear", run_linear, {{ROWS, 7}, {11, 7}, {1, 11}}},
    {"linear without bias", run_linear_without_bias, {{ROWS, 1}, {3, 1}}},
    {"feed_forward", run_feed_forward, {{ROWS, 5}, {19, 5}, {1, 19}, {3, 19}, {1, 3}}},
    {"layer_norm", run_layer_norm, {{ROWS, 19}, {1, 19}, {1, 19}}},
    {"residual_norm", run_residual_norm, {{ROWS, 13}, {1, 13}, {1, 13}, {ROWS, 13}}},
    {"convolve", run_convolution, {{24, 2}, {3, 18}}},
    {"convolve with strides", run_strided_convolutions, {{60, 1}, {2, 49}, {3, 2}, {2, 3}}},
    {"max_pool_windows", run_window_pool, {{24, 1}}},
    {"batch_norm", run_batch_norm, {{ROWS, 3}, {1, 3}, {1, 3}}},
    {"batch_norm in evaluation", run_batch_norm_in_evaluation, {{5, 3}, {1, 3}, {1, 3}}},
    {"rectified_batch_norm", run_rectified_batch_norm, {{6, 3}, {1, 3}, {1, 3}, {6, 3}}},
    {"attention", run_attention, {{ROWS, 30}}},
    {"attention with dropout", run_attention_with_dropout, {{ROWS, 9}}},
    {"causal attention", run_causal_attention, {{ROWS, 9}}},
    {"prefix attention with dropout", run_prefix_attention, {{ROWS, 12}}},
    {"dropout", run_dropout, {{ROWS, 9}}},
    {"embed", run_embed, {{TABLE_ROWS, 3}}},
    {"add_embedding", run_add_embedding, {{ROWS, 3}, {TABLE_ROWS, 3}}},
    {"add_embedding of row 0", run_add_first_row, {{ROWS, 5}, {2, 5}}},
    {"mean_pool", run_mean_pool, {{ROWS, 9}}},
    {"add", run_add, {{ROWS, 3}, {ROWS, 3}}},
    {"pre-norm block", run_pre_norm_block, {{ROWS, 9}, {1, 9}, {1, 9}, {9, 9}}},
    {"constants", run_constants, {{3, 5}}},
    {"take_rows", run_take_rows, {{ROWS, 5}, {1, 5}}},
    {"take_rows without filler", run_take_rows_without_filler, {{ROWS, 5}}},
    {"take_rows of a constant", run_take_constant_rows, {{1, 5}}},
    {"cosine_queries_and_keys", run_cosine, {{35, 42}, {1, 2}}},
    {"cosine attention", run_cosine_attention, {{ROWS, 7}, {36, 7}, {1, 2}}},
    {"squared_error", run_squared_error, {{7, 9}}},
    {"linear, transposed", run_transposed_linear, {{9, 7}, {7, 3}, {1, 3}}},
    {"tanh GELU", run_tanh_gelu, {{ROWS, 2}, {9, 2}, {1, 9}, {9, 3}}},
    {"QuickGELU", run_quick_gelu, {{ROWS, 2}, {9, 2}, {1, 9}, {9, 3}}},
    {"cross-attention", run_cross_attention, {{QUERIES, 4}, {ROWS, 4}, {ROWS, 4}}},
    {"cached attention", run_cached_attention, {{QUERIES, 6}, {ROWS, 6}}},
    {"repeated rows of a whole table", run_repeated_rows, {{5, 3}, {1, 3}}},
    {"join_rows", run_join_rows, {{2, 3}, {5, 3}}},
    {"reshape and transpose", run_transpose, {{2, 6}}},
    {"max_pool", run_max_pool, {{QUERIES, 3}}},
    {"unit_rows", run_unit_rows, {{5, 9}}},
    {"unit_rows with a temperature", run_temperature, {{5, 9}, {1, 1}}},
    {"dot_products", run_dot_products, {{5, 3}, {7, 3}}},
    {"cross_entropy", run_cross_entropy, {{5, 7}}},
    {"vocabulary_cross_entropy", run_vocabulary, {{5, 3}, {8, 3}}},
    {"RMSNorm", run_rms_norm, {{35, 7}, {1, 7}, {35, 7}}},
    {"RMSNorm at its floor", run_floored_rms_norm, {{3, 7}, {1, 7}}},
    {"swiglu_feed_forward", run_swiglu, {{ROWS, 2}, {18, 2}, {1, 18}, {3, 9}, {1, 3}}},
    {"linear_pair", run_linear_pair, {{ROWS, 2}, {5, 2}, {1, 5}, {3, 5}, {1, 3}}},
    {"add_scaled", run_add_scaled, {{ROWS, 3}, {ROWS, 3}, {1, 3}}},
    {"ReLU", run_relu, {{3, 5}}},
    {"join_columns", run_join_columns, {{5, 3}, {5, 2}}},
    {"attend_deformably", run_deformable_attention, {{12, 6}, {12, 12}, {12, 6}}},
    {"row_distances", run_distances, {{5, 9}, {5, 9}}},
    {"row_distances from 0, in L1", run_lengths, {{3, 5}}},
    {"judge_boxes after a sigmoid", run_boxes, {{4, BOX_COLUMNS}}},
    {"judge_contrasts", run_contrasts, {{7, 5}}},
    {"total_loss", run_total_loss, {{5, 1}, {2, 3}}},
    {"branches", run_branches, {{ROWS, 9}, {9, 9}, {1, 9}, {1, 9}, {1, 9}}},
    {"used-up input", run_used_up_input, {{ROWS, 9}, {9, 9}, {1, 9}, {1, 9}, {1, 9}}},
    {"nested recomputation", run_recomputed, {{ROWS, 9}, {9, 9}, {1, 9}, {1, 9}, {1, 9}}},
};

static struct {
    struct graph graph;
    struct tensor inputs[MOST_INPUTS];
    const struct operation_case *operation;
    float *weights; /* of the output's elements in the objective */
} bench;

static void set_up(const struct operation_case *operation)
{
    struct pt_error err;
    struct device *device = cpu_open(1, &err);

    assert_made(device);
    graph_init(&bench.graph, device, FORMAT_FP32);
    bench.operation = operation;

    for (int i = 0; i < MOST_INPUTS; i++) {
        struct tensor *input = &bench.inputs[i];

        *input =
            (struct tensor){.rows = operation->shapes[i][0], .columns = operation->shapes[i][1]};
        input->values = test_random_floats((uint64_t)i, tensor_elements(input), 0.8);
        input->rounded = input->values;
        input->gradient = test_random_floats(0, tensor_elements(input), 0);
    }
}

static void tear_down(void)
{
    for (int i = 0; i < MOST_INPUTS; i++) {
        free(bench.inputs[i].values);
        free(bench.inputs[i].gradient);
    }
    free(bench.weights);
    graph_free(&bench.graph);
    bench.graph.kernels->close(bench.graph.device);
}

static struct tensor *run_forward(void)
{
    graph_begin(&bench.graph, true);

    const struct packing *packing = graph_pack(&bench.graph, offsets, sample_keys, SEQUENCES);

    for (int i = 0; i < MOST_INPUTS; i++)
        bench.inputs[i].packing = packing;
    return bench.operation->run(&bench.graph, bench.inputs);
}

static void run_back(void)
{
    struct pt_error err;

    graph_seed(&bench.graph, run_forward(), bench.weights);
    graph_backward(&bench.graph, NULL);
    assert_ok(graph_check(&bench.graph, &err));
}

static double objective_at(float *element, float value)
{
    float kept = *element;
    double sum = 0;

    *element = value;

    const struct tensor *out = run_forward();
    const float *values = out->values;

    for (int64_t i = 0; i < tensor_elements(out); i++)
        sum += (double)values[i] * bench.weights[i];
    *element = kept;
    return sum;
}

static void assert_gradient(struct tensor *input, const float *gradient, double factor)
{
    float *values = input->values;
    double largest = 0;
    double worst = 0;

    for (int64_t i = 0; i < tensor_elements(input); i++) {
        float above = values[i] + STEP;
        float below = values[i] - STEP;
        double slope =
            (objective_at(&values[i], above) - objective_at(&values[i], below)) / (above - below);
        double error = fabs(gradient[i] - factor * slope);

        largest = fmax(largest, fabs(factor * slope));
        worst = error <= worst ? worst : error;
        if (isnan(error))
            break;
    }

    ck_assert_msg(largest > 0 && worst <= TOLERANCE * largest,
                  "%s, input %d: off by %g, where the largest is %g", bench.operation->name,
                  (int)(input - bench.inputs), worst, largest);
}

/* Two backward passes, so that a gradient which is overwritten instead of added to shows. */
START_TEST(gradients_match_finite_differences)
{
    set_up(&operations[_i]);
    bench.weights = test_random_floats(99, tensor_elements(run_forward()), 1);

    run_back();
    run_back();

    for (int i = 0; i < MOST_INPUTS && bench.inputs[i].rows > 0; i++)
        assert_gradient(&bench.inputs[i], bench.inputs[i].gradient, 2);
    tear_down();
}
END_TEST

START_TEST(a_seeded_loss_gives_gradients_times_the_loss_scale)
{
    static const struct operation_case loss = {"loss", run_linear, {{1, 7}, {1, 7}, {1, 1}}};

    set_up(&loss);
    bench.weights = test_random_floats(0, 1, 0);
    bench.weights[0] = 1;

    bench.graph.loss_scale = 1024;
    graph_seed_loss(&bench.graph, run_forward());
    graph_backward(&bench.graph, NULL);

    for (int i = 0; i < 3; i++)
        assert_gradient(&bench.inputs[i], bench.inputs[i].gradient, 1024);
    tear_down();
}
END_TEST

START_TEST(a_scale_past_its_cap_gets_no_gradient)
{
    static const struct operation_case capped = {"capped", run_cosine, {{5, 42}, {1, 2}}};

    set_up(&capped);
    ((float *)bench.inputs[1].values)[1] = 5;
    bench.weights = test_random_floats(99, tensor_elements(&bench.inputs[0]), 1);
    run_back();

    assert_gradient(&bench.inputs[0], bench.inputs[0].gradient, 1);
    ck_assert(((float *)bench.inputs[1].gradient)[0] != 0);
    ck_assert(((float *)bench.inputs[1].gradient)[1] == 0);
    tear_down();
}
END_TEST

static void assert_freezing_is_harmless(const struct operation_case *operation, int index)
{
    struct tensor *frozen = &bench.inputs[index];
    float *expected[MOST_INPUTS];

    set_up(operation);
    bench.weights = test_random_floats(99, tensor_elements(run_forward()), 1);
    run_back();

    for (int i = 0; i < MOST_INPUTS; i++) {
        struct tensor *input = &bench.inputs[i];

        expected[i] = input->gradient;
        input->gradient = input == frozen ? NULL : test_random_floats(0, tensor_elements(input), 0);
    }
    frozen->is_constant = true;
    run_back();

    ck_assert_ptr_null(frozen->gradient);
    for (int i = 0; i < MOST_INPUTS; i++) {
        if (&bench.inputs[i] != frozen)
            ck_assert_mem_eq(bench.inputs[i].gradient, expected[i], tensor_bytes(&bench.inputs[i]));
        free(expected[i]);
    }
    tear_down();
}

START_TEST(freezing_an_input_leaves_the_others_gradients_alone)
{
    for (int i = 0; i < MOST_INPUTS && operations[_i].shapes[i][0] > 0; i++)
        assert_freezing_is_harmless(&operations[_i], i);
}
END_TEST

/* Labels 3 to 103 are this classifier's; the others must not matter. */
#define FIRST_LABEL 3
static const int32_t label_offsets[] = {0, 4, 4, 7};
static const int32_t labels[] = {1, 3, 98, 99, 50, 103, 104};
static float velocities[LABELS * 5];

/* At a rate of 0 the weights stay, and with no momentum the velocities are their gradient. */
static struct tensor *run_classifier(struct graph *graph, struct tensor *in)
{
    static const struct fused_sgd sgd = {.velocities = velocities};
    struct classifier_layer layer = {&in[1], FIRST_LABEL, &sgd};

    return classifier_train(graph, &in[0], &layer, (struct label_lists){label_offsets, labels}, 1);
}

START_TEST(the_classifier_s_gradients_match_finite_differences)
{
    static const struct operation_case classifier = {
        "classifier", run_classifier, {{3, 5}, {LABELS, 5}}};
    float feature_gradients[3 * 5];
    float weight_gradients[LABELS * 5];

    set_up(&classifier);
    bench.weights = test_random_floats(0, 1, 0);
    bench.weights[0] = 1;

    /* The scale is for the encoder's sake. The loss and the weights' own step go without it. */
    bench.graph.loss_scale = 8;
    run_forward();
    memcpy(feature_gradients, bench.inputs[0].gradient, sizeof feature_gradients);
    memcpy(weight_gradients, velocities, sizeof weight_gradients);

    assert_gradient(&bench.inputs[0], feature_gradients, 8);
    assert_gradient(&bench.inputs[1], weight_gradients, 1);
    tear_down();
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, gradients_match_finite_differences, 0, COUNT_OF(operations));
    tcase_add_test(cases, a_seeded_loss_gives_gradients_times_the_loss_scale);
    tcase_add_test(cases, a_scale_past_its_cap_gets_no_gradient);
    tcase_add_loop_test(cases, freezing_an_input_leaves_the_others_gradients_alone, 0,
                        COUNT_OF(operations));
    tcase_add_test(cases, the_classifier_s_gradients_match_finite_differences);
}
