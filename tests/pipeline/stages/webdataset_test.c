#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "shard/set.h"
#include "tests/pipeline/stages/packed.h"
#include "tests/support/test.h"

#define MEMBERS(...) ((struct test_member[]){__VA_ARGS__, {0}})

static struct pt_error err;

/* Two samples, with this grey and the next, of the classes 0 and 1. */
static void write_shard(const char *path, int grey)
{
    write_archive(path, MEMBERS({"a.cls", .text = "0"}, {"a.png", .grey = grey},
                                {"b.png", .grey = grey + 1}, {"b.cls", .text = "1"},
                                {"b.json", .text = "{}"}));
}

static void write_shards(void)
{
    write_shard("my [data]/part-008.tar", 1);
    write_shard("my [data]/part-009.tar.gz", 3);
    write_shard("my [data]/part-010.tar", 5);
    write_picture("my [data]/preview.png", 99);
}

static const char *const namings[][2] = {
    {"my [data]", "1:0 2:1 3:0 4:1 5:0 6:1"},
    {"my [data]/*.tar", "1:0 2:1 5:0 6:1"},
    {"my [data]/part-{008..009}.tar*", "1:0 2:1 3:0 4:1"},
    {"my [data]/part-{010,008,010}.tar", "1:0 2:1 5:0 6:1"},
    {"my [data]/part-009.tar.gz", "3:0 4:1"},
};

START_TEST(shards_are_named_by_folder_glob_or_range)
{
    char options[PATH_MAX];

    write_shards();
    assert_ok(path_format(options, &err, "{'data': '%s', 'val': 0}", namings[_i][0]));
    run_pack(options, "out", 2);
    assert_packed("out", "trn", namings[_i][1]);
}
END_TEST

START_TEST(plain_shards_stay_in_place_and_others_are_unpacked_once)
{
    struct stat before;
    struct stat after;

    write_shards();
    assert_not_packed("{'data': 'my [data]/part-{008..010}.tar'}", "part-009.tar does not exist");

    run_pack("{'data': 'my [data]', 'val': 0.5}", "out", 1);
    ck_assert(path_is_same("out/trn-000002.tar", "my [data]/part-010.tar"));
    ck_assert(path_is_same("out/val-000002.tar", "my [data]/part-010.tar"));
    assert_listing("out/unpacked", "000001.tar");

    assert_ok(stat("out/unpacked/000001.tar", &before));
    run_pack("{'data': 'my [data]', 'val': 0.5}", "out", 1);
    assert_ok(stat("out/unpacked/000001.tar", &after));
    ck_assert_int_eq(before.st_ino, after.st_ino);

    run_pack("{'data': 'my [data]', 'val': 0.5}", "ranks", 3);
    assert_same_folders("out", "ranks");
}
END_TEST

START_TEST(each_sample_is_in_exactly_one_split)
{
    write_shards();
    run_pack("{'data': 'my [data]', 'val': 0.5}", "out", 1);

    for (int shard = 0; shard < 3; shard++) {
        struct image trained = read_packed("out", "trn", shard);
        struct image validated = read_packed("out", "val", shard);

        ck_assert_int_eq(trained.bytes[0] + validated.bytes[0], 4 * shard + 3);
        image_free(&trained);
        image_free(&validated);
    }
}
END_TEST

START_TEST(names_give_splits)
{
    write_shard("data/pets-train-0.tar", 1);
    write_shard("data/pets-val-0.tar", 3);
    write_shard("data/pets-test-0.tar", 5);

    run_pack("{'data': 'data'}", "out", 1);
    assert_packed("out", "trn", "1:0 2:1");
    assert_packed("out", "val", "3:0 4:1");
}
END_TEST

START_TEST(dots_in_names_merge_no_samples)
{
    write_archive("data/0.tar",
                  MEMBERS({"./v1.0/a.png", .grey = 1}, {"./v1.0/a.2.PNG", .grey = 2},
                          {"./v1.0/a.2.cls", .text = "7\n"}, {"./v1.0/._a.png", .text = "stray"},
                          {"./v1.0/a.2.3.jpg", .grey = 3}, {"./v1.0/a.cls", .text = "5"},
                          {"./v1.0/a.2.3.cls", .text = "9"}, {"./v1.0/a.2.en.txt", .text = "two"}));

    run_pack("{'data': 'data', 'val': 0}", "out", 1);
    assert_packed("out", "trn", "1:5 2:7 3:9");
}
END_TEST

START_TEST(fields_are_chosen_and_missing_ones_refused)
{
    write_archive("data/0.tar", MEMBERS({"a.left.png", .grey = 1}, {"a.right.png", .grey = 2},
                                        {"a.label", .text = "4"}, {"a.cls", .text = "-1"}));

    assert_not_packed("{'data': 'data', 'val': 0, 'image_field': 'rgb.png'}",
                      "0.tar: sample a: has no field rgb.png; its fields are left.png, right.png, "
                      "label, cls;");
    assert_not_packed("{'data': 'data', 'val': 0}", "sample a.left: has no field cls");
    assert_not_packed("{'data': 'data', 'val': 0, 'image_field': 'left.png'}",
                      "its class is not a whole number");

    run_pack("{'data': 'data', 'val': 0, 'image_field': 'right.png', 'class_field': 'label'}",
             "right", 1);
    assert_packed("right", "trn", "2:4");
    run_pack("{'data': 'data', 'val': 0, 'image_field': 'left.png', 'class_field': ''}", "left", 1);
    assert_packed("left", "trn", "1");
}
END_TEST

