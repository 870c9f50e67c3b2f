#include "worker/train/step.h"

#include <stdlib.h>

#include "base/memory.h"
#include "worker/models/evaluator.h"
#include "worker/models/team.h"
#include "worker/train/exchange.h"

int stepper_open(struct stepper *stepper, struct replica *replica, struct pt_error *err)
{
    struct device *device = replica->compute.device;

    stepper->replica = replica;
    stepper->loss_scale = 1;
    stepper->statistics = statistics_of(&replica->parameters);
    graph_init(&stepper->micro_graph, device, replica->parameters.format);
    graph_init(&stepper->step_graph, device, replica->parameters.format);
    stepper->micro_graph.lender = &stepper->traffic.lender;
    stepper->step_graph.lender = &stepper->traffic.lender;

    /* Pinning takes whole pages, so the host's tally shares its own with nothing. */
    stepper->host_tally = memory_allocate_pages(PAGE_BYTES);
    if (stepper->host_tally == NULL)
        return pt_fail(err, "out of memory");

    device->kernels->pin(device, stepper->host_tally, sizeof *stepper->host_tally);
    return traffic_open(&stepper->traffic, &replica->parameters, &replica->parallel, err);
}

void stepper_close(struct stepper *stepper)
{
    struct device *device = stepper->step_graph.device;

    if (stepper->host_tally != NULL)
        device->kernels->unpin(device, stepper->host_tally);

    free(stepper->host_tally);
    traffic_close(&stepper->traffic);
    graph_free(&stepper->micro_graph);
    graph_free(&stepper->step_graph);
}

static int begin(struct stepper *stepper, bool training, struct pt_error *err)
{
    struct graph *graph = &stepper->step_graph;
    struct step_tally tallies[2] = {{
        .data_wait_s = stepper->data_wait_s,
        .leaving = reporter_asked_to_leave(stepper->replica->job->reporter),
        .saving = stepper->wants_save,
    }};

    graph_begin(graph, training);
    graph->loss_scale = stepper->loss_scale;
    graph->flops = 0;
    stepper->micro_graph.flops = 0;
    stepper->tally = graph_device_memory(graph, sizeof tallies);
    if (graph_check(graph, err) < 0)
        return -1;

    graph->kernels->upload(graph->device, stepper->tally, tallies, sizeof tallies);
    stepper->spare_figures = stepper->tally[1].figures;
    return 0;
}

/* The tally comes down on a queue of its own, so that the host need not wait for later kernels. */
static int end(struct stepper *stepper, struct pt_error *err)
{
    struct compute *compute = &stepper->replica->compute;
    struct device *device = compute->device;
    size_t bytes = sizeof *stepper->tally;
    float flops = (float)(stepper->micro_graph.flops + stepper->step_graph.flops);

    device->kernels->upload(device, &stepper->tally->flops, &flops, sizeof flops);
    if (comm_all_reduce(compute->group, (float *)stepper->tally, bytes / sizeof(float), err) < 0)
        return -1;

    device->kernels->follow(device, QUEUE_REDUCE, QUEUE_COMPUTE);
    device->kernels->use_queue(device, QUEUE_REDUCE);
    device->kernels->download(device, stepper->host_tally, stepper->tally, bytes);
    device->kernels->use_queue(device, QUEUE_COMPUTE);
    return 0;
}

/* It leaves QUEUE_REDUCE empty, so the next step may overwrite all that the queue has read. */
int step_finish(struct stepper *stepper, struct step_tally *tally, struct pt_error *err)
{
    struct device *device = stepper->replica->compute.device;

    if (device->kernels->finish_queue(device, QUEUE_REDUCE, err) < 0)
        return -1;

    *tally = *stepper->host_tally;
    return 0;
}

static void add_loss(struct stepper *stepper, const struct tensor *loss)
{
    struct device *device = stepper->replica->compute.device;
    struct conversion sum = {
        .count = 1,
        .in = loss->values,
        .in_format = loss->format,
        .out = &stepper->tally->loss,
        .out_format = FORMAT_FP32,
        .accumulate = true,
    };

    device->kernels->convert(device, &sum);
}

