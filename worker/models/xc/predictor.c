/* A line is a document, and its answer its best labels:
 *
 *     {"ids":[7,2],"labels":["editor","x11"],"scores":[3.25,-0.5]}
 *
 * Scripts rely on these members. A score is a logit, written as in predictions.txt. */
#include "worker/models/predictor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/outputs.h"
#include "worker/models/values.h"
#include "worker/models/xc/name_list.h"
#include "worker/models/xc/xc.h"

/* A batch is full at either. Rows share a pass over the classifier, and tokens decide memory. */
#define BATCH_ROWS 512
#define BATCH_TOKENS 8192

struct prediction {
    const struct xc *xc;
    int64_t top;
    struct text_reader reader;
    struct name_list names;
    struct feed batch;
};

static int load_names(struct prediction *prediction, const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" LABELS_NAMES_FILE, folder) < 0)
        return -1;
    if (path_is_taken(path))
        return name_list_load(&prediction->names, path, prediction->xc->label_count, err);

    /* Ids that ptflow itself gave to names would mean nothing to the user. */
    if (prediction->xc->label_fingerprint != 0)
        return pt_reject(err, "%s: is missing; copy the model's folder again, whole", path);
    return 0;
}

static int prepare(struct prediction *prediction, const char *folder, struct pt_error *err)
{
    const struct xc *xc = prediction->xc;
    char encoder[PATH_MAX];

    if (prediction->top > CLASSIFIER_MAX_TOP)
        return pt_reject(err, "--top: at most %d of a model's labels can be ranked; lower it",
                         CLASSIFIER_MAX_TOP);

    if (path_format(encoder, err, "%s/" XC_ENCODER_FOLDER, folder) < 0 ||
        text_reader_open(&prediction->reader, encoder, &xc->encoder.format, err) < 0)
        return -1;
    return load_names(prediction, folder, err);
}

static void destroy(void *state)
{
    struct prediction *prediction = state;

    feed_free(&prediction->batch);
    name_list_free(&prediction->names);
    text_reader_close(&prediction->reader);
    free(prediction);
}

static void *create(const struct model *model, const struct prediction_settings *settings,
                    struct pt_error *err)
{
    static const uint64_t unused_keys[BATCH_ROWS]; /* since nothing is drawn outside training */
    struct prediction *prediction = memory_allocate(1, sizeof *prediction, err);

    if (prediction == NULL)
        return NULL;

    prediction->xc = (const struct xc *)model;
    prediction->top = smaller(settings->top, prediction->xc->label_count);
    prediction->batch.keys = unused_keys;

    if (prepare(prediction, settings->folder, err) < 0) {
        destroy(prediction);
        return NULL;
    }
    return prediction;
}

static int add_line(void *state, const char *line, struct pt_error *err)
{
    struct prediction *prediction = state;
    struct feed *batch = &prediction->batch;

    if (text_reader_add(&prediction->reader, line, batch->arrays, err) < 0)
        return -1;

    size_t tokens = batch->arrays[TEXT_TOKENS].size / sizeof(int32_t);

    batch->count++;
    return batch->count < BATCH_ROWS && tokens < BATCH_TOKENS ? BATCH_HAS_ROOM : BATCH_IS_FULL;
}

/* Each row's best labels, on the host. */
struct best {
    float *scores;   /* [rows, top] */
    int32_t *labels; /* [rows, top] */
};

static int rank_batch(const struct prediction *prediction, struct graph *graph, struct best *best,
                      struct pt_error *err)
{
    static const int32_t zeros[BATCH_ROWS + 1];
    const struct feed *batch = &prediction->batch;
    size_t bytes = float_bytes(batch->count * prediction->top);

    struct tensor *features = xc_features(prediction->xc, graph, batch);
    const int32_t *offsets = graph_upload(graph, zeros, sizeof zeros);
    struct label_lists no_labels = {.offsets = offsets, .labels = offsets};
    struct classifier_ranking ranking = {.excluded = no_labels, .top = prediction->top};

    ranking.scores = graph_device_memory(graph, bytes);
    ranking.labels = graph_device_memory(graph, bytes);
    classifier_rank(graph, features, &prediction->xc->classifier, no_labels, 0, &ranking);

    best->scores = graph_host_memory(graph, bytes);
    best->labels = graph_host_memory(graph, bytes);
    if (graph_check(graph, err) < 0 ||
        device_read(graph->device, best->scores, ranking.scores, bytes, err) < 0)
        return -1;
    return device_read(graph->device, best->labels, ranking.labels, bytes, err);
}

static void print_row(const struct prediction *prediction, const int32_t *labels,
                      const float *scores, struct buffer *out)
{
    buffer_print(out, "{\"ids\":[");
    for (int64_t i = 0; i < prediction->top; i++)
        buffer_print(out, "%s%" PRId32, i > 0 ? "," : "", labels[i]);

    buffer_print(out, "],\"labels\":[");
    for (int64_t i = 0; i < prediction->top; i++) {
        buffer_print(out, "%s", i > 0 ? "," : "");
        name_list_print(&prediction->names, labels[i], out);
    }

    buffer_print(out, "],\"scores\":[");
    for (int64_t i = 0; i < prediction->top; i++)
        buffer_print(out, "%s%.7g", i > 0 ? "," : "", scores[i]);
    buffer_print(out, "]}\n");
}

static int answer(void *state, struct graph *graph, struct buffer *out, struct pt_error *err)
{
    struct prediction *prediction = state;
    struct feed *batch = &prediction->batch;
    int64_t top = prediction->top;
    struct best best;

    if (rank_batch(prediction, graph, &best, err) < 0)
        return -1;

    /* A place that got no label has an infinite score too. */
    if (!values_are_finite(best.scores, batch->count * top))
        return predictor_reject_scores(graph->format, err);

    for (int64_t row = 0; row < batch->count; row++)
        print_row(prediction, best.labels + row * top, best.scores + row * top, out);

    batch->count = 0;
    text_arrays_clear(batch->arrays);
    return 0;
}

const struct predictor xc_predictor = {
    .create = create,
    .add = add_line,
    .answer = answer,
    .destroy = destroy,
};
