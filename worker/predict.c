#include "worker/predict.h"

#include <stdlib.h>

#include "base/memory.h"
#include "worker/models/predictor.h"
#include "worker/train/model_folder.h"

struct predicting {
    struct stage_job job; /* of a rank that is alone, and reports to nobody */
    struct model_config config;
    struct replica replica;
    struct graph graph;
    const struct predictor *predictor;
    void *prediction; /* the predictor's state */
};

static int build_model(struct predicting *self, const struct predict_settings *settings,
                       struct pt_error *err)
{
    if (model_config_load(&self->config, settings->folder, err) < 0)
        return -1;

    const struct model_type *type = model_type_of(self->config.model);
    struct replica_settings replica = {
        .model = self->config.model,
        .precision = settings->precision,
        .attributes = self->config.attributes,
    };

    self->predictor = type->predictor;
    if (self->predictor == NULL)
        return pt_reject(err, "%s: a model of type '%s' makes no predictions", settings->folder,
                         type->variant.name);
    if (replica_open(&self->replica, &self->job, &replica, err) < 0)
        return pt_wrap(err, "%s", settings->folder);

    graph_init(&self->graph, self->replica.compute.device, self->replica.parameters.format);
    return 0;
}

static int load(struct predicting *self, const struct predict_settings *settings,
                struct pt_error *err)
{
    const struct prediction_settings prediction = {settings->folder, settings->top,
                                                   settings->threads};

    self->job = (struct stage_job){
        .ranks = 1,
        .local_ranks = 1,
        .threads = settings->threads,
        .gpu = settings->gpu,
    };
    if (build_model(self, settings, err) < 0)
        return -1;

    self->prediction = self->predictor->create(self->replica.model, &prediction, err);
    if (self->prediction == NULL)
        return -1;
    return model_folder_load(&self->replica, settings->folder, err);
}

struct predicting *predict_open(const struct predict_settings *settings, struct pt_error *err)
{
    struct predicting *self = memory_allocate(1, sizeof *self, err);

    if (self != NULL && load(self, settings, err) < 0) {
        predict_close(self);
        return NULL;
    }
    return self;
}

void predict_close(struct predicting *self)
{
    if (self == NULL)
        return;

    if (self->prediction != NULL)
        self->predictor->destroy(self->prediction);
    graph_free(&self->graph);
    replica_close(&self->replica);
    cJSON_Delete(self->config.document);
    free(self);
}

/* Returns as predict_next does, and counts the lines that the batch has got. */
static int fill_batch(struct predicting *self, struct lines *lines, int64_t *count,
                      struct pt_error *err)
{
    int room;

    do {
        struct line line;
        int status = lines_next(lines, &line, err);

        if (status <= 0)
            return status;

        room = self->predictor->add(self->prediction, line.text, err);
        if (room < 0)
            return line_wrap(&line, err);
        ++*count;
    } while (room == BATCH_HAS_ROOM && lines_ready(lines));

    return 1;
}

static int answer_batch(struct predicting *self, struct buffer *answers, struct pt_error *err)
{
    size_t size_before = answers->size;

    graph_begin(&self->graph, false);
    if (self->predictor->answer(self->prediction, &self->graph, answers, err) == 0 &&
        buffer_check(answers, err) == 0)
        return 0;

    buffer_truncate(answers, size_before);
    return -1;
}

bool predict_takes_files(const struct predicting *self)
{
    return self->predictor->takes_files;
}

int64_t predict_some(struct predicting *self, const char *const *lines, int64_t count,
                     struct buffer *answers, struct pt_error *err)
{
    struct pt_error input_error;
    int room = BATCH_HAS_ROOM;
    int64_t taken = 0;

    while (room == BATCH_HAS_ROOM && taken < count) {
        room = self->predictor->add(self->prediction, lines[taken], &input_error);
        taken += room >= 0;
    }

    if (taken > 0 && answer_batch(self, answers, err) < 0)
        return -1;
    if (room < 0)
        *err = input_error;
    return room < 0 ? -1 : taken;
}

int predict_next(struct predicting *self, struct lines *lines, struct buffer *answers,
                 struct pt_error *err)
{
    struct pt_error input_error;
    int64_t count = 0;
    int status = fill_batch(self, lines, &count, &input_error);

    if (count > 0 && answer_batch(self, answers, err) < 0)
        return -1;
    if (status < 0)
        *err = input_error;
    return status;
}
