/* What v-mvp, v-cond, v-dual and v-gen make of their options, and what no case of PyTorch's shows.
 */
#include <string.h>

#include "base/memory.h"
#include "image/image.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "tests/worker/clip_case.h"
#include "tests/worker/robot_case.h"
#include "worker/models/values.h"
#include "worker/models/voltron/voltron.h"
#include "worker/train/batches.h"

/* Of the cases with two frames. */
#define EXAMPLES 12
#define PATCHES 9
#define VALUES 12

static struct pt_error err;

/* As counted in the published code. */
static const struct {
    const char *options;
    int64_t trained;
} presets[] = {
    {"{'type': 'v-mvp', 'preset': 'small'}", 24481920},
    {"{'type': 'v-cond', 'preset': 'small'}", 32762688},
    {"{'type': 'v-cond', 'preset': 'base'}", 148999168},
    {"{'type': 'v-dual', 'preset': 'small'}", 32763840},
    {"{'type': 'v-dual', 'preset': 'base'}", 149001728},
    {"{'type': 'v-gen', 'preset': 'small'}", 38802234},
    {"{'type': 'v-gen', 'preset': 'base'}", 165053242},
};

START_TEST(a_preset_has_the_published_number_of_weights)
{
    ck_assert_int_eq(count_trained_weights(presets[_i].options), presets[_i].trained);
}
END_TEST

static const struct {
    const char *options;
    const char *message;
} refusals[] = {
    {"{'type': 'v-mvp', 'preset': 'r-mvp'}", "model.preset: cannot be 'r-mvp'"},
    {"{'type': 'v-mvp', 'language': {}}", "language"},
    {"{'type': 'v-cond', 'patch_size': 5}", "32 pixels do not divide into patches of 5"},
    {"{'type': 'v-cond', 'encoder': {'heads': 5}}", "model.encoder: 5 heads do not divide"},
    {"{'type': 'v-cond', 'reconstruction_weight': 2}", "reconstruction_weight"},
    {"{'type': 'v-dual', 'decoder': {'width': 6}}", "model.decoder.width: is 6"},
    {"{'type': 'v-dual', 'mask_ratio': 0.95}", "hides all of an image's 16 patches"},
    {"{'type': 'v-gen', 'generation_ratio': 0}", "generation_ratio"},
    {"{'type': 'v-gen', 'reconstruction_weight': 0, 'language_weight': 0}", "nothing to learn"},
    {"{'type': 'v-gen', 'language_weight': 0, 'mask_ratio': 0.95}", "hides all"},
    {"{'type': 'v-gen', 'language_dropout': 0.1}", "language_dropout"},
};

START_TEST(options_that_cannot_act_are_refused)
{
    struct parameters parameters;

    ck_assert_ptr_null(create_robot_model(refusals[_i].options, &parameters, &err));
    assert_contains(err.text, refusals[_i].message);
    parameters_free(&parameters);
}
END_TEST

/* A uniform bound is sqrt(6 / (in + out)) of the whole fused matrix, or for the patches' bias
 * 1 / sqrt(in). */
static const struct weight_start starts[] = {
    {"encoder:patches.projection.weight", {UNIFORM, 0.072169}},
    {"encoder:patches.projection.bias", {UNIFORM, 0.036084}},
    {"encoder:frames", {NORMAL, 1}},
    {"encoder:text_token", {NORMAL, 0.02}},
    {"encoder:stack.blocks.11.qkv.weight", {UNIFORM, 0.0625}},
    {"encoder:stack.blocks.11.mlp.up.weight", {UNIFORM, 0.041667}},
    {"encoder:stack.blocks.11.mlp.up.bias", {CONSTANT, 0}},
    {"decoder:stack.blocks.0.attention_scales", {CONSTANT, 0.1}},
    {"decoder:stack.blocks.0.mlp_scales", {CONSTANT, 0.1}},
    {"decoder:stack.norm.weight", {CONSTANT, 1}},
    {"decoder:words.weight", {UNIFORM, 0.013977}},
};

START_TEST(weights_start_as_published)
{
    assert_starts("{'type': 'v-gen', 'preset': 'small'}", starts, COUNT_OF(starts));
}
END_TEST

/* As an evaluation does. The feed lasts until the next call. */
static struct feed read_examples(const struct model *model, struct span examples)
{
    static int64_t samples[EXAMPLES];
    static uint64_t keys[EXAMPLES];
    struct feed feed = {.samples = samples, .keys = keys, .count = examples.count};

