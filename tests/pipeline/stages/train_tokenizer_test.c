#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "pipeline/stages/text/lines.h"
#include "pipeline/stages/tokenizer/tokenizer.h"
#include "pipeline/stages/wordpiece/census.h"
#include "tests/pipeline/stages/harness.h"
#include "tests/support/test.h"

#define SPECIALS "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n"
#define DEBTAGS PTFLOW_SOURCE_DIR "/recipes/data/debtags"

/* Each is worked out by hand. */
static const struct {
    const char *text;
    const char *options;
    const char *tokens;
} corpora[] = {
    /* The commonest pair first, until every word is a token. */
    {"cab cab Cáb\nab [SEP]\n", "{'data': 'data'}", "##b\na\nb\n##a\nc\n##ab\ncab\nab\n"},
    /* Pairs that overlap. */
    {"aaaa\n", "{'data': 'data'}", "a\n##a\n##aa\naaa\naaaa\n"},
    /* More characters than room. */
    {"a b c d e f g h i j k l m m\n", "{'data': 'data', 'size': 16}",
     "m\na\nb\nc\nd\ne\nf\ng\nh\ni\nj\n"},
    {"a\n", "{'data': 'data', 'augment': true}", "y\na\n"},
};

START_TEST(the_vocabulary_is_the_commonest_merges)
{
    test_write_text("data/trn_X.txt", corpora[_i].text);
    test_write_text("data/Y.txt", "y y\n");
    run_stage(&train_tokenizer_stage, corpora[_i].options, "out", 1);

    char *vocabulary = test_read_file("out/vocab.txt", NULL);

    ck_assert_int_eq(strncmp(vocabulary, SPECIALS, strlen(SPECIALS)), 0);
    ck_assert_str_eq(vocabulary + strlen(SPECIALS), corpora[_i].tokens);
    free(vocabulary);
}
END_TEST

struct piece_count {
    struct tokenizer *tokenizer;
    int64_t pieces;
};

static int count_pieces(void *context, const struct line *line, struct pt_error *err)
{
    struct piece_count *count = context;
    int32_t ids[512];
    struct token_row row = {.ids = ids, .max_length = COUNT_OF(ids)};

    if (tokenizer_encode(count->tokenizer, line->text, &row, err) < 0)
        return -1;
    count->pieces += row.length - 2;
    return 0;
}

START_TEST(it_cuts_unseen_text_as_finely_as_hugging_faces_trainer)
{
    struct pt_error err;
    struct piece_count count = {0};
    cJSON *reference = json_load(PTFLOW_SOURCE_DIR "/tests/fixtures/tokenizer/trainer.json", &err);
    double expected;

    assert_made(reference);
    assert_ok(json_get_number(reference, "debtags_test_pieces", &expected, &err));

    run_stage(&train_tokenizer_stage, "{'data': '" DEBTAGS "', 'size': 8000}", "out", 1);
    run_stage(&train_tokenizer_stage, "{'data': '" DEBTAGS "', 'size': 8000}", "again", 1);
    assert_same_folders("out", "again");

    count.tokenizer = tokenizer_load("out", &err);
    assert_made(count.tokenizer);
    assert_ok(lines_visit(DEBTAGS "/tst_X.txt.gz", count_pieces, &count, &err));
    ck_assert_int_eq(tokenizer_facts(count.tokenizer).size, 8000);
    ck_assert_double_eq_tol((double)count.pieces, expected, 0.005 * expected);

    tokenizer_destroy(count.tokenizer);
    cJSON_Delete(reference);
}
END_TEST

START_TEST(endless_rare_words_do_not_crowd_out_common_ones)
{
    struct pt_error err;
    struct census census = {.limit_bytes = 4096};
    char text[32];

    for (int i = 0; i < 10000; i++) {
        snprintf(text, sizeof text, "common rare%d", i);
        assert_ok(census_add(&census, text, &err));
    }

    ck_assert_uint_le(census.words.size + census.text.size, census.limit_bytes + sizeof text);
    ck_assert_mem_eq(census.text.data, "common", strlen("common"));
    ck_assert_int_eq(census_words(&census)[0].count, 10000);
    census_free(&census);
}
END_TEST

START_TEST(text_without_words_is_refused)
{
    test_write_text("data/trn_X.txt", "\n \n");
    assert_refused(&train_tokenizer_stage, "{'data': 'data'}", "trn_X.txt: holds no words");
}
END_TEST

START_TEST(it_leaves_when_asked)
{
    write_tiny_data();
    assert_leaves(&train_tokenizer_stage, "{'data': 'data'}");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, the_vocabulary_is_the_commonest_merges, 0, COUNT_OF(corpora));
    tcase_add_test(cases, it_cuts_unseen_text_as_finely_as_hugging_faces_trainer);
    tcase_add_test(cases, endless_rare_words_do_not_crowd_out_common_ones);
    tcase_add_test(cases, text_without_words_is_refused);
    tcase_add_test(cases, it_leaves_when_asked);
}
