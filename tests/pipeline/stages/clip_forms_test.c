/* The data sets that extract_frames knows by their layout, and doubtful cells of its tables. */
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "image/encode.h"
#include "pipeline/stages/text/lines.h"
#include "tests/pipeline/stages/filmed.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"

static void assert_skipped(const char *reason)
{
    char *skipped = test_read_file("out/skipped.txt", NULL);

    assert_contains(skipped, reason);
    free(skipped);
}

static void assert_ranks_and_restarts_agree(const char *options)
{
    run_stage(&extract_frames_stage, options, "one", 1);
    run_stage(&extract_frames_stage, options, "three", 3);
    assert_same_folders("one", "three");

    ck_assert_int_eq(unlink("three/shards.json") | unlink("three/trn-000001.tar"), 0);
    run_stage(&extract_frames_stage, options, "three", 2);
    assert_same_folders("one", "three");
}

static const struct {
    const char *videos[2];
    const char *training;
    const char *validation;
    const char *test;
} layouts[] = {
    {{"d/videos/1.webm", "d/videos/2.webm"},
     "d/labels/train.json",
     "d/labels/validation.json",
     "d/labels/test.json"},
    {{"d/20bn-something-something-v2/1.webm", "d/20bn-something-something-v2/2.mp4"},
     "d/something-something-v2-train.json",
     "d/something-something-v2-validation.json",
     "d/something-something-v2-test.json"},
};

START_TEST(something_something_is_recognised)
{
    write_video(layouts[_i].videos[0], 0);
    write_video(layouts[_i].videos[1], 100);
    write_quoted_json(layouts[_i].training,
                      "[{'id': '1', 'label': '[a] cup falls', 'template': '[something] falls'}]");
    write_quoted_json(layouts[_i].validation, "[{'id': 2, 'label': 'lifting a pen'}]");
    write_quoted_json(layouts[_i].test, "[{'id': '3'}]");
    write_quoted_json("d/labels/labels.json", "{'Something falls': '0'}");
    test_write_text("d/labels/test-answers.csv", "3;Something falls\n");

    extract("{'data': 'd', 'frames': 2}");
    assert_clips("trn", CLIP_CAPTIONS, "[a] cup falls|");
    assert_clips("trn", CLIP_GREYS, "2 7|");
    assert_clips("val", CLIP_CAPTIONS, "lifting a pen|");
    assert_clips("val", CLIP_GREYS, "12 17|");
}
END_TEST

START_TEST(a_bad_label_fails_or_is_skipped)
{
    write_video("videos/1.webm", 0);
    write_quoted_json("labels/train.json",
                      "[{'id': '1'}, {'id': '1', 'label': 'good'},\n{'label': 'x'}, "
                      "{'id': '9', 'label': 'lost'}]");
    assert_not_extracted("{'data': 'labels/train.json', 'val': 0, 'skip_broken': 2}",
                         "raise 'skip_broken'");

    extract("{'data': 'labels/train.json', 'val': 0, 'skip_broken': 3}");
    assert_clips("trn", CLIP_CAPTIONS, "good|");
    assert_skipped("train.json:1: record [0]: 1: has no text for 'label'");
    assert_skipped("train.json:2: record [2]: has no text for 'id'");
    assert_skipped("train.json:2: record [3]: 9: there is no such video");
}
END_TEST

#define HAND "{'object_type': 'left_hand', 'bbox': {'x': 1, 'y': 1, 'width': 2, 'height': 2}}"
#define OBJECT(x)                                                                                  \
    "{'object_type': 'object_of_change', 'bbox': {'height': 8, 'width': 12, 'y': 4, 'x': " #x "}}"
#define BOXES(type, boxes) "{'frame_type': '" type "_frame', 'boxes': [" boxes "]}"
#define BOXED "[" BOXES("post", OBJECT(40)) "," BOXES("pnr", HAND "," OBJECT(20) "," OBJECT(60)) "]"
#define NUMBERS(pre, pnr, post)                                                                    \
    "{'pre_frame': " #pre ", 'pnr_frame': " #pnr ", 'post_frame': " #post "}"
#define ACTION(text, numbers, frames, more)                                                        \
    "{'narration_text': '" text "', 'clip_critical_frames': " numbers ", 'frames': " frames more "}"
#define GOOD_ACTION ACTION("#C C opens #C\u00a0C\u00a0a jar ", NUMBERS(1, 4, 8), BOXED, "")
/* Twice the size of the clips. */
#define METADATA "'video_metadata': {'fps': NaN, 'width': 96, 'height': 64}"

