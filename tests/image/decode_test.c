#include "image/decode.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "image/encode.h"
#include "image/npy.h"
#include "tests/image/pictures.h"
#include "tests/support/test.h"

static struct pt_error err;

static const char *file_name(const cJSON *entry)
{
    return json_member(entry, "file")->valuestring;
}

static void assert_refused(const void *data, size_t size, const struct image_reading *reading,
                           const char *reason)
{
    struct image image = {0};

    ck_assert_int_eq(image_decode(data, size, reading, &image, &err), -1);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, reason);
    image_free(&image);
}

START_TEST(files_decode_as_in_pillow_and_numpy)
{
    struct image image = {0};
    const cJSON *entry;

    cJSON_ArrayForEach(entry, picture_cases("decoding")) {
        const char *name = file_name(entry);
        struct image_reading reading = {.channels_first = strncmp(name, "first_", 6) == 0};
        struct buffer file = picture_file(name);
        struct image expected = picture_expected(entry, "image");
        struct image_facts facts;

        assert_ok(image_probe(file.data, file.size, &reading, &facts, &err));
        ck_assert_str_eq(image_format_extension(facts.format), strchr(name, '.') + 1);
        ck_assert_msg(facts.height == expected.height && facts.width == expected.width &&
                          facts.channels == expected.channels && facts.type == expected.type,
                      "%s is probed wrongly", name);

        assert_ok(image_decode(file.data, file.size, &reading, &image, &err));

        double gap = picture_difference(&image, &expected).largest;

        ck_assert_msg(gap == 0, "%s is off by %g", name, gap);
        image_free(&expected);
        buffer_free(&file);
    }
    image_free(&image);
}
END_TEST

/* From memory of exactly that size, so that a sanitizer sees any read beyond it. */
static int decode_copy(const void *data, size_t size, struct image *image)
{
    struct image_reading reading = {.most_pixels = 10000};
    void *copy = memory_allocate(size, 1, &err);

    memcpy(copy, data, size);

    int result = image_decode(copy, size, &reading, image, &err);

    free(copy);
    return result;
}

/* The padding of a bitmap's last row may be missing. */
START_TEST(a_file_that_is_cut_anywhere_is_refused)
{
    struct image image = {0};
    const cJSON *entry;

    cJSON_ArrayForEach(entry, picture_cases("decoding")) {
        struct buffer file = picture_file(file_name(entry));
        size_t needed = file.size - (strstr(file_name(entry), ".bmp") != NULL ? 3 : 0);

        for (size_t size = 0; size < needed; size++)
            if (decode_copy(file.data, size, &image) == 0 || err.kind != PT_BAD_INPUT)
                ck_abort_msg("%s passes with %zu of %zu bytes", file_name(entry), size, file.size);

        assert_refused(file.data, file.size * 3 / 4, NULL, "cut short");
        buffer_free(&file);
    }
    image_free(&image);
}
END_TEST

/* Only PNG has checksums, so the others may decode to other pixels. */
START_TEST(a_changed_byte_is_survived_and_noticed_in_a_png)
{
    struct image image = {0};
    const cJSON *entry;

    cJSON_ArrayForEach(entry, picture_cases("decoding")) {
        struct buffer file = picture_file(file_name(entry));
        bool is_checked = strcmp(file_name(entry), "plain.png") == 0;
        uint8_t *bytes = (uint8_t *)file.data;

        for (size_t i = 0; i < file.size; i++) {
            uint8_t change = (uint8_t)(1 + random_derive(file.size, i) % 255);

            bytes[i] ^= change;
            if (decode_copy(bytes, file.size, &image) == 0 ? is_checked : err.kind != PT_BAD_INPUT)
                ck_abort_msg("%s, changed at %zu, is not bad input", file_name(entry), i);
            bytes[i] ^= change;
        }
        buffer_free(&file);
    }
    image_free(&image);
}
END_TEST

START_TEST(a_jpeg_that_lacks_part_of_its_scan_is_refused)
{
    struct buffer file = picture_file("plain.jpg");

    buffer_truncate(&file, file.size - 40);
    buffer_append(&file, "\xff\xd9", 2);
    assert_refused(file.data, file.size, NULL, "premature end of data segment");
    buffer_free(&file);
}
END_TEST

START_TEST(the_pixel_limit_is_checked_before_decoding)
{
    struct buffer file = picture_file("plain.png");
    struct image_facts facts;

    assert_ok(
        image_probe(file.data, 40, &(struct image_reading){.most_pixels = 143}, &facts, &err));
    assert_refused(file.data, 40, &(struct image_reading){.most_pixels = 142},
                   "has 13 x 11 pixels, and the limit is 142");

    memset(file.data + 16, 0xff, 8);
    assert_refused(file.data, file.size, NULL, "has 4294967295 x 4294967295 pixels");
    buffer_free(&file);
}
END_TEST

START_TEST(other_formats_are_named)
{
    static const char *const cases[][2] = {
        {"", "is empty"},
        {"GIF89a", "is a GIF image"},
        {"RIFF....WEBPVP8 ", "is a WebP image"},
        {"<!DOCTYPE html>", "is not a JPEG, PNG, BMP or .npy file"},
        {"BMW and other makes of car", "is not a JPEG, PNG, BMP or .npy file"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), NULL, cases[i][1]);
}
END_TEST

