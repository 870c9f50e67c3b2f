/* A user's mistake exits with 2 before any training, and says where it is and what to do. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/test.h"

#define MOST_PARTS 4

static void assert_refused(struct program submit, const char *const parts[MOST_PARTS])
{
    assert_exit(submit, 2);
    for (int i = 0; i < MOST_PARTS && parts[i] != NULL; i++)
        assert_contains(submit.log, parts[i]);

    ck_assert(!path_exists(in_run("a", "train/metrics.jsonl")));
    program_free(&submit);
}

static const struct {
    const char *assignment;
    const char *parts[MOST_PARTS];
} wrong_options[] = {
    {"train.batch_sise=8", {"xc_bert.json", "train.batch_sise", "did you mean 'batch_size'?"}},
    {"train.epochs=three", {"xc_bert.json", "train.epochs", "an integer"}},
    {"tokenize.tokenizer=@evaluate", {"xc_bert.json", "tokenize -> evaluate"}},
    {"data=nowhere", {"nowhere"}},
    {"train.model.encoder.heads=3", {"xc_bert.json", "3 heads do not divide a width of 32"}},
    {"train.inputs.token=@tokenize", {"inputs.token", "did you mean 'tokens'?"}},
    {"train.optimizer.classifier=null", {"optimizer.classifier", "is missing"}},
    {"train.optimizer.classifier={\"type\": \"adamw\", \"lr\": 1}", {"takes only \"sgd\""}},
    {"train.optimizer={\"default\": {\"type\": \"frozen\"}}", {"nothing to train"}},
    {"train.parallel.sequence=2", {"parallel.sequence", "'xc' cannot divide a sample"}},
    {"train.parallel.shard_group=2", {"parallel.shard_group", "parallel.zero is 0"}},
    {"train.inputs.labels=@tokenize", {"inputs.labels", "shard_labels"}},
    {"evaluate.model=@labels", {"evaluate", "model", "train"}},
};

START_TEST(a_wrong_option_is_refused)
{
    /* Or a train stage that evaluate no longer needs would start beside it. */
    const char *const *arguments =
        ARGUMENTS("--set", wrong_options[_i].assignment, "--until", "evaluate");

    assert_refused(submit_tiny("a", arguments), wrong_options[_i].parts);
}
END_TEST

static const struct {
    const char *path;
    const char *text; /* NULL removes the file */
    const char *parts[MOST_PARTS];
} wrong_files[] = {
    {"data/trn_X_Y.txt", NULL, {"trn_X_Y.txt"}},
    {"data/tst_X.txt", NULL, {"tst_X.txt"}},
    {"data/trn_X.txt", "one\ntwo\n", {"trn_X.txt", "trn_X_Y.txt", "41"}},
    {"data/tst_X.txt", "one\ntwo\n", {"tst_X.txt", "tst_X_Y.txt", "17"}},
    {"data/tst_filter_labels.txt", "0 1\n3 23\n", {"tst_filter_labels.txt:2", "23"}},
    {"data/tst_X_Y.txt",
     "17 23\n1:1\n2:1 23:1\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n",
     {"tst_X_Y.txt:3", "23"}},
};

START_TEST(a_wrong_file_is_refused)
{
    struct pt_error err;

    if (wrong_files[_i].text != NULL)
        test_write_text(wrong_files[_i].path, wrong_files[_i].text);
    else
        assert_ok(path_remove(wrong_files[_i].path, &err));
    assert_refused(submit_tiny("a", NULL), wrong_files[_i].parts);
}
END_TEST

START_TEST(cuda_without_a_gpu_is_refused)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    setenv("PTFLOW_HOST_GPUS", "0", 1);
    assert_refused(submit_tiny("a", ARGUMENTS("--device", "cuda")),
                   (const char *[MOST_PARTS]){"--device cpu"});
}
END_TEST

/* From the second step on, each multiplies the classifier by about 1e12. No skip can mend that. */
START_TEST(a_run_that_diverges_says_so_and_leaves_no_model)
{
    struct program submit = submit_tiny(
        "a", ARGUMENTS("--set", "train.optimizer.classifier.lr=1e6", "--set",
                       "train.optimizer.classifier.weight_decay=1e6", "--set", "train.steps=20"));

    assert_exit(submit, 1);
    assert_contains(submit.log, "is not finite, and max_skips");
    ck_assert(!path_exists(in_run("a", "train/model")));
    program_free(&submit);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, write_tiny_data, NULL);
    tcase_add_loop_test(cases, a_wrong_option_is_refused, 0, COUNT_OF(wrong_options));
    tcase_add_loop_test(cases, a_wrong_file_is_refused, 0, COUNT_OF(wrong_files));
    tcase_add_test(cases, cuda_without_a_gpu_is_refused);
    tcase_add_test(cases, a_run_that_diverges_says_so_and_leaves_no_model);
}
