#include "ckpt/safetensors.h"

#include <stdlib.h>

#include "base/memory.h"
#include "tests/support/test.h"

static const float values[] = {1, 2, 3, 4, 5, 6, 7};
static const struct safetensors_entry entries[] = {
    {"w", {2, {2, 3}}},
    {"empty", {1, {0}}},
    {"a \"scalar\"", {0, {0}}},
};

static void write_by_hand(const char *header, size_t data_bytes)
{
    struct buffer file = {0};
    uint64_t length = strlen(header);

    buffer_append(&file, &length, sizeof length);
    buffer_append(&file, header, length);
    buffer_append(&file, values, data_bytes);
    test_write_bytes("file", file.data, file.size);
    buffer_free(&file);
}

START_TEST(writes_the_format_byte_for_byte)
{
    static const char header[] =
        "{\"__metadata__\":{\"format\":\"pt\"},"
        "\"w\":{\"dtype\":\"F32\",\"shape\":[2,3],\"data_offsets\":[0,24]},"
        "\"empty\":{\"dtype\":\"F32\",\"shape\":[0],\"data_offsets\":[24,24]},"
        "\"a \\\"scalar\\\"\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[24,28]}}    ";
    struct pt_error err;
    struct safetensors_writer *writer = safetensors_writer_create_plain("ours", entries, 3, &err);

    assert_made(writer);
    assert_ok(safetensors_append(writer, values, 4, &err));
    assert_ok(safetensors_append(writer, values + 4, 3, &err));
    assert_ok(safetensors_finish(writer, &err));
    safetensors_writer_destroy(writer);
    write_by_hand(header, sizeof values);

    size_t size;
    size_t expected_size;
    char *content = test_read_file("ours", &size);
    char *expected = test_read_file("file", &expected_size);

    ck_assert_uint_eq(size, expected_size);
    ck_assert_mem_eq(content, expected, size);
    free(content);
    free(expected);
}

START_TEST(writes_no_file_that_belies_its_header)
{
    const struct safetensors_entry twice[] = {entries[0], entries[0]};
    struct pt_error err;
    struct safetensors_writer *writer = safetensors_writer_create("file", entries, 1, &err);

    assert_made(writer);
    ck_assert_int_eq(safetensors_append(writer, values, 7, &err), -1);
    assert_ok(safetensors_append(writer, values, 5, &err));
    ck_assert_int_eq(safetensors_finish(writer, &err), -1);
    safetensors_writer_destroy(writer);

    ck_assert_ptr_null(safetensors_writer_create("file", twice, 2, &err));
    assert_contains(err.text, "duplicate key 'w'");
    assert_listing(".", "");
}

static struct safetensors *open_mixed_file(void)
{
    struct pt_error err;

    write_by_hand("{\"w\": {\"data_offsets\": [4, 28], \"shape\": [2, 3], \"dtype\": \"F32\"},"
                  " \"short\": {\"dtype\": \"I16\", \"shape\": [2], \"data_offsets\": [0, 4]}}",
                  28);
    struct safetensors *file = safetensors_open("file", &err);

    assert_made(file);
    return file;
}

START_TEST(reads_a_part_among_other_types)
{
    struct safetensors *file = open_mixed_file();
    float part[3] = {0};
    struct pt_error err;

    ck_assert_uint_eq(safetensors_count(file), 2);
    ck_assert_str_eq(safetensors_at(file, 0)->name, "short");

    assert_ok(safetensors_read(file, "w", &entries[0].shape, (struct span){2, 3}, part, &err));
    for (int i = 0; i < 3; i++)
        ck_assert_float_eq(part[i], values[3 + i]);
    safetensors_close(file);
}

static const struct {
    const char *name;
    struct shape shape;
    struct span elements;
    const char *message;
} bad_reads[] = {
    {"v", {1, {2}}, {0, 1}, "file: has no tensor 'v'"},
    {"short", {1, {2}}, {0, 1}, "file: tensor 'short': has the type I16"},
    {"w", {2, {3, 2}}, {0, 1}, "file: tensor 'w': has the shape [2, 3], not [3, 2]"},
    {"w", {2, {2, 3}}, {6, 1}, "file: tensor 'w': has 6 elements"},
};

