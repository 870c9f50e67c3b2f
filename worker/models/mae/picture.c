/* The picture of mae's work: a row for each sample, with the target, the masked input and the
 * reconstruction. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/models/mae/mae.h"
#include "worker/models/values.h"

enum {
    TARGET_COLUMN,
    MASKED_COLUMN,
    RECONSTRUCTION_COLUMN,
    COLUMNS,
};

/* Zero is the data's mean colour. */
static void blank_out(const struct masking *masking, const int32_t *hidden, float *canvas)
{
    for (int64_t i = 0; i < masking->hidden; i++)
        memset(canvas + hidden[i] * masking->values, 0, float_bytes(masking->values));
}

/* A model that predicts normalised patches knows no patch's brightness or contrast, so those are
 * the target's. */
static void fill_in(const struct masking *masking, const int32_t *hidden, const float *target,
                    const float *predicted, float *canvas)
{
    for (int64_t i = 0; i < masking->hidden; i++) {
        int64_t first = hidden[i] * masking->values;
        const float *patch = predicted + i * masking->values;
        struct patch_scale scale = masking_scale(masking, target + first);

        for (int64_t value = 0; value < masking->values; value++)
            canvas[first + value] = (float)(patch[value] * scale.deviation + scale.mean);
    }
}

static int draw_sample(const struct mae *mae, const struct feed *feed, int64_t sample,
                       const float *predicted, struct image *picture, struct pt_error *err)
{
    const struct masking *masking = &mae->masking;
    int64_t values = masking->patches * masking->values;
    const float *target = (const float *)feed->arrays[MASKING_PATCHES].data + sample * values;
    const int32_t *hidden = masking_order(masking, feed, sample) + masking->visible;
    float *canvas = memory_allocate((size_t)values, sizeof *canvas, err);

    if (canvas == NULL)
        return -1;

    memcpy(canvas, target, float_bytes(values));
    image_input_draw(&mae->images, canvas, sample, TARGET_COLUMN, picture);

    blank_out(masking, hidden, canvas);
    image_input_draw(&mae->images, canvas, sample, MASKED_COLUMN, picture);

    fill_in(masking, hidden, target, predicted, canvas);
    image_input_draw(&mae->images, canvas, sample, RECONSTRUCTION_COLUMN, picture);

    free(canvas);
    return 0;
}

int mae_draw(const struct model *model, struct graph *graph, const struct feed *feed,
             struct image *picture, struct pt_error *err)
{
    const struct mae *mae = (const struct mae *)model;
    int64_t sample_values = mae->masking.hidden * mae->masking.values;
    const float *predicted = values_fetch(graph, mae_predict(mae, graph, feed), err);

    if (predicted == NULL ||
        image_input_start_sheet(&mae->images, feed->count, COLUMNS, picture, err) < 0)
        return -1;

    for (int64_t sample = 0; sample < feed->count; sample++)
        if (draw_sample(mae, feed, sample, predicted + sample * sample_values, picture, err) < 0)
            return -1;
    return 0;
}
