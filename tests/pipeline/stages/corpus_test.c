/* The forms of data other than the text layout, and the rows that are set aside. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/reporter_owner.h"
#include "pipeline/stages/outputs.h"
#include "shard/alignment.h"
#include "shard/set.h"
#include "tests/pipeline/stages/harness.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define TOKENIZE(data, more) "{'data': '" data "', 'tokenizer': 'tokenizer', " more "}"
#define LABEL(data, more) "{'data': '" data "', " more "}"
#define UNSPLIT(more) "'data_options': {'tst': 0" more "}"

static const char *const tables[] = {
    "text,labels\na b,b|a\n,\"\"\n\"ab\na\",ab\nb,\n",
    "\xef\xbb\xbfPackages\r\n\r\nId;LABELS;Text\r\n1;a, b ,a;a b\r\n2;ab;\"ab\r\na\"\r\n3;;b",
    "sentence\ttags\na b\t['a', 'b']\nab a\t['ab']\nb\t[]\n\n\n",
    "{\"text\": \"a b\", \"labels\": [\"b\", \"a\"]}\n{\"text\": \"ab\\na\", \"labels\": \"ab\"}\n"
    "{\"text\": \" b\", \"labels\": null}\n",
};

START_TEST(every_spelling_of_a_table_gives_the_same_rows)
{
    test_write_text("tokenizer/vocab.txt", TINY_VOCABULARY);
    test_write_text("table", tables[_i]);
    run_stage(&tokenize_stage, TOKENIZE("table", "'augment': true, " UNSPLIT("")), "tokens", 2);
    run_stage(&shard_labels_stage, LABEL("table", "'augment': true, " UNSPLIT("")), "labels", 2);

    assert_rows("tokens", "trn", TOKENS_FIELD, "2 5 6 3|2 7 5 3|2 6 3|2 5 3|2 7 3|2 6 3|");
    assert_rows("labels", "trn", LABELS_FIELD, "0 2|1||0|1|2|");
    assert_file_is("labels/" LABELS_NAMES_FILE, "a\nab\nb\n");
}
END_TEST

static const struct {
    const char *table;
    const char *options;
    const char *rows;
    const char *names;
} numberings[] = {
    {"text,label\nx,10\ny,9\nz,0\n", LABEL("table", UNSPLIT("")), "2|1|0|", "0\n9\n10\n"},
    {"text,label\nx,10\ny,9\nz,x\n", LABEL("table", UNSPLIT("")), "0|1|2|", "10\n9\nx\n"},
    {"text,label\nx,b a\n", LABEL("table", UNSPLIT("")), "0|", "b a\n"},
    {"text,label\nx,b  a\n", LABEL("table", UNSPLIT(", 'label_separator': ' '")), "0 1|", "a\nb\n"},
    {"text,label\nx,\"a,b;c\"\n", LABEL("table", UNSPLIT(", 'label_separator': ''")), "0|",
     "a,b;c\n"},
    {"text,label\nx,\"a\nb\"\n", LABEL("table", UNSPLIT("")), "0|", "a b\n"},
    {"Title,Kind\nx,a\n",
     LABEL("table", UNSPLIT(", 'text_column': 'title', 'label_column': 'kind'")), "0|", "a\n"},
    {"text,label\nx,a\ny,z\n", LABEL("table", UNSPLIT(", 'label_names': 'model'")), "2|0|",
     "z\nunseen\na\n"},
    {"text,label\nx,caf\u00e9\n", LABEL("table", UNSPLIT(", 'label_names': 'train'")), "1|",
     "z\ncaf\u00e9\n"},
    {"text,label\nx,cafe\u0301\ny,caf\u00e9\n", LABEL("table", UNSPLIT("")), "0|0|", "caf\u00e9\n"},
    {"text,label\nx,[b;a]\ny,set()\n", LABEL("table", UNSPLIT("")), "0 1||", "a\nb\n"},
    {"text,label\nx,\"[0, 9]\"\n", LABEL("table", UNSPLIT(", 'label_separator': ''")), "0|",
     "[0, 9]\n"},
};

START_TEST(labels_are_parted_and_numbered)
{
    test_write_text("model/labels.txt", "z\r\nunseen\r\n a\r\n\r\n");
    test_write_text("train/model/labels.txt", "z\ncafe\u0301\n");
    test_write_text("table", numberings[_i].table);
    run_stage(&shard_labels_stage, numberings[_i].options, "out", 1);

    assert_rows("out", "trn", LABELS_FIELD, numberings[_i].rows);
    assert_file_is("out/" LABELS_NAMES_FILE, numberings[_i].names);
}
END_TEST

/* For the caller to free. */
static char *collect_reports(const struct stage_type *type, const char *options)
{
    struct pt_error err;
    int descriptor = open("reports", O_WRONLY | O_CREAT, 0600);
    struct stage_job job = {.output = "out",
                            .reporter = reporter_create(descriptor, 1, 0, 1, &err)};

    assert_made(job.reporter);
    assert_ok(run_job(type, options, job, &err));
    reporter_destroy(job.reporter);
    close(descriptor);
    return test_read_file("reports", NULL);
}

