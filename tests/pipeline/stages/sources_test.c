#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/pipeline/stages/harness.h"
#include "tests/support/test.h"

/* These stand in for the cache key's own, and only take down what they are given. */
struct stage_sources {
    struct buffer listed;
};

int stage_sources_add_file(struct stage_sources *sources, const char *name, const char *path,
                           struct pt_error *err)
{
    ck_assert(path_exists(path));
    buffer_print(&sources->listed, "%s|", name);
    return buffer_check(&sources->listed, err);
}

int stage_sources_add_folder(struct stage_sources *sources, const char *name, const char *path,
                             struct pt_error *err)
{
    buffer_print(&sources->listed, "%s in %s/|", name, path_name(path));
    return buffer_check(&sources->listed, err);
}

int stage_sources_add_files(struct stage_sources *sources, const char *name, const char *folder,
                            const struct buffer *names, struct pt_error *err)
{
    buffer_print(&sources->listed, "%s in %s/:", name, path_name(folder));
    for (size_t start = 0; start < names->size; start += strlen(names->data + start) + 1)
        buffer_print(&sources->listed, " %s", names->data + start);
    buffer_print(&sources->listed, "|");
    return buffer_check(&sources->listed, err);
}

int stage_sources_add_number(struct stage_sources *sources, const char *name, int64_t value,
                             struct pt_error *err)
{
    buffer_print(&sources->listed, "%s=%" PRId64 "|", name, value);
    return buffer_check(&sources->listed, err);
}

#define TRAINING_TEXT "trn_X.txt|the count of rows in trn_X_Y.txt=3|"
#define TEXTS TRAINING_TEXT "tst_X.txt|the count of rows in tst_X_Y.txt=2|"
#define LABEL_TEXT "Y.txt|the count of labels in trn_X_Y.txt=4|"

static const struct {
    const struct stage_type *type;
    const char *options;
    const char *listed;
} listings[] = {
    {&train_tokenizer_stage, "{'data': 'data'}", TRAINING_TEXT},
    {&train_tokenizer_stage, "{'data': 'data', 'augment': true}", TRAINING_TEXT LABEL_TEXT},
    {&train_tokenizer_stage, "{'data': '@fetch'}", ""},
    {&tokenize_stage, "{'data': 'data', 'tokenizer': '@vocab'}", TEXTS},
    {&tokenize_stage, "{'data': 'data', 'tokenizer': '@vocab', 'augment': true}", TEXTS LABEL_TEXT},
    {&tokenize_stage, "{'data': '@fetch', 'tokenizer': 'tokenizer'}",
     "vocab.txt|tokenizer_config.json|"},
    {&shard_labels_stage, "{'data': 'data', 'augment': true}",
     "trn_X_Y.txt|tst_X_Y.txt|tst_filter_labels.txt|" LABEL_TEXT},
    {&shard_labels_stage, "{'data': 'data', 'data_options': {'val': 0.3}}",
     "trn_X_Y.txt|trn_filter_labels.txt|tst_X_Y.txt|tst_filter_labels.txt|" LABEL_TEXT
     "the lack of a validation split=1|"},
    {&shard_labels_stage, "{'data': 'data/Y.txt'}", "the table|"},
    {&shard_labels_stage, "{'data': 'data/Y.txt', 'data_options': {'label_names': 'data/Y.txt'}}",
     "the table|the labels' names|"},
    {&shard_labels_stage, "{'data': '@fetch'}", ""},
    {&pack_images_stage, "{'data': 'data'}", "the data in data/|"},
    {&pack_images_stage, "{'data': 'data/t??_X.txt'}", "trn_X.txt|tst_X.txt|"},
};

START_TEST(a_stage_lists_exactly_what_it_reads)
{
    struct pt_error err;
    struct stage_sources sources = {0};
    cJSON *options = resolve_options(listings[_i].type, listings[_i].options);

    write_tiny_data();
    test_write_text("data/trn_filter_labels.txt", "");
    append_gzip("data/tst_filter_labels.txt.gz", "", 0);
    test_write_text("tokenizer/tokenizer_config.json", "{}");

    assert_ok(listings[_i].type->list_sources(options, &sources, &err));
    ck_assert_str_eq(buffer_text(&sources.listed), listings[_i].listed);

    buffer_free(&sources.listed);
    cJSON_Delete(options);
}
END_TEST

START_TEST(a_pattern_of_many_files_is_keyed_by_their_folder)
{
    struct pt_error err;
    struct stage_sources sources[2] = {0};
    const char *patterns[] = {"{'data': 'data/*.png'}", "{'data': 'data/*'}"};
    char path[PATH_MAX];

    test_write_text("data/a.jpg", "");
    for (int i = 0; i < 4097; i++) {
        assert_ok(path_format(path, &err, "data/%d.png", i));
        ck_assert_int_eq(link("data/a.jpg", path), 0);
    }

    for (int i = 0; i < 2; i++) {
        cJSON *options = resolve_options(&pack_images_stage, patterns[i]);

        assert_ok(pack_images_stage.list_sources(options, &sources[i], &err));
        assert_contains(sources[i].listed.data, "the data in data/|the choice of files=");
        cJSON_Delete(options);
    }

    ck_assert_str_ne(sources[0].listed.data, sources[1].listed.data);
    buffer_free(&sources[0].listed);
    buffer_free(&sources[1].listed);
}
END_TEST

