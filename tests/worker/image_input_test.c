#include "worker/models/image_input.h"

#include <math.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/pool.h"
#include "image/encode.h"
#include "pipeline/stages/outputs.h"
#include "shard/builder.h"
#include "shard/writer.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"
#include "worker/models/model.h"

enum {
    SAMPLES = 5,
    HEIGHT = 4,
    WIDTH = 6,
    PATCH = 2,
    VALUES = HEIGHT * WIDTH * 3,
    GREY_SAMPLE = 3,
};

#define SIZES "\"channels\": 3, \"height\": 4, \"width\": 6, "
#define STATISTICS "\"mean\": [0.4, 0.5, 0.6], \"deviation\": [0.1, 0.2, 0.25]"
#define PICTURES "{" SIZES STATISTICS "}"
#define SEQUENCE "{" SIZES STATISTICS ", \"is_sequence\": true}"
#define NOISE "{" SIZES "\"mean\": [0], \"deviation\": [1], \"noise\": true}"
#define AUGMENTED                                                                                  \
    "{\"augment\": {\"crop\": 0.3, \"flip\": true, \"jitter\": 0.4, \"hue\": 0.1, "                \
    "\"auto_augment\": true}}"

struct config {
    struct image_config image;
};

static const struct option table[] = {IMAGE_OPTIONS(struct config, image), {0}};
static const int64_t all_samples[SAMPLES] = {0, 1, 2, 3, 4};
static const uint64_t all_keys[SAMPLES] = {10, 11, 12, 13, 14};

static struct pt_error err;
static struct dataset_input source = {.name = "images", .folder = "shards"};
static struct image_input input;
static struct buffer arrays[3];

static uint8_t pixel(int64_t sample, int64_t y, int64_t x, int64_t channel)
{
    return (uint8_t)(10 * sample + 30 * y + 7 * x + (sample == GREY_SAMPLE ? 0 : 40 * channel));
}

static void add_picture(struct shard_builder *builder, int64_t sample, bool is_cut)
{
    int64_t channels = sample == GREY_SAMPLE ? 1 : 3;
    struct image image = {0};
    struct buffer file = {0};

    assert_ok(image_reserve(&image, HEIGHT, WIDTH, channels, IMAGE_BYTES, &err));
    for (int64_t i = 0; i < image_values(&image); i++)
        image.bytes[i] = pixel(sample, i / channels / WIDTH, i / channels % WIDTH, i % channels);
    assert_ok(image_encode_png(&image, &file, &err));

    struct shard_member member = {file.data, file.size - is_cut, .extension = "png"};

    assert_ok(shard_builder_add(builder, sample, &member, &err));
    buffer_free(&file);
    image_free(&image);
}

static void write_shards(const char *attributes, int64_t first_cut)
{
    static const char *const fields[] = {IMAGES_FIELD, NULL};
    struct shard_split split = {TRAINING_SPLIT, "pictures", fields, SAMPLES, SAMPLES};
    struct shard_identity shard = {source.folder, TRAINING_SPLIT, .fields = 1};
    cJSON *parsed = cJSON_Parse(attributes);

    assert_ok(folder_create(source.folder, &err));

    struct shard_builder *builder = shard_builder_create(shard, NULL, &err);

    assert_made(builder);
    for (int64_t sample = 0; sample < SAMPLES; sample++)
        add_picture(builder, sample, sample >= first_cut);

    assert_ok(shard_builder_finish(builder, NULL, &err));
    assert_ok(shard_manifest_save(source.folder, &split, 1, parsed, &err));
    shard_builder_destroy(builder);
    cJSON_Delete(parsed);

    source.set = shard_set_open(source.folder, TRAINING_SPLIT, &err);
    assert_made(source.set);
}

static int create(const char *options, const char *attributes)
{
    const struct option model = {.type = OPTION_OBJECT, .fields = table};
    cJSON *given = cJSON_Parse(options);
    cJSON *parsed = cJSON_Parse(attributes);
    cJSON *resolved = options_resolve(&model, given, "model", &err);
    struct config config = {0};

    assert_made(resolved);
    options_fill(table, resolved, &config);
    image_input_destroy(&input);
    input = (struct image_input){0};

    int result = image_input_create(&input, &config.image, PATCH, parsed, &err);

    cJSON_Delete(resolved);
    cJSON_Delete(parsed);
    cJSON_Delete(given);
    return result;
}