START_TEST(arrays_that_are_no_images_are_explained)
{
    static const char *const cases[][3] = {
        {"'<c8'", "(1, 1)", "type is '<c8'"},
        {"'|O'", "(1, 1)", "type is '|O'"},
        {"[('a', '<f4')]", "(1, 1)", "holds records"},
        {"'<f4'", "(2,)", "has 1 dimensions"},
        {"'<f4'", "(2, 0)", "is empty"},
        {"'<f4'", "(2, -1)", "header is damaged"},
        {"'<f4'", "(4294967296, 4294967296)", "header is damaged"},
        {"'<f4'", "(1L, 2L)", "holds NaN at row 0, column 1, channel 0"},
    };
    const float values[] = {1, NAN};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer file = {0};

        buffer_append(&file, "\x93NUMPY\1\0\0\0", 10);
        buffer_print(&file, "{'descr': %s, 'fortran_order': False, 'shape': %s}\n", cases[i][0],
                     cases[i][1]);
        file.data[8] = (char)(file.size - 10);
        buffer_append(&file, values, sizeof values);
        assert_refused(file.data, file.size, NULL, cases[i][2]);
        buffer_free(&file);
    }
}
END_TEST

START_TEST(only_pictures_change_their_channels)
{
    struct buffer picture = picture_file("plain.png");
    struct buffer array = picture_file("flat.npy");
    struct image colour = {0};
    struct image grey = {0};

    assert_ok(image_decode(picture.data, picture.size, NULL, &colour, &err));
    assert_ok(image_decode(picture.data, picture.size, &(struct image_reading){.channels = 1},
                           &grey, &err));
    assert_ok(image_set_channels(&grey, 3, &err));

    for (int64_t i = 0; i < image_values(&colour); i++) {
        const uint8_t *pixel = colour.bytes + i / 3 * 3;

        ck_assert_double_eq_tol(grey.bytes[i],
                                0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2], 0.51);
    }

    assert_refused(array.data, array.size, &(struct image_reading){.channels = 3},
                   "has 1 channels where 3 are wanted");
    image_free(&colour);
    image_free(&grey);
    buffer_free(&picture);
    buffer_free(&array);
}
END_TEST

START_TEST(an_array_is_written_as_numpy_writes_it)
{
    struct buffer file = picture_file("bytes.npy");
    struct buffer written = {0};
    struct image image = {0};

    assert_ok(image_decode(file.data, file.size, NULL, &image, &err));
    assert_ok(image_encode_npy(&image, &written, &err));
    ck_assert_uint_eq(written.size, file.size);
    ck_assert_mem_eq(written.data, file.data, file.size);

    image_free(&image);
    buffer_free(&written);
    buffer_free(&file);
}
END_TEST

/* Grey noise, whose JPEG takes several of the encoder's blocks. */
START_TEST(written_pictures_read_back)
{
    struct image image = {0};
    struct image read = {0};
    struct buffer file = {0};

    assert_ok(image_reserve(&image, 150, 170, _i == 0 ? 1 : 3, IMAGE_BYTES, &err));
    for (int64_t i = 0; i < image_values(&image); i++)
        image.bytes[i] = (uint8_t)random_derive(1, (uint64_t)(i / image.channels));

    assert_ok(image_encode_png(&image, &file, &err));

    size_t start = file.size;

    assert_ok(image_encode_jpeg(&image, 100, &file, &err));
    ck_assert_mem_eq(file.data + file.size - 2, "\xff\xd9", 2);

    assert_ok(image_decode(file.data, start, NULL, &read, &err));
    ck_assert_double_eq(picture_difference(&read, &image).largest, 0);
    assert_ok(image_decode(file.data + start, file.size - start, NULL, &read, &err));
    ck_assert_double_le(picture_difference(&read, &image).largest, 2);

    image_free(&image);
    image_free(&read);
    buffer_free(&file);
}
END_TEST

START_TEST(a_bitmaps_pixels_are_found_behind_its_tables)
{
    static const char *const names[] = {"plain.bmp", "palette.bmp", "masks.bmp", "runs_8.bmp"};
    struct image expected = {0};
    struct image image = {0};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct buffer file = picture_file(names[i]);
        uint32_t offsets[] = {0, 14 + (uint8_t)file.data[14]};

        assert_ok(image_decode(file.data, file.size, NULL, &expected, &err));
        for (size_t j = 0; j < COUNT_OF(offsets); j++) {
            memcpy(file.data + 10, &offsets[j], sizeof offsets[j]);
            assert_ok(image_decode(file.data, file.size, NULL, &image, &err));
            ck_assert_double_eq(picture_difference(&image, &expected).largest, 0);
        }
        buffer_free(&file);
    }

    /* One pixel, after two colours of the 256 that OS/2's header implies. */
    static const char old[] = "BM\0\0\0\0\0\0\0\0\x20\0\0\0\x0c\0\0\0\1\0\1\0\1\0\x08\0"
                              "\0\0\0\3\2\1\1\0\0";

    assert_ok(image_decode(old, sizeof old, NULL, &image, &err));
    ck_assert_mem_eq(image.bytes, "\1\2\3", 3);

    image_free(&image);
    image_free(&expected);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, files_decode_as_in_pillow_and_numpy);
    tcase_add_test(cases, a_file_that_is_cut_anywhere_is_refused);
    tcase_add_test(cases, a_changed_byte_is_survived_and_noticed_in_a_png);
    tcase_add_test(cases, a_jpeg_that_lacks_part_of_its_scan_is_refused);
    tcase_add_test(cases, the_pixel_limit_is_checked_before_decoding);
    tcase_add_test(cases, other_formats_are_named);
    tcase_add_test(cases, arrays_that_are_no_images_are_explained);
    tcase_add_test(cases, only_pictures_change_their_channels);
    tcase_add_test(cases, an_array_is_written_as_numpy_writes_it);
    tcase_add_loop_test(cases, written_pictures_read_back, 0, 2);
    tcase_add_test(cases, a_bitmaps_pixels_are_found_behind_its_tables);
}
