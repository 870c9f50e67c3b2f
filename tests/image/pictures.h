/* tests/image/pictures.h - the fixtures that tests/oracle/image_fixture.py writes, and comparing.
 */
#pragma once

#include "base/json.h"
#include "image/decode.h"

/* One member of cases.json, which is not empty and lasts to the end of the test. */
const cJSON *picture_cases(const char *name);
/* The image that a member of a case describes. */
struct image picture_expected(const cJSON *entry, const char *member);
/* The content of one of the fixture's files. */
struct buffer picture_file(const char *name);

double number_in(const cJSON *entry, const char *member, int index);

struct difference {
    double largest;
    double mean;
};

/* Asserts that the shapes and types are equal. */
struct difference picture_difference(const struct image *actual, const struct image *expected);
