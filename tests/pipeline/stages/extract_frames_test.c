#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/clips/choice.h"
#include "pipeline/stages/clips/reel.h"
#include "tests/pipeline/stages/filmed.h"
#include "tests/support/program.h"
#include "tests/support/test.h"

/* Of the video "v". */
static void copy_video(const char *path)
{
    size_t size;
    char *content = test_read_file("v", &size);

    test_write_bytes(path, content, size);
    free(content);
}

static void copy_videos(const char *const *paths)
{
    write_video("v", 0);
    for (; *paths != NULL; paths++)
        copy_video(*paths);
}

START_TEST(a_folder_becomes_a_tar_of_jpegs)
{
    write_video("d/thank_you.mp4", 100);
    test_write_text("d/LICENSE", "text");
    extract("{'data': 'd', 'frames': 'all'}");

    assert_listing("out", "shards.json trn-000000.index trn-000000.json trn-000000.tar");
    assert_clips("trn", CLIP_GREYS, "10 11 12 13 14 15 16 17 18 19|");
    assert_clips("trn", CLIP_CAPTIONS, "thank you|");
    assert_attribute("out", CLIPS_FRAME_COUNT, 10);
    assert_attribute("out", CLIPS_HEIGHT, 32);
    assert_attribute("out", CLIPS_WIDTH, 48);
    ck_assert(clips_are_in("out") && !clips_are_in("d"));

    struct program tar = program_run(ARGUMENTS("tar", "-tf", "out/trn-000000.tar"));

    assert_exit(tar, 0);
    assert_contains(tar.out, "0000000000.000008.jpg\n0000000000.000009.jpg\n0000000000."
                             "frames\n0000000000.txt\n0000000000.json\n");
    program_free(&tar);
}
END_TEST

static const char *const choices[][2] = {
    {"{'data': 'v', 'frames': 2}", "2 7|"},
    {"{'data': 'v', 'frames': '2.5fps'}", "0 4 8|"},
    {"{'data': 'v', 'frames': [9, 3, 3]}", "3 9|"},
    {"{'data': 'v', 'start': 0.25, 'end': 0.55}", "3 4 5|"},
    {"{'data': 'v', 'start': 0.75, 'frames': 16}", "8 9|"},
};

START_TEST(the_recipe_chooses_the_frames)
{
    write_video("v", 0);
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        extract(choices[i][0]);
        assert_clips("trn", CLIP_GREYS, choices[i][1]);
    }
}
END_TEST

START_TEST(the_attributes_repeat_the_request)
{
    struct pt_error err;
    struct clip_choice choice = {0};

    write_video("v", 0);
    extract("{'data': 'v', 'frames': [1, 2], 'start': 0.5, 'size': 16, 'crop': false}");

    struct shard_set *set = shard_set_open("out", "trn", &err);

    assert_ok(
        clip_choice_load(&choice, json_member(shard_set_attributes(set), CLIPS_EXTRACTION), &err));
    ck_assert(choice.request.choice == VIDEO_LISTED && choice.request.numbers[1] == 2);
    ck_assert(choice.request.start_s == 0.5 && choice.request.size == 16 && !choice.request.crop);
    assert_attribute("out", CLIPS_WIDTH, 24);
    clip_choice_free(&choice);
    shard_set_close(set);
}
END_TEST

static const char *const bad_options[][2] = {
    {"{'data': 'v', 'frames': 2.5}", "frames: found '2.5'; write \"all\", a count"},
    {"{'data': 'v', 'frames': 0}", "frames: found '0'"},
    {"{'data': 'v', 'frames': [1, -2]}", "frames: '-2' is not the number of a frame"},
    {"{'data': 'v', 'frames': []}", "frames: the list names no frame"},
    {"{'data': 'v', 'start': 2, 'end': 2}", "end: is 2, which is not after start"},
    {"{'data': 'v', 'height': 2}", "height and width go together"},
    {"{'data': 'v', 'form': 'video'}", "did you mean 'videos'?"},
    {"{'data': 'v', 'form': 'ego4d', 'video_column': 'x'}", "form: 'ego4d' has a fixed layout"},
    {"{'data': 'v', 'box_units': 'percent'}", "box_units: cannot be 'percent'"},
};

