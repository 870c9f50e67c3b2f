#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/pipeline/stages/packed.h"
#include "tests/support/test.h"

#define FLOATS "'<f4', 'fortran_order': False"
#define BYTES "'|u1', 'fortran_order': False"

#define THREE_IMAGES "\0\0\x08\x03\0\0\0\x03\0\0\0\x01\0\0\0\x02\x09\x19\x07\x17\x08\x18"
#define THREE_LABELS "\0\0\x08\x01\0\0\0\x03\x02\x00\x0b"
#define ONE_IMAGE "\0\0\x08\x03\0\0\0\x01\0\0\0\x01\0\0\0\x02\x05\x15"
#define ONE_LABEL "\0\0\x08\x01\0\0\0\x01\x01"
#define LITERAL(text) text, sizeof(text) - 1

static void write_idx_files(void)
{
    test_write_bytes("data/t10k-images.idx3-ubyte", LITERAL(ONE_IMAGE));
    test_write_bytes("data/t10k-labels.idx1-ubyte", LITERAL(ONE_LABEL));
    append_gzip("data/train-images-idx3-ubyte.gz", LITERAL(THREE_IMAGES));
    append_gzip("data/train-labels-idx1-ubyte.gz", LITERAL(THREE_LABELS));
}

START_TEST(idx_files_keep_their_splits_labels_and_order)
{
    write_idx_files();
    run_pack("{'data': 'data'}", "out", 1);
    assert_packed("out", "trn", "7:0 8:11 9:2");
    assert_packed("out", "val", "5:1");
    ck_assert_double_eq(packed_attribute("out", "class_count"), 12);
    ck_assert_double_eq(packed_attribute("out", "width"), 2);
    ck_assert_double_nan(packed_attribute("out", "are_floats"));
    ck_assert_double_eq_tol(packed_attribute("out", "mean.0"), 16.0 / 255, 1e-12);

    run_pack("{'data': 'data', 'most_samples': {'trn': 2}}", "fewer", 1);
    assert_packed("fewer", "trn", "7:0 9:2");

    run_pack("{'data': 'data/t10k-images.idx3-ubyte', 'val': 0}", "one", 1);
    assert_packed("one", "trn", "5:1");
}
END_TEST

START_TEST(a_packed_file_beside_its_plain_one_does_not_count)
{
    write_idx_files();
    test_write_bytes("data/train-images-idx3-ubyte", LITERAL(THREE_IMAGES));
    run_pack("{'data': 'data'}", "out", 1);
    assert_packed("out", "trn", "7:0 8:11 9:2");

    struct test_member members[] = {{"a.png", .grey = 1}, {0}};

    write_archive("shards/0.tar", members);
    write_archive("shards/0.tar.gz", members);
    write_archive("shards/0.tar.xz", members);
    run_pack("{'data': 'shards', 'val': 0}", "indexed", 1);
    assert_packed("indexed", "trn", "1");
}
END_TEST

START_TEST(unsound_idx_files_are_refused)
{
    write_idx_files();
    assert_not_packed("{'data': 'data/t10k-labels.idx1-ubyte'}", "name the file of images");

    test_write_bytes("data/t10k-labels.idx1-ubyte", LITERAL(THREE_LABELS));
    assert_not_packed("{'data': 'data'}", "has 3 labels, but t10k-images.idx3-ubyte has 1 images");

    ck_assert_int_eq(truncate("data/t10k-images.idx3-ubyte", 17), 0);
    assert_not_packed("{'data': 'data'}", "has 1 values, where its header calls for 2");

    ck_assert_int_eq(truncate("data/t10k-images.idx3-ubyte", 9), 0);
    assert_not_packed("{'data': 'data'}", "is cut short in its header");
}
END_TEST

enum {
    STEPS = 4,
    CHANNELS = 5,
    HEIGHT = 2,
    WIDTH = 6,
    VALUES = STEPS * CHANNELS * HEIGHT * WIDTH
};

/* Far from 0, as a pressure is. */
static float field_at(int step, int channel, int y, int x)
{
    return (float)(1000000 + 1000 * channel + 100 * step + 10 * y + x);
}