START_TEST(refuses_a_read_by_name)
{
    struct safetensors *file = open_mixed_file();
    float value;
    struct pt_error err;

    ck_assert_int_eq(safetensors_read(file, bad_reads[_i].name, &bad_reads[_i].shape,
                                      bad_reads[_i].elements, &value, &err),
                     -1);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, bad_reads[_i].message);
    safetensors_close(file);
}

#define ONLY(shape, offsets)                                                                       \
    "{\"w\":{\"dtype\":\"F32\",\"shape\":" shape ",\"data_offsets\":" offsets "}}"

static const char *const bad_headers[][2] = {
    {ONLY("[3]", "[0,12]"), "file: is cut short: it has 8 bytes of data, not 12"},
    {ONLY("[1]", "[0,4]"), "file: is too long"},
    {ONLY("[1]", "[4,8]"), "file: tensor 'w' does not start where"},
    {ONLY("[3]", "[0,8]"), "file: tensor 'w': has 8 bytes, but its shape needs 12"},
    {ONLY("[2]", "[8,0]"), "file: tensor 'w': 'data_offsets' must be"},
    {ONLY("[-2]", "[0,8]"), "file: tensor 'w': dimension 1 of 'shape'"},
    {ONLY("[4294967296,4294967296]", "[0,8]"), "file: tensor 'w': dimension 2 of 'shape'"},
    {ONLY("[1,1,1,1,1,1,2]", "[0,8]"), "more than 6 dimensions"},
    {"{\"w\":1}", "file: tensor 'w': 'dtype' is missing"},
    {"[1]", "file: is not a safetensors file"},
    {"{\"w\"", "file: header:1:5"},
};

START_TEST(refuses_a_damaged_header)
{
    struct pt_error err;

    write_by_hand(bad_headers[_i][0], 8);
    ck_assert_ptr_null(safetensors_open("file", &err));
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, bad_headers[_i][1]);
}

START_TEST(refuses_another_kind_of_file)
{
    struct pt_error err;

    test_write_text("file", "a page of text where the weights should be");
    ck_assert_ptr_null(safetensors_open("file", &err));
    assert_contains(err.text, "file: is not a safetensors file");

    test_write_bytes("file", "\x40\0\0\0\0\0\0\0{", 9);
    ck_assert_ptr_null(safetensors_open("file", &err));
    assert_contains(err.text, "file: is cut short inside its header");
}

static int verify(const char *path, struct pt_error *err)
{
    struct safetensors *file = safetensors_open(path, err);
    int result = file != NULL ? safetensors_verify(file, NULL, err) : -1;

    safetensors_close(file);
    return result;
}

START_TEST(a_flipped_bit_in_any_byte_fails_verification)
{
    struct pt_error err;
    struct safetensors_writer *writer = safetensors_writer_create("ours", entries, 3, &err);
    size_t size;

    assert_made(writer);
    assert_ok(safetensors_append(writer, values, COUNT_OF(values), &err));
    assert_ok(safetensors_finish(writer, &err));
    safetensors_writer_destroy(writer);

    free(test_read_file("ours", &size));
    for (long offset = 0; offset < (long)size; offset++) {
        test_flip_bit("ours", offset);
        ck_assert_int_eq(verify("ours", &err), -1);
        ck_assert_int_eq(err.kind, PT_BAD_INPUT);
        test_flip_bit("ours", offset);
    }
    assert_ok(verify("ours", &err));

    write_by_hand("{}", 0);
    ck_assert_int_eq(verify("file", &err), -1);
    assert_contains(err.text, "it has no checksums");
}

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_flipped_bit_in_any_byte_fails_verification);
    tcase_add_test(cases, writes_the_format_byte_for_byte);
    tcase_add_test(cases, writes_no_file_that_belies_its_header);
    tcase_add_test(cases, reads_a_part_among_other_types);
    tcase_add_loop_test(cases, refuses_a_read_by_name, 0, COUNT_OF(bad_reads));
    tcase_add_loop_test(cases, refuses_a_damaged_header, 0, COUNT_OF(bad_headers));
    tcase_add_test(cases, refuses_another_kind_of_file);
}
