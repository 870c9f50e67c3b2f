/* The step's paths that xc does not take, on a toy model whose loss is also written out in double
 * precision. The expected gradients are that formula's central differences.
 *
 * A sample's features are its row of a table. A scorer maps them to down . gelu(up features), and
 * its loss is the step's mean score. The forward pass may have one scorer, and the head another. */
#include <math.h>

#include "base/memory.h"
#include "tests/support/device.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "worker/models/layers.h"
#include "worker/train/step.h"

#define SAMPLES 7
#define WIDTH 5
#define HIDDEN 3
#define MOST_ELEMENTS (SAMPLES * WIDTH)

enum matrix {
    TABLE,
    FORWARD_UP,
    FORWARD_DOWN,
    HEAD_UP,
    HEAD_DOWN,
    MATRICES,
};

static const struct {
    const char *name;
    int64_t rows;
    int64_t columns;
} matrices[MATRICES] = {
    [TABLE] = {"table", SAMPLES, WIDTH},          [FORWARD_UP] = {"forward.up", HIDDEN, WIDTH},
    [FORWARD_DOWN] = {"forward.down", 1, HIDDEN}, [HEAD_UP] = {"head.up", HIDDEN, WIDTH},
    [HEAD_DOWN] = {"head.down", 1, HIDDEN},
};

static const struct scenario {
    bool forward_scores;
    bool head_scores;
    int64_t micro_batch_size;
} scenarios[] = {
    {true, false, SAMPLES}, {true, false, 3},       {true, true, SAMPLES},
    {true, true, 3},        {false, true, SAMPLES}, {false, true, 1},
};

static const int64_t samples[SAMPLES] = {4, 0, 6, 2, 5, 1, 3};
static const uint64_t keys[SAMPLES];

static struct pt_error err;

static struct {
    const struct scenario *scenario;
    struct model_type type;
    struct model model;
    struct tensor *tensors[MATRICES];
    double weights[MATRICES][MOST_ELEMENTS];
    struct stage_job job;
    struct replica replica;
    struct stepper stepper;
    struct feed micro_batches[SAMPLES];
    struct batch batch;
    const struct kernels *real_kernels;
} run;

/* So that mean_pool takes the mean of all the rows. */
static const struct packing *pack_as_one(struct graph *graph, int64_t rows)
{
    return graph_pack(graph, (const int32_t[]){0, (int32_t)rows}, keys, 1);
}

/* These rows' part of the step's mean score. */
static struct tensor *score(struct graph *graph, struct tensor *x, enum matrix up, enum matrix down)
{
    float share = (float)x->rows / SAMPLES;
    struct tensor *factor = graph_tensor(graph, FORMAT_FP32, 1, 1);

    factor->rounded = factor->values;
    factor->gradient = graph_new_gradient(graph, factor);
    graph->kernels->clear(graph->device, factor->gradient, sizeof(float));
    graph->kernels->upload(graph->device, factor->values, &share, sizeof share);

    x = feed_forward(graph, x, &(struct linear_layer){.weight = run.tensors[up]}, ACTIVATION_GELU,
                     &(struct linear_layer){.weight = run.tensors[down]});
    return linear(graph, mean_pool(graph, x), &(struct linear_layer){.weight = factor});
}

static void add_to_figure(struct graph *graph, float amount, float *figure)
{
    const float *uploaded = graph_upload(graph, &amount, sizeof amount);

    graph->kernels->convert(graph->device, &(struct conversion){1, uploaded, FORMAT_FP32, figure,
                                                                FORMAT_FP32, .accumulate = true});
}

static struct model_output forward(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures)
{
    int32_t *ids = graph_host_memory(graph, (size_t)micro_batch->count * sizeof *ids);

    (void)step;
    add_to_figure(graph, (float)micro_batch->count, &figures[1]);
    for (int64_t i = 0; i < micro_batch->count; i++)
        ids[i] = (int32_t)micro_batch->samples[i];

    struct tensor *x =
        embed(graph, pack_as_one(graph, micro_batch->count), run.tensors[TABLE], ids);