START_TEST(bad_options_are_refused_before_anything_runs)
{
    assert_refused_early(&extract_frames_stage, bad_options[_i][0], bad_options[_i][1]);
}
END_TEST

START_TEST(both_forms_of_mplug_are_read)
{
    write_video("videos/a.mp4", 0);
    write_video("b.mp4", 100);
    write_archive("videos/b.tar", (struct test_member[]){{"./0.mp4", .file = "videos/a.mp4"},
                                                         {"./b.mp4", .file = "b.mp4"},
                                                         {0}});
    write_archive("videos/c.tar.gz", (struct test_member[]){{"other.mp4", .file = "b.mp4"}, {0}});
    test_write_text("labels/1.csv", "video_id:FILE,title\na.mp4,\"[music] 狗,\non two lines\"\n");
    test_write_text("labels/2.json",
                    "[{\"video_id\": \"b.tar\", \"caption\": [\"one\", \"two\"], \"start_time\": "
                    "0, \"end_time\": 0.2},"
                    " {\"video_id\": \"c.tar.gz\", \"caption\": \"last\", \"start_time\": 0.9}]");

    extract("{'data': 'labels/*', 'videos': 'videos', 'val': 0}");
    assert_clips("trn", CLIP_GREYS, "0 1 2 3 4 5 6 7 8 9|10 11|19|");
    assert_clips("trn", CLIP_CAPTIONS, "[music] 狗, on two lines|last|one;two|");
    assert_listing("out", "shards.json trn-000000.index trn-000000.json trn-000000.tar");
}
END_TEST

START_TEST(a_row_overrides_the_recipe)
{
    write_video("d/a.mp4", 0);
    test_write_text("d/list.csv", "clip;words;from;endTime;Frame Numbers\n"
                                  "a;\"['x', 'y']\";0;;\n"
                                  ".\\a.mp4;z;;0:00.8;\n"
                                  "a.mp4;;0;;7 1\n");

    extract("{'data': 'd', 'start': 0.6, 'video_column': 'clip', 'caption_column': 'words', "
            "'start_column': 'from'}");
    assert_clips("trn", CLIP_GREYS, "0 1 2 3 4 5 6 7 8 9|1 7|6 7|");
    assert_clips("trn", CLIP_CAPTIONS, "|x;y|z|");
    assert_attribute("out", CLIPS_WITHOUT_CAPTION, 1);

    extract("{'data': 'd', 'start': 0.7, 'video_column': 'clip', 'frames_column': '', "
            "'end_column': ''}");
    assert_clips("trn", CLIP_GREYS, "7 8 9|7 8 9|7 8 9|");
}
END_TEST

static const char *const archives[] = {"d/all.tar", "d/all.tar.gz"};

START_TEST(videos_are_found_in_archives)
{
    write_video("a", 0);
    write_video("b", 100);
    write_archive(archives[_i],
                  (struct test_member[]){{"./x/b.txt", .text = "\xef\xbb\xbf"
                                                               "first\r\n\r\nsecond\r\n"},
                                         {"./x/a-1.mp4", .file = "a"},
                                         {"./x/._b.mp4", .text = "stray"},
                                         {"./x/b.mp4", .file = "b"},
                                         {0}});

    extract("{'data': 'd', 'frames': [1], 'val': 0}");
    assert_clips("trn", CLIP_GREYS, "1|11|");
    assert_clips("trn", CLIP_CAPTIONS, "a 1|first;second|");

    test_write_text("d/a.jsonl", "{\"video\": \"b\", \"frame_numbers\": [2]}\n"
                                 "{\"video\": \"x/b.mp4\", \"frame_numbers\": [3]}\n"
                                 "{\"video\": \"a-1.mp4\", \"frame_numbers\": [4]}\n");
    extract("{'data': 'd', 'val': 0}");
    assert_clips("trn", CLIP_GREYS, "12|13|4|");
    assert_listing("out", "shards.json trn-000000.index trn-000000.json trn-000000.tar");
}
END_TEST

static const char *const odd_archives[] = {"d/odd.tar", "d/odd.tar.gz", "d/odd.zip"};

