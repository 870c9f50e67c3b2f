/* video_gpt's presets, what it refuses, and its recall. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "tests/pipeline/stages/harness.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "tests/worker/stored_clips.h"
#include "worker/compute.h"
#include "worker/models/video_gpt/hugging_face.h"
#include "worker/models/video_gpt/recall.h"
#include "worker/models/video_gpt/video_gpt.h"

static struct pt_error err;

/* options is JSON with ' for ". */
static cJSON *resolve_model(const char *options)
{
    const struct stage_type as_stage = {.variant = video_gpt_model.variant};

    return resolve_options(&as_stage, options);
}

/* As a train stage has them, for a clip with a caption. */
static cJSON *survey(const cJSON *options)
{
    static uint8_t black;
    const struct image frame = {1, 1, 1, IMAGE_BYTES, .bytes = &black};
    const struct test_clip clip = {&frame, 1, "a\n"};
    const struct stage_job job = {.ranks = 1};
    cJSON *folders = cJSON_Parse("{\"clips\": \"clips\", \"tokens\": \"tokens\"}");
    struct dataset dataset = {0};

    store_clips("clips", (const struct test_split[]){{"trn", &clip, 1}, {0}});
    test_write_text("tokenizer/vocab.txt", TINY_VOCABULARY);
    run_stage(&tokenize_stage, "{'data': 'clips', 'tokenizer': 'tokenizer'}", "tokens", 1);
    assert_ok(dataset_open(&dataset, video_gpt_model.inputs, folders, "trn", &err));

    cJSON *attributes = dataset_attributes(&dataset);

    assert_ok(video_gpt_origin.survey(options, &dataset, attributes, &job, &err));
    dataset_close(&dataset);
    cJSON_Delete(folders);
    return attributes;
}

/* The published encoder has no bias on its keys. Ours has one, which changes nothing. */
static int64_t count_weights(const struct parameters *parameters, const char *name_start)
{
    int64_t count = 0;

    for (const struct parameter *each = parameters->first; each != NULL; each = each->next) {
        int64_t elements = shape_elements(&each->spec.shape);

        if (text_ends_with(each->name, "{query,key,value}.bias"))
            elements -= elements / 3;
        if (text_starts_with(each->name, name_start))
            count += elements;
    }
    return count;
}

static const struct {
    const char *options;
    int64_t decoder;
    int64_t others;
} published[] = {
    {"{'preset': '1.3B'}", 1317654528, 130002176},
    {"{'preset': '2.7B'}", 2653967360, 130395904},
};

START_TEST(presets_have_the_published_numbers_of_weights)
{
    cJSON *options = resolve_model(published[_i].options);
    cJSON *attributes = survey(options);
    struct parameters parameters = {.ranks = 1, .team_size = 1};
    struct model *model = video_gpt_model.create(options, attributes, &parameters, &err);

    assert_made(model);
    ck_assert_int_eq(count_weights(&parameters, "spatial") + count_weights(&parameters, "temporal"),
                     121238016);
    ck_assert_int_eq(count_weights(&parameters, "abstractor") -
                         count_weights(&parameters, "abstractor:prefix"),
                     7189248);
    ck_assert_int_eq(count_weights(&parameters, "decoder"), published[_i].decoder);
    ck_assert_int_eq(count_weights(&parameters, ""), published[_i].decoder + published[_i].others);

    video_gpt_model.destroy(model);
    parameters_free(&parameters);
    cJSON_Delete(attributes);
    cJSON_Delete(options);
}
END_TEST

static const char *const bad_options[][2] = {
    {"{'encoder': {'heads': 5}}", "model.encoder: 5 heads do not divide"},
    {"{'abstractor': {'heads': 5}}", "model.abstractor: 5 heads do not divide"},
    {"{'decoder': {'heads': 5}}", "model.decoder: 5 heads do not divide"},
    {"{'patch_size': 5}", "model.image_size: 32 pixels do not divide"},
};

START_TEST(sizes_that_do_not_fit_are_refused)
{
    cJSON *options = resolve_model(bad_options[_i][0]);

    ck_assert_int_eq(video_gpt_origin.check(options, &err), -1);
    assert_contains(err.text, bad_options[_i][1]);
    cJSON_Delete(options);
}
END_TEST

static const char *const table_sizes[] = {"vocab_size", "n_positions"};

/* The kernels trust every id and position. */
START_TEST(a_saved_decoder_with_a_row_too_few_is_refused)
{
    cJSON *options = resolve_model("{}");
    cJSON *attributes = survey(options);
    cJSON *decoder = cJSON_GetObjectItem(attributes, VIDEO_GPT_DECODER_ATTRIBUTE);
    cJSON *size = cJSON_GetObjectItem(decoder, table_sizes[_i]);
    struct parameters parameters = {.ranks = 1, .team_size = 1};

    cJSON_SetNumberHelper(size, size->valuedouble - 1);
    ck_assert_ptr_null(video_gpt_model.create(options, attributes, &parameters, &err));
    assert_contains(err.text, "the decoder's tables are too small");

    parameters_free(&parameters);
    cJSON_Delete(attributes);
    cJSON_Delete(options);
}
END_TEST

static const char *const bad_configs[][2] = {
    {"{\"format\": \"ptflow-model\"}", "use init_from"},
    {"{\"model_type\": \"gpt2\"}", "of type 'gpt2'"},
    {"{\"model_type\": \"vit\", \"num_channels\": 1}", "frames have 3"},
    {"{\"model_type\": \"clip\", \"vision_config\": {\"hidden_act\": \"relu\"}}", "is 'relu'"},
};

