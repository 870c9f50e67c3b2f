#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/outputs.h"
#include "shard/alignment.h"
#include "shard/set.h"
#include "tests/pipeline/stages/harness.h"
#include "tests/support/test.h"

#define OPTIONS(more) "{'data': 'data', 'tokenizer': 'tokenizer', 'max_length': 6" more "}"
#define TRAINING_ROWS "2 5 6 3|2 3|2 7 8 1 7 3|"

START_TEST(each_split_becomes_rows_of_ids)
{
    write_tiny_data();
    test_write_text("data/val_X.txt", "a\n\nb\n\n\n");
    run_stage(&tokenize_stage, OPTIONS(""), "out", 1);

    assert_rows("out", "trn", TOKENS_FIELD, TRAINING_ROWS);
    assert_rows("out", "tst", TOKENS_FIELD, "2 6 3|2 7 3|");
    assert_rows("out", "val", TOKENS_FIELD, "2 5 3|2 3|2 6 3|");
    assert_attribute("out", TOKENS_VOCABULARY_SIZE, 10);
    assert_attribute("out", TOKENS_MAX_LENGTH, 6);
    assert_attribute("out", TOKENS_PAD_ID, 0);

    char *copy = test_read_file("out/" TOKENS_TOKENIZER_FOLDER "/vocab.txt", NULL);

    ck_assert_str_eq(copy, TINY_VOCABULARY);
    free(copy);
}
END_TEST

START_TEST(unknown_tokens_and_cut_rows_are_counted)
{
    struct pt_error err;

    write_tiny_data();
    run_stage(&tokenize_stage, OPTIONS(", 'shard_rows': 1, 'augment': true"), "out", 2);

    cJSON *rates = json_load("out/" TOKENS_RATES_FILE, &err);
    struct buffer printed = {0};

    assert_made(rates);
    json_print(&printed, options_find(rates, "splits.trn"), JSON_ONE_LINE);
    ck_assert_str_eq(buffer_text(&printed),
                     "{\"measured_rows\":3,\"cut_rows\":1,\"tokens\":12,\"unknown_tokens\":1}");
    buffer_free(&printed);
    cJSON_Delete(rates);
}
END_TEST

START_TEST(augmenting_appends_the_text_of_each_label)
{
    struct pt_error err;

    write_tiny_data();
    run_stage(&tokenize_stage, OPTIONS(", 'augment': true"), "out", 1);
    assert_rows("out", "trn", TOKENS_FIELD, TRAINING_ROWS "2 5 3|2 6 3|2 7 3|2 6 8 3|");

    run_stage(&shard_labels_stage, "{'data': 'data', 'augment': true}", "augmented", 1);
    assert_ok(shard_folders_check_aligned("out", "augmented", &err));

    run_stage(&shard_labels_stage, "{'data': 'data'}", "plain", 1);
    ck_assert_int_eq(shard_folders_check_aligned("out", "plain", &err), -1);
    assert_contains(err.text, "7 rows from trn_X.txt with augmentation, but 3 from trn_X_Y.txt");
}
END_TEST

START_TEST(the_header_tells_empty_documents_from_surplus_lines)
{
    write_tiny_data();
    test_write_text("data/tst_X.txt", "b\n\n\n \r\n");
    run_stage(&tokenize_stage, OPTIONS(""), "out", 1);
    assert_rows("out", "tst", TOKENS_FIELD, "2 6 3|2 3|");
}
END_TEST

START_TEST(the_output_depends_on_neither_ranks_nor_packing)
{
    static const char text[] = "\xef\xbb\xbf"
                               "a b\r\n\r\nAbb c ab a";
    struct pt_error err;

    write_tiny_data();
    run_stage(&tokenize_stage, OPTIONS(", 'augment': true, 'shard_rows': 2"), "alone", 1);

    assert_ok(path_remove("data/trn_X.txt", &err));
    append_gzip("data/trn_X.txt.gz", text, strlen(text));
    run_stage(&tokenize_stage, OPTIONS(", 'augment': true, 'shard_rows': 2"), "shared", _i);
    assert_same_folders("alone", "shared");
}
END_TEST

static const struct {
    const char *path;
    const char *content; /* NULL to remove the file */
    const char *message;
} faults[] = {
    {"data/trn_X.txt", "a\nb\n",
     "data/trn_X.txt: has 2 lines, but the header of data/trn_X_Y.txt gives 3 rows"},
    {"data/tst_X.txt", "a\nb\n\na\n\n",
     "data/tst_X.txt: has 4 lines, but the header of data/tst_X_Y.txt gives 2 rows"},
    {"data/Y.txt", "a\nb\na\n",
     "Y.txt: has 3 lines, but the header of data/trn_X_Y.txt gives 4 labels"},
    {"data/Y.txt", "a\nb\na\nb\na\n", "Y.txt: has 5 lines"},
    {"data/tst_X.txt", "a\n\xe9\n", "data/tst_X.txt:2: byte 1"},
    {"data/trn_X_Y.txt", "0:1\n", "data/trn_X_Y.txt:1: '0:1' is not the header"},
    {"data/trn_X.txt.gz", "", "has both trn_X.txt and trn_X.txt.gz"},
    {"data/tst_X.txt", NULL, "has neither tst_X.txt nor tst_X.txt.gz; the folder should hold"},
    {"data/Y.txt", NULL, "has neither Y.txt nor Y.txt.gz"},
    {"data", NULL, "data: does not exist"},
};

START_TEST(bad_input_is_refused)
{
    struct pt_error err;

    write_tiny_data();
    if (faults[_i].content != NULL)
        test_write_text(faults[_i].path, faults[_i].content);
    else
        assert_ok(path_remove(faults[_i].path, &err));

    assert_refused(&tokenize_stage, OPTIONS(", 'augment': true"), faults[_i].message);
}
END_TEST

START_TEST(it_leaves_when_asked)
{
    write_tiny_data();
    assert_leaves(&tokenize_stage, OPTIONS(""));
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, each_split_becomes_rows_of_ids);
    tcase_add_test(cases, unknown_tokens_and_cut_rows_are_counted);
    tcase_add_test(cases, augmenting_appends_the_text_of_each_label);
    tcase_add_test(cases, the_header_tells_empty_documents_from_surplus_lines);
    tcase_add_loop_test(cases, the_output_depends_on_neither_ranks_nor_packing, 2, 6);
    tcase_add_loop_test(cases, bad_input_is_refused, 0, COUNT_OF(faults));
    tcase_add_test(cases, it_leaves_when_asked);
}