/* An annotation may name any file, but that is only read. */
START_TEST(a_videos_name_creates_no_file_and_a_members_link_is_not_followed)
{
    struct pt_error err;
    char absolute[PATH_MAX];

    assert_ok(path_absolute(absolute, NULL, "absolute.mp4", &err));
    write_video("mine/a.mp4", 0);
    write_video("mine/b.mp4", 100);
    write_archive(odd_archives[_i],
                  (struct test_member[]){{"../up.mp4", .file = "mine/a.mp4"},
                                         {absolute, .file = "mine/a.mp4"},
                                         {"link.mp4", .link = "../mine/b.mp4", .is_symbolic = true},
                                         {0}});

    extract("{'data': 'd', 'frames': [1], 'val': 0}");
    assert_clips("trn", CLIP_GREYS, "1|1|");

    test_write_text("d/a.jsonl", "{\"video\": \"../mine/b.mp4\"}\n");
    extract("{'data': 'd', 'frames': [1], 'val': 0}");
    assert_clips("trn", CLIP_GREYS, "11|");

    assert_listing("out", "shards.json trn-000000.index trn-000000.json trn-000000.tar");
    assert_listing("mine", "a.mp4 b.mp4");
    assert_listing(".", "d mine out");
}
END_TEST

START_TEST(an_empty_text_is_not_replaced_by_the_name)
{
    copy_videos(ARGUMENTS("d/a.mp4"));
    test_write_text("d/a.txt", "");
    write_archive("a.tar", (struct test_member[]){
                               {"a.mp4", .file = "d/a.mp4"}, {"a.txt", .text = " \r\n"}, {0}});

    extract("{'data': 'd', 'frames': 1}");
    assert_attribute("out", CLIPS_WITHOUT_CAPTION, 1);
    extract("{'data': 'a.tar', 'frames': 1}");
    assert_attribute("out", CLIPS_WITHOUT_CAPTION, 1);
}
END_TEST

START_TEST(other_files_of_a_folder_are_no_annotations)
{
    copy_videos(ARGUMENTS("d/a.mp4"));
    test_write_text("d/a.txt", "from the text\n");
    test_write_text("d/a.info.json", "{\"filename\": \"elsewhere.mp4\", \"title\": \"no\"}");
    test_write_text("d/classes.json", "[\"cat\", \"dog\"]");
    extract("{'data': 'd', 'frames': 1}");
    assert_clips("trn", CLIP_CAPTIONS, "from the text|");

    test_write_text("d/classes.json", "// edited\n[{\"video\": \"a.mp4\"}]");
    assert_not_extracted("{'data': 'd'}", "classes.json:1: JSON has no comments");

    ck_assert_int_eq(unlink("d/classes.json"), 0);
    test_write_text("d/list.csv", "vidoe,caption\na.mp4,x\n");
    assert_not_extracted("{'data': 'd'}", "list.csv:1: there is no column 'video'");
    extract("{'data': 'd', 'frames': 1, 'form': 'videos'}");
    assert_clips("trn", CLIP_CAPTIONS, "from the text|");
}
END_TEST

START_TEST(boxes_follow_the_resize_and_the_crop)
{
    copy_videos(ARGUMENTS("a.mp4"));
    test_write_text(
        "a.jsonl",
        "{\"video\": \"a.mp4\", \"boxes\": ["
        "{\"frame\": 7, \"label\": \" in \", \"x\": 10, \"y\": 4, \"width\": 8, \"height\": 6},"
        "{\"frame\": 3, \"label\": \"unseen\", \"x\": 10, \"y\": 4, \"width\": 8, \"height\": 6},"
        "{\"label\": \"left\", \"x\": 0, \"y\": 0, \"width\": 8, \"height\": 8},"
        "[36, 30, 12, 12]]}\n");

    /* The middle 32 columns start at 8, and are halved. */
    extract("{'data': 'a.jsonl', 'frames': [2, 7], 'size': 16}");
    assert_clips("trn", CLIP_BOXES, "1 in 1 2 4 3;-1  14 15 2 1|");

    extract("{'data': 'a.jsonl', 'frames': [7], 'height': 64, 'width': 24, 'crop': false}");
    assert_clips("trn", CLIP_BOXES, "0 in 5 8 4 12;-1 left 0 0 4 16;-1  18 60 6 4|");
}
END_TEST