/* Of one video, whose first interval has those actions. They end with NULL. */
static void write_ego4d(const char *const *actions)
{
    struct buffer text = {0};

    buffer_print(&text,
                 "{'version': '2', 'videos': [{'annotated_intervals': [{'narrated_actions': [");
    for (size_t i = 0; actions[i] != NULL; i++)
        buffer_print(&text, "%s%s", i > 0 ? "," : "", actions[i]);

    buffer_print(&text,
                 "], 'clip_uid': 'a'}, {'clip_uid': null, 'narrated_actions': [" GOOD_ACTION "]}, "
                 "{'clip_uid': 'a', 'narrated_actions': [" GOOD_ACTION "]}], " METADATA "}]}");
    write_quoted_json("d/annotations/fho_main.json", text.data);
    buffer_free(&text);
}

START_TEST(ego4d_gives_the_actions_that_training_can_use)
{
    write_video("d/clips/a.mp4", 0);
    write_video("d/clips_540ss/a.mp4", 100);
    write_ego4d((const char *[]){
        ACTION("#O a man cuts", NUMBERS(0, 2, 3), BOXED,
               ", 'is_valid_action': true, 'is_rejected': false"),
        ACTION("x", NUMBERS(0, 2, 3), BOXED, ", 'is_valid_action': false"),
        ACTION("x", NUMBERS(0, 2, 3), BOXED, ", 'is_rejected': true"),
        ACTION("x", NUMBERS(0, 2, 3), BOXED, ", 'is_invalid_annotation': true"),
        ACTION("x", "null", "null", ""), ACTION("x", NUMBERS(0, null, 3), BOXED, ""),
        ACTION("x", NUMBERS(0, 3, 3), BOXED, ""),
        ACTION("x", NUMBERS(0, 2, 3), "[" BOXES("pnr", OBJECT(1)) "," BOXES("post", HAND) "]", ""),
        ACTION("x", NUMBERS(0, 2, 3), "[" BOXES("pnr", OBJECT(1)) "," BOXES("post", OBJECT(96)) "]",
               ""),
        NULL});

    extract("{'data': 'd'}");
    assert_clips("trn", CLIP_GREYS, "0 2 3|1 4 8|");
    assert_clips("trn", CLIP_CAPTIONS, "#O a man cuts|opens a jar|");

    extract("{'data': 'd/annotations/fho_main.json', 'size': 16, 'crop': false, 'most_samples': "
            "{'trn': 1}}");
    assert_clips("trn", CLIP_BOXES, "1 object_of_change 5 1 3 2;2 object_of_change 10 1 3 2|");

    extract("{'data': 'd', 'videos': 'd/clips_540ss'}");
    assert_clips("trn", CLIP_GREYS, "10 12 13|11 14 18|");
    assert_not_extracted("{'data': 'd', 'size': 16}", "set 'crop' to false");
}
END_TEST

#define INTERVAL(uid) "{'clip_uid': '" uid "', 'narrated_actions': [" GOOD_ACTION "]}"

START_TEST(a_part_of_ego4ds_clips_is_enough)
{
    write_quoted_json(
        "d/annotations/fho_main.json",
        "{'videos': [{'annotated_intervals': [" INTERVAL("a") "," INTERVAL("b") "]}]}");
    write_video("d/clips/other.mp4", 0);
    assert_not_extracted("{'data': 'd', 'skip_broken': 9}", "none of its clips, such as a, is in");

    write_video("d/clips/b.mp4", 100);
    extract("{'data': 'd'}");
    assert_clips("trn", CLIP_GREYS, "11 14 18|");

    test_write_text("d/clips/a.mp4", "no video");
    assert_not_extracted("{'data': 'd'}", "set 'skip_broken'");
}
END_TEST

START_TEST(a_bad_action_fails_or_is_skipped)
{
    write_video("d/clips/a.mp4", 0);
    write_ego4d(
        (const char *[]){GOOD_ACTION, ACTION("x", NUMBERS(0, 2.5, 3), BOXED, ""),
                         ACTION("x", NUMBERS(0, 2, 99), BOXED, ""),
                         ACTION("x", NUMBERS(0, 2, 3), "[" BOXES("pnr", OBJECT(null)) "]", ""),
                         ACTION("x", NUMBERS(0, 2, 3), BOXED, ", 'is_rejected': 'no'"), "7", NULL});

    assert_not_extracted(
        "{'data': 'd'}",
        "fho_main.json:1: videos[0].annotated_intervals[0].narrated_actions[1]: a: "
        "the number of 'pnr_frame' must be an integer");
    extract("{'data': 'd', 'skip_broken': 5}");
    assert_clips("trn", CLIP_GREYS, "1 4 8|1 4 8|");
    assert_skipped("narrated_actions[2]: a: ");
    assert_skipped("narrated_actions[3]: a: the bbox of 'pnr_frame': has no number for 'x'");
    assert_skipped("narrated_actions[4]: a: 'is_rejected' must be true or false");
    assert_skipped("narrated_actions[5]: a: is not an object");
    assert_ranks_and_restarts_agree("{'data': 'd', 'skip_broken': 5, 'shard_samples': 3}");
}
END_TEST