    for (int64_t i = 0; i < examples.count; i++) {
        samples[i] = examples.first + i;
        keys[i] = batches_evaluation_key(samples[i]);
    }
    assert_ok(model->type->read_micro_batch(model, &feed, &err));
    return feed;
}

static float evaluate(const struct model *model, struct graph *graph, int64_t batch_size)
{
    float mean = 0;

    for (int64_t first = 0; first < EXAMPLES; first += batch_size) {
        struct span examples = {first, smaller(batch_size, EXAMPLES - first)};
        struct feed feed = read_examples(model, examples);
        float figures[MODEL_MOST_FIGURES] = {0};

        graph_begin(graph, false);

        struct tensor *loss = model->type->forward(model, graph, &feed, &feed, figures).loss;
        const float *value = values_fetch(graph, loss, &err);

        assert_made(value);
        mean += *value * (float)feed.count / EXAMPLES;
        feed_free(&feed);
    }
    return mean;
}

static void compare_batch_sizes(const struct model *model, struct graph *graph)
{
    float whole = evaluate(model, graph, EXAMPLES);
    float singly = evaluate(model, graph, 1);
    float unevenly = evaluate(model, graph, 5);

    assert_close("singly", &singly, &whole, 1);
    assert_close("unevenly", &unevenly, &whole, 1);
}

START_TEST(an_evaluation_of_v_gen_does_not_depend_on_the_batch_size)
{
    const struct model_case v_gen = {.folder = "voltron/v-gen"};

    visit_model_case(&v_gen, write_case_clips, compare_batch_sizes);
}
END_TEST

/* A model that predicted its targets exactly would show each frame, with holes, and again. */
static void compare_pictures(const struct model *model, struct graph *graph)
{
    const struct masking *masking = &((const struct masked *)model)->masking;
    const struct image_input *images = robot_image_input(model);
    struct feed feed = read_examples(model, (struct span){2, 3});
    const struct buffer *patches = &feed.arrays[EXAMPLE_PATCHES];
    const float *targets = (const float *)feed.arrays[MASKING_TARGETS].data;
    struct image exact = {0};
    struct image expected = {0};
    struct image own = {0};

    assert_ok(masking_draw(masking, images, patches, &feed, targets, &exact, &err));
    assert_ok(image_input_start_sheet(images, feed.count, 6, &expected, &err));
    for (int64_t image = 0; image < 2 * feed.count; image++) {
        const int32_t *order = masking_order(masking, &feed, image / 2);
        float frame[PATCHES][VALUES];

        memcpy(frame, patches->data + (size_t)image * sizeof frame, sizeof frame);
        image_input_draw(images, frame[0], image / 2, image % 2 * 3, &expected);
        image_input_draw(images, frame[0], image / 2, image % 2 * 3 + 2, &expected);
        for (int64_t i = masking->visible; i < PATCHES; i++)
            memset(frame[order[i]], 0, sizeof frame[0]);
        image_input_draw(images, frame[0], image / 2, image % 2 * 3 + 1, &expected);
    }
    ck_assert_uint_eq(image_bytes(&exact), image_bytes(&expected));
    ck_assert_mem_eq(exact.bytes, expected.bytes, image_bytes(&expected));

    assert_ok(model->type->draw(model, graph, &feed, &own, &err));
    ck_assert_uint_eq(image_bytes(&own), image_bytes(&expected));
    ck_assert_mem_ne(own.bytes, expected.bytes, image_bytes(&expected));

    image_free(&own);
    image_free(&expected);
    image_free(&exact);
    feed_free(&feed);
}

START_TEST(the_picture_has_three_columns_for_each_frame)
{
    const struct model_case v_gen = {.folder = "voltron/v-gen"};

    visit_model_case(&v_gen, write_case_clips, compare_pictures);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_preset_has_the_published_number_of_weights, 0, COUNT_OF(presets));
    tcase_add_loop_test(cases, options_that_cannot_act_are_refused, 0, COUNT_OF(refusals));
    tcase_add_test(cases, weights_start_as_published);
    tcase_add_test(cases, an_evaluation_of_v_gen_does_not_depend_on_the_batch_size);
    tcase_add_test(cases, the_picture_has_three_columns_for_each_frame);
}
