/* The 16-bit formats, loss scaling, recomputation and the bf16 classifier, as a user meets them.
 * The reference is fp32 on the CPU. Real GPUs run this too, so it leaves out what they lack. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "ckpt/reader.h"
#include "ckpt/safetensors.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/device.h"
#include "tests/support/test.h"
#include "worker/cuda_module.h"

enum {
    STEPS = 8,
    WIDTH = 32,
    WEIGHTS = TINY_LABELS * WIDTH, /* of the classifier */
};

#define TO_TRAIN "vocab tokenize labels train"

#define FP16 "--set", "train.precision=fp16"
#define NO_MOMENTUM "--set", "train.optimizer.classifier.momentum=0"
#define BF16_CLASSIFIER NO_MOMENTUM, "--set", "train.model.classifier_precision=bf16"
#define ONLY_TRAIN "--until", "train"
#define SAVE_ALL "--set", "train.checkpoint={\"every_steps\": 1, \"keep\": 100}"

static struct pt_error err;

static struct {
    int most_ranks;
    bool has_bf16;
} machine = {.most_ranks = 2};

/* At rates that move the loss a long way. */
static struct program submit(const char *folder, const char *const *arguments)
{
    const char *const *common =
        ARGUMENTS("--set", "train.steps=8", "--set", "train.schedule.warmup_steps=0", "--set",
                  "train.optimizer.classifier.lr=0.004", "--set", "train.model.encoder.layers=1",
                  "--set", "train.model.encoder.inner_width=64");

    return submit_tiny(folder, join_arguments(common, arguments).items);
}

static void train(const char *folder, const char *const *arguments)
{
    assert_ran(submit(folder, join_arguments(arguments, ARGUMENTS(ONLY_TRAIN)).items), folder,
               TO_TRAIN);
}

/* Leaves a finished train stage as if it had been killed after that step, and submits it again. */
static void train_again_from(int step, const char *folder, const char *const *arguments)
{
    char path[PATH_MAX];

    assert_ok(path_remove(in_run(folder, "train/../finished"), &err));
    assert_ok(path_remove(in_run(folder, "train/model"), &err));
    for (int later = step + 1; later <= STEPS; later++) {
        snprintf(path, sizeof path, "train/checkpoints/step-%d", later);
        assert_ok(path_remove(in_run(folder, path), &err));
    }

    assert_ran(submit(folder, join_arguments(arguments, ARGUMENTS(ONLY_TRAIN)).items), folder,
               "train");
    snprintf(path, sizeof path, "from step %d of", step);
    assert_logged(folder, "train", path);
}

/* The first row of a tensor. */
struct row {
    float values[WIDTH];
};

static void take_values(void *context, struct span elements, const float *values)
{
    struct row *row = context;

    memcpy(row->values + elements.first, values, (size_t)elements.count * sizeof *values);
}

struct tensor_name {
    const char *name;
    struct shape shape;
};

static const struct tensor_name encoder_bias = {"encoder/model:embeddings.LayerNorm.bias",
                                                {1, {WIDTH}}};
static const struct tensor_name encoder_matrix = {
    "encoder/model:encoder.layer.0.attention.output.dense.weight", {2, {WIDTH, WIDTH}}};
static const struct tensor_name classifier = {"classifier:weight", {2, {TINY_LABELS, WIDTH}}};
static const struct tensor_name classifier_velocity = {"classifier:weight/velocity",
                                                       {2, {TINY_LABELS, WIDTH}}};

static int read_saved(const char *folder, int step, const struct tensor_name *tensor,
                      struct row *row)
{
    struct ckpt_reader *reader = ckpt_reader_open(in_run(folder, "train"), step, &err);
    struct ckpt_request request = {
        tensor->name, &tensor->shape, {0, WIDTH}, .take = take_values, .context = row};

    assert_made(reader);

    int status = ckpt_reader_read(reader, &request, &err);

    ckpt_reader_close(reader);
    return status;
}

/* The most that the step changed an element of that row. */
static double movement(const char *folder, int step, const struct tensor_name *tensor)
{
    struct row before = {0};
    struct row after = {0};
    float most = 0;

    assert_ok(read_saved(folder, step - 1, tensor, &before));
    assert_ok(read_saved(folder, step, tensor, &after));
    for (int i = 0; i < WIDTH; i++)
        most = fmaxf(most, fabsf(after.values[i] - before.values[i]));
    return most;
}

static void assert_learnt(const char *folder)
{
    ck_assert_double_lt(read_figure(folder, STEPS, "loss"), 0.7 * read_figure(folder, 1, "loss"));
}