static const char *const clip_listings[][2] = {
    {"{'data': 'd/x'}", "the videos in x/: a.mp4 a.txt b.mp4|"},
    {"{'data': 'd/plain.csv'}", "the annotations in d/: plain.csv|the videos in d/: x/b.mp4|"},
    {"{'data': 'd/packed.csv'}",
     "the annotations in d/: packed.csv|the videos in d/: x/a.mp4 y.tar|"},
    {"{'data': 'd/plain.csv', 'videos': '@fetch'}", "the annotations in d/: plain.csv|"},
    {"{'data': '@fetch', 'videos': 'd/x/*.mp4'}", "the videos in x/: a.mp4 b.mp4|"},
    {"{'data': '@fetch'}", ""},
};

/* No archive is opened for it, so this one need not be sound. */
START_TEST(a_key_of_clips_covers_just_the_videos_that_are_named)
{
    struct pt_error err;
    struct stage_sources sources = {0};
    cJSON *options = resolve_options(&extract_frames_stage, clip_listings[_i][0]);

    test_write_text("d/x/a.mp4", "");
    test_write_text("d/x/a.txt", "");
    test_write_text("d/x/b.mp4", "");
    test_write_text("d/x/notes.md", "");
    test_write_text("d/y.tar", "no tar");
    test_write_text("d/plain.csv", "video\nx/b.mp4\nb\n");
    test_write_text("d/packed.csv", "video\na.mp4\nc.mp4\n");

    assert_ok(extract_frames_stage.list_sources(options, &sources, &err));
    ck_assert_str_eq(buffer_text(&sources.listed), clip_listings[_i][1]);

    buffer_free(&sources.listed);
    cJSON_Delete(options);
}
END_TEST

START_TEST(a_store_among_the_videos_is_not_taken_for_data)
{
    struct pt_error err;
    struct stage_sources sources = {0};
    cJSON *options = resolve_options(&extract_frames_stage, "{'data': 'data'}");

    test_write_text("data/a.mp4", "");
    test_write_text("data/shelf/output/trn-000000.tar", "");
    test_write_text("data/shelf/output/trn-000001.tar", "");

    setenv("PTFLOW_STORE", "data/shelf", true);
    assert_ok(extract_frames_stage.list_sources(options, &sources, &err));
    unsetenv("PTFLOW_STORE");
    ck_assert_str_eq(buffer_text(&sources.listed), "the videos in data/: a.mp4|");

    buffer_free(&sources.listed);
    cJSON_Delete(options);
}
END_TEST

START_TEST(a_missing_file_is_refused_before_anything_runs)
{
    struct pt_error err;
    struct stage_sources sources = {0};
    cJSON *options = resolve_options(&shard_labels_stage, "{'data': '.'}");

    ck_assert_int_eq(shard_labels_stage.list_sources(options, &sources, &err), -1);
    assert_contains(err.text, "has neither trn_X_Y.txt nor trn_X_Y.txt.gz; the folder should hold");
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    cJSON_Delete(options);
}
END_TEST

static const struct {
    const struct stage_type *type;
    const char *options;
    const char *link;
} broken_links[] = {
    {&shard_labels_stage, "{'data': 'data'}", "data/filter_labels_test.txt"},
    {&tokenize_stage, "{'data': 'data', 'tokenizer': 'tokenizer'}", "data/val_X.txt.gz"},
    {&tokenize_stage, "{'data': 'data', 'tokenizer': 'tokenizer'}",
     "tokenizer/tokenizer_config.json"},
};

START_TEST(a_broken_link_does_not_pass_for_an_absent_file)
{
    write_tiny_data();
    ck_assert_int_eq(symlink("nowhere", broken_links[_i].link), 0);

    assert_refused(broken_links[_i].type, broken_links[_i].options, "is a link that leads nowhere");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_broken_link_does_not_pass_for_an_absent_file, 0,
                        COUNT_OF(broken_links));
    tcase_add_loop_test(cases, a_stage_lists_exactly_what_it_reads, 0, COUNT_OF(listings));
    tcase_add_test(cases, a_pattern_of_many_files_is_keyed_by_their_folder);
    tcase_add_loop_test(cases, a_key_of_clips_covers_just_the_videos_that_are_named, 0,
                        COUNT_OF(clip_listings));
    tcase_add_test(cases, a_store_among_the_videos_is_not_taken_for_data);
    tcase_add_test(cases, a_missing_file_is_refused_before_anything_runs);
}
