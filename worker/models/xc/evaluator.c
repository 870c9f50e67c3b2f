/* Each rank finds the best of its own labels for every row. Rank 0 merges those lists, writes them
 * down and measures them. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "pipeline/stages/outputs.h"
#include "worker/models/xc/metrics.h"
#include "worker/models/xc/xc.h"

#define WRITTEN_BYTES "predictions_bytes"

struct evaluation {
    const struct xc *xc;
    struct communicator *group;
    int64_t written; /* predictions to a row in the file */
    int64_t depth;   /* those that are found; enough for the metrics too */

    /* Rank 0's. */
    char path[PATH_MAX];
    char draft_path[PATH_MAX];  /* until the end; it lasts across attempts */
    struct output *predictions; /* NULL when only the metrics are wanted */
    struct buffer label_rows;
    struct ranking_metrics metrics;
    struct buffer line;
    int64_t *places; /* [ranks], for merging */
};

/* One batch's lists from all ranks, on the host. */
struct candidates {
    int64_t rows;
    float *scores;   /* [ranks, rows, depth] */
    int32_t *labels; /* [ranks, rows, depth] */
};

static int read_frequencies(struct shard_set *set, struct buffer *counts, struct pt_error *err)
{
    int field = shard_set_field(set, LABELS_FREQUENCY_FIELD, err);

    if (field < 0)
        return -1;
    for (int64_t block = 0; block < shard_set_samples(set); block++)
        if (shard_set_read(set, block, field, counts, err) < 0)
            return -1;
    return 0;
}

static int load_propensities(struct evaluation *evaluation,
                             const struct evaluation_settings *settings, struct pt_error *err)
{
    const struct dataset_input *labels = evaluation->xc->labels.input;
    struct propensity_model *model = &evaluation->metrics.propensities;
    struct shard_set *set = shard_set_open(labels->folder, LABELS_FREQUENCY_SPLIT, err);
    int status = set != NULL ? read_frequencies(set, &evaluation->label_rows, err) : -1;

    shard_set_close(set);
    if (status < 0)
        return -1;
    if (evaluation->label_rows.size != (size_t)evaluation->xc->label_count * sizeof(int32_t))
        return pt_reject(err, "%s: does not count every label; rerun its stage, with --force",
                         labels->folder);

    model->label_rows = (const int32_t *)evaluation->label_rows.data;
    model->a = settings->propensity_a;
    model->b = settings->propensity_b;
    if (json_get_integer(shard_set_attributes(labels->set), LABELS_COUNTED_ROWS, 0, INT64_MAX,
                         &model->rows, err) < 0)
        return -1;

    if (model->rows == 0)
        reporter_warn(settings->reporter,
                      "inputs.labels has no training rows, so PSP and PSnDCG weigh all labels "
                      "alike; add the training files to the data to weigh rare ones more");
    return 0;
}

static int read_state(struct evaluation *evaluation, const cJSON *saved, int64_t *written_bytes,
                      struct pt_error *err)
{
    if (json_get_integer(saved, WRITTEN_BYTES, 0, INT64_MAX, written_bytes, err) < 0)
        return -1;
    return ranking_metrics_restore(&evaluation->metrics, saved, err);
}

static int open_predictions(struct evaluation *evaluation, const char *output, const cJSON *saved,
                            struct pt_error *err)
{
    const struct xc *xc = evaluation->xc;
    int64_t written_bytes = 0;

    if (path_format(evaluation->path, err, "%s/predictions.txt", output) < 0 ||
        path_format(evaluation->draft_path, err, "%s/.predictions.txt", output) < 0)
        return -1;
    if (saved != NULL && read_state(evaluation, saved, &written_bytes, err) < 0)
        return -1;

    evaluation->predictions = output_take_over(evaluation->draft_path, written_bytes, err);
    if (evaluation->predictions == NULL)
        return -1;
    if (saved != NULL)
        return 0;
    return output_print(evaluation->predictions, err, "%" PRId64 " %" PRId64 "\n",
                        shard_set_samples(xc->labels.input->set), xc->label_count);
}

static int prepare_results(struct evaluation *evaluation,
                           const struct evaluation_settings *settings, const cJSON *saved,
                           struct pt_error *err)
{
    evaluation->places = memory_allocate((size_t)settings->group->size, sizeof(int64_t), err);
    if (evaluation->places == NULL || load_propensities(evaluation, settings, err) < 0)
        return -1;
    if (settings->output == NULL)
        return 0;
    return open_predictions(evaluation, settings->output, saved, err);
}

static void destroy(void *state)
{
    struct evaluation *evaluation = state;

    output_destroy(evaluation->predictions);
    buffer_free(&evaluation->label_rows);
    buffer_free(&evaluation->line);
    free(evaluation->places);
    free(evaluation);
}

static void *create(const struct model *model, const struct evaluation_settings *settings,
                    const cJSON *saved, struct pt_error *err)
{
    struct evaluation *evaluation = memory_allocate(1, sizeof *evaluation, err);

    if (evaluation == NULL)
        return NULL;

    evaluation->xc = (const struct xc *)model;
    evaluation->group = settings->group;
    evaluation->written = settings->top;
    evaluation->depth = larger(settings->top, RANKING_DEEPEST);

    if (settings->group->rank == 0 && prepare_results(evaluation, settings, saved, err) < 0) {
        destroy(evaluation);
        return NULL;
    }
    return evaluation;
}

