/* A whole pass through the operations of image models, on CUDA in each format, against the CPU's in
 * fp32. They must give each kernel the right format and sizes, also when there are no rows. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "tests/worker/engine/cpu_fixture.h"
#include "tests/worker/engine/rounding.h"
#include "tests/worker/engine/trial.h"
#include "worker/engine/operations.h"

#define ROWS 12
#define WIDTH 16
#define HEADS 2
#define LOSS_SCALE 64
#define ALLOWED_ROUNDOFFS 16

enum parameter {
    EMBEDDING,
    FILLER,
    QKV,
    LOG_SCALES,
    PARAMETERS,
};

static const int64_t shapes[PARAMETERS][2] = {
    {WIDTH, WIDTH}, {1, WIDTH}, {(int64_t)3 * WIDTH, WIDTH}, {1, HEADS}};

struct results {
    float loss;
    float figure;
    float gradients[PARAMETERS][3 * WIDTH * WIDTH];
};

/* In the graph's memory, with a gradient of 0. */
static struct tensor *make_parameter(struct graph *graph, enum parameter index)
{
    struct tensor *tensor = graph_tensor(graph, FORMAT_FP32, shapes[index][0], shapes[index][1]);
    int64_t count = tensor_elements(tensor);
    float *values = test_random_floats(index, count, 0.25);
    void *rounded = graph_device_memory(graph, format_bytes(graph->format, count));
    struct conversion rounding = {count,   tensor->values, FORMAT_FP32,
                                  rounded, graph->format,  false};

    tensor->rounded = rounded;
    tensor->gradient = graph_new_gradient(graph, tensor);
    graph->kernels->clear(graph->device, tensor->gradient, tensor_bytes(tensor));
    graph->kernels->upload(graph->device, tensor->values, values, tensor_bytes(tensor));
    graph->kernels->convert(graph->device, &rounding);
    free(values);
    return tensor;
}

static struct tensor *run_block(struct graph *graph, const void *block, struct tensor *x)
{
    struct tensor *const *parameters = block;
    struct tensor *qkv = linear(graph, x, &(struct linear_layer){.weight = parameters[QKV]});

    qkv = cosine_queries_and_keys(graph, qkv, HEADS, parameters[LOG_SCALES]);
    return add(graph, x, attention(graph, qkv, HEADS, (struct attention_mask){0}, 0));
}

static struct tensor *run_forward(struct graph *graph, struct tensor *const *parameters,
                                  int64_t rows, float *figure)
{
    static const int32_t offsets[] = {0, 5, ROWS};
    static const uint64_t keys[] = {1, 2};
    static const int32_t ids[ROWS] = {-1, 3, 0, 11, 7, -1, 2, 9, -1, 4, 5, 1};
    const struct packing *packing = graph_pack(graph, offsets, keys, rows > 0 ? 2 : 0);
    float *pixels = test_random_floats(99, (int64_t)ROWS * WIDTH, 1);
    struct tensor *x = constant(graph, NULL, pixels, rows, WIDTH);

    x = linear(graph, x, &(struct linear_layer){.weight = parameters[EMBEDDING]});
    x = take_rows(graph, x, packing, rows, ids, parameters[FILLER]);
    x = recomputable(graph, run_block, parameters, x);
    x = squared_error(graph, x, pixels, 1.0 / (ROWS * WIDTH), figure);
    free(pixels);
    return x;
}

/* Closes the device. */
static struct results run_on(struct device *device, enum format format, int64_t rows,
                             bool recomputes)
{
    struct results results = {0};
    struct tensor *parameters[PARAMETERS];
    struct graph graph;
    struct pt_error err;

    graph_init(&graph, device, format);
    graph.loss_scale = LOSS_SCALE;
    graph.recomputes = recomputes;
    graph_begin(&graph, true);
    for (int i = 0; i < PARAMETERS; i++)
        parameters[i] = make_parameter(&graph, i);

    float *figure = (float *)graph_upload(&graph, &results.figure, sizeof(float));
    struct tensor *loss = run_forward(&graph, parameters, rows, figure);

    assert_ok(device_read(device, &results.loss, loss->values, sizeof(float), &err));
    graph_seed_loss(&graph, loss);
    graph_backward(&graph, NULL);
    assert_ok(graph_check(&graph, &err));

    assert_ok(device_read(device, &results.figure, figure, sizeof(float), &err));
    for (int i = 0; i < PARAMETERS; i++)
        assert_ok(device_read(device, results.gradients[i], parameters[i]->gradient,
                              tensor_bytes(parameters[i]), &err));

    graph_free(&graph);
    device->kernels->close(device);
    return results;
}

static bool cuda_has(enum format format)
{
    struct device *device = trial_open_cuda();
    bool has = device->has_format[format];

    if (!has)
        printf("left out: %s has no %s\n", device->name, number_format_name(format));
    device->kernels->close(device);
    return has;
}

static void assert_follows(const float *actual, const float *expected, int64_t count,
                           enum format format)
{
    ck_assert_double_lt(number_distance(actual, expected, count),
                        ALLOWED_ROUNDOFFS * number_roundoff(format) + 1e-4);
}

START_TEST(a_pass_follows_the_cpu_s_and_recomputation_changes_no_bit)
{
    if (!cuda_has(_i))
        return;

    struct results plain = run_on(trial_open_cuda(), _i, ROWS, false);
    struct results recomputed = run_on(trial_open_cuda(), _i, ROWS, true);
    struct results expected = run_on(open_set(KERNEL_SETS - 1), FORMAT_FP32, ROWS, false);

    assert_follows(&plain.loss, &expected.loss, 1, _i);
    assert_follows(&plain.figure, &expected.figure, 1, _i);
    for (int i = 0; i < PARAMETERS; i++)
        assert_follows(plain.gradients[i], expected.gradients[i], shapes[i][0] * shapes[i][1], _i);
    ck_assert_mem_eq(&recomputed, &plain, sizeof plain);
}
END_TEST

START_TEST(a_pass_over_no_rows_gives_zeros)
{
    static const struct results zeros;

    if (!cuda_has(_i))
        return;

    struct results on_cuda = run_on(trial_open_cuda(), _i, 0, false);
    struct results on_cpu = run_on(open_set(_i), FORMAT_FP32, 0, false);

    ck_assert_mem_eq(&on_cuda, &zeros, sizeof zeros);
    ck_assert_mem_eq(&on_cpu, &zeros, sizeof zeros);
}
END_TEST

void test_add_cases(TCase *cases)
{
    trial_require_cuda();
    tcase_add_loop_test(cases, a_pass_follows_the_cpu_s_and_recomputation_changes_no_bit, 0,
                        FORMAT_COUNT);
    tcase_add_loop_test(cases, a_pass_over_no_rows_gives_zeros, 0, FORMAT_COUNT);
}
