/* The xc model and the training step, against PyTorch's results (tests/oracle/xc_fixture.py). */
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "ckpt/safetensors.h"
#include "pipeline/stages/outputs.h"
#include "shard/writer.h"
#include "tests/support/device.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "worker/stages.h"
#include "worker/train/saver.h"
#include "worker/train/schedule.h"
#include "worker/train/step.h"
#include "worker/train/stored.h"

#define FIXTURE PTFLOW_SOURCE_DIR "/tests/fixtures/xc/"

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
    struct stored_tensors weights;
    struct saver saver;
    float clip_norm;
} run;

static cJSON *copy_of(const char *key)
{
    return cJSON_Duplicate(json_member(run.fixture, key), true);
}

/* The fixture's lists become the first field of a training split; any second field is empty. */
static void write_input(const char *name, const char *const *fields, const cJSON *attributes)
{
    const cJSON *rows = json_member(run.fixture, name);
    struct shard_split split = {TRAINING_SPLIT, name, fields, cJSON_GetArraySize(rows), 4};
    const cJSON *row = NULL;

    assert_ok(folder_create(name, &err));

    struct shard_writer *writer = shard_writer_create(name, &split, 0, 1, &err);

    assert_made(writer);
    cJSON_ArrayForEach(row, rows) {
        int32_t ids[16];
        struct shard_list lists[] = {{ids, cJSON_GetArraySize(row)}, {ids, 0}};

        for (int i = 0; i < lists[0].count; i++)
            ids[i] = cJSON_GetArrayItem(row, i)->valueint;
        assert_ok(shard_writer_add(writer, lists, &err));
    }

    shard_writer_destroy(writer);
    assert_ok(shard_manifest_save(name, &split, 1, attributes, &err));
}

static void write_inputs(void)
{
    cJSON *attributes = cJSON_CreateObject();

    cJSON_AddItemToObject(attributes, TOKENS_VOCABULARY_SIZE, copy_of("vocabulary_size"));
    cJSON_AddItemToObject(attributes, TOKENS_MAX_LENGTH, copy_of("max_length"));
    cJSON_AddNumberToObject(attributes, TOKENS_PAD_ID, 0);
    cJSON_AddNumberToObject(attributes, TOKENS_FINGERPRINT, 0);
    cJSON_AddItemToObject(attributes, LABELS_COUNT, copy_of("label_count"));

    write_input("tokens", (const char *[]){TOKENS_FIELD, NULL}, attributes);
    write_input("labels", (const char *[]){LABELS_FIELD, LABELS_FILTER_FIELD, NULL}, attributes);
    cJSON_Delete(attributes);
}

static void resolve_options(void)
{
    const struct option stage = {.type = OPTION_OBJECT, .fields = train_stage.variant.options};
    cJSON *given = cJSON_Parse("{\"batch_size\": 7, \"inputs\": {\"tokens\": \"@t\", "
                               "\"labels\": \"@l\"}}");

    cJSON_AddItemToObject(given, "model", copy_of("model"));
    cJSON_AddItemToObject(given, "optimizer", copy_of("optimizer"));
    cJSON_AddItemToObject(given, "schedule", copy_of("schedule"));
    run.options = options_resolve(&stage, given, "train", &err);
    assert_made(run.options);
    cJSON_Delete(given);

    cJSON_SetValuestring(json_member(json_member(run.options, "inputs"), "tokens"), "tokens");
    cJSON_SetValuestring(json_member(json_member(run.options, "inputs"), "labels"), "labels");
}

static int read_tensor(void *file, const struct stored_tensor *tensor, struct span elements,
                       float *values, struct pt_error *failure)
{
    return safetensors_read(file, tensor->name, &tensor->shape, elements, values, failure);
}

