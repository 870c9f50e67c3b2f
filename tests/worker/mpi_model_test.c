/* The model mpi against PyTorch (tests/oracle/mpi_fixture.py). */
#include "worker/models/mpi/mpi.h"

#include "base/memory.h"
#include "tests/support/numbers.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"
#include "tests/worker/clip_case.h"
#include "tests/worker/robot_case.h"
#include "worker/models/values.h"

static struct pt_error err;

static const struct model_case model_cases[] = {
    {"mpi/triples", .micro_batch_size = 3},
    {"mpi/triples", .micro_batch_size = 3, .recomputes = true},
    {"mpi/singles", .micro_batch_size = 1},
};

START_TEST(losses_gradients_and_weights_match_pytorch)
{
    assert_model_case(&model_cases[_i], write_case_clips);
}
END_TEST

START_TEST(features_match_pytorch)
{
    assert_case_features(&model_cases[0], write_case_clips);
}
END_TEST

static void assert_values(const char *name, struct graph *graph, const struct tensor *parameter,
                          const float *expected, int64_t count)
{
    const float *actual = values_fetch(graph, parameter, &err);

    assert_made(actual);
    ck_assert_int_eq(tensor_elements(parameter), count);
    assert_close(name, actual, expected, count);
}

/* The decoder has three heads, a third of a turn apart, and a width of 12. */
static void assert_deformable_start(const struct model *model, struct graph *graph)
{
    static const float slope = 0.57735027F;
    static const float directions[3][2] = {{1, 0}, {-slope, 1}, {-slope, -1}};
    static const float zeros[24 * 12];
    const struct deformable *layer = &((const struct mpi *)model)->decoder.layers[0].memory;
    float fan[24];

    for (int head = 0; head < 3; head++)
        for (int point = 0; point < 4; point++)
            for (int axis = 0; axis < 2; axis++)
                fan[head * 8 + point * 2 + axis] = (float)(point + 1) * directions[head][axis];

    assert_values("offsets.bias", graph, layer->offsets.bias, fan, 24);
    assert_values("offsets.weight", graph, layer->offsets.weight, zeros, 24L * 12);
    assert_values("logits.weight", graph, layer->logits.weight, zeros, 12L * 12);
    assert_values("logits.bias", graph, layer->logits.bias, zeros, 12);
}

START_TEST(deformable_points_start_fanned_out_by_head)
{
    visit_model_case(&model_cases[2], write_case_clips, assert_deformable_start);
}
END_TEST

START_TEST(presets_have_the_published_numbers_of_weights)
{
    ck_assert_int_eq(count_trained_weights("{'type': 'mpi', 'preset': 'small'}"), 37834369);
    ck_assert_int_eq(count_trained_weights("{'type': 'mpi', 'preset': 'base'}"), 179455897);
}
END_TEST

/* Xavier's bounds are of the matrices that the published model has: one for all three inputs of a
 * decoder's attention, but one for each in the exchange. */
static const struct weight_start starts[] = {
    {"encoder:roles", {NORMAL, 1}},
    {"encoder:image_latent", {NORMAL, 0.02}},
    {"encoder:text_projection.bias", {UNIFORM, 0.036084}},
    {"encoder:pooling.{key,value}.weight", {UNIFORM, 0.072169}},
    {"decoder:queries", {NORMAL, 1}},
    {"decoder:layers.5.self.value.weight", {UNIFORM, 0.088388}},
    {"decoder:layers.5.text.query.weight", {UNIFORM, 0.088388}},
    {"decoder:layers.5.exchange.to_object.{key,value}.weight", {UNIFORM, 0.125}},
    {"decoder:layers.5.exchange.frame_scales", {CONSTANT, 1e-4}},
    {"decoder:layers.5.exchange.object_scales", {CONSTANT, 1e-4}},
    {"decoder:contrast.log_temperature", {CONSTANT, -2.659260}},
};

START_TEST(weights_start_as_published)
{
    assert_starts("{'type': 'mpi', 'preset': 'small'}", starts, COUNT_OF(starts));
}
END_TEST

static const struct {
    const char *options;
    const char *message;
} refusals[] = {
    {"{'type': 'mpi', 'encoder': {'width': 12, 'heads': 4}}", "the pooling has twice 4 heads"},
    {"{'type': 'mpi', 'pnr_only': true, 'post_only': true}", "contradicts post_only"},
    {"{'type': 'mpi', 'dropout': 1}", "model.dropout"},
    {"{'type': 'mpi', 'mask_ratio': 0.75}", "mask_ratio"},
};

START_TEST(options_that_cannot_act_are_refused)
{
    struct parameters parameters;

    ck_assert_ptr_null(create_robot_model(refusals[_i].options, &parameters, &err));
    assert_contains(err.text, refusals[_i].message);
    parameters_free(&parameters);
}
END_TEST

/* The first clip gets one box on whole pixels, for every frame. */
static void write_clips_with_known_boxes(cJSON *fixture)
{
    cJSON *boxes = parse_quoted_json("[{'label': '', 'x': 2, 'y': 3, 'width': 7, 'height': 4}]");

    cJSON_ReplaceItemInArray(json_member(fixture, "boxes"), 0, boxes);
    write_case_clips(fixture);
}

/* The sheet enlarges 12 pixels to 96, with gaps of 4. */
static bool is_white(const struct image *sheet, int64_t column, int64_t y, int64_t x)
{
    const uint8_t *pixel =
        sheet->bytes + ((4 + 8 * y) * sheet->width + 4 + column * 100 + 8 * x) * 3;

    return pixel[0] == 255 && pixel[1] == 255 && pixel[2] == 255;
}

static void assert_picture(const struct model *model, struct graph *graph)
{
    struct feed feed = {.samples = &(int64_t){0}, .keys = &(uint64_t){0}, .count = 1};
    struct image sheet = {0};
    int64_t predicted = 0;

    assert_ok(model->type->read_micro_batch(model, &feed, &err));
    assert_ok(model->type->draw(model, graph, &feed, &sheet, &err));
    ck_assert_int_eq(sheet.width, 4 + 4 * 100);

    for (int64_t y = 0; y < 12; y++) {
        for (int64_t x = 0; x < 12; x++) {
            bool is_within = x >= 2 && x <= 8 && y >= 3 && y <= 6;
            bool is_edge = is_within && (x == 2 || x == 8 || y == 3 || y == 6);

            ck_assert(is_white(&sheet, 2, y, x) == is_edge);
            predicted += is_white(&sheet, 3, y, x);
        }
    }
    ck_assert_int_gt(predicted, 0);

    image_free(&sheet);
    feed_free(&feed);
}

START_TEST(the_picture_outlines_the_true_box_and_the_predicted_one)
{
    visit_model_case(&model_cases[0], write_clips_with_known_boxes, assert_picture);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, losses_gradients_and_weights_match_pytorch, 0,
                        COUNT_OF(model_cases));
    tcase_add_test(cases, features_match_pytorch);
    tcase_add_test(cases, deformable_points_start_fanned_out_by_head);
    tcase_add_test(cases, presets_have_the_published_numbers_of_weights);
    tcase_add_test(cases, weights_start_as_published);
    tcase_add_loop_test(cases, options_that_cannot_act_are_refused, 0, COUNT_OF(refusals));
    tcase_add_test(cases, the_picture_outlines_the_true_box_and_the_predicted_one);
}
