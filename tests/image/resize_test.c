#include "base/options.h"
#include "image/resize.h"

#include <math.h>

#include "image/augment.h"
#include "image/encode.h"
#include "tests/image/pictures.h"
#include "tests/support/test.h"

static struct pt_error err;

START_TEST(boxes_are_resized_as_in_pillow)
{
    struct image image = {0};
    const cJSON *entry;

    cJSON_ArrayForEach(entry, picture_cases("resizing")) {
        struct image source = picture_expected(entry, "source");
        struct image expected = picture_expected(entry, "image");
        struct image_resizing resizing = {
            .box = {number_in(entry, "box", 0), number_in(entry, "box", 1),
                    number_in(entry, "box", 2), number_in(entry, "box", 3)},
            .height = expected.height,
            .width = expected.width,
        };

        resizing.filter = (enum image_filter)options_index(
            image_filter_names, json_member(entry, "filter")->valuestring);
        assert_ok(image_resize(&source, &resizing, &image, &err));

        struct difference difference = picture_difference(&image, &expected);

        ck_assert_double_le(difference.largest, source.type == IMAGE_BYTES ? 1 : 1e-3);
        ck_assert_double_le(difference.mean, 0.1);
        image_free(&source);
        image_free(&expected);
    }
    image_free(&image);
}
END_TEST

/* Waves, with an EXIF segment that gives the orientation. */
static struct buffer make_jpeg(int64_t channels, int orientation)
{
    uint8_t start[] = "\xff\xd8\xff\xe1\0\x22"
                      "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0?\0\0\0\0\0\0";
    struct image image = {0};
    struct buffer plain = {0};
    struct buffer file = {0};

    assert_ok(image_reserve(&image, 139, 171, channels, IMAGE_BYTES, &err));
    for (int64_t i = 0; i < image_values(&image); i++) {
        int64_t y = i / channels / image.width;
        int64_t x = i / channels % image.width;

        image.bytes[i] = (uint8_t)(128 + 60 * sin((double)x / 14 + (double)(i % channels) / 2) +
                                   60 * sin((double)y / 11));
    }
    assert_ok(image_encode_jpeg(&image, 95, &plain, &err));

    *(uint8_t *)memchr(start, '?', sizeof start) = (uint8_t)orientation;
    buffer_append(&file, start, sizeof start - 1);
    buffer_append(&file, plain.data + 2, plain.size - 2);
    buffer_free(&plain);
    image_free(&image);
    return file;
}

static struct difference shortcut_difference(const struct buffer *file, const struct image *whole,
                                             const struct image_resizing *resizing)
{
    struct image quick = {0};
    struct image slow = {0};

    assert_ok(image_decode_resized(file->data, file->size, NULL, resizing, &quick, &err));
    assert_ok(image_resize(whole, resizing, &slow, &err));

    struct difference difference = picture_difference(&quick, &slow);

    image_free(&quick);
    image_free(&slow);
    return difference;
}

/* A smaller scale blurs the waves a little, but less than a shift by one of its pixels changes
 * them. */
START_TEST(part_of_a_jpeg_is_that_part_of_the_whole)
{
    struct buffer file = make_jpeg(_i == 4 ? 1 : 3, _i);
    struct augmentation cropping = {.crop = 0.01, .crop_aspect = 2};
    struct image whole = {0};

    assert_ok(image_decode(file.data, file.size, NULL, &whole, &err));
    ck_assert_int_eq(whole.height, _i < 5 ? 139 : 171);

    for (uint64_t key = 0; key < 24; key++) {
        struct image_box box = key == 0
                                   ? image_whole(whole.height, whole.width)
                                   : augment_draw(&cropping, key, whole.height, whole.width).box;
        struct image_resizing unscaled = {box, (int64_t)box.height, (int64_t)box.width, 0};
        struct image_resizing scaled = {box, 15, 17, key % 2 ? IMAGE_BILINEAR : IMAGE_BICUBIC};

        ck_assert_double_eq(shortcut_difference(&file, &whole, &unscaled).largest, 0);
        ck_assert_double_le(shortcut_difference(&file, &whole, &scaled).mean, 2.5);
    }

    image_free(&whole);
    buffer_free(&file);
}
END_TEST

START_TEST(every_kind_of_file_can_be_read_in_part)
{
    struct image whole = {0};
    const cJSON *entry;

    cJSON_ArrayForEach(entry, picture_cases("decoding")) {
        struct buffer file = picture_file(json_member(entry, "file")->valuestring);
        struct image_resizing resizing = {{2, 1, 2, 3}, 5, 4, IMAGE_BILINEAR};

        assert_ok(image_decode(file.data, file.size, NULL, &whole, &err));
        ck_assert_double_le(shortcut_difference(&file, &whole, &resizing).largest, 1);
        buffer_free(&file);
    }
    image_free(&whole);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, boxes_are_resized_as_in_pillow);
    tcase_add_loop_test(cases, part_of_a_jpeg_is_that_part_of_the_whole, 1, 9);
    tcase_add_test(cases, every_kind_of_file_can_be_read_in_part);
}
