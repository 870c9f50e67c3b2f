/* Each rank examines its own clips. Rank 0 writes their captions down, and keeps their vectors for
 * the recall.
 *
 * The loss is the captions' alone, since the contrastive one would depend on the batch size. */
#include "worker/models/evaluator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "worker/models/values.h"
#include "worker/models/video_gpt/caption_log.h"
#include "worker/models/video_gpt/recall.h"

#define PERPLEXITY "perplexity"
#define VECTOR_BYTES "vector_bytes"

struct evaluation {
    const struct video_gpt *model;
    struct device *device;
    struct reporter *reporter;
    int64_t most_tokens; /* 0 when no captions are written */

    /* Rank 0's; each may be NULL. */
    struct caption_log *captions;
    struct output *vectors;
    char vectors_path[PATH_MAX];
    bool is_saved; /* so a later attempt may go on with that file */
};

struct record {
    uint64_t reference_hash;
    int64_t length;
    int32_t tokens[]; /* [most_tokens]; the features follow, as floats */
};

static size_t feature_bytes(const struct evaluation *self)
{
    return float_bytes(contrast_feature_count(&self->model->contrast));
}

static size_t features_offset(const struct evaluation *self)
{
    return sizeof(struct record) + (size_t)self->most_tokens * sizeof(int32_t);
}

static int open_vectors(struct evaluation *self, const char *folder, const cJSON *saved,
                        struct pt_error *err)
{
    int64_t bytes = 0;

    if (path_format(self->vectors_path, err, "%s/.vectors", folder) < 0 ||
        (saved != NULL && json_get_integer(saved, VECTOR_BYTES, 0, INT64_MAX, &bytes, err) < 0))
        return -1;

    self->is_saved = saved != NULL;
    self->vectors = output_take_over(self->vectors_path, bytes, err);
    return self->vectors != NULL ? 0 : -1;
}

static int open_files(struct evaluation *self, const struct evaluation_settings *settings,
                      const cJSON *saved, struct pt_error *err)
{
    if (video_gpt_contrasts(self->model) && open_vectors(self, settings->scratch, saved, err) < 0)
        return -1;
    if (settings->output == NULL)
        return 0;

    self->captions = caption_log_open(self->model, settings->output, saved, err);
    return self->captions != NULL ? 0 : -1;
}

static void destroy(void *state)
{
    struct evaluation *self = state;

    output_destroy(self->vectors);
    if (self->vectors != NULL && !self->is_saved)
        path_remove_idle(self->vectors_path);
    caption_log_close(self->captions);
    free(self);
}

static void *create(const struct model *model, const struct evaluation_settings *settings,
                    const cJSON *saved, struct pt_error *err)
{
    struct evaluation *self = memory_allocate(1, sizeof *self, err);

    if (self == NULL)
        return NULL;

    self->model = (const struct video_gpt *)model;
    self->device = settings->device;
    self->reporter = settings->reporter;
    self->most_tokens = settings->output != NULL ? video_gpt_longest_caption(self->model) : 0;

    if (settings->group->rank == 0 && open_files(self, settings, saved, err) < 0) {
        destroy(self);
        return NULL;
    }
    return self;
}

static uint64_t hash_caption(const struct feed *feed, int64_t index)
{
    struct text_ids caption = text_arrays_at(feed->arrays, index);

    return hash_bytes(caption.ids, (size_t)caption.length * sizeof *caption.ids);
}

/* features is this rank's share of the feed's, or NULL; captions may be zeroed. */
static void add_records(const struct evaluation *self, const struct feed *feed,
                        const float *features, const struct gpt_generation *captions,
                        struct findings *findings)
{
    struct span own = team_share(self->model->model.ranks.team, feed->count);
    int64_t feature_count = contrast_feature_count(&self->model->contrast);