static void assert_same_bytes(const char *first, const char *second)
{
    assert_same_steps(first, second, STEPS, 0);
    assert_same_files(first, second, "train/model");
}

static void assert_tracks_fp32(const char *format, int ranks)
{
    char settings[4][64];

    snprintf(settings[0], sizeof settings[0], "train.precision=%s", format);
    snprintf(settings[1], sizeof settings[1], "evaluate.precision=%s", format);
    snprintf(settings[2], sizeof settings[2], "%d", ranks);
    snprintf(settings[3], sizeof settings[3], ", in %s\n", format);

    assert_ran(submit("exact", ARGUMENTS("--device", "cpu")), "exact", ALL_STAGES);
    assert_ran(
        submit("a", ARGUMENTS("--set", settings[0], "--set", settings[1], "--ranks", settings[2])),
        "a", ALL_STAGES);

    ck_assert_int_eq(count_ranks("a", "train", 1), ranks);
    assert_logged("a", "train", settings[3]);
    assert_logged("a", "train", "peak device memory: ");
    assert_logged("a", "evaluate", settings[3]);

    assert_learnt("exact");
    assert_same_steps("exact", "a", STEPS, 0.02);
    ck_assert_double_eq_tol(read_metric("a", "loss") / read_metric("exact", "loss"), 1, 0.02);
    for (int step = 1; step <= STEPS; step++)
        ck_assert_double_eq_tol(read_figure("a", step, "gradient_norm") /
                                    read_figure("exact", step, "gradient_norm"),
                                1, 0.1);
}

START_TEST(bf16_tracks_fp32)
{
    assert_tracks_fp32("bf16", _i);
}
END_TEST

START_TEST(fp16_tracks_fp32)
{
    assert_tracks_fp32("fp16", _i);
}
END_TEST

START_TEST(tf32_tracks_fp32)
{
    assert_tracks_fp32("tf32", 1);
}
END_TEST

/* It overflows for some steps, and then grows after every second. */
#define RESTLESS_SCALE                                                                             \
    FP16, "--set", "train.loss_scale.initial=262144", "--set", "train.loss_scale.growth_steps=2"

static int first_clean_step(const char *folder)
{
    int step = 1;

    while (read_figure(folder, step, "overflow") > 0)
        step++;
    return step;
}

START_TEST(an_overflow_skips_the_encoder_and_lowers_the_scale)
{
    train("a", ARGUMENTS(RESTLESS_SCALE, SAVE_ALL, "--ranks", _i == 1 ? "1" : "2"));

    int clean = first_clean_step("a");

    ck_assert_int_ge(clean, 3);
    ck_assert_double_eq(read_figure("a", 1, "loss_scale"), 262144);
    for (int step = 2; step < clean; step++) {
        ck_assert_double_nan(read_figure("a", step, "gradient_norm"));
        ck_assert_double_eq(read_figure("a", step + 1, "loss_scale"), 262144 >> step);
        ck_assert_double_eq(movement("a", step, &encoder_bias), 0);
        ck_assert_double_eq(movement("a", step, &encoder_matrix), 0);
        ck_assert_double_gt(movement("a", step, &classifier), 0);
    }

    /* Only Adam's first update is as large as its rate, so the overflows did not count as any. */
    ck_assert_double_eq_tol(movement("a", clean, &encoder_bias) / read_figure("a", clean, "lr"), 1,
                            0.01);
    ck_assert(!path_exists(in_run("a", "train/skips.json")));
}
END_TEST

START_TEST(an_fp16_run_resumes_bit_for_bit)
{
    train("unbroken", ARGUMENTS(RESTLESS_SCALE));
    train("broken", ARGUMENTS(RESTLESS_SCALE, SAVE_ALL));

    /* Half-way to a doubling, so that each number of the scale's state matters. */
    int stop = first_clean_step("unbroken");

    ck_assert_int_gt(stop, 1);
    ck_assert_double_eq(read_figure("unbroken", stop + 2, "loss_scale"),
                        2 * read_figure("unbroken", stop, "loss_scale"));

    train_again_from(stop, "broken", ARGUMENTS(RESTLESS_SCALE));
    assert_same_bytes("unbroken", "broken");
    for (int step = 1; step <= STEPS; step++)
        ck_assert_double_eq(read_figure("broken", step, "loss_scale"),
                            read_figure("unbroken", step, "loss_scale"));
}
END_TEST

