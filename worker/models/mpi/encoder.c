#include "worker/models/mpi/encoder.h"

#include "worker/models/arrangement.h"
#include "worker/models/robot/actions.h"

void mpi_encoder_declare(struct mpi_encoder *encoder, struct scope scope,
                         const struct vit_shape *shape, const struct image_input *images,
                         int64_t language_width)
{
    const struct initializer standard = {NORMAL, 1};
    int64_t width = shape->width;

    patch_embedding_declare(&encoder->patches, scope_within(scope, "patches"), images, width);
    encoder->roles = declare_table(scope, "roles", ACTION_ROLES, width, standard);
    encoder->image_modality = vit_declare_token(scope, "image_modality", width);
    voltron_stack_declare(&encoder->stack, scope_within(scope, "stack"), shape);
    deformable_declare(&encoder->fusion, scope_within(scope, "fusion"), images, width,
                       shape->heads);
    encoder->fusion_norm = declare_norm(scope, "fusion_norm", width, MPI_NORM_EPSILON);

    encoder->image_latent = vit_declare_token(scope, "image_latent", width);
    map_declare(&encoder->pooling, scope_within(scope, "pooling"), shape);

    encoder->text_projection =
        declare_fan_in_linear(scope, "text_projection", language_width, width);
    encoder->text_modality = vit_declare_token(scope, "text_modality", width);
    encoder->text_latent = vit_declare_token(scope, "text_latent", width);
}

/* A pair's frames are one sequence. */
static struct tensor *embed_pairs(struct graph *graph, const struct mpi_encoder *encoder,
                                  const struct frame_pairs *pairs, int64_t patches)
{
    int64_t frames = pairs->count * MPI_INPUT_FRAMES;
    struct arrangement roles = arrangement_start(graph, pairs->count, MPI_INPUT_FRAMES * patches);

    for (int64_t frame = 0; !graph->failed && frame < frames; frame++)
        arrangement_add(&roles, pairs->roles[frame], patches, 0);

    struct tensor *x =
        embed_images(graph, &encoder->patches, pairs->patches, frames, roles.packing);

    x = add_embedding(graph, x, encoder->roles, roles.ids);
    return add_embedding(graph, x, encoder->image_modality, NULL);
}

static struct tensor *take_frame(struct graph *graph, struct tensor *both, int64_t frame,
                                 int64_t patches)
{
    int64_t count = both->packing->sequences.count;
    struct arrangement rows = arrangement_start(graph, count, patches);

    for (int64_t pair = 0; pair < count; pair++)
        arrangement_add(&rows, (pair * MPI_INPUT_FRAMES + frame) * patches, patches, 1);
    return arrange_rows(graph, both, &rows, NULL);
}

struct representation mpi_encode_frames(struct graph *graph, const struct mpi_encoder *encoder,
                                        const struct frame_pairs *pairs)
{
    int64_t patches = encoder->patches.images->rows * encoder->patches.images->columns;
    struct tensor *both = embed_pairs(graph, encoder, pairs, patches);

    both = voltron_stack_apply(graph, &encoder->stack, both, NULL);

    struct tensor *first = take_frame(graph, both, 0, patches);
    struct tensor *second = take_frame(graph, both, 1, patches);
    struct tensor *change = deformable_attend(graph, &encoder->fusion, first, second);
    struct tensor *fused = residual_norm(graph, first, change, 0, &encoder->fusion_norm);

    return (struct representation){
        .tokens = fused,
        .pooled = map_pool(graph, &encoder->pooling, encoder->image_latent, fused),
    };
}

struct representation mpi_encode_text(struct graph *graph, const struct mpi_encoder *encoder,
                                      struct tensor *states)
{
    struct tensor *tokens = linear(graph, states, &encoder->text_projection);

    tokens = add_embedding(graph, tokens, encoder->text_modality, NULL);
    return (struct representation){
        .tokens = tokens,
        .pooled = map_pool(graph, &encoder->pooling, encoder->text_latent, tokens),
    };
}
