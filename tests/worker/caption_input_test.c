/* Captions from stored clips, through train_tokenizer and tokenize, into a feed. */
#include "worker/models/caption_input.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "pipeline/stages/outputs.h"
#include "shard/alignment.h"
#include "shard/writer.h"
#include "tests/pipeline/stages/harness.h"
#include "tests/support/test.h"
#include "tests/worker/stored_clips.h"
#include "worker/models/model.h"

#define BPE_FIXTURE PTFLOW_SOURCE_DIR "/tests/fixtures/tokenizer/bpe/"
#define TOKENIZE(more) "{'data': 'clips', 'tokenizer': 'tokenizer'" more "}"
#define DRAWS 900

static struct pt_error err;
static struct dataset_input source = {.name = "tokens", .folder = "tokens"};
static struct caption_format format;
static struct caption_input captions;
static struct buffer arrays[TEXT_ARRAYS];
static struct buffer other;

/* The second clip has the captions that are given. */
static void store(const char *second)
{
    static uint8_t black;
    const struct image frame = {1, 1, 1, IMAGE_BYTES, .bytes = &black};
    const struct test_clip clips[] = {
        {&frame, 1, "a\nb b\nab a b a b\n"},
        {&frame, 1, second},
        {&frame, 1, "b unseen\n"},
    };

    store_clips("clips",
                (const struct test_split[]){{"trn", clips, 2}, {"val", clips + 2, 1}, {0}});
    test_write_text("tokenizer/vocab.txt", TINY_VOCABULARY);
}

static void open_captions(void)
{
    source.set = shard_set_open(source.folder, TRAINING_SPLIT, &err);
    assert_made(source.set);
    assert_ok(caption_format_read(&format, shard_set_attributes(source.set), &err));
    assert_ok(caption_input_open(&captions, &source, &format, &err));
}

static void start(void)
{
    store("ab\n");
    run_stage(&tokenize_stage, TOKENIZE(", 'max_length': 5"), source.folder, 1);
    open_captions();
}

static void empty_arrays(void)
{
    for (int i = 0; i < TEXT_ARRAYS; i++)
        buffer_free(&arrays[i]);
    buffer_free(&other);
}

static void assert_integers(const struct buffer *array, const char *expected)
{
    struct buffer printed = {0};

    for (size_t i = 0; i < array->size / sizeof(int32_t); i++)
        buffer_print(&printed, "%s%d", i > 0 ? " " : "", ((const int32_t *)array->data)[i]);

    ck_assert_str_eq(buffer_text(&printed), expected);
    buffer_free(&printed);
}

START_TEST(every_caption_is_tokenized_beside_its_clip)
{
    store("ab\n");
    run_stage(&tokenize_stage, TOKENIZE(", 'max_length': 5, 'shard_rows': 1"), "one", 1);
    assert_rows("one", "trn", CAPTIONS_FIELD, "2 5 3 2 6 6 3 2 7 5 6 3|2 7 3|");
    assert_rows("one", "trn", CAPTIONS_LENGTHS_FIELD, "3 4 5|3|");
    assert_rows("one", "val", CAPTIONS_FIELD, "2 6 1 3|");
    assert_attribute("one", CAPTIONS_START_ID, 2);
    assert_attribute("one", CAPTIONS_END_ID, 3);
    assert_attribute("one", SHARD_SPLIT_FINGERPRINT, 77);
    assert_ok(shard_folders_check_aligned("clips", "one", &err));

    run_stage(&tokenize_stage, TOKENIZE(", 'max_length': 5, 'shard_rows': 1"), "two", 2);
    assert_same_folders("one", "two");
}
END_TEST

START_TEST(a_vocabulary_is_learnt_from_all_training_captions)
{
    store("x\nJack's\n");
    run_stage(&train_tokenizer_stage, "{'data': 'clips', 'data_options': {'clean_captions': true}}",
              "learnt", 1);

    char *vocabulary = test_read_file("learnt/vocab.txt", NULL);

    assert_contains(vocabulary, "\nab\n");
    assert_contains(vocabulary, "\njacks\n");
    ck_assert_ptr_null(strstr(vocabulary, "unseen"));
    free(vocabulary);
}
END_TEST

START_TEST(cleaning_is_optional)
{
    store("A-b!\n?\n");
    run_stage(&tokenize_stage, TOKENIZE(", 'max_length': 6"), "raw", 1);
    run_stage(&tokenize_stage, TOKENIZE(", 'data_options': {'clean_captions': true}"), "clean", 1);
    assert_rows("raw", "trn", CAPTIONS_LENGTHS_FIELD, "3 4 6|6 3|");
    assert_rows("clean", "trn", CAPTIONS_LENGTHS_FIELD, "3 4 7|4 2|");
}
END_TEST

START_TEST(a_clip_without_a_caption_needs_a_fallback)
{
    store("");
    assert_refused(&tokenize_stage, TOKENIZE(""),
                   "clip 1 of the split 'trn', from 1.mp4, has no caption; give it one");

    run_stage(&tokenize_stage, TOKENIZE(", 'data_options': {'fallback_caption': ''}"), "empty", 1);
    assert_rows("empty", "trn", CAPTIONS_LENGTHS_FIELD, "3 4 7|2|");
}
END_TEST