static void load_initial_weights(void)
{
    struct safetensors *file = safetensors_open(FIXTURE "initial.safetensors", &err);

    assert_made(file);
    assert_ok(stored_tensors_list(&run.weights, &run.replica.parameters, NULL, &err));
    ck_assert_uint_eq(run.weights.count, safetensors_count(file));
    assert_ok(stored_tensors_load(&run.weights, read_tensor, file, NULL, &err));
    safetensors_close(file);
}

static void load_fixture(void)
{
    run.fixture = json_load(FIXTURE "case.json", &err);
    assert_made(run.fixture);
}

static void start(int64_t micro_batch_size)
{
    write_inputs();
    resolve_options();

    int64_t steps = json_member(run.fixture, "steps")->valueint;
    struct batch_settings reading = {7, micro_batch_size, true, 1, 1, steps};
    struct replica_settings settings = {
        .model = options_choice(model_types, json_member(run.options, "model")),
        .inputs = json_member(run.options, "inputs"),
        .split = TRAINING_SPLIT,
        .precision = "fp32",
        .training = true,
    };

    run.job = (struct stage_job){.ranks = 1, .threads = 2, .gpu = test_on_cuda() ? 0 : -1};
    assert_ok(replica_open(&run.replica, &run.job, &settings, &err));
    assert_ok(stepper_open(&run.stepper, &run.replica, &err));
    load_initial_weights();

    run.schedule = schedule_from(
        options_choice(schedule_types, json_member(run.options, "schedule")), steps, steps);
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
    free(run.weights.items);
    stepper_close(&run.stepper);
    replica_close(&run.replica);
    cJSON_Delete(run.options);
    cJSON_Delete(run.fixture);
}

/* Up to the optimizer's part. */
static const struct batch *queue_step(void)
{
    const struct batch *batch = batches_next(run.batches, &err);

    assert_made(batch);

    struct optimizer_step step = {
        .update = batch->step,
        .factors = schedule_at(&run.schedule, batch->step),
        .loss_scale = 1,
        .clip_norm = run.clip_norm,
    };

    optimizer_prepare(run.optimizer, step);
    assert_ok(step_train(&run.stepper, batch, &err));
    return batch;
}

static void take_step_and_check_loss(void)
{
    const struct batch *batch = queue_step();
    struct step_tally tally;

    assert_ok(step_finish(&run.stepper, &tally, &err));

    const cJSON *losses = json_member(run.fixture, "losses");
    float expected = (float)cJSON_GetArrayItem(losses, (int)batch->step - 1)->valuedouble;

    assert_close("loss", &tally.loss, &expected, 1);
}

/* `base` is where the device keeps something shaped like the tensor's parameter. */
static float *download(const struct stored_tensor *tensor, const float *base)
{
    int64_t count = shape_elements(&tensor->shape);
    float *values = test_random_floats(0, count, 0);

    assert_ok(device_read(run.replica.compute.device, values, base + tensor->first_element,
                          float_bytes(count), &err));
    return values;
}

static float *download_weights(const struct stored_tensor *tensor)
{
    return download(tensor, tensor->parameter->tensor.values);
}

/* A fused gradient is never stored. But the first step has a rate of 0, and leaves velocities that
 * are the gradient plus the decay of the unchanged weights. */
static float *download_gradient(const struct stored_tensor *tensor)
{
    const struct parameter *parameter = tensor->parameter;

    if (!parameter->group->fused)
        return download(tensor, parameter->tensor.gradient);

    float *gradient = download(tensor, parameter->sgd.velocities);
    float *weights = download_weights(tensor);

    for (int64_t i = 0; i < shape_elements(&tensor->shape); i++)
        gradient[i] -= parameter->sgd.rule.decay * weights[i];
    free(weights);
    return gradient;
}

