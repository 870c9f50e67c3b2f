/* worker/models/mae/mae.h - the masked auto-encoder (He et al., arXiv:2111.06377).
 *
 * An encoder sees a few of an image's patches, and a small decoder predicts the others from what it
 * makes of them. Parameters are those of Hugging Face's ViTMAEForPreTraining. */
#pragma once

#include "worker/models/mae/masking.h"
#include "worker/models/mae/settings.h"
#include "worker/models/model.h"

#define MAE_FOLDER "vit_mae"
#define MAE_FILE MAE_FOLDER "/model"
/* Beside the inputs' attributes, if training began from a pretrained model: its description. */
#define MAE_PRETRAINED_ATTRIBUTE "pretrained"

/* The encoder or the decoder. */
struct mae_half {
    struct linear_layer embedding;
    struct tensor *token; /* the encoder's class token, or the decoder's mask token */
    struct positions positions;
    struct vit blocks;
    struct norm_layer norm;
};

struct mae {
    struct model model;
    struct mae_settings settings; /* without the images' options */
    struct image_input images;
    struct masking masking;

    struct mae_half encoder;
    struct mae_half decoder;
    struct linear_layer prediction;
};

/* A row for each of the feed's targets. */
struct tensor *mae_predict(const struct mae *mae, struct graph *graph, const struct feed *feed);

int mae_draw(const struct model *model, struct graph *graph, const struct feed *feed,
             struct image *picture, struct pt_error *err);

extern const struct model_type mae_model;
extern const struct origin mae_origin;