START_TEST(options_for_other_data_are_refused)
{
    store("a\n");
    write_tiny_data();
    assert_refused(&tokenize_stage, TOKENIZE(", 'data_options': {'val': 0.5}"),
                   "set 'val' on the extract_frames stage");
    assert_refused(&tokenize_stage, TOKENIZE(", 'augment': true"), "which have no labels");
    assert_refused(&shard_labels_stage, "{'data': 'clips'}", "which have no labels");
    assert_refused(&train_tokenizer_stage,
                   "{'data': 'data', 'data_options': {'clean_captions': true}}",
                   "data: holds no clips");
}
END_TEST

static void copy_text(const char *from, const char *to)
{
    char *content = test_read_file(from, NULL);

    test_write_text(to, content);
    free(content);
}

START_TEST(gpt2_gets_its_end_of_text_at_both_ends)
{
    const int64_t sample = 1;
    struct feed feed = {&sample, .count = 1};
    struct text_reader reader = {0};

    store("Café 日本!\n");
    copy_text(BPE_FIXTURE "vocab.json", "gpt2/vocab.json");
    copy_text(BPE_FIXTURE "merges.txt", "gpt2/merges.txt");
    test_write_text("gpt2/config.json", "{\"model_type\": \"gpt2\"}");
    run_stage(&tokenize_stage, "{'data': 'clips', 'tokenizer': 'gpt2'}", source.folder, 1);
    open_captions();
    ck_assert(format.start_id == 5 && format.end_id == 5 && format.text.pad_id == 5);

    assert_ok(caption_input_read(&captions, &feed, (struct span){0, 1}, arrays, &err));

    const int32_t *ids = (const int32_t *)arrays[TEXT_TOKENS].data;
    int64_t length = ((const int32_t *)arrays[TEXT_OFFSETS].data)[1];

    ck_assert(ids[0] == 5 && ids[1] != 5 && ids[length - 2] != 5 && ids[length - 1] == 5);

    assert_ok(folder_create("exported", &err));
    assert_ok(text_input_export_tokenizer(&captions.text, "exported", &err));
    assert_ok(text_reader_open(&reader, "exported", &format.text, &err));
    assert_ok(text_reader_decode(&reader, ids, length, &other, &err));
    ck_assert_str_eq(buffer_text(&other), "Café 日本!");
    text_reader_close(&reader);
}
END_TEST

START_TEST(outside_training_the_first_captions_are_packed)
{
    const int64_t samples[] = {0, 1, 0};
    struct feed feed = {samples, .count = 3};

    start();
    assert_ok(caption_input_read(&captions, &feed, (struct span){1, 2}, arrays, &err));
    assert_integers(&arrays[TEXT_OFFSETS], "0 3 6");
    assert_integers(&arrays[TEXT_TOKENS], "2 7 3 2 5 3");
    assert_integers(&arrays[TEXT_POSITIONS], "0 1 2 0 1 2");

    empty_arrays();
    assert_ok(caption_input_read(&captions, &feed, (struct span){3, 0}, arrays, &err));
    assert_integers(&arrays[TEXT_OFFSETS], "0");
    assert_integers(&arrays[TEXT_TOKENS], "");
}
END_TEST

START_TEST(training_draws_any_caption_and_the_offsets_agree)
{
    static const int64_t samples[DRAWS];
    uint64_t keys[DRAWS];
    struct feed feed = {samples, keys, DRAWS, .training = true};
    int counts[6] = {0};

    start();
    for (uint64_t i = 0; i < DRAWS; i++)
        keys[i] = random_derive(5, i);

    assert_ok(caption_input_read(&captions, &feed, (struct span){0, DRAWS}, arrays, &err));
    assert_ok(caption_input_read_offsets(&captions, &feed, &other, &err));
    ck_assert_int_eq(other.size, arrays[TEXT_OFFSETS].size);
    ck_assert_mem_eq(other.data, arrays[TEXT_OFFSETS].data, other.size);

    const int32_t *offsets = (const int32_t *)other.data;
    const int32_t *ids = (const int32_t *)arrays[TEXT_TOKENS].data;

    /* The captions of 3, 4 and 5 tokens start with the words 5, 6 and 7. */
    for (int i = 0; i < DRAWS; i++) {
        int length = offsets[i + 1] - offsets[i];

        counts[length] += ids[offsets[i] + 1] == length + 2;
    }

    ck_assert_int_eq(counts[3] + counts[4] + counts[5], DRAWS);
    for (int length = 3; length <= 5; length++)
        ck_assert_int_lt(abs(counts[length] - DRAWS / 3), 60);
}
END_TEST

START_TEST(evaluation_can_have_all_captions)
{
    start();
    assert_ok(caption_input_read_all(&captions, (const int64_t[]){1, 0}, 2, arrays, &other, &err));
    assert_integers(&arrays[TEXT_OFFSETS], "0 3 6 10 15");
    assert_integers(&arrays[TEXT_TOKENS], "2 7 3 2 5 3 2 6 6 3 2 7 5 6 3");
    assert_integers(&other, "0 1 1 1");
}
END_TEST