static const struct {
    const char *description;
    const char *shape;
    const char *options;
    int strides[4]; /* of step, channel, y and x */
} orders[] = {
    {FLOATS, "4, 5, 2, 6", "{'data': 'a.npy', 'val': 0.25}", {60, 12, 6, 1}},
    {FLOATS, "4, 2, 6, 5", "{'data': 'a.npy', 'val': 0.25, 'axes': 'nhwc'}", {60, 1, 30, 5}},
    {"'<f4', 'fortran_order': True",
     "4, 5, 2, 6",
     "{'data': 'a.npy', 'val': 0.25}",
     {1, 4, 20, 40}},
};

START_TEST(an_array_is_a_sequence_whose_end_validates)
{
    const int *strides = orders[_i].strides;
    float expected[VALUES];
    float stored[VALUES];

    for (int i = 0; i < VALUES; i++) {
        int step = i / (HEIGHT * WIDTH * CHANNELS);
        int y = i / (WIDTH * CHANNELS) % HEIGHT;
        int x = i / CHANNELS % WIDTH;
        int channel = i % CHANNELS;

        expected[i] = field_at(step, channel, y, x);
        stored[step * strides[0] + channel * strides[1] + y * strides[2] + x * strides[3]] =
            expected[i];
    }
    write_array("a.npy", orders[_i].description, orders[_i].shape, stored, sizeof stored);
    run_pack(orders[_i].options, "out", 1);

    for (int64_t step = 0; step < STEPS; step++) {
        struct image image =
            step < 3 ? read_packed("out", "trn", step) : read_packed("out", "val", 0);

        ck_assert_int_eq(image.channels, CHANNELS);
        ck_assert_int_eq(image.height, HEIGHT);
        ck_assert_mem_eq(image.floats, expected + step * VALUES / STEPS, sizeof expected / STEPS);
        image_free(&image);
    }

    /* The variances of three steps, two rows and six columns add up. */
    ck_assert_double_eq_tol(packed_attribute("out", "mean.4"), 1004107.5, 1e-6);
    ck_assert_double_eq_tol(packed_attribute("out", "deviation.4"),
                            sqrt(20000.0 / 3 + 25 + 35.0 / 12), 1e-9);
    ck_assert_double_eq(packed_attribute("out", "is_sequence"), 1);
    ck_assert_double_eq(packed_attribute("out", "are_floats"), 1);
}
END_TEST

START_TEST(files_follow_each_other_in_natural_order)
{
    write_array("years/10.npy", BYTES, "2, 1, 1, 1", "\3\4", 2);
    write_array("years/9.npy", BYTES, "2, 1, 1, 1", "\1\2", 2);
    run_pack("{'data': 'years', 'val': 0.25, 'shard_samples': 2}", "out", 2);
    assert_packed("out", "trn", "1 2 3");
    assert_packed("out", "val", "4");

    write_array("years/val/1.npy", BYTES, "1, 1, 1, 1", "\5", 1);
    run_pack("{'data': 'years'}", "own", 1);
    assert_packed("own", "trn", "1 2 3 4");
    assert_packed("own", "val", "5");
}
END_TEST

START_TEST(three_axes_are_many_samples_in_one_file_and_one_in_several)
{
    write_array("data/1.npy", BYTES, "2, 1, 3", "\1\2\3\4\5\6", 6);
    write_array("data/2.npy", BYTES, "2, 1, 3", "\7\2\3\4\5\6", 6);

    run_pack("{'data': 'data/1.npy', 'val': 0}", "one", 1);
    assert_packed("one", "trn", "1 4");

    run_pack("{'data': 'data/*.npy', 'val': 0}", "several", 1);
    assert_packed("several", "trn", "1 7");
    ck_assert_double_eq(packed_attribute("several", "channels"), 3);

    run_pack("{'data': 'data', 'val': 0, 'axes': 'nhw'}", "told", 1);
    assert_packed("told", "trn", "1 4 4 7");
}
END_TEST

START_TEST(arrays_can_stand_for_images_in_class_folders)
{
    write_array("data/a/1.npy", BYTES, "2, 1, 3", "\1\2\3\4\5\6", 6);
    write_array("data/b/2.npy", BYTES, "2, 1, 3", "\7\2\3\4\5\6", 6);

    run_pack("{'data': 'data', 'val': 0, 'form': 'images', 'axes': 'chw'}", "out", 1);
    assert_packed("out", "trn", "1:0 7:1");
    ck_assert_double_eq(packed_attribute("out", "channels"), 2);
    ck_assert_double_eq(packed_attribute("out", "channels_first"), 1);
    ck_assert_double_nan(packed_attribute("out", "is_sequence"));
}
END_TEST

