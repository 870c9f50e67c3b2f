#include "tests/image/pictures.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "tests/support/test.h"

#define FIXTURES PTFLOW_SOURCE_DIR "/tests/fixtures/images/"

const cJSON *picture_cases(const char *name)
{
    static cJSON *cases;
    struct pt_error err;

    if (cases == NULL)
        cases = json_load(FIXTURES "cases.json", &err);

    assert_made(cases);
    ck_assert_int_gt(cJSON_GetArraySize(json_member(cases, name)), 0);
    return json_member(cases, name);
}

double number_in(const cJSON *entry, const char *member, int index)
{
    return cJSON_GetArrayItem(json_member(entry, member), index)->valuedouble;
}

struct image picture_expected(const cJSON *entry, const char *member)
{
    static char *values;
    const cJSON *description = json_member(entry, member);
    bool is_floats = cJSON_IsTrue(json_member(description, "floats"));
    struct image image = {0};
    struct pt_error err;

    if (values == NULL)
        values = test_read_file(FIXTURES "expected.bin", NULL);

    assert_ok(image_reserve(&image, (int64_t)number_in(description, "shape", 0),
                            (int64_t)number_in(description, "shape", 1),
                            (int64_t)number_in(description, "shape", 2),
                            is_floats ? IMAGE_FLOATS : IMAGE_BYTES, &err));
    memcpy(image.data, values + json_member(description, "offset")->valueint, image_bytes(&image));
    return image;
}

struct buffer picture_file(const char *name)
{
    char path[PATH_MAX];
    struct buffer file = {0};
    struct pt_error err;

    assert_ok(path_format(path, &err, FIXTURES "%s", name));
    assert_ok(file_read(path, 1 << 20, &file, &err));
    return file;
}

static double value_at(const struct image *image, int64_t i)
{
    return image->type == IMAGE_BYTES ? (double)image->bytes[i] : image->floats[i];
}

struct difference picture_difference(const struct image *actual, const struct image *expected)
{
    struct difference difference = {0};

    ck_assert_int_eq(actual->height, expected->height);
    ck_assert_int_eq(actual->width, expected->width);
    ck_assert_int_eq(actual->channels, expected->channels);
    ck_assert_int_eq(actual->type, expected->type);

    for (int64_t i = 0; i < image_values(actual); i++) {
        double gap = fabs(value_at(actual, i) - value_at(expected, i));

        difference.largest = fmax(difference.largest, gap);
        difference.mean += gap / (double)image_values(actual);
    }

    ck_assert(!isnan(difference.mean));
    return difference;
}