START_TEST(encoders_that_compute_otherwise_are_refused)
{
    test_write_text("folder/config.json", bad_configs[_i][0]);
    ck_assert_ptr_null(pretrained_encoder_describe("folder", &err));
    assert_contains(err.text, "folder/config.json: ");
    assert_contains(err.text, bad_configs[_i][1]);
}
END_TEST

/* features is [samples, queries + 1, width]. For the caller to delete. */
static cJSON *measure_recall(const struct contrast *contrast, const float *features,
                             const uint64_t *captions, int64_t samples)
{
    const struct stage_job job = {.ranks = 1, .threads = 1, .gpu = -1};
    struct output *file = output_create("vectors", &err);
    struct compute compute = {0};
    cJSON *metrics = cJSON_CreateObject();

    assert_made(file);
    for (int64_t i = 0; i < samples; i++)
        assert_ok(recall_write(file, contrast, captions[i],
                               features + i * contrast_feature_count(contrast), &err));
    assert_ok(output_finish(file, &err));
    output_destroy(file);

    assert_ok(compute_open(&compute, &job, &err));
    assert_ok(recall_measure("vectors", contrast, compute.device, NULL, metrics, &err));
    compute_close(&compute);
    return metrics;
}

static void assert_recall(const cJSON *metrics, const char *direction, int depth, double expected)
{
    char name[32];

    snprintf(name, sizeof name, "%s_R@%d", direction, depth);
    ck_assert_double_eq_tol(cJSON_GetNumberValue(json_member(metrics, name)), expected, 1e-9);
}

START_TEST(ties_do_not_flatter)
{
    const struct contrast contrast = {.shape.width = 1, .queries = 1};
    const float features[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    cJSON *metrics = measure_recall(&contrast, features, (const uint64_t[]){1, 2, 3, 4, 5, 6}, 6);

    assert_recall(metrics, "video_to_text", 5, 0);
    assert_recall(metrics, "text_to_video", 5, 0);
    assert_recall(metrics, "video_to_text", 10, 100);
    assert_recall(metrics, "text_to_video", 10, 100);
    cJSON_Delete(metrics);
}
END_TEST

/* The last clip is nearer to the other caption, but its own finds the first. */
START_TEST(equal_captions_are_one)
{
    const struct contrast contrast = {.shape.width = 2, .queries = 1};
    const float features[] = {1, 0, 1, 0, 0, 2, 0, 1, 0, 1, 1, 0};
    cJSON *metrics = measure_recall(&contrast, features, (const uint64_t[]){7, 4, 7}, 3);

    assert_recall(metrics, "video_to_text", 1, 200.0 / 3);
    assert_recall(metrics, "text_to_video", 1, 100);
    cJSON_Delete(metrics);
}
END_TEST

/* More than a block of each. */
enum {
    SAMPLES = 2100,
    QUERIES = 2,
    WIDTH = 6,
    FEATURES = (QUERIES + 1) * WIDTH,
};

static float similarity(const float *features, int64_t clip, int64_t text)
{
    const float *caption = features + text * FEATURES + (FEATURES - WIDTH);
    float best = -INFINITY;

    for (int64_t query = 0; query < QUERIES; query++) {
        float sum = 0;

        for (int i = 0; i < WIDTH; i++)
            sum += features[clip * FEATURES + query * WIDTH + i] * caption[i];
        best = sum > best ? sum : best;
    }
    return best;
}

static void assert_places(const cJSON *metrics, const char *direction, const int *places)
{
    static const int depths[] = {1, 5, 10};

    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        int found = 0;

        for (int sample = 0; sample < SAMPLES; sample++)
            found += places[sample] <= depths[i];

        ck_assert(found > 0 && found < SAMPLES);
        assert_recall(metrics, direction, depths[i], 100.0 * found / SAMPLES);
    }
}

START_TEST(recall_is_that_of_a_full_ranking)
{
    const struct contrast contrast = {.shape.width = WIDTH, .queries = QUERIES};
    float *features = test_random_floats(1, (int64_t)SAMPLES * FEATURES, 10);
    static uint64_t captions[SAMPLES];
    static float right[SAMPLES];
    static int text_places[SAMPLES];
    static int clip_places[SAMPLES];

    /* Small integers have exact products, and some ties. Captions are like the last query. */
    for (int i = 0; i < SAMPLES * FEATURES; i++)
        features[i] = i % FEATURES < QUERIES * WIDTH ? roundf(features[i]) : features[i - WIDTH];

    for (int i = 0; i < SAMPLES; i++) {
        captions[i] = (uint64_t)(SAMPLES - i);
        right[i] = similarity(features, i, i);
    }

    for (int clip = 0; clip < SAMPLES; clip++) {
        for (int text = 0; text < SAMPLES; text++) {
            float score = similarity(features, clip, text);

            text_places[clip] += score >= right[clip];
            clip_places[text] += score >= right[text];
        }
    }

    cJSON *metrics = measure_recall(&contrast, features, captions, SAMPLES);

    assert_places(metrics, "video_to_text", text_places);
    assert_places(metrics, "text_to_video", clip_places);
    cJSON_Delete(metrics);
    free(features);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, presets_have_the_published_numbers_of_weights, 0,
                        COUNT_OF(published));
    tcase_add_loop_test(cases, sizes_that_do_not_fit_are_refused, 0, COUNT_OF(bad_options));
    tcase_add_loop_test(cases, a_saved_decoder_with_a_row_too_few_is_refused, 0,
                        COUNT_OF(table_sizes));
    tcase_add_loop_test(cases, encoders_that_compute_otherwise_are_refused, 0,
                        COUNT_OF(bad_configs));
    tcase_add_test(cases, ties_do_not_flatter);
    tcase_add_test(cases, equal_captions_are_one);
    tcase_add_test(cases, recall_is_that_of_a_full_ranking);
}
