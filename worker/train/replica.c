#include "worker/train/replica.h"

#include "worker/models/origin.h"
#include "worker/train/optimizer.h"

/* The options of a model that is trained already cannot change. */
static const char *memory_remedy(const struct replica_settings *settings)
{
    const struct model_type *type = model_type_of(settings->model);

    if (settings->training)
        return type->memory_remedy;
    return settings->inputs != NULL
               ? "use more ranks and parallel.zero 3, or a device with more memory"
               : "use a device with more memory";
}

static int build_model(struct replica *replica, const struct replica_settings *settings,
                       struct pt_error *err)
{
    const struct model_type *type = model_type_of(settings->model);

    if (settings->attributes != NULL)
        replica->attributes = cJSON_Duplicate(settings->attributes, true);
    else
        replica->attributes = dataset_attributes(&replica->dataset);
    if (json_check_memory(err) < 0)
        return -1;
    if (settings->attributes == NULL && type->origin != NULL &&
        type->origin->survey(settings->model.options, &replica->dataset, replica->attributes,
                             replica->job, err) < 0)
        return -1;

    replica->parameters.device = replica->compute.device;
    replica->parameters.rank = replica->job->rank;
    replica->parameters.ranks = replica->job->ranks;
    replica->parameters.team_size = (int)larger(settings->parallel.tensor, 1);
    replica->parameters.zero = (int)settings->parallel.zero;
    replica->parameters.shards = replica->parallel.whole.shards->size;
    replica->parameters.format = replica->precision->format;
    replica->parameters.memory_remedy = memory_remedy(settings);
    replica->options = settings->model.options;
    replica->model = type->create(replica->options, replica->attributes, &replica->parameters, err);

    if (replica->model == NULL)
        return -1;

    replica->model->ranks = replica->parallel.ranks;
    if (settings->inputs != NULL && type->attach(replica->model, &replica->dataset, err) < 0)
        return -1;
    if (settings->optimizer != NULL)
        optimizer_freeze(&replica->parameters, settings->optimizer);
    return parameters_place(&replica->parameters, settings->training, err);
}

int replica_open(struct replica *replica, const struct stage_job *job,
                 const struct replica_settings *settings, struct pt_error *err)
{
    const struct model_type *type = model_type_of(settings->model);

    replica->job = job;
    replica->coupled_samples = type->couples_samples ? settings->micro_batch_size : 0;
    reporter_phase(job->reporter, "starting");

    if (settings->inputs != NULL &&
        dataset_open(&replica->dataset, type->inputs, settings->inputs, settings->split, err) < 0)
        return -1;
    if (compute_open(&replica->compute, job, err) < 0 ||
        parallel_open(&replica->parallel, &settings->parallel, replica->compute.group, err) < 0)
        return -1;

    replica->precision = precision_choose(settings->precision, job, replica->compute.device, err);
    return replica->precision != NULL ? build_model(replica, settings, err) : -1;
}

void replica_close(struct replica *replica)
{
    if (replica->model != NULL)
        replica->model->type->destroy(replica->model);
    parameters_free(&replica->parameters);
    cJSON_Delete(replica->attributes);
    compute_close(&replica->compute);
    dataset_close(&replica->dataset);
}