START_TEST(a_column_without_text_brings_a_warning)
{
    test_write_text("tokenizer/vocab.txt", TINY_VOCABULARY);
    test_write_text("table", "text,label\n,a\n,b\nb,a\n ,b\n");

    char *reports = collect_reports(&tokenize_stage, TOKENIZE("table", UNSPLIT("")));

    assert_contains(reports, "75% of the rows in trn have no text");
    free(reports);
}
END_TEST

/* The rows, and the warning or NULL. */
static const char *const doubts[][2] = {
    {"x,a\ny,NA\n", "table:3: 'NA' is taken as a label"},
    {"x,\"[0, 1, 0]\"\n", "table: the only labels are '0' and '1'"},
    {"x,a\ny,b\nz,A\n", "table: 'A' and 'a' are taken as two labels (1 such pair)"},
    {"x,a\ny,a.\nz,\uff41\nw,a\u00a0\nv,\u200ba\n", "(4 such pairs)"},
    {"x,0|1\ny,1\n", NULL},
    {"x,c|c++|c#|.net|net\n", NULL},
};

START_TEST(doubtful_labels_bring_a_warning)
{
    struct buffer table = {0};

    buffer_print(&table, "text,label\n%s", doubts[_i][0]);
    test_write_text("table", table.data);

    char *reports = collect_reports(&shard_labels_stage, LABEL("table", UNSPLIT("")));

    if (doubts[_i][1] != NULL)
        assert_contains(reports, doubts[_i][1]);
    else
        ck_assert_ptr_null(strstr(reports, "table:"));
    free(reports);
    buffer_free(&table);
}
END_TEST

static const struct {
    const char *table;
    const char *names;
    const char *message;
} table_faults[] = {
    {"text,label\nx,a|b\ny,a;b\n", "a",
     "table: the labels have ';' on line 3 and '|' on line 2; set"},
    {"text,kind\nx,a\n", "a", "data_options.label_column"},
    {"text,label\nx,a\ny,b\n", "a", "table:3: column 'label': the label 'b' is not in names"},
    {"text,label\nx,a\n", "a\nb\na\n", "names:3: 'a' is on line 1 too"},
    {"text,label\nx,a\n", "a\n\nb\n", "names:2: is empty"},
    {"text,label\nx,a\n", "", "names: is empty"},
    {"text,label\n", "a", "table: has no rows"},
};

START_TEST(a_bad_table_is_refused)
{
    test_write_text("table", table_faults[_i].table);
    test_write_text("names", table_faults[_i].names);
    assert_refused(&shard_labels_stage, LABEL("table", UNSPLIT(", 'label_names': 'names'")),
                   table_faults[_i].message);
}
END_TEST

