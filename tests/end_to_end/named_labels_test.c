/* A model of one table's string labels, put to work on text and on other tables. */
#include <string.h>

#include "base/file.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/device.h"
#include "tests/support/test.h"

#define MISNUMBERED "otherwise than the model does; set data_options.label_names"

/* The second table, with the tokenizer of the copied model. */
#define SECOND "--set", "data=second.csv", "--set", "tokenize.tokenizer=model/encoder"
#define ITS_NAMES "--set", "data_options.label_names=model"
#define EVALUATE_ALL                                                                               \
    "--until", "evaluate", "--set", "evaluate.model=model", "--set",                               \
        "evaluate.inputs={\"tokens\": \"@tokenize\", \"labels\": \"@labels\"}", "--set",           \
        "data_options.tst=0", "--set", "evaluate.split=trn"
#define TRAIN_ON "--until", "train", "--set", "train.init_from=model", "--set", "train.steps=2"

static struct pt_error err;

/* A row's text tells its label. */
static void write_table(const char *path, const char *const *names, int repeats)
{
    struct buffer table = {0};

    buffer_print(&table, "text,labels\n");
    for (int i = 0; i < repeats; i++)
        for (const char *const *name = names; *name != NULL; name++)
            buffer_print(&table, "it is %s,%s\n", *name, *name);
    test_write_text(path, buffer_text(&table));
    buffer_free(&table);
}

static void assert_refused(struct program program, const char *part)
{
    assert_exit(program, 2);
    assert_contains(program.log, part);
    program_free(&program);
}

static void train_and_keep_only_the_model(void)
{
    write_table("first.csv", ARGUMENTS("red", "green", "blue"), 20);
    assert_ran(submit_tiny("a", ARGUMENTS("--until", "train", "--set", "data=first.csv", "--set",
                                          "data_options.val=0.2", "--set", "train.steps=40",
                                          "--set", "train.optimizer.classifier.lr=0.01", "--set",
                                          "train.model.encoder.heads=4", "--set",
                                          "train.validation.every_steps=20", "--set",
                                          "train.validation.keep_best=loss")),
               "a", "vocab tokenize labels train");
    assert_ok(path_rename(in_run("a", "train/model"), "model", &err));
    assert_ok(path_remove("a", &err));
}

static struct program predict(void)
{
    test_write_text("line.txt", "it is red\n");
    return program_run(ARGUMENTS(PTFLOW_PROGRAM, "predict", "model", "line.txt", "--top", "1",
                                 "--device", test_device()));
}

static void evaluate_other_tables(void)
{
    write_table("second.csv", ARGUMENTS("red", "green", "white"), 2);
    assert_refused(submit_tiny("b", ARGUMENTS(SECOND, EVALUATE_ALL)), MISNUMBERED);

    /* By themselves, these would have the numbers of blue and green. */
    write_table("second.csv", ARGUMENTS("red", "green"), 3);
    assert_ran(submit_tiny("b", ARGUMENTS(SECOND, EVALUATE_ALL, ITS_NAMES)), "b",
               "tokenize labels evaluate");
    ck_assert_double_eq(read_metric("b", "samples"), 6);
    ck_assert_double_eq(read_metric("b", "P@1"), 100);
}

/* This recipe leaves the heads to their default, which no tensor's shape shows. */
static void train_on_another_table(void)
{
    assert_refused(submit_tiny("b", ARGUMENTS(SECOND, TRAIN_ON)), MISNUMBERED);

    struct program submit =
        submit_tiny("b", ARGUMENTS(SECOND, TRAIN_ON, ITS_NAMES, "--set", "train.model.dropout=0.2",
                                   "--set", "train.model.encoder={\"width\": 32}"));

    assert_contains(submit.log, "another encoder.num_attention_heads, 4");
    assert_contains(submit.log, "another model.dropout, 0.1");
    ck_assert_ptr_null(strstr(submit.log, "another labels."));
    assert_ran(submit, "b", "tokenize labels train");
}

START_TEST(names_keep_their_meaning)
{
    train_and_keep_only_the_model();

    struct program answer = predict();

    assert_exit(answer, 0);
    assert_contains(answer.out, "{\"ids\":[2],\"labels\":[\"red\"]");
    program_free(&answer);

    evaluate_other_tables();
    train_on_another_table();

    assert_ok(path_remove("model/labels.txt", &err));
    assert_refused(predict(), "labels.txt: is missing");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, names_keep_their_meaning);
}
