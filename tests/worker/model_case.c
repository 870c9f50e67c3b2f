#include "tests/worker/model_case.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "pipeline/stages/outputs.h"
#include "tests/support/device.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "worker/models/embedder.h"
#include "worker/models/values.h"
#include "worker/stages.h"
#include "worker/train/first_weights.h"
#include "worker/train/schedule.h"
#include "worker/train/stored.h"

#define SEED 1

static struct pt_error err;

static struct {
    cJSON *fixture;
    cJSON *options; /* a train stage's */
    struct stage_job job;
    struct replica replica;
    struct stepper stepper;
    struct optimizer *optimizer;
    struct schedule schedule;
    struct batches *batches;
} run;

struct safetensors *open_tensors(const char *path)
{
    struct safetensors *file = safetensors_open(path, &err);

    assert_made(file);
    return file;
}

float *read_case_tensor(const char *path, const char *name, struct shape *shape)
{
    struct safetensors *file = open_tensors(path);

    *shape = safetensors_find(file, name)->shape;

    struct span all = {0, shape_elements(shape)};
    float *values = test_random_floats(0, all.count, 0);

    assert_ok(safetensors_read(file, name, shape, all, values, &err));
    safetensors_close(file);
    return values;
}

static void resolve_case_options(void)
{
    static const char *const copied[] = {"model", "optimizer", "schedule", NULL};
    const struct option stage = {.type = OPTION_OBJECT, .fields = train_stage.variant.options};
    cJSON *given = cJSON_Parse("{\"batch_size\": 1, \"inputs\": {}}");

    for (const char *const *key = copied; *key != NULL; key++)
        cJSON_AddItemToObject(given, *key, cJSON_Duplicate(json_member(run.fixture, *key), true));

    run.options = options_resolve(&stage, given, "train", &err);
    assert_made(run.options);
    cJSON_Delete(given);

    struct option_choice model = options_choice(model_types, json_member(run.options, "model"));
    const struct model_type *type = (const struct model_type *)model.variant;

    for (const char *const *input = type->inputs; *input != NULL; input++)
        cJSON_AddStringToObject(json_member(run.options, "inputs"), *input, *input);
}

static struct stored_tensors list_weights(void)
{
    struct stored_tensors weights = {0};

    assert_ok(stored_tensors_list(&weights, &run.replica.parameters, NULL, &err));
    return weights;
}

static int read_tensor(void *file, const struct stored_tensor *tensor, struct span elements,
                       float *values, struct pt_error *failure)
{
    return safetensors_read(file, tensor->name, &tensor->shape, elements, values, failure);
}

static void replace_weights(const char *path)
{
    struct safetensors *file = open_tensors(path);
    struct stored_tensors weights = list_weights();
    size_t kept = 0;

    for (size_t i = 0; i < weights.count; i++)
        if (safetensors_find(file, weights.items[i].name) != NULL)
            weights.items[kept++] = weights.items[i];

    weights.count = kept;
    ck_assert_uint_eq(kept, safetensors_count(file));
    assert_ok(stored_tensors_load(&weights, read_tensor, file, NULL, &err));

    free(weights.items);
    safetensors_close(file);
}

static void open_model(bool recomputes)
{
    struct replica_settings settings = {
        .model = options_choice(model_types, json_member(run.options, "model")),
        .inputs = json_member(run.options, "inputs"),
        .split = TRAINING_SPLIT,
        .precision = "fp32",
        .training = true,
        .optimizer = json_member(run.options, "optimizer"),
    };

    run.job = (struct stage_job){.ranks = 1, .threads = 1, .gpu = test_on_cuda() ? 0 : -1};
    assert_ok(replica_open(&run.replica, &run.job, &settings, &err));
    assert_ok(stepper_open(&run.stepper, &run.replica, &err));
    run.stepper.micro_graph.recomputes = recomputes;

    assert_ok(first_weights_set(&run.stepper, SEED, &err));
}

static void start_training(int64_t micro_batch_size)
{
    int64_t steps = cJSON_GetArraySize(json_member(run.fixture, "losses"));
    struct batch_settings reading = {
        .batch_size = run.replica.dataset.samples,
        .micro_batch_size = micro_batch_size,
        .training = true,
        .seed = SEED,
        .first_step = 1,
        .last_step = steps,
    };

    ck_assert_int_gt(steps, 0);
    run.schedule = schedule_from(
        options_choice(schedule_types, json_member(run.options, "schedule")), steps, 1);
    run.optimizer =
        optimizer_create(&run.replica.parameters, json_member(run.options, "optimizer"), &err);
    assert_made(run.optimizer);
    run.batches = batches_create(&run.replica, &reading, &err);
    assert_made(run.batches);
}

static void stop(void)
{
    batches_destroy(run.batches);
    optimizer_destroy(run.optimizer);
    stepper_close(&run.stepper);
    replica_close(&run.replica);
    cJSON_Delete(run.options);
    cJSON_Delete(run.fixture);
}

static void assert_figure(const char *name, const cJSON *lists, const char *key, int64_t step,
                          float actual)
{
    const cJSON *number = cJSON_GetArrayItem(json_member(lists, key), (int)step - 1);

    ck_assert_msg(number != NULL, "the case has no %s for step %d", name, (int)step);
    assert_close(name, &actual, &(float){(float)number->valuedouble}, 1);
}