START_TEST(options_that_cannot_be_met_are_refused)
{
    write_tiny_data();
    test_write_text("table", "text,label\nx,a\ny,b\n");

    assert_refused(&shard_labels_stage, LABEL("table", "'data_options': {'val': 0.1}"),
                   "table: has 2 rows, so setting 2 aside leaves none to train on");
    assert_refused(&shard_labels_stage, LABEL("data", "'data_options': {'text_column': 'x'}"),
                   "data: is a folder, but data_options names the columns");
    assert_refused(&shard_labels_stage, LABEL("table", UNSPLIT(", 'label_names': 'data'")),
                   "data: holds no labels.txt");

    test_write_text("table", "text,label\nx,\n");
    assert_refused(&shard_labels_stage, LABEL("table", UNSPLIT("")), "table: has no labels at all");
}
END_TEST

#define NUMBERED_ROWS 50

/* Row n has the label n, and n + 1 words. */
static void write_numbered_table(void)
{
    struct buffer table = {0};

    buffer_print(&table, "label,text\n");
    for (int row = 0; row < NUMBERED_ROWS; row++) {
        buffer_print(&table, "%d,", row);
        for (int word = 0; word <= row; word++)
            buffer_print(&table, "a ");
        buffer_print(&table, "\n");
    }
    test_write_text("table", buffer_text(&table));
    test_write_text("tokenizer/vocab.txt", TINY_VOCABULARY);
    buffer_free(&table);
}

/* A bit for each row of the split, by its label or else by its length; they must come in order. */
static uint64_t read_numbers(const char *folder, const char *split, bool by_length)
{
    struct pt_error err;
    struct shard_set *set = shard_set_open(folder, split, &err);
    uint64_t numbers = 0;

    assert_made(set);
    for (int64_t sample = 0; sample < shard_set_samples(set); sample++) {
        struct buffer values = {0};

        assert_ok(shard_set_read(set, sample, 0, &values, &err));

        size_t number =
            by_length ? values.size / sizeof(int32_t) - 3 : (size_t)*buffer_text(&values);

        ck_assert_uint_gt(1ULL << number, numbers);
        numbers |= 1ULL << number;
        buffer_free(&values);
    }
    shard_set_close(set);
    return numbers;
}

START_TEST(each_row_goes_to_one_split_with_its_own_labels)
{
    static const char *const splits[] = {"trn", "val", "tst"};
    static const int counts[] = {35, 10, 5};
    uint64_t all = 0;

    write_numbered_table();
    run_stage(&tokenize_stage,
              TOKENIZE("table", "'max_length': 99, 'shard_rows': 4, 'data_options': {'val': 0.2}"),
              "tokens", 3);
    run_stage(&shard_labels_stage, LABEL("table", "'data_options': {'val': 0.2}"), "labels", 1);

    for (size_t i = 0; i < COUNT_OF(splits); i++) {
        uint64_t numbers = read_numbers("labels", splits[i], false);

        ck_assert_uint_eq(read_numbers("tokens", splits[i], true), numbers);
        ck_assert_int_eq(__builtin_popcountll(numbers), counts[i]);
        all |= numbers;
    }
    ck_assert_uint_eq(all, (1ULL << NUMBERED_ROWS) - 1);
    assert_attribute("labels", LABELS_COUNTED_ROWS, 35);
}
END_TEST

START_TEST(the_seed_alone_chooses_the_test_rows)
{
    struct pt_error err;

    write_numbered_table();
    run_stage(&shard_labels_stage, LABEL("table", "'data_options': {}"), "plain", 1);
    run_stage(&shard_labels_stage, LABEL("table", "'data_options': {'val': 0.5}"), "validated", 1);
    run_stage(&shard_labels_stage, LABEL("table", "'data_options': {'seed': 1}"), "reseeded", 1);

    ck_assert_uint_eq(read_numbers("plain", "tst", false), read_numbers("validated", "tst", false));
    ck_assert_uint_ne(read_numbers("plain", "tst", false), read_numbers("reseeded", "tst", false));

    ck_assert_int_eq(shard_folders_check_aligned("plain", "reseeded", &err), -1);
    assert_contains(err.text, "hold different rows");
}
END_TEST

