#include "worker/engine/operations.h"

static struct classifier describe(const struct tensor *x, const struct classifier_layer *layer,
                                  struct label_lists positives, double loss_factor, float *loss)
{
    return (struct classifier){
        .rows = x->rows,
        .width = x->columns,
        .first_label = layer->first_label,
        .label_count = layer->weight->rows,
        .features = x->values,
        .weights = layer->weight->values,
        .positives = positives,
        .loss_factor = loss_factor,
        .loss = loss,
        .format = x->format,
        .weight_format = layer->weight->format,
    };
}

struct tensor *classifier_train(struct graph *graph, struct tensor *x,
                                const struct classifier_layer *layer, struct label_lists positives,
                                double loss_factor)
{
    struct tensor *loss = graph_tensor(graph, FORMAT_FP32, 1, 1);
    struct classifier classifier = describe(x, layer, positives, loss_factor, loss->values);
    struct classifier_update update = {
        .rule = layer->sgd->rule,
        .velocities = layer->sgd->velocities,
        .feature_gradients = graph_new_gradient(graph, x),
        .gradient_scale = graph->loss_scale,
        .rounding_key = layer->sgd->rounding_key,
    };

    if (graph->failed)
        return graph_nothing(graph);

    graph->kernels->classifier_train(graph->device, &classifier, &update);
    graph->flops += 6 * (double)x->rows * (double)tensor_elements(layer->weight); /* 3 products */
    graph_pass_gradient(graph, x, update.feature_gradients);
    return loss;
}

struct tensor *classifier_rank(struct graph *graph, const struct tensor *x,
                               const struct classifier_layer *layer, struct label_lists positives,
                               double loss_factor, const struct classifier_ranking *ranking)
{
    struct tensor *loss = graph_tensor(graph, FORMAT_FP32, 1, 1);
    struct classifier classifier = describe(x, layer, positives, loss_factor, loss->values);

    if (!graph->failed)
        graph->kernels->classifier_rank(graph->device, &classifier, ranking);
    return loss;
}
