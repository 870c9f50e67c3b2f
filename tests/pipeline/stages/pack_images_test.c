#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "image/encode.h"
#include "pipeline/stages/images/recognition.h"
#include "tests/pipeline/stages/packed.h"
#include "tests/support/files.h"
#include "tests/support/program.h"
#include "tests/support/test.h"

static struct pt_error err;

/* The greys 0 to 19, of which the first ten are of class a. */
static void write_twenty(void)
{
    for (int grey = 0; grey < 20; grey++) {
        char path[32];

        snprintf(path, sizeof path, "data/%c/%02d.png", grey < 10 ? 'a' : 'b', grey);
        write_picture(path, grey);
    }
}

static void write_image(const char *path, struct image image, bool is_jpeg)
{
    struct buffer file = {0};

    assert_ok(is_jpeg ? image_encode_jpeg(&image, 100, &file, &err)
                      : image_encode_png(&image, &file, &err));
    test_write_bytes(path, file.data, file.size);
    buffer_free(&file);
}

static const struct {
    const char *names[6]; /* with the greys 1, 2 and so on */
    const char *training;
    const char *validation;
    const char *classes;
} layouts[] = {
    {{"a.png", "B.PNG", "c.jpg", "d", "e.dat"}, "1 2 3 4 5", NULL, NULL},
    {{"dog/a.png", "cat/b.png", "cat/old/c.png"}, "1:1 2:0 3:0", NULL, "cat\ndog\n"},
    {{"all/png/dog/a.png", "all/png/cat/b.png"}, "1:1 2:0", NULL, "cat\ndog\n"},
    {{"bus/a.png", "train/b.png"}, "1:0 2:1", NULL, "bus\ntrain\n"},
    {{"dog/a.png", "cat/b.png", "c.png"}, "1 2 3", NULL, NULL},
    {{"train/dog/a.png", "train/cat/b.png", "val/dog/c.png", "test/d.png", "e.png"},
     "1:1 2:0",
     "3:1",
     "cat\ndog\n"},
    {{"set/Train2017/a.png", "set/test2017/b.png"}, "1", "2", NULL},
    {{"cat/train/a.png", "dog/train/b.png", "dog/valid/c.png"}, "1:0 2:1", "3:1", "cat\ndog\n"},
    {{"train/train/a.png", "train/bus/b.png", "val/train/c.png"}, "1:1 2:0", "3:1", "bus\ntrain\n"},
};

START_TEST(folders_give_splits_and_classes)
{
    for (int i = 0; layouts[_i].names[i] != NULL; i++) {
        char path[PATH_MAX];

        assert_ok(path_format(path, &err, "data/%s", layouts[_i].names[i]));
        write_picture(path, i + 1);
    }
    test_write_text("data/.DS_Store", "stray");
    test_write_text("data/._a.png", "stray");
    test_write_text("data/__MACOSX/b.png", "stray");
    test_write_text("data/cars.txt", "BMW and others, in more than a few words");
    write_picture("data/.ipynb_checkpoints/a.png", 99);

    run_pack("{'data': 'data', 'val': 0}", "out", 1);
    assert_packed("out", "trn", layouts[_i].training);

    ck_assert_int_eq(path_exists("out/val-000000.tar"), layouts[_i].validation != NULL);
    if (layouts[_i].validation != NULL)
        assert_packed("out", "val", layouts[_i].validation);

    ck_assert_int_eq(path_exists("out/classes.txt"), layouts[_i].classes != NULL);
    if (layouts[_i].classes != NULL)
        assert_file_is("out/classes.txt", layouts[_i].classes);
}
END_TEST

START_TEST(the_seed_deals_and_mixes_every_image_once)
{
    int seen[20] = {0};
    int changes_of_class = 0;
    int previous = 0;

    write_twenty();
    run_pack("{'data': 'data', 'val': 0.25, 'shard_samples': 4}", "out", 1);
    run_pack("{'data': 'data', 'val': 0.25, 'seed': 1}", "other", 1);

    for (int i = 0; i < 20; i++) {
        struct image image =
            i < 15 ? read_packed("out", "trn", i) : read_packed("out", "val", i - 15);

        seen[image.bytes[0]]++;
        changes_of_class += image.bytes[0] / 10 != previous / 10;
        previous = image.bytes[0];
        image_free(&image);
    }
    for (int grey = 0; grey < 20; grey++)
        ck_assert_int_eq(seen[grey], 1);
    ck_assert_int_gt(changes_of_class, 4);

    char *first = memory_copy_string(list_packed("out", "val"), &err);

    ck_assert_str_ne(list_packed("other", "val"), first);
    free(first);
}
END_TEST