START_TEST(a_vocabulary_learns_nothing_from_rows_set_aside)
{
    test_write_text("table", "text,label\nx,0\ny,1\n");
    run_stage(&train_tokenizer_stage, LABEL("table", "'size': 99"), "vocabulary", 1);
    run_stage(&shard_labels_stage, LABEL("table", "'augment': false"), "labels", 1);

    char *tokens = test_read_file("vocabulary/vocab.txt", NULL);
    bool trains_on_x = read_numbers("labels", "trn", false) == 1;

    ck_assert((strchr(tokens, 'x') != NULL) == trains_on_x);
    ck_assert((strchr(tokens, 'y') != NULL) != trains_on_x);
    free(tokens);
}
END_TEST

START_TEST(validation_rows_bring_their_filter)
{
    const char *options = LABEL("data", "'data_options': {'val': 0.3}");
    char filter[] = "?|";

    write_tiny_data();
    test_write_text("data/trn_X_Y.txt", "3 4\n0\n1\n2\n");
    test_write_text("data/trn_filter_labels.txt", "0 1\n1 2\n2 3\n");
    run_stage(&shard_labels_stage, options, "dealt", 1);

    filter[0] = (char)('1' + __builtin_ctzll(read_numbers("dealt", "val", false)));
    assert_rows("dealt", "val", LABELS_FILTER_FIELD, filter);
    assert_rows("dealt", "trn", LABELS_FILTER_FIELD, "||");
    assert_rows("dealt", "tst", LABELS_FIELD, "2|0 1|");

    test_write_text("data/val_X_Y.txt", "1 4\n3\n");
    run_stage(&shard_labels_stage, options, "own", 1);
    assert_rows("own", "trn", LABELS_FIELD, "0|1|2|");
    assert_rows("own", "val", LABELS_FIELD, "3|");
}
END_TEST

static void write_packed(const char *path, const char *text)
{
    append_gzip(path, text, strlen(text));
}

static void write_raw_form(void)
{
    test_write_text("tokenizer/vocab.txt", TINY_VOCABULARY);
    test_write_text("raw/filter_labels_test.txt", "0 1\n");
    write_packed(
        "raw/trn.json.gz",
        "{\"uid\": \"1\", \"title\": \"a\", \"content\": \"b\\nab\", \"target_ind\": [2, 0, 2], "
        "\"target_rel\": [1.0, 1.0, 1.0]}\n"
        "{\"title\": \"b\", \"target_ind\": [0, 1], \"target_rel\": [0, 0.5]}\n");
    write_packed("raw/tst.json.gz", "{\"title\": \"\", \"content\": \"a\", \"target_ind\": []}\n");
    write_packed("raw/lbl.json.gz", "{\"title\": \"a\", \"content\": \"a\"}\n{\"title\": \"b\"}\n"
                                    "{\"title\": \"a\\nb\"}\n{\"title\": \"\"}\n");
}