static void assert_tensors(const char *path, float *(*fetch)(const struct stored_tensor *tensor))
{
    struct safetensors *file = safetensors_open(path, &err);

    assert_made(file);
    for (size_t i = 0; i < run.weights.count; i++) {
        const struct stored_tensor *tensor = &run.weights.items[i];
        struct span all = {0, shape_elements(&tensor->shape)};
        float *expected = test_random_floats(0, all.count, 0);
        float *actual = fetch(tensor);

        assert_ok(read_tensor(file, tensor, all, expected, &err));
        assert_close(tensor->name, actual, expected, all.count);
        free(actual);
        free(expected);
    }
    safetensors_close(file);
}

/* The whole batch at once, and three micro-batches of which the last is short. */
static const int64_t micro_batch_sizes[] = {0, 3};

START_TEST(loss_gradients_and_weights_match_pytorch)
{
    start(micro_batch_sizes[_i]);
    for (int64_t step = 1; step <= run.schedule.steps; step++) {
        take_step_and_check_loss();
        if (step == 1)
            assert_tensors(FIXTURE "gradients.safetensors", download_gradient);
        optimizer_apply(run.optimizer, &run.stepper.tally->gradient_squares);
    }

    assert_tensors(FIXTURE "final.safetensors", download_weights);
    stop();
}
END_TEST

START_TEST(clipping_matches_pytorch)
{
    const cJSON *norms = json_member(run.fixture, "norms_with_clipping");

    start(0);
    run.clip_norm = (float)json_member(run.fixture, "clip_norm")->valuedouble;
    for (int step = 0; step < run.schedule.steps; step++) {
        float expected = (float)cJSON_GetArrayItem(norms, step)->valuedouble;
        struct step_tally tally;

        queue_step();
        optimizer_apply(run.optimizer, &run.stepper.tally->gradient_squares);
        assert_ok(step_finish(&run.stepper, &tally, &err));
        assert_close("norm", &(float){sqrtf(tally.gradient_squares)}, &expected, 1);
    }

    assert_tensors(FIXTURE "clipped.safetensors", download_weights);
    stop();
}
END_TEST

static float *fetch_saved(const struct stored_tensor *tensor)
{
    int64_t count = shape_elements(&tensor->shape);

    return memcpy(test_random_floats(0, count, 0), run.saver.rooms[tensor - run.weights.items],
                  float_bytes(count));
}

/* On the host module, the first makes the updates lag, and the second the save's copy. */
static const struct {
    const char *order;
    bool head_comes_next; /* or else the optimizer, as in a model without one */
} races[] = {{"forward", true}, {"shuffled", true}, {"shuffled", false}};

START_TEST(a_save_holds_its_own_step_while_training_goes_on)
{
    struct ckpt_writer_settings settings = {.output = ".", .keep = 1};
    struct ckpt_writer *writer = ckpt_writer_create(&settings, &err);
    const struct batch *batch = NULL;

    setenv("PTFLOW_HOST_ORDER", races[_i].order, 1);
    start(0);
    assert_made(writer);
    run.saver = (struct saver){.writer = writer, .tensors = &run.weights};
    assert_ok(saver_open(&run.saver, NULL, &err));
    assert_ok(saver_prepare(&run.saver, &err));

    for (int64_t step = 1; step <= run.schedule.steps; step++) {
        batch = queue_step();
        optimizer_apply(run.optimizer, NULL);
        assert_ok(step_finish(&run.stepper, &(struct step_tally){0}, &err));
    }
    assert_ok(saver_copy(&run.saver, &err));

    if (races[_i].head_comes_next)
        assert_ok(step_train(&run.stepper, batch, &err));
    else
        optimizer_apply(run.optimizer, NULL);

    struct device *device = run.replica.compute.device;

    assert_ok(device->kernels->finish_queue(device, QUEUE_COMPUTE, &err));
    assert_ok(saver_await(&run.saver, &err));
    assert_tensors(FIXTURE "final.safetensors", fetch_saved);

    saver_close(&run.saver);
    ckpt_writer_destroy(writer);
    stop();
}
END_TEST