START_TEST(arrays_that_stand_for_images_have_their_axes_guessed)
{
    write_array("data/1.npy", BYTES, "2, 1, 5", "0123456789", 10);

    run_pack("{'data': 'data', 'val': 0, 'form': 'images'}", "out", 1);
    ck_assert_double_eq(packed_attribute("out", "channels"), 2);

    run_pack("{'data': 'out/trn-000000.tar', 'val': 0, 'form': 'archives'}", "archived", 1);
    ck_assert_double_eq(packed_attribute("archived", "channels"), 2);

    run_pack("{'data': 'data', 'val': 0, 'form': 'images', 'axes': 'hwc'}", "told", 1);
    ck_assert_double_eq(packed_attribute("told", "channels"), 5);
}
END_TEST

START_TEST(samples_that_training_cannot_mix_are_refused)
{
    const char *options = _i == 0 ? "{'data': 'data', 'form': 'images', 'val': 0}"
                                  : "{'data': 'data', 'form': 'images', 'val': 0.5}";
    float values[] = {1, 2, 3};

    write_array("data/a.npy", FLOATS, "1, 1, 3", values, sizeof values);
    write_array("data/b.npy", FLOATS, "1, 3, 1", values, sizeof values);
    assert_not_packed(options, " channels, but other samples have ");

    write_array("data/b.npy", BYTES, "1, 1, 3", "\1\2\3", 3);
    assert_not_packed(options, "uint8, but other samples do not");
}
END_TEST

START_TEST(unsound_arrays_are_refused)
{
    float values[] = {1, NAN, 3};

    write_array("data/a.npy", FLOATS, "3, 1, 1", values, sizeof values);
    assert_not_packed("{'data': 'data', 'skip_broken': 5}", "/data/a.npy: row 1: ");
    assert_not_packed("{'data': 'data', 'axes': 'nchw'}", "has the shape [3, 1, 1]; set 'axes'");

    write_array("data/b.npy", FLOATS, "1, 3, 1", values, sizeof values);
    assert_not_packed("{'data': 'data'}", "b.npy: has height 1, width 3 and channels 1, but a.npy");

    write_array("data/b.npy", FLOATS, "3,", values, sizeof values);
    assert_not_packed("{'data': 'data'}", "b.npy: has the shape [3]");

    write_array("data/b.npy", FLOATS, "4, 1, 1", values, sizeof values);
    assert_not_packed("{'data': 'data'}", "has 12 bytes of values, where its header calls for 16");
}
END_TEST

START_TEST(idx_files_count_once_and_find_their_labels)
{
    test_write_bytes("data/train-images.idx3-ubyte", LITERAL(THREE_IMAGES));
    test_write_bytes("data/train-labels.idx1-ubyte", LITERAL(THREE_LABELS));
    test_write_bytes("data/train-images-idx3-ubyte/train-images-idx3-ubyte", LITERAL(THREE_IMAGES));
    test_write_bytes("data/train-labels-idx1-ubyte/train-labels-idx1-ubyte", LITERAL(THREE_LABELS));
    test_write_bytes("data/more-images-train-images-idx3-ubyte", LITERAL(ONE_IMAGE));
    test_write_bytes("data/more-images-train-labels-idx1-ubyte", LITERAL(ONE_LABEL));
    run_pack("{'data': 'data', 'val': 0}", "out", 1);
    assert_packed("out", "trn", "5:1 7:0 8:11 9:2");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, idx_files_keep_their_splits_labels_and_order);
    tcase_add_test(cases, a_packed_file_beside_its_plain_one_does_not_count);
    tcase_add_test(cases, unsound_idx_files_are_refused);
    tcase_add_loop_test(cases, an_array_is_a_sequence_whose_end_validates, 0, COUNT_OF(orders));
    tcase_add_test(cases, files_follow_each_other_in_natural_order);
    tcase_add_test(cases, three_axes_are_many_samples_in_one_file_and_one_in_several);
    tcase_add_test(cases, arrays_can_stand_for_images_in_class_folders);
    tcase_add_test(cases, arrays_that_stand_for_images_have_their_axes_guessed);
    tcase_add_loop_test(cases, samples_that_training_cannot_mix_are_refused, 0, 2);
    tcase_add_test(cases, unsound_arrays_are_refused);
    tcase_add_test(cases, idx_files_count_once_and_find_their_labels);
}