START_TEST(names_decide_the_splits)
{
    copy_videos(ARGUMENTS("d/train/a.mp4", "d/train/test.mp4", "d/val/a.mp4", "d/test/c.mp4"));
    extract("{'data': 'd', 'frames': 1}");
    assert_clips("trn", CLIP_NAME, "train/a.mp4|train/test.mp4|");
    assert_clips("val", CLIP_NAME, "val/a.mp4|");

    test_write_text("d/train/list.csv", "video,caption\na.mp4,one\n");
    test_write_text("d/test.csv", "video,caption\nc,two\n");
    extract("{'data': 'd', 'frames': 1}");
    assert_clips("trn", CLIP_CAPTIONS, "one|");
    assert_clips("val", CLIP_CAPTIONS, "two|");

    test_write_text("d/all.csv", "video,caption,split\nc,one,Validation\ntest,two,train\n");
    extract("{'data': 'd/all.csv', 'frames': 1}");
    assert_clips("val", CLIP_CAPTIONS, "one|");
}
END_TEST

#define SIX_CLIPS "video\na.mp4\nb.mp4\nc.mp4\n./c.mp4\nb\n./a.mp4\n"

START_TEST(a_share_keeps_a_videos_clips_together)
{
    write_video("a.mp4", 0);
    write_video("b.mp4", 50);
    write_video("c.mp4", 100);
    test_write_text("list.csv", SIX_CLIPS);

    extract("{'data': 'list.csv', 'frames': [0], 'val': 0.3}");

    const char *aside = list_clips("val", CLIP_GREYS);

    ck_assert_msg(strcmp(aside, "0|0|") == 0 || strcmp(aside, "5|5|") == 0 ||
                      strcmp(aside, "10|10|") == 0,
                  "%s", aside);

    extract("{'data': 'list.csv', 'frames': [0], 'val': 0}");
    assert_clips("trn", CLIP_GREYS, "0|0|10|10|5|5|");

    extract("{'data': 'list.csv', 'frames': [0], 'val': 0, 'most_samples': {'trn': 5}}");
    assert_attribute("out", CLIPS_FRAME_COUNT, 5);
    assert_not_extracted("{'data': 'list.csv', 'val': 0.9}", "has too few videos (3)");
}
END_TEST

START_TEST(ranks_and_restarts_change_no_byte)
{
    const char *options = "{'data': 'list.csv', 'shard_samples': 2, 'skip_broken': 1}";
    struct stat before;
    struct stat after;

    copy_videos(ARGUMENTS("a.mp4", "b.mp4", "c.mp4"));
    test_write_text("list.csv", SIX_CLIPS "lost.mp4\n");
    run_stage(&extract_frames_stage, options, "one", 1);
    run_stage(&extract_frames_stage, options, "three", 3);
    assert_same_folders("one", "three");

    ck_assert_int_eq(stat("three/trn-000000.tar", &before), 0);
    ck_assert_int_eq(unlink("three/shards.json"), 0);
    test_flip_bit("three/trn-000001.tar", 600);
    run_stage(&extract_frames_stage, options, "three", 2);
    assert_same_folders("one", "three");
    ck_assert_int_eq(stat("three/trn-000000.tar", &after), 0);
    ck_assert(before.st_ino == after.st_ino);
}
END_TEST

START_TEST(large_videos_get_a_shard_each)
{
    copy_videos(ARGUMENTS("d/a.mp4", "d/b.mp4", "d/c.mp4"));
    ck_assert_int_eq(truncate("d/a.mp4", 1 << 20) | truncate("d/b.mp4", 1 << 20) |
                         truncate("d/c.mp4", 1 << 20),
                     0);

    extract("{'data': 'd', 'val': 0, 'frames': 1}");
    ck_assert(path_exists("out/trn-000002.tar"));
}
END_TEST

START_TEST(a_rank_leaves_when_asked)
{
    copy_videos(ARGUMENTS("a.mp4"));
    assert_leaves(&extract_frames_stage, "{'data': 'a.mp4'}");
}
END_TEST