START_TEST(any_ranks_and_attempts_write_the_same_bytes)
{
    const char *options = "{'data': 'data', 'shard_samples': 3, 'skip_broken': 1}";
    struct stage_job last = {.output = "three", .rank = 2, .ranks = 3};
    struct stat before;
    struct stat after;

    write_twenty();
    test_write_text("data/a/broken.png", "nothing");
    run_pack(options, "one", 1);

    ck_assert_int_eq(run_job(&pack_images_stage, options, last, &err), STAGE_DONE);
    ck_assert(!path_exists("three/shards.json"));
    assert_ok(stat("three/trn-000002.tar", &before));
    test_flip_bit("three/trn-000005.tar", 600);

    run_pack(options, "three", 2);
    assert_same_folders("one", "three");
    assert_ok(stat("three/trn-000002.tar", &after));
    ck_assert_int_eq(before.st_ino, after.st_ino);
}
END_TEST

START_TEST(statistics_are_of_the_training_pixels)
{
    uint8_t colours[] = {255, 0, 51, 255, 102, 51};

    write_picture("data/train/grey.png", 51);
    write_image("data/train/colour.png", (struct image){1, 2, 3, .bytes = colours}, false);
    write_picture("data/val/white.png", 255);
    run_pack("{'data': 'data', 'shard_samples': 1}", "out", 2);

    /* Red is 0.2 in 24 pixels, and 1 in 2. */
    ck_assert_double_eq_tol(packed_attribute("out", "mean.0"), 6.8 / 26, 1e-12);
    ck_assert_double_eq_tol(packed_attribute("out", "deviation.0"), 0.8 * sqrt(24 * 2) / 26, 1e-12);
    ck_assert_double_eq_tol(packed_attribute("out", "deviation.1"), sqrt(0.08 / 26), 1e-12);
    ck_assert_double_eq(packed_attribute("out", "deviation.2"), 1);
    ck_assert_double_eq(packed_attribute("out", "channels"), 3);
    ck_assert_double_nan(packed_attribute("out", "height"));
    ck_assert_double_nan(packed_attribute("out", "is_sequence"));
}
END_TEST

static const struct {
    const char *options;
    int height;
    int width;
    int corner;
} resizings[] = {
    {"{'data': 'data', 'val': 0}", 16, 48, 0},
    {"{'data': 'data', 'val': 0, 'size': 8}", 8, 8, 200},
    {"{'data': 'data', 'val': 0, 'size': 8, 'crop': false}", 8, 24, 0},
    {"{'data': 'data', 'val': 0, 'height': 8, 'width': 4}", 8, 4, 200},
    {"{'data': 'data', 'val': 0, 'height': 32, 'width': 24, 'crop': false}", 32, 24, 0},
};

START_TEST(resizing_keeps_the_middle_or_all)
{
    uint8_t bytes[16 * 48];

    for (int i = 0; i < 16 * 48; i++)
        bytes[i] = i % 48 / 16 == 1 ? 200 : 0;
    write_image("data/a.png", (struct image){16, 48, 1, .bytes = bytes}, false);
    write_image("data/b.png", (struct image){16, 48, 1, .bytes = bytes}, true);
    run_pack(resizings[_i].options, "out", 1);

    ck_assert_double_eq(packed_attribute("out", "height"), resizings[_i].height);
    ck_assert_double_eq(packed_attribute("out", "width"), resizings[_i].width);
    for (int sample = 0; sample < 2; sample++) {
        struct image image = read_packed("out", "trn", sample);

        ck_assert_int_eq(image.width, resizings[_i].width);
        ck_assert_int_le(abs(image.bytes[0] - resizings[_i].corner), 3);
        image_free(&image);
    }

    struct program tar = program_run(ARGUMENTS("tar", "-tf", "out/trn-000000.tar"));

    assert_contains(tar.out, ".jpg\n");
    assert_contains(tar.out, ".png\n");
    program_free(&tar);
}
END_TEST

START_TEST(a_broken_image_is_named_or_skipped)
{
    write_picture("data/a.png", 1);
    write_picture("data/b.png", 2);
    write_picture("data/c.png", 3);
    assert_ok(truncate("data/b.png", 50));
    assert_not_packed("{'data': 'data', 'val': 0}", "/data/b.png: ");

    test_write_text("data/d\n.gif", "GIF89a");
    assert_not_packed("{'data': 'data', 'val': 0, 'skip_broken': 1}", "raise 'skip_broken'");

    run_pack("{'data': 'data', 'val': 0, 'skip_broken': 2, 'shard_samples': 1}", "packed", 1);
    assert_packed("packed", "trn", "1 3");

    char *skipped = test_read_file("packed/skipped.txt", NULL);

    assert_contains(skipped, "b.png: ");
    assert_contains(skipped, "d .gif: ");
    free(skipped);
}
END_TEST