static int run_forward(struct stepper *stepper, const struct batch *batch, int64_t index,
                       float *figures, struct model_output *output, struct pt_error *err)
{
    const struct model *model = stepper->replica->model;
    const struct feed *feed = &batch->micro_batches[index];
    struct communicator *team = stepper->replica->parallel.ranks.team;
    struct graph *graph = &stepper->micro_graph;

    graph_begin(graph, stepper->step_graph.training);
    graph->loss_scale = stepper->loss_scale;
    if (graph->training)
        statistics_aim(&stepper->statistics, batch, feed);
    *output = model->type->forward(model, graph, feed, &batch->whole, figures);

    /* From here on a team's members are alike, and the head's gradient finds its own way back. */
    if (output->features != NULL) {
        struct team_rows rows = team_divide_rows(graph, team, NULL, feed->count);

        output->features = team_gather(graph, rows, output->features, NULL);
    }
    return graph_check(graph, err);
}

/* For a micro-batch that has been counted already. */
static int repeat_forward(struct stepper *stepper, const struct batch *batch, int64_t index,
                          struct model_output *output, struct pt_error *err)
{
    double flops = stepper->micro_graph.flops;
    int status = run_forward(stepper, batch, index, stepper->spare_figures, output, err);

    stepper->micro_graph.flops = flops;
    return status;
}

/* The step's last pass completes the parameters' gradients. */
static int run_tape(struct stepper *stepper, struct graph *graph, bool is_last,
                    struct pt_error *err)
{
    traffic_turn_back(&stepper->traffic, is_last);
    graph_backward(graph, &stepper->traffic.listener);
    return graph_check(graph, err) < 0 ? -1 : traffic_flush(&stepper->traffic, err);
}

/* feature_gradients is read only when the output has features. */
static int run_back(struct stepper *stepper, struct model_output output,
                    const float *feature_gradients, bool is_last, struct pt_error *err)
{
    struct graph *graph = &stepper->micro_graph;

    if (output.loss != NULL)
        graph_seed_loss(graph, output.loss);
    if (output.features != NULL)
        graph_seed(graph, output.features, feature_gradients);
    return run_tape(stepper, graph, is_last, err);
}

/* Runs every micro-batch forward, adds their losses, and gives every rank all their features. The
 * graph still holds the last, whose output that is. */
static int gather_features(struct stepper *stepper, const struct batch *batch,
                           struct exchange *exchange, struct model_output *last,
                           struct pt_error *err)
{
    int64_t index = 0;

    *exchange = (struct exchange){
        .graph = &stepper->step_graph,
        .group = stepper->replica->parallel.across,
        .batch = batch,
    };

    do {
        if (run_forward(stepper, batch, index, stepper->tally->figures, last, err) < 0 ||
            exchange_add(exchange, index, last->features, err) < 0)
            return -1;
        if (last->loss != NULL)
            add_loss(stepper, last->loss);
    } while (++index < batch->micro_batch_count);

    return exchange_gather(exchange, err);
}

/* Forward and back, which leaves the features their gradient. */
static int run_head(struct stepper *stepper, const struct batch *batch, struct tensor *features,
                    bool is_last, struct pt_error *err)
{
    const struct model *model = stepper->replica->model;
    struct graph *graph = &stepper->step_graph;

    /* It may update weights that a checkpoint's copy is still reading. */
    graph->kernels->follow(graph->device, QUEUE_COMPUTE, QUEUE_SAVE);

    struct tensor *loss =
        model->type->head(model, graph, features, &batch->whole, stepper->tally->figures);

    if (graph_check(graph, err) < 0)
        return -1;

    add_loss(stepper, loss);
    graph_seed_loss(graph, loss);
    return run_tape(stepper, graph, is_last, err);
}

static int train_with_head(struct stepper *stepper, const struct batch *batch, struct pt_error *err)
{
    struct exchange exchange;
    struct model_output output;

    if (gather_features(stepper, batch, &exchange, &output, err) < 0)
        return -1;

    /* Nothing before the head is trained. */
    if (!tensor_wants_gradient(output.features) && !tensor_wants_gradient(output.loss))
        return run_head(stepper, batch, &exchange.features, true, err);

    if (run_head(stepper, batch, &exchange.features, false, err) < 0 ||
        exchange_reduce(&exchange, err) < 0)
        return -1;

    /* Last first, since that one needs no second forward pass. */
    for (int64_t index = batch->micro_batch_count - 1; index >= 0; index--) {
        if (index < batch->micro_batch_count - 1 &&
            repeat_forward(stepper, batch, index, &output, err) < 0)
            return -1;
        if (run_back(stepper, output, exchange_gradients(&exchange, index), index == 0, err) < 0)
            return -1;
    }
    return 0;
}

