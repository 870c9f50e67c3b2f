#include "worker/embed/embedding.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "pipeline/stages/outputs.h"
#include "worker/embed/encoder.h"
#include "worker/embed/feature_file.h"
#include "worker/models/values.h"

#define NAMES_FILE "names.txt"

struct embedding {
    const struct stage_job *job;
    const struct embed_config *config;
    struct saved_model saved;
    struct encoder encoder;
    struct texts texts;
    struct feature_shape shape;
    enum format format; /* of the features, until they are written */

    struct gallery gallery;
    int64_t passed; /* images of the gallery */

    /* Rank 0's. */
    struct feature_file file;
    int64_t saved_shards; /* those that had begun at the last save */
};

static int open_saved(struct saved_model *saved, const struct embed_config *config,
                      struct pt_error *err)
{
    if (saved_model_open(saved, config->model, err) < 0)
        return pt_wrap(err, "model");
    return encoder_check(model_type_of(saved->config.model), text_config_option(&config->text),
                         err);
}

/* Another stage than train may leave a model too, and is judged once it has. */
static int check_coming_model(const struct embed_config *config, const cJSON *stage,
                              struct pt_error *err)
{
    const cJSON *model = json_member(stage, "model");

    if (strcmp(json_member(stage, "type")->valuestring, "train") != 0)
        return 0;
    return encoder_check(model_type_of(options_choice(model_types, model)),
                         text_config_option(&config->text), err);
}

int embedding_list_sources(const struct embed_config *config, struct stage_sources *sources,
                           struct pt_error *err)
{
    const char *table = config->text.texts;

    if (input_is_stage(table))
        return pt_reject(err, "texts: has to be a table's file, not a stage; give its path");
    if (table != NULL && stage_sources_add_file(sources, "texts", table, err) < 0)
        return pt_wrap(err, "texts");
    if (input_is_stage(config->model))
        return check_coming_model(config, stage_sources_options_of(sources, config->model + 1),
                                  err);

    struct saved_model saved = {0};
    int status = open_saved(&saved, config, err);

    if (status == 0)
        status = stage_sources_add_folder(sources, "model", saved.folder, err);

    saved_model_close(&saved);
    return status;
}

static int open_gallery(struct gallery *gallery, const struct embed_config *config,
                        const char *folder, struct pt_error *err)
{
    if (gallery_open(gallery, folder, config->split, err) < 0)
        return -1;
    if (config->text.captions && !gallery->has_clips)
        return pt_reject(err, "captions: only clips have any; for images, use 'text' or 'texts'");
    return 0;
}

int embedding_check_images(const struct embed_config *config, const char *folder,
                           struct pt_error *err)
{
    struct gallery gallery;
    int status = open_gallery(&gallery, config, folder, err);

    gallery_close(&gallery);
    return status;
}

static bool has_text(const struct embedding *run)
{
    return text_config_option(&run->config->text) != NULL;
}

static int fit_images(struct embedding *run, struct pt_error *err)
{
    const cJSON *attributes = run->gallery.attributes;
    struct image_input *images = &run->encoder.images;
    int64_t stored = 0;

    images->channels_first = cJSON_IsTrue(json_member(attributes, IMAGES_CHANNELS_FIRST));
    if (!run->gallery.has_clips)
        return image_channels_check(attributes, images->channels, &stored, err) < 0
                   ? pt_wrap(err, "images")
                   : 0;
    if (images->channels != 1 && images->channels != 3)
        return pt_reject(
            err, "images: frames have 3 channels, and the model %" PRId64 "; name other data",
            images->channels);
    return 0;
}

static int open_encoder(struct embedding *run, struct pt_error *err)
{
    const struct embed_config *config = run->config;
    struct encoder_settings settings = {
        .precision = config->precision,
        .batch_size = config->batch_size,
        .has_text = has_text(run),
        .is_pooled = strcmp(config->features, EMBED_POOLED) == 0,
    };

    if (open_saved(&run->saved, config, err) < 0 ||
        encoder_open(&run->encoder, run->job, &run->saved, settings, err) < 0 ||
        fit_images(run, err) < 0)
        return -1;

    const struct tensor *features = encoder_probe(&run->encoder, err);

    if (features == NULL)
        return -1;

    run->shape.tokens = settings.is_pooled ? 0 : features->rows;
    run->shape.width = features->columns;
    run->format = features->format;
    return 0;
}