/* Up to the optimizer's part. */
static void take_step_and_check_figures(int64_t step)
{
    const struct metric *figures = run.replica.model->type->figures;
    const struct batch *batch = batches_next(run.batches, &err);
    struct schedule_factors factors = schedule_at(&run.schedule, step);
    struct optimizer_step settings = {
        .update = step,
        .factors = factors,
        .loss_scale = 1,
    };
    struct step_tally tally;

    assert_made(batch);
    optimizer_prepare(run.optimizer, settings);
    assert_ok(step_train(&run.stepper, batch, &err));
    assert_ok(step_finish(&run.stepper, &tally, &err));

    assert_figure("loss", run.fixture, "losses", step, tally.loss);
    for (int i = 0; figures != NULL && figures[i].name != NULL; i++)
        assert_figure(figures[i].name, json_member(run.fixture, "figures"), figures[i].name, step,
                      (float)metric_value(&figures[i], tally.figures[i]));
}

/* `base` is where the device keeps something shaped like the tensor's parameter. */
static void assert_tensor(struct safetensors *file, const struct stored_tensor *tensor,
                          const float *base)
{
    struct span all = {0, shape_elements(&tensor->shape)};
    float *expected = test_random_floats(0, all.count, 0);
    float *actual = test_random_floats(0, all.count, 0);

    assert_ok(read_tensor(file, tensor, all, expected, &err));
    assert_ok(device_read(run.replica.compute.device, actual, base + tensor->first_element,
                          float_bytes(all.count), &err));
    assert_close(tensor->name, actual, expected, all.count);

    free(actual);
    free(expected);
}

static void assert_tensors(const char *path, bool are_gradients)
{
    struct safetensors *file = open_tensors(path);
    struct stored_tensors weights = list_weights();
    size_t compared = 0;

    for (size_t i = 0; i < weights.count; i++) {
        const struct tensor *whole = &weights.items[i].parameter->tensor;
        const float *base = are_gradients ? whole->gradient : whole->values;

        if (base != NULL) {
            assert_tensor(file, &weights.items[i], base);
            compared++;
        }
    }
    ck_assert_uint_eq(compared, safetensors_count(file));

    free(weights.items);
    safetensors_close(file);
}

static void start(const struct model_case *model_case, input_writer *write_inputs)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s/tests/fixtures/%s", PTFLOW_SOURCE_DIR, model_case->folder);
    ck_assert_int_eq(symlink(folder, CASE), 0);
    run.fixture = json_load(CASE "/case.json", &err);
    assert_made(run.fixture);

    write_inputs(run.fixture);
    resolve_case_options();
    open_model(model_case->recomputes);
}

static void start_from_case_weights(const struct model_case *model_case, input_writer *write_inputs)
{
    start(model_case, write_inputs);
    if (path_exists(CASE "/initial.safetensors"))
        replace_weights(CASE "/initial.safetensors");
}

void visit_model_case(const struct model_case *model_case, input_writer *write_inputs,
                      model_visitor *visit)
{
    start(model_case, write_inputs);
    graph_begin(&run.stepper.micro_graph, false);
    visit(run.replica.model, &run.stepper.micro_graph);
    stop();
}

static void assert_features(const char *name, struct embedding_batch batch, bool is_pooled)
{
    const struct model *model = run.replica.model;
    struct graph *graph = &run.stepper.micro_graph;
    struct shape shape;
    float *expected = read_case_tensor(CASE "/features.safetensors", name, &shape);

    batch.is_pooled = is_pooled;
    graph_begin(graph, false);

    struct tensor *features = model->type->embedder->encode(model, graph, &batch);
    const float *actual = values_fetch(graph, features, &err);

    assert_made(actual);
    ck_assert_int_eq(tensor_elements(features), shape_elements(&shape));
    assert_close(name, actual, expected, shape_elements(&shape));
    free(expected);
}

static void assert_features_with_text(struct embedding_batch batch)
{
    struct buffer text[TEXT_ARRAYS] = {0};
    const cJSON *list;
    const cJSON *id;

    cJSON_ArrayForEach(list, json_member(run.fixture, "texts")) {
        struct buffer ids = {0};

        cJSON_ArrayForEach(id, list)
            buffer_append(&ids, &(int32_t){id->valueint}, sizeof(int32_t));
        assert_ok(text_arrays_add(text, (int32_t *)ids.data, cJSON_GetArraySize(list), &err));
        buffer_free(&ids);
    }

    batch.text = text;
    assert_features("tokens_with_text", batch, false);
    assert_features("pooled_with_text", batch, true);
    for (int i = 0; i < TEXT_ARRAYS; i++)
        buffer_free(&text[i]);
}

void assert_case_features(const struct model_case *model_case, input_writer *write_inputs)
{
    struct shape shape;

    start_from_case_weights(model_case, write_inputs);

    float *patches = read_case_tensor(CASE "/features.safetensors", "patches", &shape);
    uint64_t *keys = calloc((size_t)shape.sizes[0], sizeof *keys);
    struct embedding_batch batch = {.count = shape.sizes[0], .keys = keys, .patches = patches};

    assert_features("tokens", batch, false);
    assert_features("pooled", batch, true);
    if (run.replica.model->type->embedder->text_format != NULL)
        assert_features_with_text(batch);

    free(keys);
    free(patches);
    stop();
}

void assert_model_case(const struct model_case *model_case, input_writer *write_inputs)
{
    start_from_case_weights(model_case, write_inputs);
    start_training(model_case->micro_batch_size);

    for (int64_t step = 1; step <= run.schedule.steps; step++) {
        take_step_and_check_figures(step);
        if (step == 1)
            assert_tensors(CASE "/gradients.safetensors", true);
        optimizer_apply(run.optimizer, &run.stepper.tally->gradient_squares);
        assert_ok(statistics_advance(&run.stepper.statistics, &err));
    }

    assert_tensors(CASE "/final.safetensors", false);
    if (model_case->visit_trained != NULL) {
        graph_begin(&run.stepper.micro_graph, false);
        model_case->visit_trained(run.replica.model, &run.stepper.micro_graph);
    }
    stop();
}