static void start(const char *options, const char *attributes)
{
    write_shards(attributes, SAMPLES);
    assert_ok(create(options, attributes));
    ck_assert_int_eq(image_input_attach(&input, &source, 0, &err), SAMPLES);
}

static struct feed all_of_them(bool training)
{
    return (struct feed){all_samples, all_keys, SAMPLES, .training = training};
}

static const float *read_into(int array, const struct feed *feed)
{
    buffer_truncate(&arrays[array], 0);
    assert_ok(image_input_read(&input, feed, &arrays[array], &err));
    return (const float *)arrays[array].data;
}

static bool are_same(const void *first, const void *second, int64_t samples)
{
    return memcmp(first, second, (size_t)samples * VALUES * sizeof(float)) == 0;
}

START_TEST(patches_are_normalised_and_in_order)
{
    const double mean[] = {0.4, 0.5, 0.6};
    const double deviation[] = {0.1, 0.2, 0.25};
    struct feed feed = all_of_them(false);

    start(AUGMENTED, PICTURES);

    const float *value = read_into(0, &feed);

    ck_assert(input.rows == 2 && input.columns == 3 && input.patch_values == 12);
    ck_assert_uint_eq(arrays[0].size, sizeof(float) * SAMPLES * VALUES);

    for (int64_t i = 0; i < (int64_t)SAMPLES * VALUES; i++) {
        int64_t patch = i % VALUES / 12;
        int64_t y = patch / 3 * PATCH + i % 12 / 6;
        int64_t x = patch % 3 * PATCH + i % 6 / 3;
        double brightness = pixel(i / VALUES, y, x, i % 3) / 255.0;

        ck_assert_double_eq_tol(value[i], (brightness - mean[i % 3]) / deviation[i % 3], 1e-5);
    }
}
END_TEST

START_TEST(options_replace_what_the_data_says)
{
    struct feed feed = all_of_them(false);

    start("{\"image_size\": 2, \"image_width\": 6, \"channels\": 1, \"deviation\": [2]}", PICTURES);
    ck_assert(input.height == 2 && input.width == 6 && input.channels == 1);

    /* Halving the height weighs the first three rows by 3/7, 3/7 and 1/7. */
    double grey = (30 * 5 / 7.0 + 0.587 * 40 + 0.114 * 80) / 255;
    double mean = 0.299 * 0.4 + 0.587 * 0.5 + 0.114 * 0.6;

    ck_assert_double_eq_tol(read_into(0, &feed)[0], (grey - mean) / 2, 0.5 / 255);

    assert_ok(create("{}", "{\"channels\": 3, " STATISTICS "}"));
    ck_assert(input.height == 224 && input.width == 224);
}
END_TEST

START_TEST(augmentation_depends_on_the_key_alone)
{
    struct feed feed = all_of_them(true);
    struct feed plain = all_of_them(false);
    struct feed last = {all_samples + 4, all_keys + 4, 1, .training = true};

    start(AUGMENTED, PICTURES);

    const float *alone = read_into(0, &feed);

    ck_assert(!are_same(alone, read_into(1, &plain), 1));
    ck_assert(are_same(alone + (int64_t)4 * VALUES, read_into(1, &last), 1));
    last.keys = all_keys;
    ck_assert(!are_same(alone + (int64_t)4 * VALUES, read_into(1, &last), 1));

    feed.pool = pool_create(3, &err);
    assert_made(feed.pool);
    ck_assert(are_same(alone, read_into(1, &feed), SAMPLES));
    pool_destroy(feed.pool);

    feed = (struct feed){0};
    read_into(1, &feed);
    ck_assert_uint_eq(arrays[1].size, 0);
}
END_TEST

