#include <math.h>

#include "pipeline/stages/images/scene.h"
#include "shard/inspect.h"
#include "shard/set.h"
#include "tests/pipeline/stages/packed.h"
#include "tests/support/test.h"

static struct pt_error err;

/* In squares of the radius: a disc, a square of side 1.7, a triangle, and two bars of width 0.7. */
static const double areas[SHAPE_KINDS] = {M_PI, 1.7 * 1.7, 2, 2 * 2 * 0.7 - 0.7 * 0.7};

START_TEST(a_shape_fills_its_area_within_its_box)
{
    struct scene scene = scene_create(7, 90, 120, 1, false);
    struct image image = {0};
    double covered = 0;

    scene.shapes[0] = (struct shape){_i, .colour = 7, .radius = 20, 30, 40, M_PI / 2, .speed = 2};

    struct image_box box = scene_box(&scene, 0, 10);

    ck_assert_double_eq_tol(box.top, 30, 1e-9);
    ck_assert_double_eq_tol(box.left, 20, 1e-9);
    assert_ok(scene_draw(&scene, 10, 1, IMAGE_FLOATS, &image, &err));

    for (int i = 0; i < 90 * 120; i++) {
        bool is_in_box = i / 120 >= 30 && i / 120 < 70 && i % 120 >= 20 && i % 120 < 60;

        if (image.floats[i] > 0.6)
            covered += is_in_box ? 1 : INFINITY;
    }
    ck_assert_double_eq_tol(covered / (20 * 20), areas[_i], 0.05);
    image_free(&image);
}
END_TEST

START_TEST(a_shape_comes_around_to_where_it_was)
{
    struct scene scene = scene_create(7, 16, 24, 1, true);
    struct image first = {0};
    struct image later = {0};

    scene.shapes[0] =
        (struct shape){SHAPE_SQUARE, .colour = 7, .radius = 4, 1, 1, M_PI, .speed = 3};
    assert_ok(scene_draw(&scene, 0, 3, IMAGE_BYTES, &first, &err));
    assert_ok(scene_draw(&scene, 8, 3, IMAGE_BYTES, &later, &err));

    ck_assert_mem_eq(first.bytes, later.bytes, image_bytes(&first));
    ck_assert_int_eq(first.bytes[image_bytes(&first) - 1], 242);
    image_free(&first);
    image_free(&later);
}
END_TEST

START_TEST(images_lie_in_a_folder_for_each_kind)
{
    run_stage(&synthetic_stage, "{'count': 16, 'height': 8, 'width': 12}", "shapes", 1);
    run_stage(&synthetic_stage, "{'count': 16, 'height': 8, 'width': 12}", "again", 1);
    assert_same_folders("shapes", "again");

    run_pack("{'data': 'shapes'}", "out", 1);
    assert_text("out/classes.txt", "circle\ncross\nsquare\ntriangle\n");
    ck_assert_double_eq(packed_attribute("out", "width"), 12);
    ck_assert_double_eq(packed_attribute("out", "channels"), 3);
}
END_TEST

START_TEST(a_sequence_is_one_scene_over_time)
{
    run_stage(&synthetic_stage, "{'form': 'sequence', 'count': 12, 'channels': 5}", "shapes", 1);
    run_pack("{'data': 'shapes', 'val': 0}", "out", 1);
    ck_assert_double_eq(packed_attribute("out", "channels"), 5);

    struct image frames[] = {read_packed("out", "trn", 0), read_packed("out", "trn", 1),
                             read_packed("out", "trn", 11)};
    double near = 0;
    double far = 0;

    for (int64_t i = 0; i < image_values(&frames[0]); i++) {
        near += fabsf(frames[1].floats[i] - frames[0].floats[i]);
        far += fabsf(frames[2].floats[i] - frames[0].floats[i]);
    }
    ck_assert_double_gt(near, 0);
    ck_assert_double_gt(far, 2 * near);

    for (int i = 0; i < 3; i++)
        image_free(&frames[i]);
}
END_TEST

START_TEST(noise_takes_no_room)
{
    struct findings findings = {0};

    run_stage(&synthetic_stage, "{'form': 'noise', 'count': 5000000, 'channels': 73}", "out", 1);
    assert_listing("out", "shards.json");
    ck_assert_double_eq(packed_attribute("out", "noise"), 1);
    ck_assert_double_eq(packed_attribute("out", "deviation.72"), 1);

    struct shard_set *set = shard_set_open("out", "val", &err);

    assert_made(set);
    ck_assert_int_eq(shard_set_samples(set), 500000);
    shard_set_close(set);

    ck_assert(shard_inspect("out", &findings));
    ck_assert_str_eq(buffer_text(&findings.problems), "");
    buffer_free(&findings.contents);
}
END_TEST

START_TEST(a_rank_leaves_when_asked)
{
    assert_leaves(&synthetic_stage, _i == 0 ? "{}" : "{'form': 'sequence'}");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_shape_fills_its_area_within_its_box, 0, SHAPE_KINDS);
    tcase_add_test(cases, a_shape_comes_around_to_where_it_was);
    tcase_add_test(cases, images_lie_in_a_folder_for_each_kind);
    tcase_add_test(cases, a_sequence_is_one_scene_over_time);
    tcase_add_test(cases, noise_takes_no_room);
    tcase_add_loop_test(cases, a_rank_leaves_when_asked, 0, 2);
}
