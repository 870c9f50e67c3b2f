/* worker/models/voltron/voltron.h - the network of V-Cond, V-Dual and V-Gen (Karamcheti et al.,
 * arXiv:2302.12766).
 *
 * An encoder sees the visible patches of one or two frames, and a caption. A decoder gets only the
 * frames' tokens, and predicts the hidden patches. A sample's tokens are one sequence: its frames
 * in turn, and then any text. */
#pragma once

#include "worker/models/robot/blocks.h"
#include "worker/models/robot/patches.h"
#include "worker/models/voltron/masked.h"

#define VOLTRON_DECODER_FILE "decoder"

struct voltron_encoder {
    struct patch_embedding patches;
    struct tensor *frames; /* a row for each; NULL for a single frame */
    struct tensor *image_token;
    struct linear_layer text;
    struct tensor *text_token;
    struct voltron_stack stack;
};

struct voltron_decoder {
    struct linear_layer embedding;
    struct tensor *mask_token;
    struct positions positions;
    struct tensor *frames; /* as the encoder's */
    struct voltron_stack stack;
    struct linear_layer prediction;
};

struct voltron {
    struct masked masked;
    struct voltron_encoder encoder;
    struct voltron_decoder decoder;
};

/* As robot_create, with all of those declared. */
struct voltron *voltron_create(const struct robot_plan *plan, const cJSON *options,
                               const cJSON *attributes, struct parameters *parameters,
                               struct pt_error *err);

/* Runs the encoder, and returns what the decoder's stack takes: a token for every patch. */
struct tensor *voltron_encode(struct graph *graph, const struct voltron *self,
                              const struct feed *feed);

/* Which of that stack's rows are hidden patches: one for each of the feed's targets. */
struct arrangement voltron_hidden_rows(struct graph *graph, const struct voltron *self,
                                       const struct tensor *tokens, const struct feed *feed);

/* Runs that stack, for those rows alone. */
struct tensor *voltron_decode(struct graph *graph, const struct voltron *self,
                              struct tensor *tokens, const struct feed *feed);

/* From those rows: the step's mean squared error in a frame, as masking_error has it. */
struct tensor *voltron_error(struct graph *graph, const struct voltron *self, struct tensor *hidden,
                             int64_t frame, const struct feed *micro_batch,
                             const struct feed *step);

/* Members for a type. */
int voltron_draw(const struct model *model, struct graph *graph, const struct feed *feed,
                 struct image *picture, struct pt_error *err);
extern const struct embedder voltron_embedder;

/* What the three types have alike. */
#define VOLTRON_MEMBERS                                                                            \
    .inputs = robot_inputs, .groups = masked_groups, .memory_remedy = MASKED_MEMORY_REMEDY,        \
    .destroy = robot_destroy, .attach = robot_attach, .read_micro_batch = masked_read,             \
    .draw = voltron_draw, .origin = &robot_origin, .embedder = &voltron_embedder,                  \
    .export_files = robot_export_files

/* ---- For V-Cond and V-Dual, whose options are the same ---- */

extern const struct option voltron_options[];

double voltron_language_dropout(const cJSON *options);

/* ---- For V-Dual and V-Gen ---- */

enum dual_figure {
    DUAL_MEAN,
    DUAL_FIRST,
    DUAL_LATER,
    DUAL_FIGURES,
};

#define DUAL_METRICS                                                                               \
    [DUAL_MEAN] = RECONSTRUCTION_METRIC,                                                           \
    [DUAL_FIRST] = {"zero_reconstruction_loss", .lower_is_better = true},                          \
    [DUAL_LATER] = {"k_reconstruction_loss", .lower_is_better = true}

/* The mean of the two frames' errors. Adds each of the two to its figure. */
struct tensor *v_dual_loss(struct graph *graph, const struct voltron *self, struct tensor *hidden,
                           const struct feed *micro_batch, const struct feed *step, float *figures);