START_TEST(the_limit_of_broken_images_covers_all_ranks)
{
    const char *options = "{'data': 'data', 'skip_broken': 1, 'shard_samples': 1, 'val': 0}";
    struct stage_job job = {.output = "out", .ranks = 2};

    test_write_text("data/a.png", "");
    test_write_text("data/b.png", "");
    ck_assert_int_eq(run_job(&pack_images_stage, options, job, &err), STAGE_DONE);

    job.rank = 1;
    ck_assert_int_eq(run_job(&pack_images_stage, options, job, &err), -1);
    assert_contains(err.text, "has 2 broken samples, such as ");
}
END_TEST

START_TEST(mistakes_are_refused)
{
    test_write_text("data/notes.txt", "no image");
    assert_not_packed("{'data': 'data'}",
                      "holds no JPEG, PNG or BMP image, only files such as notes");
    assert_not_packed("{'data': 'data/notes.txt'}",
                      "notes.txt: cannot be read as a tar, zip or 7z");
    assert_not_packed("{'data': 'data', 'form': 'idx'}", "holds nothing to pack");
    assert_not_packed("{'data': 'lost/data'}", "/lost/data does not exist");

    write_picture("data/a.png", 1);
    assert_not_packed("{'data': 'data'}", "has too few samples (1)");
    assert_not_packed("{'data': 'data', 'val': 0, 'most_pixels': 23}", "/data/a.png: ");
    assert_not_packed("{'data': 'data', 'val': 0, 'most_pixels': 24, 'skip_broken': 1, 'size': 5}",
                      "has no sound sample to train on");
}
END_TEST

static const char *const contradictions[][2] = {
    {"{'data': 'data', 'height': 3}", "height and width go together"},
    {"{'data': 'data', 'height': 3, 'width': 3, 'size': 3}", "size contradicts"},
    {"{'data': 'data', 'form': 'array'}", "did you mean 'arrays'?"},
    {"{'data': 'data', 'axes': 'time'}", "axes: cannot be 'time'"},
};

START_TEST(contradictions_are_refused_before_anything_runs)
{
    assert_refused_early(&pack_images_stage, contradictions[_i][0], contradictions[_i][1]);
}
END_TEST

static const struct test_member pets[] = {
    {"pets/dog/3.png", .grey = 3},   {"pets/k\xc3\xa4tzchen/1.png", .grey = 1},
    {"pets/dog/2", .grey = 2},       {"__MACOSX/pets/dog/._3.png", .text = "stray"},
    {"pets/README", .text = "pets"}, {0},
};

static const char *const archives[] = {"pets.tar",    "pets.tar.gz", "pets.tar.bz2",
                                       "pets.tar.xz", "pets.zip",    "pets.7z"};

START_TEST(an_archive_gives_the_shards_of_its_folder)
{
    char options[PATH_MAX];

    write_picture("pets/dog/3.png", 3);
    write_picture("pets/dog/2", 2);
    write_picture("pets/k\xc3\xa4tzchen/1.png", 1);
    run_pack("{'data': 'pets', 'shard_samples': 1}", "folder", 1);

    write_archive(archives[_i], pets);
    assert_ok(path_format(options, &err, "{'data': '%s', 'shard_samples': 1}", archives[_i]));
    run_pack(options, "archive", 2);

    assert_same_folders("folder", "archive");
    assert_file_is("archive/classes.txt", "dog\nk\xc3\xa4tzchen\n");
}
END_TEST

START_TEST(the_names_of_archives_give_splits)
{
    write_archive("data/train.zip",
                  (struct test_member[]){{"a/1.png", .grey = 1}, {"b/2.png", .grey = 2}, {0}});
    write_archive("data/val.zip", (struct test_member[]){{"b/3.png", .grey = 3}, {0}});

    run_pack("{'data': 'data'}", "out", 1);
    assert_packed("out", "trn", "1:0 2:1");
    assert_packed("out", "val", "3:1");
}
END_TEST

#define ODD(name, more)                                                                            \
    {                                                                                              \
        "data/" name, "{'data': 'data/" name "', 'val': 0" more "}"                                \
    }
#define AS_SHARDS ", 'form': 'webdataset', 'skip_broken': 2"

static const char *const odd_archives[][2] = {
    ODD("odd.tar", ", 'form': 'archives'"),
    ODD("odd.tar.gz", ""),
    ODD("odd.zip", ""),
    ODD("odd.7z", ""),
    ODD("odd.tar", AS_SHARDS),
    ODD("odd.tar.gz", AS_SHARDS),
};