/* Stands between the trainer and the device. */
static struct {
    const struct kernels *real;
    struct kernels table;
    int allocations;
    int waits;
    int optimizations;
    bool is_full;
} spy;

static void *spy_allocate(struct device *device, size_t bytes, struct pt_error *failure)
{
    spy.allocations++;
    if (!spy.is_full)
        return spy.real->allocate(device, bytes, failure);

    pt_reject(failure, "it is full");
    return NULL;
}

static int spy_finish(struct device *device, struct pt_error *failure)
{
    spy.waits++;
    return spy.real->finish(device, failure);
}

static int spy_finish_queue(struct device *device, enum queue queue, struct pt_error *failure)
{
    ck_assert_int_eq(queue, QUEUE_REDUCE);
    spy.waits++;
    return spy.real->finish_queue(device, queue, failure);
}

static void spy_optimize(struct device *device, const struct optimization *optimization)
{
    spy.optimizations++;
    spy.real->optimize(device, optimization);
}

static void start_spying(void)
{
    struct device *device = run.replica.compute.device;

    spy.real = device->kernels;
    spy.table = *spy.real;
    spy.table.allocate = spy_allocate;
    spy.table.finish = spy_finish;
    spy.table.finish_queue = spy_finish_queue;
    spy.table.optimize = spy_optimize;
    device->kernels = run.stepper.micro_graph.kernels = run.stepper.step_graph.kernels = &spy.table;
}

static void take_whole_step(void)
{
    struct step_tally tally;

    queue_step();
    optimizer_apply(run.optimizer, &run.stepper.tally->gradient_squares);
    assert_ok(step_finish(&run.stepper, &tally, &err));
}

START_TEST(a_later_step_allocates_nothing_and_waits_once)
{
    start(micro_batch_sizes[_i]);
    take_whole_step();

    start_spying();
    take_whole_step();
    ck_assert_int_eq(spy.allocations, 0);
    ck_assert_int_eq(spy.waits, 1);
    ck_assert_int_eq(spy.optimizations, 1);
    stop();
}
END_TEST

START_TEST(a_shortage_says_what_was_needed_and_what_to_lower)
{
    start(0);
    start_spying();
    spy.is_full = true;

    ck_assert_ptr_null(
        optimizer_create(&run.replica.parameters, json_member(run.options, "optimizer"), &err));
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, "the state of optimizer.encoder: it is full; lower model.encoder");
    stop();
}
END_TEST

static const struct {
    const char *labels;
    const char *message;
} unsound_rows[] = {
    {"[3, 1]", "labels: the labels of sample 2 do not rise"},
    {"[1, 1]", "labels: the labels of sample 2 do not rise"},
    {"[-1]", "labels: sample 2 is not a list of ids below"},
    {"[1000000]", "labels: sample 2 is not a list of ids below"},
};

START_TEST(unsound_labels_never_reach_a_kernel)
{
    cJSON_ReplaceItemInArray(json_member(run.fixture, "labels"), 2,
                             cJSON_Parse(unsound_rows[_i].labels));
    start(0);

    ck_assert_ptr_null(batches_next(run.batches, &err));
    assert_contains(err.text, unsound_rows[_i].message);
    stop();
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, load_fixture, NULL);
    tcase_add_loop_test(cases, unsound_labels_never_reach_a_kernel, 0, COUNT_OF(unsound_rows));
    tcase_add_loop_test(cases, loss_gradients_and_weights_match_pytorch, 0,
                        COUNT_OF(micro_batch_sizes));
    tcase_add_test(cases, clipping_matches_pytorch);
    tcase_add_loop_test(cases, a_save_holds_its_own_step_while_training_goes_on, 0,
                        COUNT_OF(races));
    tcase_add_loop_test(cases, a_later_step_allocates_nothing_and_waits_once, 0,
                        COUNT_OF(micro_batch_sizes));
    tcase_add_test(cases, a_shortage_says_what_was_needed_and_what_to_lower);
}