START_TEST(a_target_is_a_later_sample_with_the_same_changes)
{
    struct feed feed = {all_samples, all_keys, 3, .training = true};
    struct feed later = {all_samples + 2, all_keys, 3, .training = true};

    start(AUGMENTED, SEQUENCE);
    ck_assert(!image_input_has_own_targets(&input));
    ck_assert_int_eq(image_input_attach(&input, &source, 2, &err), 3);
    ck_assert(image_input_has_own_targets(&input));

    assert_ok(image_input_read_targets(&input, &feed, &arrays[0], &err));
    ck_assert(are_same(arrays[0].data, read_into(1, &later), 3));

    ck_assert_int_eq(image_input_attach(&input, &source, SAMPLES, &err), -1);
    assert_contains(err.text, "inputs.images: a split has only 5 samples");
}
END_TEST

static double mean_product(const float *first, const float *second, int64_t count, int power)
{
    double sum = 0;

    for (int64_t i = 0; i < count; i++)
        sum += pow((double)first[i] * second[i], power);
    return sum / (double)count;
}

/* Each sample has two blocks, so the shifts look for repeats within a pair, a sample and a feed. */
START_TEST(noise_is_normal_and_independent)
{
    const int64_t shifts[] = {1, 65536, 120000};
    const int64_t count = 100000;
    struct feed feed = all_of_them(true);

    start("{\"image_size\": 200}", NOISE);
    feed.count = 2;
    ck_assert(image_input_has_own_targets(&input));
    assert_ok(image_input_read_targets(&input, &feed, &arrays[2], &err));

    const float *noise = read_into(0, &feed);

    ck_assert_double_eq_tol(mean_product(noise, noise, count, 1), 1, 0.02);
    ck_assert_double_eq_tol(mean_product(noise, noise, count, 2), 3, 0.15);
    ck_assert_double_eq_tol(mean_product(noise, (float *)arrays[2].data, count, 1), 0, 0.015);
    for (size_t i = 0; i < COUNT_OF(shifts); i++)
        ck_assert_double_eq_tol(mean_product(noise, noise + shifts[i], count, 1), 0, 0.015);

    feed = (struct feed){all_samples + 1, all_keys + 1, .count = 1};
    ck_assert_mem_eq(read_into(1, &feed), noise + 120000, 120000 * sizeof(float));
}
END_TEST

START_TEST(what_does_not_fit_is_refused_with_its_option)
{
    static const char *const cases[][3] = {
        {"{\"image_size\": 7}", PICTURES, "model.image_size: 7 pixels do not divide"},
        {"{}", "{\"channels\": 1, \"height\": 4, \"width\": 5}", "model.image_width: 5 pixels"},
        {"{\"channels\": 4}", PICTURES, "has 3 channels, and the model 4"},
        {"{\"mean\": [0, 1]}", PICTURES, "model.mean: has 2 numbers for 3 channels"},
        {"{\"deviation\": [0]}", PICTURES, "model.deviation: "},
        {"{\"deviation\": [1e-40]}", PICTURES, "model.deviation: "},
        {"{\"deviation\": [1e39]}", PICTURES, "model.deviation: 1e+39 is too large"},
        {"{\"mean\": [0, -1e39, 0]}", PICTURES, "model.mean: -1e+39 is too large"},
        {"{}", "{\"max_length\": 8}", "is not the output of a pack_images stage"},
    };

    start("{}", PICTURES);
    ck_assert_int_eq(image_input_attach(&input, &source, 1, &err), -1);
    assert_contains(err.text, "inputs.images: is not a sequence in time");

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_int_eq(create(cases[i][0], cases[i][1]), -1);
        ck_assert_int_eq(err.kind, PT_BAD_INPUT);
        assert_contains(err.text, cases[i][2]);
    }
}
END_TEST

START_TEST(an_unknown_interpolation_is_refused)
{
    const struct option model = {.type = OPTION_OBJECT, .fields = table};
    cJSON *given = parse_quoted_json("{'interpolation': 'nearest'}");

    ck_assert_ptr_null(options_resolve(&model, given, "model", &err));
    assert_contains(err.text, "cannot be 'nearest'; choose from bilinear, bicubic");
    cJSON_Delete(given);
}
END_TEST

START_TEST(tokens_beyond_32_bits_are_refused)
{
    struct feed feed = {.count = 32};

    start("{\"image_size\": 16384}", NOISE);
    ck_assert_int_eq(image_input_read(&input, &feed, &arrays[0], &err), -1);
    assert_contains(err.text, "32 images of 67108864 patches are too many tokens");
}
END_TEST