START_TEST(the_raw_form_is_read)
{
    struct pt_error err;

    write_raw_form();
    run_stage(&tokenize_stage, TOKENIZE("raw", "'label_text': true"), "whole", 1);
    assert_rows("whole", "trn", TOKENS_FIELD, "2 5 6 7 3|2 6 3|");
    assert_rows("whole", "tst", TOKENS_FIELD, "2 5 3|");
    assert_rows("whole", "lbl", TOKENS_FIELD, "2 5 5 3|2 6 3|2 5 6 3|2 3|");

    run_stage(&tokenize_stage, TOKENIZE("raw", "'data_options': {'title_only': true}"), "titles",
              1);
    assert_rows("titles", "trn", TOKENS_FIELD, "2 5 3|2 6 3|");

    run_stage(&shard_labels_stage, LABEL("raw", "'augment': true"), "labels", 1);
    assert_rows("labels", "trn", LABELS_FIELD, "0 2|1|0|1|2|3|");
    assert_rows("labels", "tst", LABELS_FILTER_FIELD, "1|");
    assert_file_is("labels/" LABELS_NAMES_FILE, "a\nb\na b\n\n");

    assert_ok(path_remove("raw/lbl.json.gz", &err));
    run_stage(&shard_labels_stage, LABEL("raw", "'augment': false"), "unnamed", 1);
    assert_attribute("unnamed", LABELS_COUNT, 3);
    ck_assert(!path_exists("unnamed/" LABELS_NAMES_FILE));
}
END_TEST

static const struct {
    const char *row;
    const char *message;
} raw_faults[] = {
    {"{\"target_ind\": [4]}",
     "trn.json.gz:3: column 'target_ind': label 4 is out of range: raw/lbl.json.gz has 4 labels"},
    {"{\"target_ind\": [-1]}", "trn.json.gz:3: column 'target_ind'"},
    {"{\"target_ind\": [1], \"target_rel\": [1, 1]}", "has 2 values for 1 labels"},
    {"{\"title\": \"a\"}", "trn.json.gz:3"},
};

START_TEST(a_bad_raw_row_is_refused)
{
    write_raw_form();
    write_packed("raw/trn.json.gz", raw_faults[_i].row);
    assert_refused(&shard_labels_stage, LABEL("raw", "'augment': false"), raw_faults[_i].message);
}
END_TEST

struct dat_arrays {
    int64_t ids[8];
    int64_t mask[8];
};

static void write_dat(const char *part, const struct dat_arrays *arrays, size_t values)
{
    struct pt_error err;
    char path[PATH_MAX];

    assert_ok(folder_create("dat/tiny-4", &err));
    assert_ok(path_format(path, &err, "dat/tiny-4/%s_input_ids.dat", part));
    assert_ok(output_save(path, arrays->ids, values * sizeof(int64_t), &err));
    assert_ok(path_format(path, &err, "dat/tiny-4/%s_attention_mask.dat", part));
    assert_ok(output_save(path, arrays->mask, values * sizeof(int64_t), &err));
}

static void write_dat_form(void)
{
    static const struct dat_arrays two_rows = {{2, 5, 6, 3, 2, 3, 0, 0}, {1, 1, 1, 1, 1, 1, 0, 0}};

    test_write_text("tokenizer/vocab.txt", TINY_VOCABULARY);
    test_write_text("dat/trn_X_Y.txt", "2 1\n0\n\n");
    test_write_text("dat/tst_X_Y.txt", "1 1\n0\n");
    write_dat("trn_doc", &two_rows, 8);
    write_dat("tst_doc", &two_rows, 4);
    write_dat("lbl", &(struct dat_arrays){{2, 7, 3, 0}, {1, 1, 1, 0}}, 4);
}

START_TEST(token_ids_stand_in_for_text)
{
    write_dat_form();
    run_stage(&tokenize_stage, TOKENIZE("dat", "'augment': true, 'shard_rows': 1"), "whole", 2);
    assert_rows("whole", "trn", TOKENS_FIELD, "2 5 6 3|2 3|2 7 3|");

    run_stage(&tokenize_stage, TOKENIZE("dat", "'max_length': 3"), "cut", 1);
    assert_rows("cut", "tst", TOKENS_FIELD, "2 5 3|");

    run_stage(&shard_labels_stage, LABEL("dat", "'augment': true"), "labels", 1);
    assert_rows("labels", "trn", LABELS_FIELD, "0||0|");
    assert_refused(&train_tokenizer_stage, LABEL("dat", "'size': 99"),
                   "holds token ids, and no text");

    test_write_text("dat/other-8/trn_doc_input_ids.dat", "");
    assert_refused(&tokenize_stage, TOKENIZE("dat", "'max_length': 3"),
                   "several folders (other-8, tiny-4)");
    run_stage(&tokenize_stage,
              TOKENIZE("dat", "'max_length': 3, 'data_options': {'dat_folder': 'tiny-4'}"), "named",
              1);
    assert_same_folders("cut", "named");
}
END_TEST

