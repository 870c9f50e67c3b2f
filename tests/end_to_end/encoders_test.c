/* Pretrained encoders, against transformers' results (tests/oracle/encoder_fixture.py). */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "ckpt/safetensors.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/device.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"

#define FIXTURE_CONTENT (PTFLOW_SOURCE_DIR "/tests/fixtures/encoders/.")

enum {
    ROWS = 5,
    LABELS = 20,
    WIDTH = 12,
};

static struct pt_error err;

/* Its one step is the first of a warm-up, so the weights stay as they started. */
static const char recipe[] =
    "{\"version\": 1, \"name\": \"encoders\", \"vars\": {\"data\": \"\", \"encoder\": \"\"},"
    " \"stages\": {"
    "  \"tokenize\": {\"type\": \"tokenize\", \"data\": \"${data}\", \"tokenizer\": \"${encoder}\","
    "                 \"max_length\": 14, \"label_text\": true},"
    "  \"labels\": {\"type\": \"shard_labels\", \"data\": \"${data}\"},"
    "  \"train\": {\"type\": \"train\", \"batch_size\": 5, \"steps\": 1, \"precision\": \"fp32\","
    "    \"inputs\": {\"tokens\": \"@tokenize\", \"labels\": \"@labels\"},"
    "    \"model\": {\"type\": \"xc\", \"encoder\": {\"pretrained\": \"${encoder}\"}},"
    "    \"schedule\": {\"warmup_steps\": 1}, \"max_restarts\": 0,"
    "    \"optimizer\": {\"encoder\": {\"type\": \"adamw\", \"lr\": 0.01},"
    "                    \"classifier\": {\"type\": \"sgd\", \"lr\": 0.01}}},"
    "  \"evaluate\": {\"type\": \"evaluate\", \"model\": \"@train\", \"precision\": \"fp32\"}}}";

static void copy_fixture(void)
{
    struct program copy = program_run(ARGUMENTS("cp", "-R", FIXTURE_CONTENT, "."));

    assert_exit(copy, 0);
    program_free(&copy);
    test_write_text("recipe.json", recipe);
    setenv("PTFLOW_STORE", "store", 1);
    setenv("PTFLOW_HOST_GPUS", "3", 0);
}

static struct program submit(const char *folder, const char *encoder, const char *const *more)
{
    char setting[PATH_MAX];

    assert_ok(path_format(setting, &err, "encoder=%s", encoder));

    const char *const *command =
        ARGUMENTS(PTFLOW_PROGRAM, "submit", "recipe.json", "--run", in_run(folder, ""), "--device",
                  test_device(), "--ranks", "1", "--set", "data=data", "--set", setting);

    return program_run(join_arguments(command, more).items);
}

#define EVERY_STAGE "tokenize labels train evaluate"

static void read_matrix(const char *path, const char *name, int64_t rows, float values[][WIDTH])
{
    struct safetensors *file = safetensors_open(path, &err);

    assert_made(file);
    assert_ok(safetensors_read(file, name, &(struct shape){2, {rows, WIDTH}},
                               (struct span){0, rows * WIDTH}, values[0], &err));
    safetensors_close(file);
}

static void read_logits(const char *folder, float logits[ROWS][LABELS])
{
    char *text = test_read_file(in_run(folder, "evaluate/predictions.txt"), NULL);
    char *next = strchr(text, '\n');

    for (int i = 0; i < ROWS * LABELS; i++) {
        long label = strtol(next, &next, 10);

        ck_assert(*next == ':' && label >= 0 && label < LABELS);
        logits[i / LABELS][label] = strtof(next + 1, &next);
    }
    free(text);
}

/* There are more labels than the encoder is wide, so the logits fix every pooled output. */
static void assert_pools_like(const char *folder, const char *reference)
{
    float pooled[ROWS][WIDTH];
    float weights[LABELS][WIDTH];
    float logits[ROWS][LABELS] = {0};
    float expected[ROWS][LABELS] = {0};

    read_matrix("expected.safetensors", reference, ROWS, pooled);
    read_matrix(in_run(folder, "train/model/classifier.safetensors"), "weight", LABELS, weights);
    read_logits(folder, logits);

    for (int row = 0; row < ROWS; row++)
        for (int label = 0; label < LABELS; label++)
            for (int i = 0; i < WIDTH; i++)
                expected[row][label] += pooled[row][i] * weights[label][i];
    assert_close(reference, (float *)logits, (float *)expected, (int64_t)ROWS * LABELS);
}

static const char *const families[] = {"bert", "distilbert", "roberta"};

START_TEST(each_family_pools_as_transformers_does_and_so_does_its_export)
{
    const char *family = families[_i];

    copy_fixture();

    struct program first = submit("first", family, NULL);

    ck_assert_ptr_null(strstr(first.log, "more layers"));
    assert_ran(first, "first", EVERY_STAGE);
    assert_pools_like("first", family);

    assert_ran(submit("second", in_run("first", "train/model/encoder"), NULL), "second",
               "tokenize train evaluate");
    assert_pools_like("second", family);
}
END_TEST

