#include "worker/train/first_weights.h"

int first_weights_list_sources(struct option_choice model, struct stage_sources *sources,
                               struct pt_error *err)
{
    (void)model;
    (void)sources;
    (void)err;
    return 0;
}

int first_weights_set(struct replica *replica, uint64_t seed, struct pt_error *err)
{
    return parameters_initialize(&replica->parameters, seed, replica->job->reporter, err);
}