static void assert_fails(const char *const *arguments, int status, const char *const *parts)
{
    struct program run = submit("a", arguments);

    assert_exit(run, status);
    for (; *parts != NULL; parts++)
        assert_contains(run.log, *parts);

    ck_assert(!path_exists(in_run("a", "train/model")));
    program_free(&run);
}

START_TEST(an_overflow_at_the_lowest_scale_is_divergence)
{
    assert_fails(ARGUMENTS(FP16, "--set", "train.loss_scale={\"initial\": 4e9, \"minimum\": 2e9}",
                           "--set", "train.max_skips=1", SAVE_ALL),
                 1,
                 ARGUMENTS("the gradient of step 2 is not finite, so going back to step 1",
                           "step 3 is not finite, and max_skips"));
}
END_TEST

/* One step of Adam at this rate takes the weights past 65504. */
START_TEST(a_model_beyond_fp16_is_not_said_to_have_diverged)
{
    struct program run =
        submit("a", ARGUMENTS("--set", "train.steps=1", "--set", "train.optimizer.encoder.lr=1e5",
                              "--set", "evaluate.precision=fp16"));

    assert_exit(run, 2);
    assert_contains(run.log, "stage 'evaluate': precision: the model's loss is not finite in fp16");
    program_free(&run);
}
END_TEST

START_TEST(an_auto_run_moves_between_cpu_and_gpu)
{
    const char *const *on_the_cpu = ARGUMENTS("--device", "cpu");

    train("exact", on_the_cpu);
    train("a", ARGUMENTS("--device", "cpu", SAVE_ALL));

    train_again_from(2, "a", ARGUMENTS(SAVE_ALL));
    assert_logged("a", "train", machine.has_bf16 ? "), in bf16\n" : "), in fp32\n");
    assert_logged("a", "train", "CUDA device");

    train_again_from(5, "a", on_the_cpu);
    assert_logged("a", "train", "on CPU");
    assert_logged("a", "train", "), in fp32\n");
    assert_same_steps("exact", "a", STEPS, 0.02);
}
END_TEST

START_TEST(recomputing_changes_no_bit)
{
    const char *const *common = ARGUMENTS("--ranks", machine.most_ranks > 1 ? "2" : "1", "--set",
                                          "train.model.encoder.layers=2");

    train("kept", common);
    train("recomputed", join_arguments(common, ARGUMENTS("--set", "train.recompute=true")).items);
    assert_same_bytes("kept", "recomputed");
}
END_TEST

static void read_classifier(const char *folder, float weights[WEIGHTS])
{
    struct safetensors *file =
        safetensors_open(in_run(folder, "train/model/classifier.safetensors"), &err);

    assert_made(file);
    assert_ok(safetensors_read(file, "weight", &classifier.shape, (struct span){0, WEIGHTS},
                               weights, &err));
    safetensors_close(file);
}

static int count_bf16_weights(const char *folder)
{
    float weights[WEIGHTS];
    int count = 0;

    read_classifier(folder, weights);
    for (int i = 0; i < WEIGHTS; i++)
        count += bf16_widen(bf16_round(weights[i])) == weights[i];
    return count;
}

static int count_differing_weights(const char *first, const char *second)
{
    float weights[2][WEIGHTS];
    int count = 0;

    read_classifier(first, weights[0]);
    read_classifier(second, weights[1]);
    for (int i = 0; i < WEIGHTS; i++)
        count += weights[0][i] != weights[1][i];
    return count;
}

START_TEST(a_bf16_classifier_learns_as_one_in_fp32_does_and_resumes)
{
    struct row row;

    assert_ran(submit("exact", ARGUMENTS(NO_MOMENTUM, "--device", "cpu")), "exact", ALL_STAGES);
    assert_ran(submit("a", ARGUMENTS(BF16_CLASSIFIER)), "a", ALL_STAGES);

    assert_learnt("a");
    assert_same_steps("exact", "a", STEPS, 0.02);
    ck_assert_double_eq_tol(read_metric("a", "loss") / read_metric("exact", "loss"), 1, 0.02);

    ck_assert_int_eq(count_bf16_weights("a"), WEIGHTS);
    ck_assert_int_lt(count_bf16_weights("exact"), WIDTH);
    ck_assert_int_lt(read_saved("exact", STEPS, &classifier_velocity, &row), 0);

    train("broken", ARGUMENTS(BF16_CLASSIFIER, SAVE_ALL));
    train_again_from(3, "broken", ARGUMENTS(BF16_CLASSIFIER));
    assert_same_bytes("a", "broken");
}
END_TEST