/* It also asks for each image's text, so that a missing one shows before the long work. */
static int list_images(struct embedding *run, struct gallery *gallery, struct output *names,
                       struct pt_error *err)
{
    struct buffer line = {0};
    int status = gallery_next(gallery, err);

    for (; status > 0; run->shape.images++) {
        buffer_truncate(&line, 0);
        if (gallery_describe(gallery, &line, err) < 0 ||
            output_print(names, err, "%s\n", buffer_text(&line)) < 0 ||
            (has_text(run) && texts_find(&run->texts, gallery, err) == NULL))
            status = -1;
        else
            status = gallery_next(gallery, err);

        reporter_bytes_moved(run->job->reporter, (int64_t)line.size);
    }

    buffer_free(&line);
    return status < 0 ? -1 : output_finish(names, err);
}

/* Counts the images too. */
static int write_names(struct embedding *run, struct pt_error *err)
{
    struct gallery gallery = {0};
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" NAMES_FILE, run->job->output) < 0)
        return -1;

    struct output *names = output_create(path, err);
    int status = -1;

    if (names != NULL && open_gallery(&gallery, run->config, run->config->images, err) == 0)
        status = list_images(run, &gallery, names, err);

    gallery_close(&gallery);
    output_destroy(names);
    return status;
}

/* Returns the first image that is still to do, on every rank; or -1. */
static int64_t resume(struct embedding *run, struct pt_error *err)
{
    const struct stage_job *job = run->job;
    struct replica *replica = &run->encoder.replica;

    reporter_phase(job->reporter, "listing");
    if (job->rank == 0 &&
        (write_names(run, err) < 0 ||
         feature_file_open(&run->file, job, run->shape, run->config->batch_size, err) < 0))
        return -1;

    int64_t first = run->file.rows;

    if (compute_follow_first(&replica->compute, &run->shape.images, err) < 0 ||
        compute_follow_first(&replica->compute, &first, err) < 0)
        return -1;

    printf("%s: from image %" PRId64 " of %" PRId64 ", on %s, in %s\n", job->name, first,
           run->shape.images, replica->compute.device->name, replica->precision->name);
    return first;
}

/* The images of a rank, in the round that starts at `first`. */
static struct span batch_of(const struct embedding *run, int64_t first, int rank)
{
    struct span batch = {first + rank * run->config->batch_size, run->config->batch_size};

    return span_within(batch, run->shape.images);
}

static int move_to(struct embedding *run, int64_t image, struct pt_error *err)
{
    for (; run->passed <= image; run->passed++) {
        int status = gallery_next(&run->gallery, err);

        if (status <= 0)
            return status < 0 ? -1 : pt_fail(err, "%s has lost images", run->config->images);
        reporter_bytes_moved(run->job->reporter, 1);
    }
    return 0;
}

static int add_image(struct embedding *run, struct pt_error *err)
{
    const char *text = has_text(run) ? texts_find(&run->texts, &run->gallery, err) : "";
    struct buffer *file = text != NULL ? encoder_add(&run->encoder, text, err) : NULL;

    return file != NULL ? gallery_read(&run->gallery, file, err) : -1;
}

static int read_batch(struct embedding *run, int64_t first, struct pt_error *err)
{
    struct span batch = batch_of(run, first, run->job->rank);

    for (int64_t image = batch.first; image < batch.first + batch.count; image++)
        if (move_to(run, image, err) < 0 || add_image(run, err) < 0)
            return -1;

    if (encoder_prepare(&run->encoder, err) < 0)
        return pt_wrap(err, "images %" PRId64 " to %" PRId64, batch.first,
                       batch.first + batch.count - 1);
    return 0;
}

/* Returns the whole round's features on rank 0, a row for each image, and no rows elsewhere. */
static struct tensor *collect(struct embedding *run, struct span round, const struct tensor *own,
                              struct pt_error *err)
{
    struct communicator *group = run->encoder.replica.compute.group;
    struct graph *graph = &run->encoder.graph;
    int64_t values = feature_values(&run->shape);
    struct tensor *all =
        graph_tensor(graph, run->format, group->rank == 0 ? round.count : 0, values);
    struct parcel *parcels = graph_host_memory(graph, (size_t)group->size * sizeof *parcels);

    if (graph_check(graph, err) < 0)
        return NULL;

    memset(parcels, 0, (size_t)group->size * sizeof *parcels);
    if (group->rank == 0)
        graph->kernels->copy(graph->device, all->values, own->values, tensor_bytes(own));
    else
        parcels[0] = (struct parcel){.sent = own->values, .sent_bytes = tensor_bytes(own)};