START_TEST(the_first_broken_sample_is_named)
{
    struct feed feed = all_of_them(true);

    write_shards(PICTURES, 2);
    assert_ok(create("{}", PICTURES));
    assert_ok(image_input_attach(&input, &source, 0, &err));
    ck_assert_int_eq(image_input_read(&input, &feed, &arrays[0], &err), -1);
    assert_contains(err.text, "inputs.images: sample 2: the PNG is cut short");
}
END_TEST

/* Each pixel is shown 16 times as large, and places have gaps of 4 around them. */
START_TEST(a_sheet_shows_the_pictures_again)
{
    struct feed feed = all_of_them(false);
    struct image sheet = {0};

    start("{}", PICTURES);
    assert_ok(image_input_start_sheet(&input, 2, 3, &sheet, &err));
    ck_assert(sheet.height == 2 * 68 + 4 && sheet.width == 3 * 100 + 4);
    image_input_draw(&input, read_into(0, &feed) + VALUES, 1, 2, &sheet);

    for (int64_t i = 0; i < image_values(&sheet); i++) {
        int64_t y = i / 3 / sheet.width - 72;
        int64_t x = i / 3 % sheet.width - 204;
        bool is_inside = y >= 0 && y < 64 && x >= 0 && x < 96;

        if (sheet.bytes[i] != (is_inside ? pixel(1, y / 16, x / 16, i % 3) : 255))
            ck_abort_msg("value %d of the sheet is %d", (int)i, sheet.bytes[i]);
    }
    image_free(&sheet);
}
END_TEST

START_TEST(a_field_is_shown_from_blue_to_red)
{
    const float patches[VALUES] = {-3, 9, 9, 1, 9, 9};
    struct image sheet = {0};

    assert_ok(create("{}", NOISE));
    assert_ok(image_input_start_sheet(&input, 1, 1, &sheet, &err));
    image_input_draw(&input, patches, 0, 0, &sheet);

    ck_assert_mem_eq(sheet.bytes + (4 * sheet.width + 4) * 3, "\0\0\xff", 3);
    ck_assert_mem_eq(sheet.bytes + (4 * sheet.width + 20) * 3, "\xff\xaa\xaa", 3);
    image_free(&sheet);
}
END_TEST

START_TEST(a_picture_may_have_a_constant_channel)
{
    assert_ok(create("{}", "{" SIZES "\"mean\": [0.4, 0.5, 0], \"deviation\": [0.1, 0.2, 1]}"));
    ck_assert(input.is_picture);
    assert_ok(create("{}", "{" SIZES "\"mean\": [0.4, 0.5, 0], \"deviation\": [0.1, 0.2, 0.9]}"));
    ck_assert(!input.is_picture);
}
END_TEST

START_TEST(floats_may_be_a_picture)
{
    assert_ok(
        create("{}", "{" SIZES "\"mean\": [0.4], \"deviation\": [0.1], \"are_floats\": true}"));
    ck_assert(input.is_picture);
    ck_assert(input.are_floats);
}
END_TEST

static void release(void)
{
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        buffer_free(&arrays[i]);
    image_input_destroy(&input);
    shard_set_close(source.set);
}

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, NULL, release);
    tcase_add_test(cases, patches_are_normalised_and_in_order);
    tcase_add_test(cases, options_replace_what_the_data_says);
    tcase_add_test(cases, augmentation_depends_on_the_key_alone);
    tcase_add_test(cases, a_target_is_a_later_sample_with_the_same_changes);
    tcase_add_test(cases, noise_is_normal_and_independent);
    tcase_add_test(cases, what_does_not_fit_is_refused_with_its_option);
    tcase_add_test(cases, an_unknown_interpolation_is_refused);
    tcase_add_test(cases, tokens_beyond_32_bits_are_refused);
    tcase_add_test(cases, the_first_broken_sample_is_named);
    tcase_add_test(cases, a_sheet_shows_the_pictures_again);
    tcase_add_test(cases, a_field_is_shown_from_blue_to_red);
    tcase_add_test(cases, a_picture_may_have_a_constant_channel);
    tcase_add_test(cases, floats_may_be_a_picture);
}