/* The second rank has 7 of the labels. Only a sum's last bit may tip a weight the other way. */
START_TEST(a_bf16_classifier_rounds_alike_on_any_number_of_ranks)
{
    train("one", ARGUMENTS(BF16_CLASSIFIER, "--set", "train.precision=fp32"));
    train("two", ARGUMENTS(BF16_CLASSIFIER, "--set", "train.precision=fp32", "--ranks", "2"));

    ck_assert_int_eq(count_ranks("two", "train", 1), 2);
    ck_assert_int_eq(count_bf16_weights("two"), WEIGHTS);
    ck_assert_int_lt(count_differing_weights("one", "two"), WIDTH);
    assert_same_steps("one", "two", STEPS, 1e-4);
}
END_TEST

static const struct {
    const char *assignment;
    const char *parts[3];
} refusals[] = {
    {"train.precision=bf61", {"precision: cannot be 'bf61'", "did you mean 'bf16'?"}},
    {"evaluate.precision=half", {"evaluate", "choose from auto, fp32, tf32, bf16, fp16"}},
    {"train.precision=bf16", {"cannot compute in bf16", "set it to \"auto\""}},
    {"train.precision=fp16", {"cannot compute in fp16", "set it to \"auto\""}},
    {"train.loss_scale.minimum=5000", {"loss_scale.initial: is 4096", "minimum 5000"}},
    {"train.model.classifier_precision=fp16", {"model.classifier_precision", "fp32, bf16"}},
    {"train.model.classifier_precision=bf16", {"optimizer.classifier.momentum", "set it to 0"}},
};

START_TEST(what_cannot_be_done_is_refused)
{
    assert_fails(ARGUMENTS("--set", refusals[_i].assignment), 2, refusals[_i].parts);
    ck_assert(!path_exists(in_run("a", "train/metrics.jsonl")));
}
END_TEST

START_TEST(tf32_is_plain_fp32_on_a_cpu)
{
    train("exact", NULL);
    train("a", ARGUMENTS("--set", "train.precision=tf32"));
    assert_logged("a", "train", ", in fp32\n");
    assert_same_bytes("exact", "a");
}
END_TEST

static void survey_gpus(void)
{
    struct gpu_facts facts;

    setenv("PTFLOW_HOST_GPUS", "2", 0);

    const struct cuda_module *module = cuda_module_load(&err);
    int count = module != NULL ? module->count_gpus(&err) : -1;

    if (count < 0 || module->survey_gpu(0, &facts, &err) < 0)
        test_skip_suite(err.text);

    machine.most_ranks = count > 1 ? 2 : 1;
    machine.has_bf16 = facts.has_format[FORMAT_BF16];
    if (count == 1)
        printf("skipping the cases on two ranks: there is one GPU\n");
    if (!machine.has_bf16)
        printf("skipping the cases in bf16: the GPU does not have it\n");
    fflush(stdout);
}

static void add_gpu_cases(TCase *cases)
{
    survey_gpus();
    if (machine.has_bf16)
        tcase_add_loop_test(cases, bf16_tracks_fp32, 1, machine.most_ranks + 1);

    tcase_add_loop_test(cases, fp16_tracks_fp32, 1, machine.most_ranks + 1);
    tcase_add_test(cases, tf32_tracks_fp32);
    tcase_add_loop_test(cases, an_overflow_skips_the_encoder_and_lowers_the_scale,
                        machine.most_ranks, machine.most_ranks + 1);
    tcase_add_test(cases, an_fp16_run_resumes_bit_for_bit);
    tcase_add_test(cases, an_overflow_at_the_lowest_scale_is_divergence);
    tcase_add_test(cases, a_model_beyond_fp16_is_not_said_to_have_diverged);
    tcase_add_test(cases, an_auto_run_moves_between_cpu_and_gpu);
}

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, write_tiny_data, NULL);
    if (test_on_cuda()) {
        add_gpu_cases(cases);
    } else {
        tcase_add_loop_test(cases, what_cannot_be_done_is_refused, 0, COUNT_OF(refusals));
        tcase_add_test(cases, tf32_is_plain_fp32_on_a_cpu);
    }

    tcase_add_test(cases, recomputing_changes_no_bit);
    tcase_add_test(cases, a_bf16_classifier_learns_as_one_in_fp32_does_and_resumes);
    if (machine.most_ranks > 1)
        tcase_add_test(cases, a_bf16_classifier_rounds_alike_on_any_number_of_ranks);
}
