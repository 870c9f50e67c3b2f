#include "worker/models/swin/network.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/models/layers.h"

#define NORM_EPSILON 1e-5

const struct parameter_group swin_groups[] = {
    [SWIN_EMBEDDING] = {"embedding", .fused = false},
    [SWIN_BLOCKS] = {"blocks", .fused = false},
    [SWIN_HEAD] = {"head", .fused = false},
    {0},
};

/* With a gain of 0 the branch adds nothing, so a block starts as the identity. */
static struct norm_layer declare_branch_norm(struct scope scope, const char *name, int64_t width)
{
    struct scope within = scope_within(scope, "%s", name);
    struct initializer zero = {CONSTANT, 0};
    struct norm_layer layer = {.epsilon = NORM_EPSILON};

    layer.gain = declare_vector(within, "weight", width, zero);
    layer.bias = declare_vector(within, "bias", width, zero);
    return layer;
}

static void declare_block(struct swin_block *block, struct scope scope,
                          const struct swin_config *config)
{
    const struct swin_sizes *sizes = &config->encoder;
    int64_t width = sizes->width;

    block->heads = sizes->heads;
    /* The keys' bias stays at 0. Under cosine attention it would matter, but Swin V2 has none. */
    block->qkv = declare_qkv(scope, "attn.qkv", width, fan_in_initializer(width));
    if (swin_config_is_cosine(config))
        block->log_scales = declare_vector(scope, "attn.logit_scale", sizes->heads,
                                           (struct initializer){CONSTANT, log(10)});
    block->projection = declare_fan_in_linear(scope, "attn.proj", width, width);
    block->attention_norm = declare_branch_norm(scope, "norm1", width);

    block->up = declare_fan_in_linear(scope, "mlp.0", width, sizes->inner_width);
    block->down = declare_fan_in_linear(scope, "mlp.3", sizes->inner_width, width);
    block->output_norm = declare_branch_norm(scope, "norm2", width);
}

int swin_network_declare(struct swin_network *network, struct parameters *parameters,
                         const struct swin_config *config, const struct image_input *images,
                         struct pt_error *err)
{
    struct scope embedding = scope_of_file(parameters, &swin_groups[SWIN_EMBEDDING], "model");
    struct scope blocks = scope_of_file(parameters, &swin_groups[SWIN_BLOCKS], "model");
    struct scope head = scope_of_file(parameters, &swin_groups[SWIN_HEAD], "model");
    int64_t width = config->encoder.width;

    network->patch_values = images->patch_values;
    network->block_count = config->encoder.layers;
    network->blocks = memory_allocate((size_t)network->block_count, sizeof *network->blocks, err);
    if (network->blocks == NULL)
        return -1;

    network->embedding = declare_fan_in_linear(embedding, "embedding", images->patch_values, width);
    network->embedding_norm = declare_norm(embedding, "embedding_norm", width, NORM_EPSILON);
    network->positions = declare_table(embedding, "positions", images->rows * images->columns,
                                       width, (struct initializer){NORMAL, 0.02});

    for (int i = 0; i < network->block_count; i++)
        declare_block(&network->blocks[i], scope_within(blocks, "blocks.%d", i), config);

    network->head.weight =
        declare_matrix(head, "head.weight", images->patch_values, width, fan_in_initializer(width));
    return 0;
}

void swin_network_free(struct swin_network *network)
{
    free(network->blocks);
}

/* Swin V2's post-norm block (arXiv:2111.09883). x is [tokens, width], packed by region. */
static struct tensor *run_block(struct graph *graph, const void *weights, struct tensor *x)
{
    const struct swin_block *block = weights;
    const struct attention_mask all_keys = {.causal = false};
    struct tensor *qkv = linear(graph, x, &block->qkv);

    if (block->log_scales != NULL)
        qkv = cosine_queries_and_keys(graph, qkv, block->heads, block->log_scales);

    struct tensor *mixed = attention(graph, qkv, block->heads, all_keys, 0);
    struct tensor *change = linear(graph, mixed, &block->projection);

    x = add(graph, x, layer_norm(graph, change, &block->attention_norm));
    change = feed_forward(graph, x, &block->up, ACTIVATION_GELU, &block->down);
    return add(graph, x, layer_norm(graph, change, &block->output_norm));
}

static const int32_t *list_positions(struct graph *graph, const struct windows *windows,
                                     int64_t samples)
{
    size_t bytes = (size_t)windows->own_count * sizeof(int32_t);
    int32_t *positions = graph_host_memory(graph, (size_t)samples * bytes);

    for (int64_t sample = 0; !graph->failed && sample < samples; sample++)
        memcpy(positions + sample * windows->own_count, windows->own_tokens, bytes);
    return positions;
}

struct tensor *swin_network_run(struct graph *graph, const struct swin_network *network,
                                const struct division *division, const float *patches,
                                int64_t samples)
{
    const struct windows *first = division->first;
    const struct packing *packings[PLACEMENTS];

    for (int placement = 0; placement < PLACEMENTS; placement++)
        packings[placement] = windows_pack(&division->windows[placement], graph, samples);

    struct tensor *x = constant(graph, packings[WINDOWS_PLAIN], patches, samples * first->own_count,
                                network->patch_values);

    x = layer_norm(graph, linear(graph, x, &network->embedding), &network->embedding_norm);
    x = add_embedding(graph, x, network->positions, list_positions(graph, first, samples));

    for (int64_t i = 0; i < network->block_count; i++) {
        enum placement placement = division_placement(division, i);

        /* Outside the block, so that recomputing it needs no other rank. */
        if (i > 0 && division->shifts)
            x = trade_rows(graph, division->group, x, division->trade_into[placement], samples,
                           packings[placement]);
        x = recomputable(graph, run_block, &network->blocks[i], x);
    }
    return linear(graph, x, &network->head);
}