static const struct {
    struct dat_arrays arrays;
    size_t values;
    const char *message;
} dat_faults[] = {
    {{{2, 3}, {1, 1}}, 8, "tst_doc_input_ids.dat: has 64 bytes, but the 1 rows that"},
    {{{0, 2, 3, 0}, {0, 1, 1, 0}},
     4,
     "tst_doc_attention_mask.dat: row 0: is not ones and then zeros"},
    {{{2, 1LL << 32, 3}, {1, 1, 1}}, 4, "row 0: 4294967296 is no token id"},
    {{{2, 10, 3}, {1, 1, 1}},
     4,
     "tst_doc_input_ids.dat: row 0: has the id 10, but the tokenizer has 10"},
    {{{0, 5, 2}, {1, 1, 1}}, 4, "row 0: does not lie between the tokenizer's start token, 2,"},
};

START_TEST(bad_token_ids_are_refused)
{
    write_dat_form();
    write_dat("tst_doc", &dat_faults[_i].arrays, dat_faults[_i].values);
    assert_refused(&tokenize_stage, TOKENIZE("dat", "'max_length': 3"), dat_faults[_i].message);
}
END_TEST

START_TEST(rows_are_not_set_aside_beside_half_a_validation_split)
{
    write_tiny_data();
    test_write_text("data/val_X.txt", "a\n");
    assert_refused(&shard_labels_stage, LABEL("data", "'data_options': {'val': 0.3}"),
                   "data: has val_X.txt, but not the label file of those rows");

    write_dat_form();
    test_write_text("dat/val_X_Y.txt", "1 1\n0\n");
    assert_refused(&tokenize_stage, TOKENIZE("dat", "'data_options': {'val': 0.3}"),
                   "dat: has val_X_Y.txt, but not the text of those rows");
}
END_TEST

START_TEST(a_survey_leaves_when_asked)
{
    write_numbered_table();
    assert_leaves(&shard_labels_stage, LABEL("table", "'augment': false"));
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, every_spelling_of_a_table_gives_the_same_rows, 0, COUNT_OF(tables));
    tcase_add_loop_test(cases, labels_are_parted_and_numbered, 0, COUNT_OF(numberings));
    tcase_add_test(cases, a_column_without_text_brings_a_warning);
    tcase_add_loop_test(cases, doubtful_labels_bring_a_warning, 0, COUNT_OF(doubts));
    tcase_add_loop_test(cases, a_bad_table_is_refused, 0, COUNT_OF(table_faults));
    tcase_add_test(cases, options_that_cannot_be_met_are_refused);
    tcase_add_test(cases, each_row_goes_to_one_split_with_its_own_labels);
    tcase_add_test(cases, the_seed_alone_chooses_the_test_rows);
    tcase_add_test(cases, a_vocabulary_learns_nothing_from_rows_set_aside);
    tcase_add_test(cases, validation_rows_bring_their_filter);
    tcase_add_test(cases, the_raw_form_is_read);
    tcase_add_loop_test(cases, a_bad_raw_row_is_refused, 0, COUNT_OF(raw_faults));
    tcase_add_test(cases, token_ids_stand_in_for_text);
    tcase_add_loop_test(cases, bad_token_ids_are_refused, 0, COUNT_OF(dat_faults));
    tcase_add_test(cases, rows_are_not_set_aside_beside_half_a_validation_split);
    tcase_add_test(cases, a_survey_leaves_when_asked);
}
