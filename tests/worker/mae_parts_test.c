/* mae's settings, masks and picture. mae_test.c has its arithmetic. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "tests/support/numbers.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"
#include "tests/worker/model_case.h"
#include "worker/engine/cpu/cpu.h"
#include "worker/models/mae/hugging_face.h"
#include "worker/models/mae/mae.h"
#include "worker/models/origin.h"

#define PRETRAINED PTFLOW_SOURCE_DIR "/tests/fixtures/mae/pretrained/vit_mae"
#define COLOUR_DATA                                                                                \
    "{'images': {'channels': 3, 'height': 8, 'width': 12, 'mean': [0.5, 0.4, 0.3],"                \
    " 'deviation': [0.1, 0.2, 0.1]}}"

static struct pt_error err;
static struct parameters parameters;
static struct mae *mae;

/* As a train stage does. Sets mae, unless the options are refused. */
static int create(const char *text)
{
    const struct option model = {.type = OPTION_OBJECT, .fields = mae_options};
    const struct stage_job job = {.ranks = 1};
    cJSON *given = parse_quoted_json(text);
    cJSON *attributes = parse_quoted_json(COLOUR_DATA);
    cJSON *options = options_resolve(&model, given, "model", &err);

    parameters = (struct parameters){.ranks = 1};
    mae = NULL;
    if (options != NULL && mae_origin.check(options, &err) == 0 &&
        mae_origin.survey(options, NULL, attributes, &job, &err) == 0)
        mae = (struct mae *)mae_model.create(options, attributes, &parameters, &err);

    cJSON_Delete(options);
    cJSON_Delete(attributes);
    cJSON_Delete(given);
    return mae != NULL ? 0 : -1;
}

static void destroy(void)
{
    mae_model.destroy(&mae->model);
    parameters_free(&parameters);
}

/* The trained weights of ViTMAEForPreTraining at these sizes. */
static const struct {
    const char *options;
    int64_t trained;
} presets[] = {
    {"{'preset': 'tiny'}", 561840},         {"{'preset': 'base'}", 111655680},
    {"{'preset': 'large'}", 329239296},     {"{'preset': 'huge'}", 656613964},
    {"{'preset': 'ugenteraan'}", 44871424},
};

START_TEST(a_preset_has_as_many_weights_as_in_transformers)
{
    int64_t trained = 0;

    assert_ok(create(presets[_i].options));
    for (const struct parameter *each = parameters.first; each != NULL; each = each->next)
        if (!each->spec.is_fixed)
            trained += shape_elements(&each->spec.shape);

    ck_assert_int_eq(trained, presets[_i].trained);
    destroy();
}
END_TEST

START_TEST(options_change_a_preset)
{
    assert_ok(create("{'preset': 'ugenteraan', 'image_height': 32, 'decoder': {'width': 64},"
                     " 'dropout': 0}"));
    ck_assert_int_eq(mae->images.height, 32);
    ck_assert_int_eq(mae->images.width, 224);
    ck_assert_int_eq(mae->network.decoder.blocks.shape.inner_width, 256);
    ck_assert_double_eq(mae->network.decoder.blocks.shape.dropout, 0);
    ck_assert_double_eq(mae->network.decoder.blocks.shape.attention_dropout, 0.05);
    destroy();
}
END_TEST

/* In Python, int(100 * (1 - 0.9)). */
START_TEST(visible_patches_are_counted_as_in_transformers)
{
    assert_ok(create("{'image_size': 40, 'mask_ratio': 0.9}"));
    ck_assert_int_eq(mae->masking.visible, 9);
    destroy();
}
END_TEST

START_TEST(a_pretrained_model_decides_the_sizes_and_yields_the_rest)
{
    assert_ok(create("{'pretrained': '" PRETRAINED "', 'preset': 'base', 'mask_ratio': 0.5,"
                     " 'normalize_pixels': false, 'mean': [0.75]}"));
    ck_assert_int_eq(mae->images.height, 12);
    ck_assert_int_eq(mae->network.encoder.blocks.shape.width, 24);
    ck_assert_int_eq(mae->masking.visible, 8);
    ck_assert(!mae->masking.normalizes);
    ck_assert_float_eq(mae->images.mean[1], 0.75F);
    ck_assert_float_eq(mae->images.deviation[1], 2);
    destroy();
}
END_TEST