    return (struct model_output){
        .loss = run.scenario->forward_scores ? score(graph, x, FORWARD_UP, FORWARD_DOWN) : NULL,
        .features = model->type->head != NULL ? x : NULL,
    };
}

static struct tensor *head(const struct model *model, struct graph *graph, struct tensor *features,
                           const struct feed *step, float *figures)
{
    (void)model;
    (void)figures;
    features->packing = pack_as_one(graph, step->count);
    return score(graph, features, HEAD_UP, HEAD_DOWN);
}

static double reference_score(enum matrix up, enum matrix down)
{
    double sum = 0;

    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int unit = 0; unit < HIDDEN; unit++) {
            double x = 0;

            for (int i = 0; i < WIDTH; i++)
                x += run.weights[up][unit * WIDTH + i] * run.weights[TABLE][sample * WIDTH + i];
            sum += run.weights[down][unit] * x * (1 + erf(x / sqrt(2))) / 2;
        }
    }
    return sum / SAMPLES;
}

static double reference_loss(void)
{
    return (run.scenario->forward_scores ? reference_score(FORWARD_UP, FORWARD_DOWN) : 0) +
           (run.scenario->head_scores ? reference_score(HEAD_UP, HEAD_DOWN) : 0);
}

static double reference_slope(double *weight)
{
    const double nudge = 1e-6;
    double kept = *weight;

    *weight = kept + nudge;
    double above = reference_loss();

    *weight = kept - nudge;
    double below = reference_loss();

    *weight = kept;
    return (above - below) / (2 * nudge);
}

static void download(float *to, const float *from, enum matrix matrix)
{
    size_t bytes = float_bytes(tensor_elements(run.tensors[matrix]));

    assert_ok(device_read(run.replica.compute.device, to, from, bytes, &err));
}

static void draw_weights(void)
{
    static const struct parameter_group group = {"all", .fused = false};
    struct parameters *parameters = &run.replica.parameters;
    struct scope scope = scope_of_file(parameters, &group, "toy");

    *parameters = (struct parameters){.device = run.replica.compute.device, .ranks = 1};
    for (enum matrix each = 0; each < MATRICES; each++)
        run.tensors[each] = declare_matrix(scope, matrices[each].name, matrices[each].rows,
                                           matrices[each].columns, (struct initializer){NORMAL, 1});

    assert_ok(parameters_place(parameters, true, &err));
    assert_ok(parameters_initialize(parameters, 1, NULL, &err));

    for (enum matrix each = 0; each < MATRICES; each++) {
        float values[MOST_ELEMENTS];

        download(values, run.tensors[each]->values, each);
        for (int64_t i = 0; i < tensor_elements(run.tensors[each]); i++)
            run.weights[each][i] = values[i];
    }
}

static void cut_batch(int64_t micro_batch_size)
{
    run.batch = (struct batch){
        .whole = {.samples = samples, .keys = keys, .count = SAMPLES},
        .rank_samples = SAMPLES,
        .micro_batches = run.micro_batches,
        .micro_batch_count = divide_up(SAMPLES, micro_batch_size),
    };

    for (int64_t i = 0; i < run.batch.micro_batch_count; i++) {
        struct span span = span_block(SAMPLES, micro_batch_size, i);

        run.micro_batches[i] =
            (struct feed){.samples = samples + span.first, .keys = keys, .count = span.count};
    }
}

static void start(const struct scenario *scenario)
{
    run.scenario = scenario;
    run.type = (struct model_type){.forward = forward, .head = scenario->head_scores ? head : NULL};
    run.model.type = &run.type;
    run.job = (struct stage_job){.ranks = 1, .threads = 2, .gpu = test_on_cuda() ? 0 : -1};
    run.replica = (struct replica){.job = &run.job, .model = &run.model};

    assert_ok(compute_open(&run.replica.compute, &run.job, &err));
    assert_ok(parallel_open(&run.replica.parallel, &(struct parallel_config){0},
                            run.replica.compute.group, &err));
    draw_weights();
    assert_ok(stepper_open(&run.stepper, &run.replica, &err));
    cut_batch(scenario->micro_batch_size);
}

static void stop(void)
{
    stepper_close(&run.stepper);
    parameters_free(&run.replica.parameters);
    compute_close(&run.replica.compute);
}

