/* What v-r3m and v-rn3m make of their options, and the negatives that they draw. */
#include "base/memory.h"
#include "tests/support/test.h"
#include "tests/worker/clip_case.h"
#include "tests/worker/robot_case.h"
#include "worker/models/r3m/pairs.h"
#include "worker/models/robot/robot.h"

#define MOST_CLIPS 6
#define DRAWS 400

static struct pt_error err;

/* As counted in the published code. */
static const struct {
    const char *options;
    int64_t trained;
} presets[] = {
    {"{'type': 'v-r3m', 'preset': 'small'}", 26313345},
    {"{'type': 'v-rn3m', 'preset': 'small'}", 31639617},
};

START_TEST(a_preset_has_the_published_number_of_weights)
{
    ck_assert_int_eq(count_trained_weights(presets[_i].options), presets[_i].trained);
}
END_TEST

START_TEST(the_reward_network_starts_as_published)
{
    static const struct weight_start xavier[] = {
        {"model:reward.2.weight", {UNIFORM, 0.054127}},
        {"model:reward.2.bias", {CONSTANT, 0}},
    };
    static const struct weight_start fan_in[] = {
        {"model:reward.2.weight", {UNIFORM, 0.03125}},
        {"model:reward.2.bias", {UNIFORM, 0.03125}},
    };

    assert_starts(presets[0].options, xavier, COUNT_OF(xavier));
    assert_starts(presets[1].options, fan_in, COUNT_OF(fan_in));
}
END_TEST

static const struct {
    const char *options;
    const char *message;
} refusals[] = {
    {"{'type': 'v-r3m', 'decoder': {}}", "decoder"},
    {"{'type': 'v-r3m', 'resnet': {}}", "resnet"},
    {"{'type': 'v-r3m', 'encoder': {'heads': 5}}", "model.encoder: 5 heads do not divide"},
    {"{'type': 'v-rn3m', 'preset': 'r3m-rn50'}", "model.preset: cannot be 'r3m-rn50'"},
    {"{'type': 'v-rn3m', 'patch_size': 8}", "patch_size"},
    {"{'type': 'v-rn3m', 'resnet': {'depths': []}}", "has 4 stages, not 0"},
    {"{'type': 'v-rn3m', 'resnet': {'depths': [2, 2, 2]}}", "has 4 stages, not 3"},
    {"{'type': 'v-rn3m', 'resnet': {'depths': [2, 0, 2, 2]}}", "depths"},
};

START_TEST(options_that_cannot_act_are_refused)
{
    struct parameters parameters;

    ck_assert_ptr_null(create_robot_model(refusals[_i].options, &parameters, &err));
    assert_contains(err.text, refusals[_i].message);
    parameters_free(&parameters);
}
END_TEST

static const struct {
    const char *options;
    bool is_raw;
} pixels[] = {
    {"{'type': 'v-r3m'}", false},
    {"{'type': 'v-r3m', 'raw_pixels': true}", true},
    {"{'type': 'v-r3m', 'preset': 'small'}", true},
    {"{'type': 'v-r3m', 'preset': 'small', 'raw_pixels': false}", false},
    {"{'type': 'v-rn3m'}", true},
};

START_TEST(only_the_tiny_transformer_normalises_its_pixels_unasked)
{
    struct parameters parameters;
    struct model *model = create_robot_model(pixels[_i].options, &parameters, &err);

    assert_made(model);
    ck_assert(((struct robot *)model)->examples.settings.raw_pixels == pixels[_i].is_raw);

    model->type->destroy(model);
    parameters_free(&parameters);
}
END_TEST

/* Adds to how often each clip has met each other. */
static void count_meetings(struct graph *graph, uint64_t key, int64_t clips,
                           int meetings[MOST_CLIPS][MOST_CLIPS])
{
    const struct pair_contrast contrast = {.foreign = {FRAME_I, OTHER + FRAME_K}};
    const struct feed feed = {.keys = &key, .count = clips};
    struct pairs pairs = pairs_draw(graph, &feed, "test", &contrast, 1);

    ck_assert_int_eq(pairs.second.rows, clips * CONTRAST_PAIRS);
    for (int pair = CONTRAST_PAIRS - FOREIGN_PAIRS; pair < CONTRAST_PAIRS; pair++) {
        unsigned taken = 0;

        for (int64_t clip = 0; clip < clips; clip++) {
            int other = pairs.second.ids[clip * CONTRAST_PAIRS + pair] / DRAWN_FRAMES;

            taken |= 1U << other;
            meetings[clip][other]++;
        }
        ck_assert_uint_eq(taken, (1U << clips) - 1);
    }
}

static void assert_even_meetings(struct graph *graph, int64_t clips)
{
    int meetings[MOST_CLIPS][MOST_CLIPS] = {0};
    double usual = DRAWS * FOREIGN_PAIRS / (double)(clips - 1);

    for (uint64_t key = 0; key < DRAWS; key++)
        count_meetings(graph, key, clips, meetings);

    for (int clip = 0; clip < clips; clip++) {
        ck_assert_int_eq(meetings[clip][clip], 0);
        for (int other = 0; other < clips; other++)
            if (other != clip)
                ck_assert_double_eq_tol(meetings[clip][other], usual, usual / 4);
    }
}

static void check_negatives(const struct model *model, struct graph *graph)
{
    (void)model;
    assert_even_meetings(graph, 2);
    assert_even_meetings(graph, 3);
    assert_even_meetings(graph, MOST_CLIPS);
}

START_TEST(negatives_are_permutations_that_give_a_clip_each_other_alike)
{
    const struct model_case vit = {.folder = "r3m/vit"};

    visit_model_case(&vit, write_case_clips, check_negatives);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_preset_has_the_published_number_of_weights, 0, COUNT_OF(presets));
    tcase_add_test(cases, the_reward_network_starts_as_published);
    tcase_add_loop_test(cases, options_that_cannot_act_are_refused, 0, COUNT_OF(refusals));
    tcase_add_loop_test(cases, only_the_tiny_transformer_normalises_its_pixels_unasked, 0,
                        COUNT_OF(pixels));
    tcase_add_test(cases, negatives_are_permutations_that_give_a_clip_each_other_alike);
}