    for (int64_t i = own.first; i < own.first + own.count; i++) {
        struct record *record =
            findings_add(findings, feed->samples[i], features_offset(self) + feature_bytes(self));

        if (record == NULL)
            return;

        record->reference_hash = hash_caption(feed, i);
        if (features != NULL)
            memcpy((char *)record + features_offset(self),
                   features + (i - own.first) * feature_count, feature_bytes(self));
        if (captions->tokens != NULL) {
            record->length = captions->lengths[i];
            memcpy(record->tokens, captions->tokens + i * captions->most_tokens,
                   (size_t)record->length * sizeof *record->tokens);
        }
    }
    findings->weight += (double)video_gpt_count_targets(feed, own);
}

static int examine(void *state, struct graph *graph, const struct feed *feed,
                   struct findings *findings, struct pt_error *err)
{
    const struct evaluation *self = state;
    const struct video_gpt *model = self->model;
    struct tensor *abstract = video_gpt_watch(model, graph, feed);
    const float *loss =
        values_fetch(graph, video_gpt_caption_loss(model, graph, feed, abstract, 1, NULL), err);
    const float *features = NULL;
    int64_t feature_values = 0;
    struct gpt_generation captions = {0};

    if (loss == NULL)
        return -1;

    if (video_gpt_contrasts(model)) {
        const struct tensor *vectors = video_gpt_features(model, graph, feed, abstract);

        feature_values = tensor_elements(vectors);
        features = values_fetch(graph, vectors, err);
        if (features == NULL)
            return -1;
    }

    if (self->most_tokens > 0 &&
        video_gpt_write_captions(model, graph, feed, abstract, &captions, err) < 0)
        return -1;

    /* The loss speaks for the captions and vectors too, which may overflow where it does not. */
    bool is_sound = !captions.is_spoiled && values_are_finite(features, feature_values);

    findings->loss_sum += is_sound ? *loss : NAN;
    add_records(self, feed, features, &captions, findings);
    return 0;
}

static int collect(void *state, int64_t sample, const void *found, struct pt_error *err)
{
    struct evaluation *self = state;
    const struct record *record = found;
    const float *features = (const float *)((const char *)found + features_offset(self));

    if (self->vectors != NULL && recall_write(self->vectors, &self->model->contrast,
                                              record->reference_hash, features, err) < 0)
        return -1;
    if (self->captions == NULL)
        return 0;
    return caption_log_add(self->captions, sample, record->tokens, record->length, err);
}

static int save(void *state, cJSON *saved, struct pt_error *err)
{
    struct evaluation *self = state;

    if (caption_log_save(self->captions, saved, err) < 0)
        return -1;
    if (self->vectors == NULL)
        return 0;

    self->is_saved = true;
    cJSON_AddNumberToObject(saved, VECTOR_BYTES, (double)output_size(self->vectors));
    return output_sync(self->vectors, err);
}

static int finish(void *state, cJSON *metrics, struct pt_error *err)
{
    struct evaluation *self = state;
    double loss = cJSON_GetNumberValue(json_member(metrics, "loss"));

    self->is_saved = false;
    cJSON_AddNumberToObject(metrics, PERPLEXITY, exp(loss));

    if (self->captions != NULL && caption_log_finish(self->captions, metrics, err) < 0)
        return -1;
    if (self->vectors == NULL)
        return 0;
    if (output_flush(self->vectors, err) < 0)
        return -1;
    return recall_measure(self->vectors_path, &self->model->contrast, self->device, self->reporter,
                          metrics, err);
}

static const struct metric without_recall[] = {
    {PERPLEXITY, .lower_is_better = true, .is_headline = true},
    {0},
};

static const struct metric with_recall[] = {
    {PERPLEXITY, .lower_is_better = true, .is_headline = true},
    RECALL_METRICS,
    {0},
};

#define EVALUATOR(list)                                                                            \
    {                                                                                              \
        .metrics = (list), .create = create, .examine = examine, .collect = collect, .save = save, \
        .finish = finish, .destroy = destroy,                                                      \
    }

const struct evaluator video_gpt_evaluator = EVALUATOR(without_recall);
const struct evaluator video_gpt_evaluator_with_recall = EVALUATOR(with_recall);