/* Goes back too, when training. */
static int run_without_head(struct stepper *stepper, const struct batch *batch,
                            struct pt_error *err)
{
    for (int64_t index = 0; index < batch->micro_batch_count; index++) {
        bool is_last = index == batch->micro_batch_count - 1;
        struct model_output output;

        if (run_forward(stepper, batch, index, stepper->tally->figures, &output, err) < 0)
            return -1;

        add_loss(stepper, output.loss);
        if (stepper->step_graph.training && run_back(stepper, output, NULL, is_last, err) < 0)
            return -1;
    }
    return 0;
}

/* The ranks that hold the same gradients each take a share, so that every element counts once.
 * Shares are as aligned as parameters, since a GPU reads anything else slowly. */
static void add_squares(struct stepper *stepper, const struct parameter_run *run,
                        const float *gradients, int64_t count)
{
    const struct parameters *parameters = &stepper->replica->parameters;
    struct device *device = parameters->device;
    int holders = run_holders(run);
    struct span grains = span_share(count / PARAMETER_ALIGNMENT, parameters->ranks / holders,
                                    parameters->rank / holders);

    if (gradients != NULL)
        device->kernels->sum_squares(device, gradients + grains.first * PARAMETER_ALIGNMENT,
                                     grains.count * PARAMETER_ALIGNMENT,
                                     &stepper->tally->gradient_squares);
}

/* Slice by slice where other ranks' lie between, which hold only zeros by now. */
static void add_gradient_squares(struct stepper *stepper)
{
    const struct parameters *parameters = &stepper->replica->parameters;

    for (size_t i = 0; i < parameters->run_count; i++) {
        const struct parameter_run *run = &parameters->runs[i];
        const struct store *store = &run->stores[PLANE_GRADIENTS];

        if (run->shards == 1 || !store->is_whole) {
            add_squares(stepper, run, store->data, store_elements(store, run));
            continue;
        }

        for (const struct bucket *each = run->first_bucket; each != NULL; each = each->next)
            add_squares(stepper, run, store_slice(store, each), bucket_slice(each));
    }
}

int step_train(struct stepper *stepper, const struct batch *batch, struct pt_error *err)
{
    bool has_head = stepper->replica->model->type->head != NULL;

    if (begin(stepper, true, err) < 0 ||
        statistics_begin(&stepper->statistics, &stepper->step_graph, batch, err) < 0 ||
        (has_head ? train_with_head : run_without_head)(stepper, batch, err) < 0)
        return -1;

    traffic_settle(&stepper->traffic);
    add_gradient_squares(stepper);
    if (statistics_share(&stepper->statistics, stepper->replica->parallel.across, err) < 0)
        return -1;
    return end(stepper, err);
}

int step_skip(struct stepper *stepper, struct pt_error *err)
{
    return begin(stepper, true, err) < 0 ? -1 : end(stepper, err);
}

static int evaluate_with_head(struct stepper *stepper, const struct batch *batch, void *evaluation,
                              struct pt_error *err)
{
    const struct model *model = stepper->replica->model;
    const struct evaluator *evaluator = model->type->evaluator;
    struct graph *graph = &stepper->step_graph;
    struct exchange exchange;
    struct model_output last;
    struct tensor *loss = NULL;

    if (gather_features(stepper, batch, &exchange, &last, err) < 0)
        return -1;

    if (evaluator != NULL)
        loss = evaluator->score(evaluation, graph, &exchange.features, &batch->whole, err);
    else
        loss = model->type->head(model, graph, &exchange.features, &batch->whole,
                                 stepper->tally->figures);
    if (loss == NULL || graph_check(graph, err) < 0)
        return -1;

    add_loss(stepper, loss);
    return 0;
}

int step_evaluate(struct stepper *stepper, const struct batch *batch, void *evaluation,
                  struct pt_error *err)
{
    bool has_head = stepper->replica->model->type->head != NULL;

    if (begin(stepper, false, err) < 0)
        return -1;

    int status = has_head ? evaluate_with_head(stepper, batch, evaluation, err)
                          : run_without_head(stepper, batch, err);

    traffic_settle(&stepper->traffic);
    return status < 0 ? -1 : end(stepper, err);
}

int step_draw(struct stepper *stepper, const struct feed *feed, struct image *picture,
              struct pt_error *err)
{
    const struct model *model = stepper->replica->model;
    struct graph *graph = &stepper->micro_graph;

    graph_begin(graph, false);

    int status = model->type->draw(model, graph, feed, picture, err);

    traffic_settle(&stepper->traffic);
    return status < 0 ? -1 : graph_check(graph, err);
}
