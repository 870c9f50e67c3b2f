#include "worker/train/first_weights.h"

#include "worker/train/import.h"

int first_weights_list_sources(struct option_choice model, struct stage_sources *sources,
                               struct pt_error *err)
{
    const struct origin *origin = model_type_of(model)->origin;
    struct import imports[ORIGIN_MOST_IMPORTS];

    if (origin == NULL)
        return 0;
    if (origin->list_sources(model.options, sources, err) < 0)
        return -1;

    int count = origin->list_imports(model.options, imports);

    for (int i = 0; i < count; i++)
        if (import_list_sources(&imports[i], sources, err) < 0)
            return -1;
    return 0;
}

static int derive(struct stepper *stepper, const struct origin *origin, struct pt_error *err)
{
    struct replica *replica = stepper->replica;
    struct device *device = replica->compute.device;
    struct graph graph;

    graph_init(&graph, device, replica->precision->format);
    graph.lender = &stepper->traffic.lender;

    int status = origin->derive(replica->model, &graph, replica->job->reporter, err);

    traffic_settle(&stepper->traffic);
    graph_free(&graph);
    parameters_round(&replica->parameters);
    return status < 0 ? -1 : device->kernels->finish(device, err);
}

int first_weights_set(struct stepper *stepper, uint64_t seed, struct pt_error *err)
{
    struct replica *replica = stepper->replica;
    const struct origin *origin = replica->model->type->origin;
    struct reporter *reporter = replica->job->reporter;
    struct import imports[ORIGIN_MOST_IMPORTS];
    int count = origin != NULL ? origin->list_imports(replica->options, imports) : 0;

    for (int i = 0; i < count; i++)
        if (import_mark(&imports[i], &replica->parameters, err) < 0)
            return -1;
    if (parameters_initialize(&replica->parameters, seed, reporter, err) < 0)
        return -1;

    for (int i = 0; i < count; i++)
        if (import_load(&imports[i], &replica->parameters, reporter, err) < 0)
            return -1;
    return origin != NULL && origin->derive != NULL ? derive(stepper, origin, err) : 0;
}
