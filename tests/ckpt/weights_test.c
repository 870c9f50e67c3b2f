#include "ckpt/weights.h"

#include <float.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/support/test.h"

#define INDEX(places) "{\"metadata\": {\"total_size\": 16}, \"weight_map\": {" places "}}"
#define BYTES(text) text, sizeof(text) - 1

static const float pair[] = {1.5F, -2};
static const struct shape pair_shape = {1, {2}};

static void write_file(const char *path, const char *header, const void *data, size_t size)
{
    struct buffer file = {0};
    uint64_t length = strlen(header);

    buffer_append(&file, &length, sizeof length);
    buffer_append(&file, header, length);
    buffer_append(&file, data, size);
    test_write_bytes(path, file.data, file.size);
    buffer_free(&file);
}

/* The header is padded to 640 bytes, so that the file starts as a pickle does: 80 02. */
static void write_tensor(const char *path, const char *name, const char *type, size_t count,
                         const void *data, size_t size)
{
    struct buffer header = {0};

    buffer_print(&header, "{\"%s\":{\"dtype\":\"%s\",\"shape\":[%zu],\"data_offsets\":[0,%zu]}}",
                 name, type, count, size);
    buffer_print(&header, "%*s", 640 - (int)header.size, "");
    write_file(path, header.data, data, size);
    buffer_free(&header);
}

static void write_pair(const char *path, const char *name)
{
    write_tensor(path, name, "F32", 2, pair, sizeof pair);
}

static struct weights *open_weights(const char *path)
{
    struct pt_error err;
    struct weights *weights = weights_open(path, &err);

    assert_made(weights);
    return weights;
}

static void assert_pair(const struct weights *weights, const char *name)
{
    struct pt_error err;
    float values[2];

    assert_ok(weights_read(weights, name, &pair_shape, (struct span){0, 2}, values, &err));
    ck_assert_float_eq(values[0], pair[0]);
    ck_assert_float_eq(values[1], pair[1]);
}

static void assert_refused(const char *path, const char *message)
{
    struct pt_error err;

    ck_assert_ptr_null(weights_open(path, &err));
    assert_contains(err.text, message);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
}

/* The values are those that the two formats define for these bits. The last is not finite. */
static const struct {
    const char *type;
    uint16_t bits[8];
    float values[7];
} halves[] = {
    {"F16",
     {0x3c00, 0xc000, 0x3555, 0x7bff, 0x0400, 0x03ff, 0x8001, 0x7c00},
     {1, -2, 0x1.554p-2F, 65504, 0x1p-14F, 0x1.ff8p-15F, -0x1p-24F}},
    {"BF16",
     {0x3f80, 0xc000, 0x3eab, 0x7f7f, 0x0080, 0x4049, 0x0000, 0xffc1},
     {1, -2, 0x1.56p-2F, 0x1.fep127F, FLT_MIN, 3.140625F, 0}},
};

START_TEST(widens_any_run_of_halves)
{
    const struct shape shape = {1, {8}};
    struct pt_error err;
    float values[8];

    write_tensor("any name", "w", halves[_i].type, 8, halves[_i].bits, sizeof halves[_i].bits);

    struct weights *weights = open_weights("any name");

    for (int first = 0; first < 7; first++) {
        assert_ok(
            weights_read(weights, "w", &shape, (struct span){first, 7 - first}, values, &err));
        for (int i = first; i < 7; i++)
            ck_assert_float_eq(values[i - first], halves[_i].values[i]);
    }

    ck_assert_int_eq(weights_read(weights, "w", &shape, (struct span){5, 3}, values, &err), -1);
    assert_contains(err.text, "any name: tensor 'w': element 7 is not finite");
    weights_close(weights);

    write_tensor("any name", "w", halves[_i].type, 4, halves[_i].bits, sizeof halves[_i].bits);
    assert_refused("any name", "has 16 bytes, but its shape needs 8");
}

START_TEST(opens_a_file_with_integers_and_scalars_in_it)
{
    const float data[] = {0, 0, 7, pair[0], pair[1]};
    struct pt_error err;
    float scalar;

    write_file("model/model.safetensors",
               "{\"ids\":{\"dtype\":\"I64\",\"shape\":[1,1],\"data_offsets\":[0,8]},"
               "\"scale\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[8,12]},"
               "\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[12,20]}}",
               data, sizeof data);
    test_write_text("model/pytorch_model.bin", "PK\3\4");

    struct weights *weights = open_weights("model");

    ck_assert_uint_eq(weights_count(weights), 3);
    ck_assert_int_eq(weights_find(weights, "ids")->shape.dimensions, 2);
    ck_assert_ptr_null(weights_find(weights, "other"));
    assert_pair(weights, "w");
    assert_ok(
        weights_read(weights, "scale", &(struct shape){0}, (struct span){0, 1}, &scalar, &err));
    ck_assert_float_eq(scalar, 7);
    weights_close(weights);
}