    for (int rank = 1; group->rank == 0 && rank < group->size; rank++) {
        struct span batch = batch_of(run, round.first, rank);

        parcels[rank].received =
            format_at(all->format, all->values, (batch.first - round.first) * values);
        parcels[rank].received_bytes = format_bytes(all->format, batch.count * values);
    }
    return comm_all_to_all(group, parcels, err) < 0 ? NULL : all;
}

static int write_features(struct embedding *run, const struct tensor *features,
                          struct pt_error *err)
{
    const float *values = values_fetch(&run->encoder.graph, features, err);

    if (values == NULL)
        return -1;
    if (!values_are_finite(values, tensor_elements(features)))
        return saved_model_reject_result("features are not finite", features->format, err);
    return feature_file_append(&run->file, values, features->rows, err);
}

/* Returns whether any rank has been asked to leave, or -1. */
static int agree_to_leave(struct embedding *run, struct pt_error *err)
{
    struct graph *graph = &run->encoder.graph;
    float wishes = reporter_asked_to_leave(run->job->reporter);
    float *sum = graph_device_memory(graph, sizeof wishes);

    if (graph_check(graph, err) < 0)
        return -1;

    graph->kernels->upload(graph->device, sum, &wishes, sizeof wishes);
    if (comm_all_reduce(run->encoder.replica.compute.group, sum, 1, err) < 0 ||
        device_read(graph->device, &wishes, sum, sizeof wishes, err) < 0)
        return -1;
    return wishes > 0;
}

/* This round's batch is prepared, and the next is read while a GPU works on it. */
static int run_round(struct embedding *run, struct span round, struct pt_error *err)
{
    const struct tensor *own = encoder_run(&run->encoder);

    if (graph_check(&run->encoder.graph, err) < 0 ||
        read_batch(run, round.first + round.count, err) < 0)
        return -1;

    const struct tensor *all = collect(run, round, own, err);

    if (all == NULL)
        return -1;
    return run->job->rank == 0 ? write_features(run, all, err) : 0;
}

static int save_if_due(struct embedding *run, bool leaves, struct pt_error *err)
{
    if (run->job->rank != 0 || (!leaves && run->gallery.shards_begun == run->saved_shards))
        return 0;

    run->saved_shards = run->gallery.shards_begun;
    return feature_file_save(&run->file, err);
}

static int run_rounds(struct embedding *run, int64_t first, struct pt_error *err)
{
    int64_t total = run->shape.images;

    reporter_phase(run->job->reporter, "embedding");
    reporter_progress(run->job->reporter, first, total, "images");
    if (read_batch(run, first, err) < 0)
        return -1;

    run->saved_shards = run->gallery.shards_begun;
    for (;;) {
        struct span round = {first,
                             smaller(run->job->ranks * run->config->batch_size, total - first)};

        if (run_round(run, round, err) < 0)
            return -1;

        first += round.count;
        reporter_progress(run->job->reporter, first, total, "images");
        if (first == total)
            return STAGE_DONE;

        int leaves = agree_to_leave(run, err);

        if (leaves < 0 || save_if_due(run, leaves, err) < 0)
            return -1;
        if (leaves)
            return STAGE_LEFT;
    }
}

static int embed_all(struct embedding *run, struct pt_error *err)
{
    const struct embed_config *config = run->config;

    if (open_gallery(&run->gallery, config, config->images, err) < 0 ||
        texts_open(&run->texts, &config->text, err) < 0 || open_encoder(run, err) < 0)
        return -1;

    int64_t first = resume(run, err);
    int outcome = first >= 0 ? run_rounds(run, first, err) : -1;

    if (outcome < 0)
        return -1;
    if (outcome == STAGE_DONE && run->job->rank == 0 && feature_file_finish(&run->file, err) < 0)
        return -1;
    return compute_leave(&run->encoder.replica.compute, err) < 0 ? -1 : outcome;
}

int embedding_run(const struct stage_job *job, const struct embed_config *config,
                  struct pt_error *err)
{
    struct embedding run = {.job = job, .config = config};
    int outcome = embed_all(&run, err);

    feature_file_close(&run.file);
    encoder_close(&run.encoder);
    saved_model_close(&run.saved);
    texts_close(&run.texts);
    gallery_close(&run.gallery);
    return outcome;
}
