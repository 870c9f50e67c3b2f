#include "worker/models/xc/label_start.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "pipeline/stages/outputs.h"
#include "worker/models/values.h"

#define BATCH_ROWS 128
/* Every rank measures the same documents, so that none needs to hear from another. */
#define MEASURED_BATCHES 8

struct label_encoder {
    const struct xc *xc;
    struct graph *graph;
    struct dataset_input input;
    struct text_input text;
    int64_t width;
    int64_t samples[BATCH_ROWS];
    uint64_t keys[BATCH_ROWS]; /* nothing is drawn */
    struct feed feed;
    float *vectors; /* [BATCH_ROWS, width] */

    /* Of the training documents. */
    double *mean; /* [width] */
    double mean_squares;
    double spread; /* the root mean square distance from the mean */
};

static int open_encoder(struct label_encoder *encoder, struct pt_error *err)
{
    const struct xc *xc = encoder->xc;

    encoder->input = *xc->text.tokens.input;
    encoder->input.set = shard_set_open(encoder->input.folder, TOKENS_LABEL_SPLIT, err);
    if (encoder->input.set == NULL)
        return pt_wrap(err, "needs the labels' text; set label_text on the tokenize stage");
    if (shard_set_samples(encoder->input.set) != xc->label_count)
        return pt_reject(err,
                         "inputs.tokens has text for %" PRId64 " labels, and there are %" PRId64
                         "; give tokenize and shard_labels the same data",
                         shard_set_samples(encoder->input.set), xc->label_count);

    encoder->width = xc->classifier.weight->columns;
    encoder->vectors = memory_allocate((size_t)(BATCH_ROWS * encoder->width), sizeof(float), err);
    encoder->mean = memory_allocate((size_t)encoder->width, sizeof(double), err);
    if (encoder->vectors == NULL || encoder->mean == NULL)
        return -1;
    return text_input_open(&encoder->text, &encoder->input, &xc->encoder.format, err);
}

static void close_encoder(struct label_encoder *encoder)
{
    feed_free(&encoder->feed);
    free(encoder->vectors);
    free(encoder->mean);
    shard_set_close(encoder->input.set);
}

/* Fills vectors for the samples place * stride, at each of the places. */
static int encode(struct label_encoder *encoder, const struct text_input *text, struct span places,
                  int64_t stride, struct pt_error *err)
{
    struct graph *graph = encoder->graph;
    struct feed *feed = &encoder->feed;

    feed->samples = encoder->samples;
    feed->keys = encoder->keys;
    feed->count = places.count;
    for (int64_t i = 0; i < places.count; i++)
        encoder->samples[i] = (places.first + i) * stride;
    text_arrays_clear(feed->arrays);
    if (text_input_read(text, feed->samples, feed->count, feed->arrays, err) < 0)
        return -1;

    graph_begin(graph, false);

    const struct tensor *features = xc_features(encoder->xc, graph, feed);

    if (graph_check(graph, err) < 0 ||
        device_read(graph->device, encoder->vectors, features->values, tensor_bytes(features),
                    err) < 0)
        return -1;

    values_widen(features->format, encoder->vectors, tensor_elements(features));
    return 0;
}

static int measure(struct label_encoder *encoder, struct reporter *reporter, struct pt_error *err)
{
    const struct text_input *documents = &encoder->xc->text;
    int64_t samples = shard_set_samples(documents->tokens.input->set);
    int64_t count = smaller(samples, (int64_t)MEASURED_BATCHES * BATCH_ROWS);
    double squares = 0;

    for (int64_t batch = 0; batch < divide_up(count, BATCH_ROWS); batch++) {
        struct span places = span_block(count, BATCH_ROWS, batch);

        if (encode(encoder, documents, places, samples / count, err) < 0)
            return -1;

        for (int64_t i = 0; i < places.count * encoder->width; i++) {
            double value = encoder->vectors[i];

            encoder->mean[i % encoder->width] += value / (double)count;
            squares += value * value / (double)count;
        }
        reporter_bytes_moved(reporter, (int64_t)float_bytes(places.count * encoder->width));
    }

    for (int64_t i = 0; i < encoder->width; i++)
        encoder->mean_squares += encoder->mean[i] * encoder->mean[i];
    encoder->spread = sqrt(fmax(squares - encoder->mean_squares, 0));

    if (!(encoder->spread > 1e-3 * sqrt(squares) && encoder->mean_squares > 0))
        return pt_reject(
            err,
            "the encoder gives every training row the same vector; check the text, or set it to 0");
    return 0;
}

/* The classifier has no bias. The mean stands in for one, since every document has about as much of
 * it; so the label's own direction is kept clear of it. */
static void turn_into_weights(const struct label_encoder *encoder, float *vector)
{
    const double *mean = encoder->mean;
    double along_mean = 0;
    double squares = 0;

    for (int64_t i = 0; i < encoder->width; i++)
        along_mean += vector[i] * mean[i] / encoder->mean_squares;
    for (int64_t i = 0; i < encoder->width; i++) {
        vector[i] = (float)(vector[i] - along_mean * mean[i]);
        squares += (double)vector[i] * vector[i];
    }

    double scale = squares > 0 ? 1 / (sqrt(squares) * encoder->spread) : 0;
    double offset = 1 / encoder->mean_squares;

    for (int64_t i = 0; i < encoder->width; i++)
        vector[i] = (float)(encoder->xc->label_start * (scale * vector[i] - offset * mean[i]));
}

static int fill_classifier(struct label_encoder *encoder, struct reporter *reporter,
                           struct pt_error *err)
{
    const struct classifier_layer *classifier = &encoder->xc->classifier;
    const struct tensor *weight = classifier->weight;

    for (int64_t batch = 0; batch < divide_up(encoder->xc->most_rank_labels, BATCH_ROWS); batch++) {
        struct span rows = span_block(weight->rows, BATCH_ROWS, batch);
        struct span labels = {classifier->first_label + rows.first, rows.count};

        if (encode(encoder, &encoder->text, labels, 1, err) < 0)
            return -1;

        for (int64_t row = 0; row < rows.count; row++)
            turn_into_weights(encoder, encoder->vectors + row * encoder->width);
        values_upload(encoder->graph->device, weight->format,
                      format_at(weight->format, weight->values, rows.first * encoder->width),
                      encoder->vectors, rows.count * encoder->width);
        reporter_progress(reporter, rows.first + rows.count, weight->rows, "labels");
    }
    return 0;
}

int label_start_derive(const struct xc *xc, struct graph *graph, struct reporter *reporter,
                       struct pt_error *err)
{
    struct label_encoder encoder = {.xc = xc, .graph = graph};
    int status = open_encoder(&encoder, err);

    reporter_phase(reporter, "encoding labels");
    if (status == 0)
        status = measure(&encoder, reporter, err);
    if (status == 0)
        status = fill_classifier(&encoder, reporter, err);

    close_encoder(&encoder);
    return status;
}