START_TEST(a_separate_file_replaces_the_weights_and_only_its_content_is_keyed)
{
    copy_fixture();
    assert_ran(submit("a", "distilbert",
                      ARGUMENTS("--set", "train.model.encoder.weights=ngame.safetensors")),
               "a", EVERY_STAGE);
    assert_pools_like("a", "ngame");

    const char *const *moved = ARGUMENTS("--set", "train.model.encoder.weights=moved.safetensors");

    ck_assert_int_eq(rename("ngame.safetensors", "moved.safetensors"), 0);
    assert_ran(submit("a", "distilbert", moved), "a", "");

    ck_assert_int_eq(rename("distilbert/model.safetensors", "moved.safetensors"), 0);
    assert_ran(submit("a", "distilbert", moved), "a", "train evaluate");
    assert_pools_like("a", "distilbert");
}
END_TEST

/* The third has no labels, and under ZeRO has to lend its part of the encoder all the same. */
START_TEST(labels_start_from_their_text_on_several_ranks)
{
    const char *const *arguments = ARGUMENTS("--set", "train.model.label_start=5", "--ranks", "3",
                                             "--set", "train.parallel.zero=3");
    float weights[LABELS][WIDTH];
    float expected[LABELS][WIDTH];

    copy_fixture();
    assert_ran(submit("a", "bert", arguments), "a", EVERY_STAGE);
    ck_assert_int_eq(count_ranks("a", "train", 1), 3);

    read_matrix("expected.safetensors", "start", LABELS, expected);
    read_matrix(in_run("a", "train/model/classifier.safetensors"), "weight", LABELS, weights);
    assert_close("start", (float *)weights, (float *)expected, (int64_t)LABELS * WIDTH);
}
END_TEST

/* The recipe's heads would not divide its own width, which must not spoil the saved model. */
START_TEST(what_is_unchecked_or_unused_gets_a_warning)
{
    copy_fixture();
    assert_ok(path_remove("bert/vocab.txt", &err));
    test_write_text("bert/config.json",
                    "{\"model_type\": \"bert\", \"num_hidden_layers\": 1, \"hidden_size\": 12,"
                    " \"num_attention_heads\": 3, \"intermediate_size\": 20, \"vocab_size\": 58,"
                    " \"max_position_embeddings\": 16}");

    struct program warned = submit("a", "bert",
                                   ARGUMENTS("--set", "tokenize.tokenizer=distilbert", "--set",
                                             "train.model.encoder.heads=5"));

    assert_contains(warned.log, "warning: cannot check that inputs.tokens was made with");
    assert_contains(warned.log, "the recipe's own sizes are not used");
    assert_contains(warned.log, "more layers than the model's config.json says, so 'bert.encoder."
                                "layer.1.");
    assert_ran(warned, "a", EVERY_STAGE);
}
END_TEST

static const struct {
    const char *encoder;
    const char *setting;
    const char *config; /* replaces bert's, from there on */
    const char *message;
} mistakes[] = {
    {"roberta", "tokenize.tokenizer=bert", NULL,
     "not made with the pretrained encoder's tokenizer"},
    {"roberta", "tokenize.max_length=15", NULL, "takes at most 14"},
    {"bert", "train.model.encoder.pretrained=data", NULL, "is not a folder with a config.json"},
    {"bert", "train.model.encoder.weights=expected.safetensors", NULL, "no tensor whose name ends"},
    {"bert", "train.model.encoder.weights=roberta", NULL, "word_embeddings.weight"},
    {"bert", "train.seed=1", "{\"model_type\": \"bert\", \"hidden_act\": \"relu\"}", "is 'relu'"},
    {"bert", "tokenize.tokenizer=distilbert", "{\"model_type\": \"mpnet\"}", "of type 'mpnet'"},
};

/* In one store, so that the data is prepared once. */
START_TEST(an_encoder_that_does_not_fit_is_refused_with_the_cause)
{
    copy_fixture();
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        if (mistakes[i].config != NULL)
            test_write_text("bert/config.json", mistakes[i].config);

        struct program refused =
            submit("a", mistakes[i].encoder, ARGUMENTS("--set", mistakes[i].setting));

        assert_exit(refused, 2);
        assert_contains(refused.log, mistakes[i].message);
        program_free(&refused);
    }
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, each_family_pools_as_transformers_does_and_so_does_its_export, 0,
                        (int)COUNT_OF(families));
    tcase_add_test(cases, a_separate_file_replaces_the_weights_and_only_its_content_is_keyed);
    tcase_add_test(cases, labels_start_from_their_text_on_several_ranks);
    tcase_add_test(cases, what_is_unchecked_or_unused_gets_a_warning);
    tcase_add_test(cases, an_encoder_that_does_not_fit_is_refused_with_the_cause);
}