START_TEST(broken_clips_fail_or_are_skipped)
{
    copy_videos(ARGUMENTS("d/a.mp4", "d/x/twin.mp4", "d/y/twin.mp4"));
    test_write_text("d/text.mp4", "no video");
    test_write_text("d/list.csv", "video,start,end,frame_numbers\na.mp4,,,0\ntext.mp4,,,\n");
    assert_not_extracted("{'data': 'd', 'val': 0}", "/d/list.csv:3: text.mp4: ");
    assert_not_extracted("{'data': 'd', 'val': 0}", "; or set 'skip_broken'");

    test_write_text(
        "d/more.csv",
        "video,start,end,frame_numbers\nlost.mp4,,,\ntwin.mp4,,,\na.mp4,0,0,\na.mp4,,,0 1 99\n");
    assert_not_extracted("{'data': 'd', 'val': 0, 'skip_broken': 4}", "raise 'skip_broken'");

    extract("{'data': 'd', 'val': 0, 'skip_broken': 5}");
    assert_clips("trn", CLIP_GREYS, "0|");

    char *skipped = test_read_file("out/skipped.txt", NULL);
    struct program tar = program_run(ARGUMENTS("tar", "-tf", "out/trn-000000.tar"));

    assert_contains(skipped, "list.csv:3: text.mp4: ");
    assert_contains(skipped, "more.csv:2: lost.mp4: there is no such video");
    assert_contains(skipped, "more.csv:3: twin.mp4: several videos have this name");
    assert_contains(skipped, "more.csv:4: a.mp4: ends at 0 s");
    assert_contains(skipped, "more.csv:5: a.mp4: ");
    ck_assert_msg(strstr(tar.out, "000001.jpg") == NULL, "a skipped clip left frames behind");
    program_free(&tar);
    free(skipped);
}
END_TEST

static const char *const bad_tables[][2] = {
    {"video\n", "t.csv: has no rows"},
    {"video,caption\n,x\n", "t.csv:2: column 'video': is empty"},
    {"video,start\na.mp4,-1\n", "t.csv:2: column 'start': '-1' is not a time"},
    {"video,end\na.mp4,1:75\n", "column 'end': '1:75' is not a time"},
    {"video;end\na.mp4;1,5\n", "'1,5' is not a plain number"},
    {"video,split\na.mp4,later\n", "'later' is not a split"},
    {"video,frame_numbers\na.mp4,0-9\n", "'0-9' is not the number of a frame"},
    {"{\"video\": \"a.mp4\", \"boxes\": [{\"x\": 1}]}",
     "t.csv:1: column 'boxes': box 1: has no number for 'y'"},
    {"{\"video\": \"a.mp4\", \"boxes\": [[5, 5, -1, 1]]}", "has a width or height below 0"},
};

START_TEST(a_bad_row_is_never_skipped)
{
    test_write_text("t.csv", bad_tables[_i][0]);
    assert_not_extracted("{'data': 't.csv', 'skip_broken': 9}", bad_tables[_i][1]);
}
END_TEST

START_TEST(a_url_is_refused_and_not_visited)
{
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    char table[64];

    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &size), 0);

    snprintf(table, sizeof table, "url\nhttp://127.0.0.1:%d/a.mp4\n", ntohs(address.sin_port));
    test_write_text("t.csv", table);
    assert_not_extracted("{'data': 't.csv', 'skip_broken': 9}", "/a.mp4 is a URL, and only local");
    ck_assert_int_eq(accept(listener, NULL, NULL), -1);
    close(listener);
}
END_TEST

START_TEST(a_damaged_frame_spoils_only_itself)
{
    struct pt_error err;
    struct clip_frames frames = {0};
    struct buffer jpeg = {0};

    write_video("v", 0);
    extract("{'data': 'v'}");
    test_flip_bit("out/trn-000000.tar", 600);

    struct shard_set *set = shard_set_open("out", "trn", &err);

    assert_ok(clip_frames_find(&frames, set, 0, &err));
    assert_ok(clip_frames_read(&frames, set, 1, &jpeg, &err));
    ck_assert_int_eq(clip_frames_read(&frames, set, 0, &jpeg, &err), -1);
    assert_contains(err.text, "at offset 512 do not match their checksum");

    ck_assert_int_eq(
        shard_set_read_part(set, 0, &(struct index_entry){UINT64_MAX, 2, 0}, &jpeg, &err), -1);
    assert_contains(err.text, "has no 2 bytes at offset");
    buffer_free(&jpeg);
    clip_frames_free(&frames);
    shard_set_close(set);
}
END_TEST