static const char *const bad_files[][3] = {
    {"fho_main.json", "{'videos': [{'annotated_intervals': [",
     "fho_main.json:1: expected an object, but the text ends"},
    {"fho_main.json", "{'clips': []}", "has no 'videos'"},
    {"fho_main.json", "{'videos': []}\n{}", "fho_main.json:2: expected the end of the file"},
    {"fho_main.json", "{'videos': [{'video_metadata': {'width': 0}}]}",
     "videos[0].video_metadata: 'width': must be an integer"},
    {"fho_main.json",
     "{'videos': [{'annotated_intervals': [{'clip_uid': null, 'narrated_actions': [" GOOD_ACTION
     "," ACTION("x", "null", "null", "") "]}]}]}",
     "has no action to train on; left out are 1 in no clip, 1 without a pre, PNR or post frame"},
    {"info_clips.json", "", "info_clips.json: is empty"},
    {"info_clips.json", "{'a': {}}", "info_clips.json:1: expected a list"},
};

START_TEST(a_file_that_cannot_be_read_is_never_skipped)
{
    write_quoted_json(bad_files[_i][0], bad_files[_i][1]);
    assert_not_extracted("{'data': '.', 'skip_broken': 9}", bad_files[_i][2]);
}
END_TEST

/* The last comma before the limit is one inside an action, and others are in strings. */
START_TEST(one_video_may_be_longer_than_any_line)
{
    static const char tail[] =
        "', 'clip_critical_frames': " NUMBERS(2, 3, 5) ", 'frames': " BOXED "}";
    struct buffer action = {0};

    buffer_print(&action, "{'narration_text': 'long', 'warnings': '");
    for (size_t size = 0; size < LINE_LIMIT_BYTES - 4096; size += 4096)
        memset(buffer_extend(&action, 4096), ',', 4096);
    buffer_print(&action, "', 'uid': '%8192s%s", ",", tail);

    write_video("d/clips/a.mp4", 0);
    write_ego4d((const char *[]){action.data, NULL});
    extract("{'data': 'd'}");
    assert_clips("trn", CLIP_GREYS, "1 4 8|2 3 5|");
    buffer_free(&action);
}
END_TEST

/* Of 32 rows and 48 columns, less some bytes at its end. */
static void write_still(const char *folder, const char *name, int grey, size_t lost)
{
    struct pt_error err;
    struct image image = {0};
    struct buffer jpeg = {0};
    char path[PATH_MAX];

    assert_ok(image_reserve(&image, 32, 48, 3, IMAGE_BYTES, &err));
    memset(image.bytes, grey, image_bytes(&image));
    assert_ok(image_encode_jpeg(&image, 95, &jpeg, &err));
    assert_ok(path_format(path, &err, "d/processed/%s/%s_frame.jpg", folder, name));
    test_write_bytes(path, jpeg.data, jpeg.size - lost);
    buffer_free(&jpeg);
    image_free(&image);
}

static void write_stills(const char *folder, int grey, size_t lost)
{
    write_still(folder, "pre", grey, 0);
    write_still(folder, "pnr", grey + 10, 0);
    write_still(folder, "post", grey + 20, lost);
}

#define STILL(type, number, folder, boxes)                                                         \
    "'" type "_frame': {'frame_num': " #number ", 'boxes': [" boxes "], 'path': '" folder type     \
    "_frame.jpg'}"
#define STILLS(text, folder, boxes)                                                                \
    "{'narration_text': '" text "', " STILL("pre", 10, folder, "") ", " STILL(                     \
        "pnr", 20, folder, boxes) ", " STILL("post", 30, folder, OBJECT(24)) "}"

START_TEST(mpis_frames_are_found_wherever_they_were_made)
{
    write_stills("a/action_000_#C_C_on/off", 0, 0);
    write_stills("a/action_001", 50, 0);
    write_stills("b/action_000", 100, 0);
    write_quoted_json("d/annotations/fho_main.json", "{'videos': []}");
    write_quoted_json(
        "d/processed/info_clips.json",
        "{'a': [" STILLS("#C C on/off", "a/action_000_#C_C_on/off/", HAND "," OBJECT(8)) "," STILLS(
            "moved", "/mnt/a/ego4d/a/action_001/",
            OBJECT(8)) "," STILLS("no box", "a/none/",
                                  HAND) "], 'c': [], "
                                        "'b': [" STILLS("windows",
                                                        "D:\\\\ego4d\\\\b\\\\action_000\\\\",
                                                        OBJECT(8)) "]}");

    extract("{'data': 'd', 'val': 0}");
    assert_clips("trn", CLIP_GREYS, "0 1 2|10 11 12|5 6 7|");
    assert_clips("trn", CLIP_CAPTIONS, "moved|on/off|windows|");

    extract("{'data': 'd/processed/info_clips.json', 'size': 16, 'crop': false, 'val': 0.5, "
            "'most_samples': {'trn': 1}}");
    assert_clips("trn", CLIP_BOXES, "1 object_of_change 4 2 6 4;2 object_of_change 12 2 6 4|");
    assert_attribute("out", CLIPS_WIDTH, 24);

    const char *aside = list_clips("val", CLIP_NAME);

    ck_assert_msg(strcmp(aside, "a|a|") == 0 || strcmp(aside, "b|") == 0, "%s", aside);
    assert_ranks_and_restarts_agree("{'data': 'd', 'val': 0, 'shard_samples': 1}");
}
END_TEST