START_TEST(an_export_is_described_as_transformers_described_the_import)
{
    assert_ok(create("{'pretrained': '" PRETRAINED "'}"));
    assert_ok(folder_create(MAE_FOLDER, &err));
    assert_ok(mae_model.export_files(&mae->model, ".", &err));

    cJSON *written = json_load(MAE_FOLDER "/config.json", &err);
    cJSON *original = json_load(PRETRAINED "/config.json", &err);
    cJSON *exported = vit_folder_describe(MAE_FOLDER, vit_mae_describe, &err);
    cJSON *imported = vit_folder_describe(PRETRAINED, vit_mae_describe, &err);

    assert_made(written);
    for (const cJSON *member = written->child; member != NULL; member = member->next)
        ck_assert_msg(cJSON_Compare(member, json_member(original, member->string), true), "%s",
                      member->string);
    ck_assert(cJSON_Compare(exported, imported, true));

    cJSON_Delete(imported);
    cJSON_Delete(exported);
    cJSON_Delete(original);
    cJSON_Delete(written);
    destroy();
}
END_TEST

#define FROM_FOLDER "{'pretrained': 'folder'}"

static const struct {
    const char *options;
    const char *config;
    const char *preprocessor;
    const char *message;
} mistakes[] = {
    {"{'preset': 'small'}", .message = "model.preset: cannot be 'small'; choose from tiny"},
    {"{'positions': 'rotary'}", .message = "model.positions: cannot be 'rotary'"},
    {"{'decoder': {'heads': 5}}", .message = "model.decoder: 5 heads do not divide a width of 64"},
    {"{'encoder': {'width': 30}}", .message = "model.encoder.width: is 30, and \"sine_2d\""},
    {"{'mask_ratio': 0.9}", .message = "model.mask_ratio: 0.9 hides all of an image's 6 patches"},
    {"{'patch_size': 1, 'channels': 1}", .message = "a patch of one value has no deviation"},
    {FROM_FOLDER, .message = "folder: is not a folder with a config.json"},
    {FROM_FOLDER, "{'format': 'ptflow-model'}", .message = "name the folder vit_mae/ in it"},
    {FROM_FOLDER, "{'model_type': 'vit'}", .message = "config.json: is for a model of type 'vit'"},
    {FROM_FOLDER, "{'model_type': 'vit_mae', 'hidden_act': 'relu'}", .message = "is 'relu'"},
    {FROM_FOLDER, "{'model_type': 'vit_mae', 'qkv_bias': false}", .message = "'qkv_bias' is false"},
    {FROM_FOLDER, "{'model_type': 'vit_mae', 'mask_ratio': 1}", .message = "'mask_ratio' must be"},
    {FROM_FOLDER, "{'model_type': 'vit_mae', 'image_size': [1]}", .message = "'image_size': "},
    {FROM_FOLDER, "{'model_type': 'vit_mae'}", "{'image_std': ['1']}",
     "preprocessor_config.json: 'image_std' must be a number"},
    {FROM_FOLDER, "{'model_type': 'vit_mae'}", "{'image_std': 0}", "'image_std' must be above 0"},
    {FROM_FOLDER, "{'model_type': 'vit_mae', 'norm_pix_loss': 1}", .message = "true or false"},
    {FROM_FOLDER, "{'model_type': 'vit_mae'}", "{'do_normalize': 'false'}", "true or false"},
    {FROM_FOLDER, "{'model_type': 'vit_mae'}", "{'rescale_factor': 0}", "must be above 0"},
    {FROM_FOLDER, "{'model_type': 'vit_mae'}", "[]", "must be a JSON object"},
};

static void write_json(const char *path, const char *text)
{
    if (text == NULL)
        return;

    cJSON *value = parse_quoted_json(text);

    assert_ok(json_save(path, value, &err));
    cJSON_Delete(value);
}

START_TEST(a_mistake_is_refused_with_its_place)
{
    assert_ok(folder_create("folder", &err));
    write_json("folder/config.json", mistakes[_i].config);
    write_json("folder/preprocessor_config.json", mistakes[_i].preprocessor);

    ck_assert_int_eq(create(mistakes[_i].options), -1);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, mistakes[_i].message);
}
END_TEST

/* With this factor, white is 2. */
START_TEST(statistics_are_brought_to_pixels_from_0_to_1)
{
    assert_ok(folder_create("folder", &err));
    write_json("folder/config.json", "{'model_type': 'vit_mae'}");
    write_json("folder/preprocessor_config.json",
               "{'rescale_factor': 0.00784313725490196, 'image_mean': 1, 'image_std': [0.5]}");

    cJSON *description = vit_folder_describe("folder", vit_mae_describe, &err);

    assert_made(description);
    ck_assert_double_eq_tol(json_member(description, "image_mean")->child->valuedouble, 0.5, 1e-12);
    ck_assert_double_eq_tol(json_member(description, "image_std")->child->valuedouble, 0.25, 1e-12);
    cJSON_Delete(description);
}
END_TEST

