#include "worker/models/video_gpt/contrast.h"

#include <math.h>

#include "worker/models/arrangement.h"

void contrast_declare(struct contrast *contrast, struct scope scope,
                      const struct contrast_shape *shape, int64_t queries, int64_t clip_width,
                      int64_t text_width)
{
    const struct initializer logarithm = {CONSTANT, log(shape->temperature)};

    contrast->shape = *shape;
    contrast->queries = queries;
    contrast->clip_projection = declare_linear(scope, "clip_projection", clip_width, shape->width,
                                               fan_in_initializer(clip_width));
    contrast->text_projection = declare_linear(scope, "text_projection", text_width, shape->width,
                                               fan_in_initializer(text_width));
    contrast->temperature = (struct temperature){
        .logarithm = declare_vector(scope, "log_temperature", 1, logarithm),
        .least = CONTRAST_LEAST_TEMPERATURE,
        .most = CONTRAST_MOST_TEMPERATURE,
    };
}

struct tensor *contrast_features(struct graph *graph, const struct contrast *contrast,
                                 struct tensor *abstract, struct tensor *texts)
{
    int64_t samples = texts->rows;
    int64_t queries = contrast->queries;
    struct arrangement by_sample = arrangement_start(graph, samples, queries + 1);

    for (int64_t sample = 0; sample < samples; sample++) {
        arrangement_add(&by_sample, sample * queries, queries, 1);
        arrangement_add(&by_sample, samples * queries + sample, 1, 0);
    }

    struct tensor *clips =
        unit_rows(graph, linear(graph, abstract, &contrast->clip_projection), NULL);
    struct tensor *captions =
        unit_rows(graph, linear(graph, texts, &contrast->text_projection), &contrast->temperature);
    struct tensor *vectors =
        move_rows(graph, join_rows(graph, clips, captions, NULL), &by_sample, NULL);

    return reshape(graph, vectors, NULL, samples, contrast_feature_count(contrast));
}

struct tensor *contrast_similarities(struct graph *graph, struct tensor *clips,
                                     struct tensor *texts)
{
    return max_pool(graph, dot_products(graph, clips, texts));
}

/* The vectors are the features, at queries + 1 rows to a sample. */
static struct tensor *compare(struct graph *graph, const struct contrast *contrast,
                              struct tensor *vectors, struct span clips, struct span texts)
{
    int64_t queries = contrast->queries;
    int64_t stride = queries + 1;
    struct arrangement clip_rows = arrangement_start(graph, clips.count, queries);
    struct arrangement text_rows = arrangement_start(graph, texts.count, 1);

    for (int64_t i = 0; i < clips.count; i++)
        arrangement_add(&clip_rows, (clips.first + i) * stride, queries, 1);
    arrangement_add(&text_rows, texts.first * stride + queries, texts.count, stride);

    struct tensor *clip_vectors = arrange_rows(graph, vectors, &clip_rows, NULL);
    struct tensor *text_vectors = arrange_rows(graph, vectors, &text_rows, NULL);

    return contrast_similarities(graph, clip_vectors, text_vectors);
}

struct tensor *contrast_loss(struct graph *graph, const struct contrast *contrast,
                             struct tensor *features, struct span own, float *figure)
{
    struct span all = {0, features->rows};
    struct arrangement partners = arrangement_start(graph, own.count, 1);
    struct targets targets = {
        .classes = partners.ids,
        .factor = 0.5 / (double)all.count,
        .smoothing = contrast->shape.smoothing,
        .figure = figure,
    };

    arrangement_add(&partners, own.first, own.count, 1);

    struct tensor *vectors =
        reshape(graph, features, NULL, all.count * (contrast->queries + 1), contrast->shape.width);
    struct tensor *to_texts = compare(graph, contrast, vectors, own, all);
    struct tensor *to_clips = transpose(graph, compare(graph, contrast, vectors, all, own));
    struct tensor *loss = cross_entropy(graph, to_texts, &targets);

    return add(graph, loss, cross_entropy(graph, to_clips, &targets));
}