static void assert_loss(struct step_tally tally)
{
    float expected = (float)reference_loss();

    assert_close("loss", &tally.loss, &expected, 1);
    ck_assert_float_eq(tally.figures[0], 0);
    ck_assert_float_eq(tally.figures[1], SAMPLES);
}

/* Each product runs once forward and twice back. A pass ends with a product of two numbers. */
static void assert_flops(struct step_tally tally)
{
    int64_t rows = (int64_t)SAMPLES * (WIDTH * HIDDEN + HIDDEN);
    int64_t forward = run.scenario->forward_scores ? rows + run.batch.micro_batch_count : 0;
    int64_t head = run.scenario->head_scores ? rows + 1 : 0;

    ck_assert_float_eq(tally.flops, (float)((forward + head) * 2 * 3));
}

static void assert_gradients(bool trained)
{
    for (enum matrix each = 0; each < MATRICES; each++) {
        int64_t count = tensor_elements(run.tensors[each]);
        float expected[MOST_ELEMENTS] = {0};
        float actual[MOST_ELEMENTS];

        for (int64_t i = 0; trained && i < count; i++)
            expected[i] = (float)reference_slope(&run.weights[each][i]);

        download(actual, run.tensors[each]->gradient, each);
        assert_close(matrices[each].name, actual, expected, count);
    }
}

START_TEST(training_gives_the_loss_and_gradients_of_the_whole_batch)
{
    struct step_tally tally;

    start(&scenarios[_i]);
    assert_ok(step_train(&run.stepper, &run.batch, &err));
    assert_ok(step_finish(&run.stepper, &tally, &err));
    assert_loss(tally);
    assert_flops(tally);
    assert_gradients(true);
    stop();
}
END_TEST

START_TEST(evaluating_without_an_evaluator_gives_the_loss_alone)
{
    struct step_tally tally;

    start(&scenarios[_i]);
    assert_ok(step_evaluate(&run.stepper, &run.batch, NULL, &err));
    assert_ok(step_finish(&run.stepper, &tally, &err));
    assert_loss(tally);
    assert_gradients(false);
    stop();
}
END_TEST

static void sum_aligned_squares(struct device *device, const float *in, int64_t count, float *out)
{
    ck_assert_int_eq((in - run.replica.parameters.gradients) % 8, 0);
    ck_assert_int_eq(count % 8, 0);
    run.real_kernels->sum_squares(device, in, count, out);
}

static float reference_squares(void)
{
    double sum = 0;

    for (enum matrix each = 0; each < MATRICES; each++)
        for (int64_t i = 0; i < tensor_elements(run.tensors[each]); i++)
            sum += pow(reference_slope(&run.weights[each][i]), 2);
    return (float)sum;
}

/* The group has one rank, which plays each of three in turn. */
START_TEST(ranks_divide_the_gradients_squares_into_aligned_shares)
{
    float expected = 0;
    float sum = 0;

    for (int rank = 0; rank < 3; rank++) {
        struct step_tally tally;

        start(&(struct scenario){true, true, SAMPLES});
        run.replica.parameters.rank = rank;
        run.replica.parameters.ranks = 3;

        struct device *device = run.replica.compute.device;
        struct kernels watched = *device->kernels;

        run.real_kernels = device->kernels;
        watched.sum_squares = sum_aligned_squares;
        device->kernels = &watched;

        assert_ok(step_train(&run.stepper, &run.batch, &err));
        assert_ok(step_finish(&run.stepper, &tally, &err));
        ck_assert_float_gt(tally.gradient_squares, 0);
        sum += tally.gradient_squares;
        expected = reference_squares();
        stop();
    }
    assert_close("squares", &sum, &expected, 1);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, ranks_divide_the_gradients_squares_into_aligned_shares);
    tcase_add_loop_test(cases, training_gives_the_loss_and_gradients_of_the_whole_batch, 0,
                        COUNT_OF(scenarios));
    tcase_add_loop_test(cases, evaluating_without_an_evaluator_gives_the_loss_alone, 0,
                        COUNT_OF(scenarios));
}