/* The feed has random patches. */
static void fill_feed(struct feed *feed, uint64_t *keys, int64_t count)
{
    int64_t values = count * mae->masking.patches * mae->masking.values;
    float *patches = test_random_floats(1, values, 1);

    for (int64_t sample = 0; sample < count; sample++)
        keys[sample] = random_derive(7, (uint64_t)sample);

    *feed = (struct feed){.keys = keys, .count = count};
    buffer_append(&feed->arrays[MAE_PATCHES], patches, float_bytes(values));
    assert_ok(masking_apply(&mae->masking, &feed->arrays[MAE_PATCHES], feed, &err));
    free(patches);
}

/* 2 of 6 patches can be chosen in 15 ways. Each is drawn 200 times, give or take 14. */
START_TEST(every_set_of_visible_patches_is_equally_likely)
{
    static uint64_t keys[3000];
    int counts[6][6] = {{0}};
    struct feed feed;

    assert_ok(create("{'mask_ratio': 0.6}"));
    ck_assert_int_eq(mae->masking.visible, 2);
    fill_feed(&feed, keys, COUNT_OF(keys));

    for (int64_t sample = 0; sample < feed.count; sample++) {
        const int32_t *order = masking_order(&mae->masking, &feed, sample);

        counts[order[0]][order[1]]++;
    }
    for (int first = 0; first < 6; first++)
        for (int second = first + 1; second < 6; second++)
            ck_assert_int_lt(abs(counts[first][second] - 200), 50);

    feed_free(&feed);
    destroy();
}
END_TEST

enum {
    PATCHES = 6,
    VALUES = 48,
};

/* The model's every prediction is `bias`. */
static void draw_expected_row(const struct feed *feed, int64_t sample, const float *bias,
                              struct image *sheet)
{
    const float *target = (const float *)feed->arrays[MAE_PATCHES].data;
    const int32_t *order = masking_order(&mae->masking, feed, sample);
    float columns[3][PATCHES][VALUES];

    for (int column = 0; column < 3; column++)
        memcpy(columns[column], target + sample * PATCHES * VALUES, sizeof columns[column]);

    for (int64_t i = mae->masking.visible; i < PATCHES; i++) {
        struct patch_scale scale = patch_scale_of(columns[0][order[i]], VALUES);

        for (int value = 0; value < VALUES; value++) {
            columns[1][order[i]][value] = 0;
            columns[2][order[i]][value] = (float)(scale.mean + scale.deviation * bias[value]);
        }
    }

    for (int column = 0; column < 3; column++)
        image_input_draw(&mae->images, columns[column][0], sample, column, sheet);
}

START_TEST(the_picture_shows_target_masked_input_and_reconstruction)
{
    struct device *device = cpu_open(1, &err);
    float *bias = test_random_floats(2, VALUES, 1);
    struct image picture = {0};
    struct image expected = {0};
    uint64_t keys[2];
    struct feed feed;
    struct graph graph;

    assert_made(device);
    assert_ok(create("{'mask_ratio': 0.5}"));
    parameters.device = device;
    assert_ok(parameters_place(&parameters, false, &err));
    memcpy(mae->network.prediction.bias->values, bias, float_bytes(VALUES));
    fill_feed(&feed, keys, COUNT_OF(keys));

    graph_init(&graph, device, FORMAT_FP32);
    graph_begin(&graph, false);
    assert_ok(mae_model.draw(&mae->model, &graph, &feed, &picture, &err));

    assert_ok(image_input_start_sheet(&mae->images, feed.count, 3, &expected, &err));
    for (int64_t sample = 0; sample < feed.count; sample++)
        draw_expected_row(&feed, sample, bias, &expected);
    ck_assert_uint_eq(image_bytes(&picture), image_bytes(&expected));
    ck_assert_int_eq(memcmp(picture.bytes, expected.bytes, image_bytes(&picture)), 0);

    image_free(&expected);
    image_free(&picture);
    graph_free(&graph);
    feed_free(&feed);
    free(bias);
    destroy();
    device->kernels->close(device);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_preset_has_as_many_weights_as_in_transformers, 0,
                        COUNT_OF(presets));
    tcase_add_test(cases, options_change_a_preset);
    tcase_add_test(cases, visible_patches_are_counted_as_in_transformers);
    tcase_add_test(cases, a_pretrained_model_decides_the_sizes_and_yields_the_rest);
    tcase_add_test(cases, an_export_is_described_as_transformers_described_the_import);
    tcase_add_loop_test(cases, a_mistake_is_refused_with_its_place, 0, COUNT_OF(mistakes));
    tcase_add_test(cases, every_set_of_visible_patches_is_equally_likely);
    tcase_add_test(cases, the_picture_shows_target_masked_input_and_reconstruction);
    tcase_add_test(cases, statistics_are_brought_to_pixels_from_0_to_1);
}