enum {
    LONG_FRAME_BYTES = 1 << 20,
    LONG_FRAMES = 3 * REEL_MEMORY_BYTES / LONG_FRAME_BYTES,
};

static void assert_long_clip(const struct reel *reel, const char *path)
{
    const struct index_entry *places = (const void *)reel->places.data;
    char *tar = test_read_file(path, NULL);

    for (int i = 0; i < LONG_FRAMES; i++)
        ck_assert(tar[places[i].offset] == i && tar[places[i].offset + LONG_FRAME_BYTES - 1] == i);
    free(tar);
}

START_TEST(a_long_clip_waits_on_disk)
{
    static uint8_t jpeg[LONG_FRAME_BYTES];
    struct pt_error err;
    struct stage_job job = {.output = "."};
    struct packer packer = {.layout = {&job, .fields = reel_fields}};
    struct reel reel = {.job = &job};

    for (int i = 0; i < LONG_FRAMES; i++) {
        memset(jpeg, i, sizeof jpeg);
        assert_ok(reel_add(&reel, &(struct video_frame){i, .jpeg = jpeg, .jpeg_size = sizeof jpeg},
                           &err));
        ck_assert_uint_le(reel.jpegs.size, REEL_MEMORY_BYTES + sizeof jpeg);
    }

    assert_ok(packer_start(&packer, (struct packed_shard){0}, NULL, &err));
    assert_ok(
        reel_store(&reel, &packer, 0, (struct clip_facts){"long", "", "", .boxes = ""}, &err));
    assert_ok(packer_finish(&packer, &err));
    assert_long_clip(&reel, "trn-000000.tar");

    reel_free(&reel);
    packer_free(&packer);
    assert_listing(".", "trn-000000.index trn-000000.json trn-000000.tar");
}
END_TEST

void test_add_cases(TCase *cases)
{
    test_need_video();
    tcase_add_test(cases, a_folder_becomes_a_tar_of_jpegs);
    tcase_add_test(cases, the_recipe_chooses_the_frames);
    tcase_add_test(cases, the_attributes_repeat_the_request);
    tcase_add_loop_test(cases, bad_options_are_refused_before_anything_runs, 0,
                        COUNT_OF(bad_options));
    tcase_add_test(cases, both_forms_of_mplug_are_read);
    tcase_add_test(cases, a_row_overrides_the_recipe);
    tcase_add_loop_test(cases, videos_are_found_in_archives, 0, COUNT_OF(archives));
    tcase_add_loop_test(cases, a_videos_name_creates_no_file_and_a_members_link_is_not_followed, 0,
                        COUNT_OF(odd_archives));
    tcase_add_test(cases, an_empty_text_is_not_replaced_by_the_name);
    tcase_add_test(cases, other_files_of_a_folder_are_no_annotations);
    tcase_add_test(cases, boxes_follow_the_resize_and_the_crop);
    tcase_add_test(cases, names_decide_the_splits);
    tcase_add_test(cases, a_share_keeps_a_videos_clips_together);
    tcase_add_test(cases, ranks_and_restarts_change_no_byte);
    tcase_add_test(cases, large_videos_get_a_shard_each);
    tcase_add_test(cases, a_rank_leaves_when_asked);
    tcase_add_test(cases, broken_clips_fail_or_are_skipped);
    tcase_add_loop_test(cases, a_bad_row_is_never_skipped, 0, COUNT_OF(bad_tables));
    tcase_add_test(cases, a_url_is_refused_and_not_visited);
    tcase_add_test(cases, a_damaged_frame_spoils_only_itself);
    tcase_add_test(cases, a_long_clip_waits_on_disk);
}
