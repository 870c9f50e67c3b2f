#include "worker/embed/encoder.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/pool.h"

static void list_models(struct buffer *names, bool with_text)
{
    for (const struct option_variant *const *each = model_types; *each != NULL; each++) {
        const struct embedder *embedder = ((const struct model_type *)*each)->embedder;

        if (embedder != NULL && (!with_text || embedder->text_format != NULL))
            buffer_print(names, "%s%s", names->size > 0 ? ", " : "", (*each)->name);
    }
}

int encoder_check(const struct model_type *type, const char *text_option, struct pt_error *err)
{
    struct buffer names = {0};

    if (type->embedder != NULL && (text_option == NULL || type->embedder->text_format != NULL))
        return 0;

    list_models(&names, type->embedder != NULL);
    if (type->embedder == NULL)
        pt_reject(err, "model: one of type '%s' has no encoder that embeds images; use one of %s",
                  type->variant.name, buffer_text(&names));
    else
        pt_reject(err, "%s: the model '%s' takes no text; leave this out, or use one of %s",
                  text_option, type->variant.name, buffer_text(&names));

    buffer_free(&names);
    return -1;
}

static int open_reader(struct encoder *encoder, const struct saved_model *saved,
                       struct pt_error *err)
{
    const struct model *model = encoder->replica.model;
    const struct embedder *embedder = model->type->embedder;
    char folder[PATH_MAX];

    if (saved->checkpoint != NULL)
        return pt_reject(err, "model: a checkpoint has no tokenizer, so it takes no text; name "
                              "the finished model");
    if (path_format(folder, err, "%s/%s", saved->folder, embedder->tokenizer_folder) < 0)
        return -1;
    return text_reader_open(&encoder->reader, folder, embedder->text_format(model), err);
}

static int reserve_batch(struct encoder *encoder, struct pt_error *err)
{
    size_t most = (size_t)encoder->settings.batch_size;

    encoder->keys = memory_allocate(most, sizeof *encoder->keys, err);
    encoder->files = memory_allocate(most, sizeof *encoder->files, err);
    if (encoder->keys == NULL || encoder->files == NULL)
        return -1;

    encoder->pool = pool_create(encoder->replica.job->threads, err);
    return encoder->pool != NULL ? 0 : -1;
}

int encoder_open(struct encoder *encoder, const struct stage_job *job,
                 const struct saved_model *saved, struct encoder_settings settings,
                 struct pt_error *err)
{
    struct replica *replica = &encoder->replica;
    struct replica_settings building = {
        .model = saved->config.model,
        .precision = settings.precision,
        .attributes = saved->config.attributes,
    };

    encoder->settings = settings;
    if (replica_open(replica, job, &building, err) < 0)
        return -1;

    graph_init(&encoder->graph, replica->compute.device, replica->parameters.format);
    encoder->images = *replica->model->type->embedder->image_input(replica->model);
    if (reserve_batch(encoder, err) < 0 ||
        (settings.has_text && open_reader(encoder, saved, err) < 0))
        return -1;

    reporter_phase(job->reporter, "loading");
    return saved_model_load(saved, replica, err);
}

void encoder_close(struct encoder *encoder)
{
    for (int64_t i = 0; encoder->files != NULL && i < encoder->settings.batch_size; i++)
        buffer_free(&encoder->files[i]);
    for (int i = 0; i < TEXT_ARRAYS; i++)
        buffer_free(&encoder->text[i]);

    buffer_free(&encoder->patches);
    free(encoder->files);
    free(encoder->keys);
    pool_destroy(encoder->pool);
    text_reader_close(&encoder->reader);
    graph_free(&encoder->graph);
    replica_close(&encoder->replica);
}

struct buffer *encoder_add(struct encoder *encoder, const char *text, struct pt_error *err)
{
    struct buffer *file = &encoder->files[encoder->count];

    if (encoder->settings.has_text &&
        text_reader_add(&encoder->reader, text, encoder->text, err) < 0)
        return NULL;

    encoder->count++;
    buffer_truncate(file, 0);
    return file;
}

static int decode(void *context, int64_t item, struct pt_error *err)
{
    const struct encoder *encoder = context;
    float *patches = (float *)encoder->patches.data + item * image_input_values(&encoder->images);

    return image_input_prepare(&encoder->images, &encoder->files[item], NULL, patches, err);
}

int encoder_prepare(struct encoder *encoder, struct pt_error *err)
{
    if (encoder->count == 0)
        return 0;
    if (image_input_extend(&encoder->images, encoder->count, &encoder->patches, err) == NULL)
        return -1;
    return pool_run(encoder->pool, encoder->count, decode, encoder, err);
}

struct tensor *encoder_run(struct encoder *encoder)
{
    const struct model *model = encoder->replica.model;
    struct graph *graph = &encoder->graph;
    struct embedding_batch batch = {
        .count = encoder->count,
        .keys = encoder->keys,
        .patches = (const float *)encoder->patches.data,
        .text = encoder->settings.has_text ? encoder->text : NULL,
        .is_pooled = encoder->settings.is_pooled,
    };

    graph_begin(graph, false);

    struct tensor *features = batch.count > 0 ? model->type->embedder->encode(model, graph, &batch)
                                              : graph_nothing(graph);

    encoder->count = 0;
    buffer_truncate(&encoder->patches, 0);
    text_arrays_clear(encoder->text);
    return features;
}

struct tensor *encoder_probe(struct encoder *encoder, struct pt_error *err)
{
    float *patches = image_input_extend(&encoder->images, 1, &encoder->patches, err);

    if (patches == NULL || encoder_add(encoder, "", err) == NULL)
        return NULL;

    memset(patches, 0, float_bytes(image_input_values(&encoder->images)));

    struct tensor *features = encoder_run(encoder);

    return graph_check(&encoder->graph, err) < 0 ? NULL : features;
}