START_TEST(reads_shards_through_the_links_of_the_hubs_cache)
{
    write_pair("blobs/1", "a");
    write_pair("blobs/2", "b");
    test_write_text("blobs/3", INDEX("\"a\": \"one.safetensors\", \"b\": \"two.safetensors\""));
    test_write_text("snapshot/config.json", "{}");
    ck_assert_int_eq(symlink("../blobs/1", "snapshot/one.safetensors"), 0);
    ck_assert_int_eq(symlink("../blobs/2", "snapshot/two.safetensors"), 0);
    ck_assert_int_eq(symlink("../blobs/3", "snapshot/" WEIGHTS_INDEX_FILE), 0);

    struct weights *weights = open_weights(_i == 0 ? "snapshot" : "snapshot/" WEIGHTS_INDEX_FILE);

    ck_assert_uint_eq(weights_file_count(weights), 3);
    ck_assert_str_eq(weights_file_at(weights, 0), "snapshot/" WEIGHTS_INDEX_FILE);
    ck_assert_str_eq(weights_file_at(weights, 2), "snapshot/two.safetensors");
    assert_pair(weights, "a");
    assert_pair(weights, "b");
    weights_close(weights);
}

static const char *const bad_indexes[][2] = {
    {INDEX("\"a\": \"../outside\""), "tensor 'a': its shard must be a file beside the index"},
    {INDEX("\"a\": \"/outside\""), "must be a file beside the index"},
    {INDEX("\"a\": \"..\""), "must be a file beside the index"},
    {INDEX("\"a\": 1"), "must be a file beside the index"},
    {INDEX("\"a\": \"gone\""), "model/gone"},
    {INDEX("\"a\": \"one\", \"b\": \"one\""), "model/one: lacks the tensor 'b'"},
    {INDEX(""), "has no 'weight_map' that names a tensor"},
    {"[]", "has no 'weight_map'"},
};

START_TEST(refuses_a_bad_index)
{
    write_pair("outside", "a");
    write_pair("model/one", "a");
    test_write_text("model/" WEIGHTS_INDEX_FILE, bad_indexes[_i][0]);
    assert_refused("model", bad_indexes[_i][1]);
}

static const struct {
    const char *path;
    const char *content;
    size_t size;
    const char *message;
} foreign_files[] = {
    {"model/pytorch_model.bin", BYTES("PK\3\4"), "model.safetensors pytorch_model*.bin"},
    {"model/pytorch_model-00001-of-00002.bin", BYTES("PK\3\4"), "only in the pickle file"},
    {"model/it's.ckpt", BYTES("PK\3\4\0\0\10\10\0"), "converted.safetensors './it'\\''s.ckpt'"},
    {"model/old.pt", BYTES("\x80\2\x8a\nl\xfc\x9c\x46\xf9"), "old.pt: is a pickle file"},
    {"model/model.safetensors", BYTES("\x80\4\x95\1\0\0\0\0\0\0"), "is a pickle file"},
    {"model/model.safetensors", BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:"),
     "is a Git LFS pointer"},
    {"model/model.safetensors", BYTES("<!doctype html>"), "is a web page"},
    {"model/model.safetensors", BYTES(""), "is empty"},
    {"model/model.fp16.safetensors", BYTES(""), "if model.fp16.safetensors holds all the weights"},
    {"model/tf_model.h5", BYTES(""), "model: has neither model.safetensors nor"},
};

START_TEST(names_what_it_finds_instead)
{
    test_write_bytes(foreign_files[_i].path, foreign_files[_i].content, foreign_files[_i].size);
    assert_refused("model", foreign_files[_i].message);
}

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, widens_any_run_of_halves, 0, COUNT_OF(halves));
    tcase_add_test(cases, opens_a_file_with_integers_and_scalars_in_it);
    tcase_add_loop_test(cases, reads_shards_through_the_links_of_the_hubs_cache, 0, 2);
    tcase_add_loop_test(cases, refuses_a_bad_index, 0, COUNT_OF(bad_indexes));
    tcase_add_loop_test(cases, names_what_it_finds_instead, 0, COUNT_OF(foreign_files));
}