START_TEST(a_bad_still_fails_or_is_skipped)
{
    write_stills("a/0", 0, 0);
    write_stills("a/1", 0, 12);
    write_stills("a/2", 0, 0);
    write_picture("d/processed/a/2/pnr_frame.jpg", 0);
    write_quoted_json(
        "d/processed/info_clips.json",
        "{'a': [" STILLS("good", "a/0/", OBJECT(8)) "," STILLS("cut", "a/1/", OBJECT(8)) "," STILLS(
            "small", "a/2/", OBJECT(8)) "," STILLS("lost", "a/3/", OBJECT(8)) "]}");

    assert_not_extracted("{'data': 'd'}", "pre_frame: there is no picture a/3/pre_frame.jpg");
    extract("{'data': 'd/processed', 'skip_broken': 3}");
    assert_clips("trn", CLIP_CAPTIONS, "good|");
    assert_skipped("info_clips.json:1: action [1] of the clip: a: a/1/post_frame.jpg: ");
    assert_skipped("a/2/pnr_frame.jpg: is 6 x 4, and the frame before it 48 x 32");
}
END_TEST

START_TEST(fractions_are_never_taken_for_pixels)
{
    write_video("a.mp4", 0);
    write_quoted_json("a.jsonl", "{'video': 'a.mp4', 'boxes': [[0.25, 0.5, 0.5, 0.25]]}");
    assert_not_extracted("{'data': 'a.jsonl'}",
                         "a.jsonl:1: column 'boxes': its numbers look like fractions");

    extract("{'data': 'a.jsonl', 'frames': 1, 'box_units': 'fractions'}");
    assert_clips("trn", CLIP_BOXES, "-1  12 16 24 8|");
    extract("{'data': 'a.jsonl', 'frames': 1, 'box_units': 'pixels'}");
    assert_clips("trn", CLIP_BOXES, "-1  0.25 0.5 0.5 0.25|");

    write_quoted_json("a.jsonl", "{'video': 'a.mp4', 'boxes': [[0, 0, 20, 1]]}");
    assert_not_extracted("{'data': 'a.jsonl', 'box_units': 'fractions'}",
                         "has 20, which is no fraction");
}
END_TEST

START_TEST(brackets_and_a_quote_do_not_make_a_list)
{
    write_video("a.mp4", 0);
    test_write_text("a.tsv", "video\tcaption\n"
                             "a.mp4\t['60s music] a band plays [applause]\n"
                             "a.mp4\t['70s music]\n"
                             "a.mp4\t['a [b]', 'c', ]\n");
    extract("{'data': 'a.tsv', 'frames': 1}");
    assert_clips("trn", CLIP_CAPTIONS,
                 "['60s music] a band plays [applause]|['70s music]|a [b];c|");

    test_write_text("a.tsv", "video\tcaption\na.mp4\t['one', 'two]\n");
    assert_not_extracted("{'data': 'a.tsv'}", "is cut short");
}
END_TEST

void test_add_cases(TCase *cases)
{
    test_need_video();
    tcase_add_loop_test(cases, something_something_is_recognised, 0, COUNT_OF(layouts));
    tcase_add_test(cases, a_bad_label_fails_or_is_skipped);
    tcase_add_test(cases, ego4d_gives_the_actions_that_training_can_use);
    tcase_add_test(cases, a_part_of_ego4ds_clips_is_enough);
    tcase_add_test(cases, a_bad_action_fails_or_is_skipped);
    tcase_add_loop_test(cases, a_file_that_cannot_be_read_is_never_skipped, 0, COUNT_OF(bad_files));
    tcase_add_test(cases, one_video_may_be_longer_than_any_line);
    tcase_add_test(cases, mpis_frames_are_found_wherever_they_were_made);
    tcase_add_test(cases, a_bad_still_fails_or_is_skipped);
    tcase_add_test(cases, fractions_are_never_taken_for_pixels);
    tcase_add_test(cases, brackets_and_a_quote_do_not_make_a_list);
}