START_TEST(a_members_name_creates_no_file_and_its_link_is_not_followed)
{
    char absolute[PATH_MAX];
    char mine[PATH_MAX];

    assert_ok(path_absolute(absolute, NULL, "absolute.png", &err));
    assert_ok(path_absolute(mine, NULL, "mine", &err));
    write_picture("mine/secret.png", 99);
    write_archive(
        odd_archives[_i][0],
        (struct test_member[]){{"../up.png", .grey = 1},
                               {"a/../../../b.png", .grey = 2},
                               {absolute, .grey = 3},
                               {"door", .link = mine, .is_symbolic = true},
                               {"door/through.png", .grey = 4},
                               {"c.png", .link = "../mine/secret.png", .is_symbolic = true},
                               {0}});

    run_pack(odd_archives[_i][1], "deep/er/out", 1);
    assert_packed("deep/er/out", "trn", "1 2 3 4");

    ck_assert_ptr_null(strstr(test_list_folder("deep/er/out"), ".png"));
    assert_listing("deep/er", "out");
    assert_listing("deep", "er");
    assert_listing("data", path_name(odd_archives[_i][0]));
    assert_listing("mine", "secret.png");
    assert_listing(".", "data deep mine");
}
END_TEST

START_TEST(a_cut_or_damaged_archive_is_refused)
{
    write_archive("pets.tar", pets);
    assert_ok(truncate("pets.tar", 1024));
    assert_not_packed("{'data': 'pets.tar', 'skip_broken': 9}", "pets.tar: is cut short");

    write_archive("pets.tar.gz", pets);
    test_flip_bit("pets.tar.gz", -6);
    assert_not_packed("{'data': 'pets.tar.gz'}", "pets.tar.gz: the gzip data is damaged");

    write_archive("pets.zip", pets);
    assert_ok(truncate("pets.zip", 300));
    assert_not_packed("{'data': 'pets.zip'}", "pets.zip: cannot be read");
}
END_TEST

START_TEST(a_rank_leaves_when_asked)
{
    write_twenty();
    write_archive("pets.zip", pets);
    assert_leaves(&pack_images_stage, _i == 0 ? "{'data': 'data'}" : "{'data': 'pets.zip'}");
}
END_TEST

/* The writer takes only UTF-8, so the names get their bytes of code page 437 afterwards. */
START_TEST(a_zip_from_windows_keeps_its_folders)
{
    struct buffer zip = {0};

    write_archive("a.zip", (struct test_member[]){
                               {"cat\\a.png", .grey = 1}, {"d####\\a.png", .grey = 2}, {0}});
    assert_ok(read_file_start("a.zip", 1 << 16, &zip, &err));
    for (char *mark; (mark = memmem(zip.data, zip.size, "####", 4)) != NULL;)
        *mark = '\x94';

    test_write_bytes("a.zip", zip.data, zip.size);
    run_pack("{'data': 'a.zip', 'val': 0}", "out", 1);
    assert_packed("out", "trn", "1:0 2:1");
    buffer_free(&zip);
}
END_TEST

START_TEST(a_lone_file_is_refused_for_what_it_is)
{
    test_write_text("a.jpg", "RIFF....WEBPVP8 ");
    assert_not_packed("{'data': 'a.jpg', 'val': 0}", "a.jpg: is a WebP image");

    test_write_text("a.npy", "1,2,3");
    assert_not_packed("{'data': 'a.npy'}", "a.npy: is not an .npy file");

    write_archive("a.zip", (struct test_member[]){{"x.npy", .text = ""}, {0}});
    assert_not_packed("{'data': 'a.zip'}", "holds arrays such as x.npy; unzip them");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, folders_give_splits_and_classes, 0, COUNT_OF(layouts));
    tcase_add_test(cases, the_seed_deals_and_mixes_every_image_once);
    tcase_add_test(cases, any_ranks_and_attempts_write_the_same_bytes);
    tcase_add_test(cases, statistics_are_of_the_training_pixels);
    tcase_add_loop_test(cases, resizing_keeps_the_middle_or_all, 0, COUNT_OF(resizings));
    tcase_add_test(cases, a_broken_image_is_named_or_skipped);
    tcase_add_test(cases, the_limit_of_broken_images_covers_all_ranks);
    tcase_add_test(cases, mistakes_are_refused);
    tcase_add_loop_test(cases, contradictions_are_refused_before_anything_runs, 0,
                        COUNT_OF(contradictions));
    tcase_add_loop_test(cases, an_archive_gives_the_shards_of_its_folder, 0, COUNT_OF(archives));
    tcase_add_test(cases, the_names_of_archives_give_splits);
    tcase_add_test(cases, a_cut_or_damaged_archive_is_refused);
    tcase_add_loop_test(cases, a_rank_leaves_when_asked, 0, 2);
    tcase_add_test(cases, a_zip_from_windows_keeps_its_folders);
    tcase_add_loop_test(cases, a_members_name_creates_no_file_and_its_link_is_not_followed, 0,
                        COUNT_OF(odd_archives));
    tcase_add_test(cases, a_lone_file_is_refused_for_what_it_is);
}
