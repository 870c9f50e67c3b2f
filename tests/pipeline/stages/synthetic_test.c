#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"
#include "base/number.h"
#include "image/decode.h"
#include "pipeline/stages/images/scene.h"
#include "shard/inspect.h"
#include "shard/set.h"
#include "tests/pipeline/stages/packed.h"
#include "tests/support/files.h"
#include "tests/support/test.h"
#include "video/reader.h"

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

static void assert_threads_change_nothing(const char *options)
{
    struct stage_job job = {.output = "again", .threads = 3};

    ck_assert_int_eq(run_job(&synthetic_stage, options, job, &err), STAGE_DONE);
    assert_same_folders("shapes", "again");
}

START_TEST(images_lie_in_a_folder_for_each_kind)
{
    run_stage(&synthetic_stage, "{'count': 16, 'height': 8, 'width': 12}", "shapes", 1);
    assert_threads_change_nothing("{'count': 16, 'height': 8, 'width': 12}");

    run_pack("{'data': 'shapes'}", "out", 1);
    assert_file_is("out/classes.txt", "circle\ncross\nsquare\ntriangle\n");
    ck_assert_double_eq(packed_attribute("out", "width"), 12);
    ck_assert_double_eq(packed_attribute("out", "channels"), 3);
}
END_TEST

struct sighting {
    const cJSON *boxes;
    struct image image;
    double colour[3]; /* at the middle of the last box */
    double x[2];      /* of the first box and the last */
    double y[2];
};

static double number_of(const cJSON *object, const char *name)
{
    return cJSON_GetNumberValue(json_member(object, name));
}

/* The background is dark in every channel, and each colour bright in some. */
static struct image_box find_shape(const struct image *image)
{
    int64_t top = image->height;
    int64_t left = image->width;
    int64_t bottom = 0;
    int64_t right = 0;

    for (int64_t i = 0; i < image_values(image); i++) {
        if (image->bytes[i] < 150)
            continue;
        top = smaller(top, i / 3 / image->width);
        left = smaller(left, i / 3 % image->width);
        bottom = larger(bottom, i / 3 / image->width + 1);
        right = larger(right, i / 3 % image->width + 1);
    }
    return (struct image_box){(double)top, (double)left, (double)(bottom - top),
                              (double)(right - left)};
}

static int sight_shape(void *context, const struct video_frame *frame, struct pt_error *failure)
{
    struct sighting *sighting = context;
    struct image *image = &sighting->image;
    const cJSON *box = cJSON_GetArrayItem(sighting->boxes, (int)frame->number);

    if (image_decode(frame->jpeg, frame->jpeg_size, NULL, image, failure) < 0)
        return -1;

    struct image_box seen = find_shape(image);
    int64_t middle = (int64_t)(seen.top + seen.height / 2) * image->width +
                     (int64_t)(seen.left + seen.width / 2);

    ck_assert_double_eq(number_of(box, "frame"), (double)frame->number);
    ck_assert_double_eq_tol(number_of(box, "x"), seen.left, 2);
    ck_assert_double_eq_tol(number_of(box, "y"), seen.top, 3);
    ck_assert_double_eq_tol(number_of(box, "width"), seen.width, 3);
    ck_assert_double_eq_tol(number_of(box, "height"), seen.height, 3);

    sighting->x[frame->number > 0] = seen.left;
    sighting->y[frame->number > 0] = seen.top;
    for (int channel = 0; channel < 3; channel++)
        sighting->colour[channel] = image->bytes[middle * 3 + channel];
    return 0;
}

static void assert_caption_fits(const char *caption, const struct sighting *sighting)
{
    /* By which of red, green and blue are bright. Orange is a red with a little more green. */
    static const char *const colours[] = {"",      " blue ",    " green ",  " cyan ",
                                          " red ", " magenta ", " yellow ", " white "};
    const double *rgb = sighting->colour;
    int bright = 4 * (rgb[0] > 185) + 2 * (rgb[1] > 185) + (rgb[2] > 185);
    double across = sighting->x[1] - sighting->x[0];
    double down = sighting->y[1] - sighting->y[0];

    assert_contains(caption, bright == 4 && rgb[1] > 110 ? "an orange " : colours[bright]);
    ck_assert(bright > 0 && fmax(fabs(across), fabs(down)) > 20);
    if (fabs(across) > fabs(down))
        assert_contains(caption, across > 0 ? "moves right" : "moves left");
    else
        assert_contains(caption, down > 0 ? "moves down" : "moves up");
}

START_TEST(videos_show_what_their_annotations_say)
{
    const char *options = "{'form': 'videos', 'count': 24, 'frames': 3, 'height': 64, 'width': 80}";
    struct video_reader *reader = video_reader_create(1, VIDEO_TIMEOUT_S, NULL, &err);
    struct sighting sighting = {0};
    char path[PATH_MAX];
    int rows = 0;

    assert_made(reader);
    run_stage(&synthetic_stage, options, "shapes", 1);
    assert_threads_change_nothing(options);
    assert_listing("shapes", "train.jsonl val.jsonl videos");

    char *text = test_read_file("shapes/train.jsonl", NULL);

    for (char *line = strtok(text, "\n"); line != NULL; line = strtok(NULL, "\n"), rows++) {
        cJSON *row = cJSON_Parse(line);

        assert_ok(path_format(path, &err, "shapes/%s", json_get_string(row, "video", &err)));
        sighting.boxes = json_member(row, "boxes");
        assert_ok(video_read(reader, &(struct video_source){.path = path},
                             &(struct video_request){.quality = 100}, sight_shape, &sighting,
                             &err));
        assert_caption_fits(json_get_string(row, "caption", &err), &sighting);
        cJSON_Delete(row);
    }

    ck_assert_int_eq(rows, 24);
    free(text);
    image_free(&sighting.image);
    video_reader_destroy(reader);
}
END_TEST

START_TEST(a_sequence_is_one_scene_over_time)
{
    run_stage(&synthetic_stage, "{'form': 'sequence', 'count': 12, 'channels': 5}", "shapes", 1);
    assert_threads_change_nothing("{'form': 'sequence', 'count': 12, 'channels': 5}");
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
    if (path_exists(VIDEO_MODULE))
        tcase_add_test(cases, videos_show_what_their_annotations_say);
    tcase_add_test(cases, a_sequence_is_one_scene_over_time);
    tcase_add_test(cases, noise_takes_no_room);
    tcase_add_loop_test(cases, a_rank_leaves_when_asked, 0, 2);
}