static void assert_misaligned(const char *inputs, const char *message)
{
    cJSON *folders = cJSON_Parse(inputs);
    const char *const names[] = {folders->child->string, "tokens", NULL};
    struct dataset dataset = {0};

    ck_assert_int_eq(dataset_open(&dataset, names, folders, TRAINING_SPLIT, &err), -1);
    assert_contains(err.text, message);
    dataset_close(&dataset);
    cJSON_Delete(folders);
}

START_TEST(the_remedy_for_other_rows_suits_the_inputs)
{
    store("ab\n");
    run_stage(&tokenize_stage, TOKENIZE(""), "captions", 1);
    write_tiny_data();
    run_stage(&tokenize_stage, "{'data': 'data', 'tokenizer': 'tokenizer'}", "texts", 1);

    assert_misaligned("{\"clips\": \"clips\", \"tokens\": \"texts\"}",
                      "inputs.clips and inputs.tokens: split 'trn' has 2 rows from videos, but 3 "
                      "from trn_X.txt; set the tokenize stage's 'data' to this same");
    assert_misaligned("{\"labels\": \"captions\", \"tokens\": \"texts\"}",
                      "; give both stages the same 'data' and 'data_options', and set 'augment'");
}
END_TEST

START_TEST(other_tokens_are_refused)
{
    start();
    format.end_id++;
    ck_assert_int_eq(caption_input_open(&captions, &source, &format, &err), -1);
    assert_contains(err.text, "inputs.tokens: has other start and end tokens");
    format.text.fingerprint++;
    ck_assert_int_eq(caption_input_open(&captions, &source, &format, &err), -1);
    assert_contains(err.text, "inputs.tokens: was made with another tokenizer");

    write_tiny_data();
    run_stage(&tokenize_stage, "{'data': 'data', 'tokenizer': 'tokenizer'}", "documents", 1);
    shard_set_close(source.set);
    source.set = shard_set_open("documents", TRAINING_SPLIT, &err);
    assert_made(source.set);
    ck_assert_int_eq(caption_input_open(&captions, &source, &format, &err), -1);
    assert_contains(err.text, "inputs.tokens: holds no captions of clips");
}
END_TEST

/* Each is the lengths that go with three tokens. */
static const struct {
    int32_t lengths[2];
    int64_t count;
    const char *message;
} unsound[] = {
    {{0}, 0, "clip 0 has no caption"},
    {{2, 1}, 2, "clip 0 has a caption without its start and end tokens"},
    {{2, 2}, 2, "clip 0 has other tokens than its captions' lengths add up to"},
    {{6}, 1, "is not a list of ids below 6"},
};

START_TEST(lengths_that_tokenize_never_writes_are_refused)
{
    static const char *const fields[] = {CAPTIONS_FIELD, CAPTIONS_LENGTHS_FIELD, NULL};
    const struct shard_list lists[] = {{(const int32_t[]){2, 5, 3}, 3},
                                       {unsound[_i].lengths, unsound[_i].count}};
    const struct shard_split split = {TRAINING_SPLIT, "elsewhere", fields, 1, 1};
    const int64_t sample = 0;
    struct feed feed = {&sample, .count = 1};

    start();
    source.folder = "forged";
    assert_ok(folder_create(source.folder, &err));

    struct shard_writer *writer = shard_writer_create(source.folder, &split, 0, 1, &err);

    assert_made(writer);
    assert_ok(shard_writer_add(writer, lists, &err));
    assert_ok(
        shard_manifest_save(source.folder, &split, 1, shard_set_attributes(source.set), &err));
    shard_writer_destroy(writer);
    shard_set_close(source.set);
    open_captions();

    ck_assert_int_eq(caption_input_read(&captions, &feed, (struct span){0, 1}, arrays, &err), -1);
    assert_contains(err.text, unsound[_i].message);
}
END_TEST

static void release(void)
{
    empty_arrays();
    shard_set_close(source.set);
}

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, NULL, release);
    tcase_add_test(cases, every_caption_is_tokenized_beside_its_clip);
    tcase_add_test(cases, a_vocabulary_is_learnt_from_all_training_captions);
    tcase_add_test(cases, cleaning_is_optional);
    tcase_add_test(cases, a_clip_without_a_caption_needs_a_fallback);
    tcase_add_test(cases, options_for_other_data_are_refused);
    tcase_add_test(cases, gpt2_gets_its_end_of_text_at_both_ends);
    tcase_add_test(cases, outside_training_the_first_captions_are_packed);
    tcase_add_test(cases, training_draws_any_caption_and_the_offsets_agree);
    tcase_add_test(cases, evaluation_can_have_all_captions);
    tcase_add_test(cases, the_remedy_for_other_rows_suits_the_inputs);
    tcase_add_test(cases, other_tokens_are_refused);
    tcase_add_loop_test(cases, lengths_that_tokenize_never_writes_are_refused, 0,
                        COUNT_OF(unsound));
}