START_TEST(broken_samples_are_skipped_on_request)
{
    write_archive("data/0.tar", MEMBERS({"a.png", .grey = 1}, {"b.txt", .text = "alone"},
                                        {"c.jpg", .text = "nothing"}, {"d.png", .grey = 4},
                                        {"e.png", .grey = 5}, {"e.jpg", .grey = 6}));
    assert_not_packed("{'data': 'data', 'val': 0}",
                      "sample b: has no field jpg, jpeg, png, bmp or npy; its fields are txt;");

    run_pack("{'data': 'data', 'val': 0, 'skip_broken': 3}", "packed", 1);
    assert_packed("packed", "trn", "1 4");

    char *skipped = test_read_file("packed/skipped.txt", NULL);

    assert_contains(skipped, "0.tar: sample c: ");
    assert_contains(skipped, "0.tar: sample e: has more than one field");
    free(skipped);
}
END_TEST

START_TEST(resizing_copies_the_samples)
{
    write_shards();
    run_pack("{'data': 'my [data]', 'val': 0, 'size': 2}", "out", 1);
    assert_ok(path_remove("my [data]", &err));

    assert_packed("out", "trn", "1:0 2:1 3:0 4:1 5:0 6:1");
    ck_assert_double_eq(packed_attribute("out", "width"), 2);
    assert_listing("out/unpacked", "");
}
END_TEST

START_TEST(a_tar_is_read_beyond_its_first_end)
{
    struct buffer joined = {0};

    for (int grey = 1; grey <= 3; grey += 2) {
        size_t size;

        write_shard("part.tar", grey);

        char *part = test_read_file("part.tar", &size);

        buffer_append(&joined, part, size);
        free(part);
    }
    test_write_bytes("data/0.tar", joined.data, joined.size);
    run_pack("{'data': 'data/0.tar', 'form': 'archives', 'val': 0}", "joined", 1);
    assert_packed("joined", "trn", "1 2 3 4");

    /* A hole in place of the header of b.png. */
    memset(joined.data + 2048, 0, 512);
    test_write_bytes("data/0.tar", joined.data, joined.size);
    assert_not_packed("{'data': 'data', 'val': 0}", "0.tar: cannot be read");
    buffer_free(&joined);
}
END_TEST

START_TEST(a_changed_or_missing_tar_is_named)
{
    struct buffer sample = {0};

    write_shard("data/0.tar", 1);
    run_pack("{'data': 'data', 'val': 0}", "out", 1);
    write_shard("data/0.tar", 2);

    struct shard_set *set = shard_set_open("out", "trn", &err);

    assert_made(set);
    ck_assert_int_eq(shard_set_read(set, 0, 0, &sample, &err), -1);
    assert_contains(err.text, "do not match their checksum; it stands for /");
    assert_contains(err.text, "/data/0.tar, so put that back");
    shard_set_close(set);
    buffer_free(&sample);

    assert_ok(unlink("data/0.tar"));
    ck_assert_ptr_null(shard_set_open("out", "trn", &err));
    assert_contains(err.text, "is missing; it stands for /");
}
END_TEST

START_TEST(a_link_is_a_broken_sample_and_no_picture)
{
    struct test_member members[] = {
        {"a.png", .grey = 1}, {"b.png", .link = "a.png"}, {"c.png", .grey = 3}, {0}};

    write_archive("data/0.tar.gz", members);
    assert_not_packed("{'data': 'data', 'val': 0}", "sample b: is a link");

    run_pack("{'data': 'data', 'form': 'archives', 'val': 0}", "pictures", 1);
    assert_packed("pictures", "trn", "1 3");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, shards_are_named_by_folder_glob_or_range, 0, COUNT_OF(namings));
    tcase_add_test(cases, plain_shards_stay_in_place_and_others_are_unpacked_once);
    tcase_add_test(cases, each_sample_is_in_exactly_one_split);
    tcase_add_test(cases, names_give_splits);
    tcase_add_test(cases, dots_in_names_merge_no_samples);
    tcase_add_test(cases, fields_are_chosen_and_missing_ones_refused);
    tcase_add_test(cases, broken_samples_are_skipped_on_request);
    tcase_add_test(cases, resizing_copies_the_samples);
    tcase_add_test(cases, a_tar_is_read_beyond_its_first_end);
    tcase_add_test(cases, a_changed_or_missing_tar_is_named);
    tcase_add_test(cases, a_link_is_a_broken_sample_and_no_picture);
}