/* Takes the best candidate that the ranks still have for a row. Returns its index, or -1. */
static int64_t take_best(struct evaluation *evaluation, const struct candidates *candidates,
                         int64_t row)
{
    int64_t best = -1;
    int best_rank = 0;

    for (int rank = 0; rank < evaluation->group->size; rank++) {
        int64_t index =
            (rank * candidates->rows + row) * evaluation->depth + evaluation->places[rank];

        if (candidates->labels[index] < 0)
            continue;
        if (best < 0 || prediction_precedes(candidates->scores[index], candidates->labels[index],
                                            candidates->scores[best], candidates->labels[best])) {
            best = index;
            best_rank = rank;
        }
    }

    evaluation->places[best_rank]++;
    return best;
}

static int record_row(struct evaluation *evaluation, const struct candidates *candidates,
                      int64_t row, struct label_list truth, struct pt_error *err)
{
    struct buffer *line = &evaluation->line;
    int32_t predicted[CLASSIFIER_MAX_TOP];
    int64_t count = 0;

    buffer_truncate(line, 0);
    for (int rank = 0; rank < evaluation->group->size; rank++)
        evaluation->places[rank] = 0;

    for (; count < evaluation->depth; count++) {
        int64_t best = take_best(evaluation, candidates, row);

        if (best < 0)
            break;

        predicted[count] = candidates->labels[best];
        if (count < evaluation->written)
            buffer_print(line, "%s%" PRId32 ":%.7g", count > 0 ? " " : "", predicted[count],
                         candidates->scores[best]);
    }

    ranking_metrics_add(&evaluation->metrics, (struct label_list){predicted, count}, truth);
    if (evaluation->predictions == NULL)
        return 0;

    buffer_append(line, "\n", 1);
    if (buffer_check(line, err) < 0)
        return -1;
    return output_write(evaluation->predictions, line->data, line->size, err);
}

/* gathered holds the device's [ranks, rows, depth] scores and labels. */
static int record_batch(struct evaluation *evaluation, struct graph *graph,
                        const struct candidates *gathered, const struct feed *step,
                        struct pt_error *err)
{
    size_t bytes = float_bytes(evaluation->group->size * step->count * evaluation->depth);
    struct candidates candidates = {.rows = step->count};

    candidates.scores = graph_host_memory(graph, bytes);
    candidates.labels = graph_host_memory(graph, bytes);
    if (graph_check(graph, err) < 0 ||
        device_read(graph->device, candidates.scores, gathered->scores, bytes, err) < 0 ||
        device_read(graph->device, candidates.labels, gathered->labels, bytes, err) < 0)
        return -1;

    const int32_t *offsets = (const int32_t *)step->arrays[XC_LABEL_OFFSETS].data;
    const int32_t *labels = (const int32_t *)buffer_text(&step->arrays[XC_LABELS]);

    for (int64_t row = 0; row < step->count; row++) {
        struct label_list truth = {labels + offsets[row], offsets[row + 1] - offsets[row]};

        if (record_row(evaluation, &candidates, row, truth, err) < 0)
            return -1;
    }
    return 0;
}

static struct tensor *score(void *state, struct graph *graph, const struct tensor *features,
                            const struct feed *step, struct pt_error *err)
{
    struct evaluation *evaluation = state;
    struct communicator *group = evaluation->group;
    int64_t share = step->count * evaluation->depth;
    struct candidates gathered = {.rows = step->count};

    gathered.scores = graph_device_memory(graph, float_bytes(group->size * share));
    gathered.labels = graph_device_memory(graph, float_bytes(group->size * share));
    if (graph_check(graph, err) < 0)
        return NULL;

    struct label_lists positives = xc_upload_lists(graph, step, XC_LABEL_OFFSETS);
    struct classifier_ranking ranking = {
        .excluded = xc_upload_lists(graph, step, XC_FILTER_OFFSETS),
        .top = evaluation->depth,
        .scores = gathered.scores + group->rank * share,
        .labels = gathered.labels + group->rank * share,
    };
    struct tensor *loss = classifier_rank(graph, features, &evaluation->xc->classifier, positives,
                                          xc_loss_factor(evaluation->xc, step), &ranking);

    if (graph_check(graph, err) < 0 ||
        comm_all_gather(group, gathered.scores, float_bytes(share), err) < 0 ||
        comm_all_gather(group, gathered.labels, float_bytes(share), err) < 0)
        return NULL;
    if (group->rank == 0 && record_batch(evaluation, graph, &gathered, step, err) < 0)
        return NULL;
    return loss;
}

static int save(void *state, cJSON *saved, struct pt_error *err)
{
    struct evaluation *evaluation = state;

    cJSON_AddNumberToObject(saved, WRITTEN_BYTES, (double)output_size(evaluation->predictions));
    ranking_metrics_save(&evaluation->metrics, saved);
    return output_sync(evaluation->predictions, err);
}

static int finish(void *state, cJSON *metrics, struct pt_error *err)
{
    struct evaluation *evaluation = state;

    ranking_metrics_report(&evaluation->metrics, metrics);
    if (evaluation->predictions == NULL)
        return 0;
    if (output_finish(evaluation->predictions, err) < 0)
        return -1;
    return path_rename(evaluation->draft_path, evaluation->path, err);
}

const struct evaluator xc_evaluator = {
    .metrics = ranking_metric_list,
    .create = create,
    .score = score,
    .save = save,
    .finish = finish,
    .destroy = destroy,
};
