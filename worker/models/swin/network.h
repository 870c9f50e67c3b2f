/* worker/models/swin/network.h - Swin V2 at one resolution: its weights, and its forward pass.
 *
 * Weights within a block have the names of torchvision's SwinTransformerBlockV2. */
#pragma once

#include "worker/models/parameters.h"
#include "worker/models/swin/config.h"
#include "worker/models/swin/division.h"

enum swin_group {
    SWIN_EMBEDDING,
    SWIN_BLOCKS,
    SWIN_HEAD,
};

extern const struct parameter_group swin_groups[];

struct swin_block {
    int64_t heads;
    struct linear_layer qkv;
    struct tensor *log_scales; /* NULL unless attention is cosine */
    struct linear_layer projection;
    struct norm_layer attention_norm;
    struct linear_layer up;
    struct linear_layer down;
    struct norm_layer output_norm;
};

struct swin_network {
    struct linear_layer embedding;
    struct norm_layer embedding_norm;
    struct tensor *positions;
    struct swin_block *blocks;
    int64_t block_count;
    struct linear_layer head;
    int64_t patch_values;
};

/* network must be zeroed. */
int swin_network_declare(struct swin_network *network, struct parameters *parameters,
                         const struct swin_config *config, const struct image_input *images,
                         struct pt_error *err);
/* Also after a failed declaration. */
void swin_network_free(struct swin_network *network);

/* patches are on the host: this rank's, in the order of the first block's windows. The result has
 * those of the last block's. */
struct tensor *swin_network_run(struct graph *graph, const struct swin_network *network,
                                const struct division *division, const float *patches,
                                int64_t samples);
