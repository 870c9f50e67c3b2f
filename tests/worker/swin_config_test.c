/* Swin's presets, and the options that it refuses. No weight is ever placed. */
#include "base/memory.h"
#include "tests/support/test.h"
#include "worker/models/swin/swin.h"

#define ATTRIBUTES                                                                                 \
    "{\"images\": {\"channels\": 1, \"height\": 32, \"width\": 48, \"mean\": [0], "                \
    "\"deviation\": [1]}}"
#define CIFAR                                                                                      \
    "\"image_size\": 32, \"channels\": 3, \"mean\": [0], \"deviation\": [1], "                     \
    "\"patch_size\": 4, \"window_size\": 4"

static struct pt_error err;

/* -1 if the options are refused. */
static int64_t count_parameters(const char *text)
{
    const struct option option = {.type = OPTION_OBJECT, .fields = swin_model.variant.options};
    struct parameters parameters = {.ranks = 1};
    cJSON *attributes = cJSON_Parse(ATTRIBUTES);
    cJSON *given = cJSON_Parse(text);
    cJSON *options = options_resolve(&option, given, "model", &err);
    struct model *model = NULL;
    int64_t count = 0;

    if (options != NULL && swin_model.check(options, &err) == 0)
        model = swin_model.create(options, attributes, &parameters, &err);
    for (const struct parameter *each = parameters.first; each != NULL; each = each->next)
        count += shape_elements(&each->spec.shape);

    if (model != NULL)
        swin_model.destroy(model);
    else
        count = -1;

    parameters_free(&parameters);
    cJSON_Delete(options);
    cJSON_Delete(given);
    cJSON_Delete(attributes);
    return count;
}

/* L (4 D^2 + 2 D F + 9 D + F) + 2 p^2 C D + 3 D + N D, as the original's layers add up. */
static const struct {
    const char *options;
    int64_t parameters;
} sizes[] = {
    {"{" CIFAR "}", 9551360},
    {"{\"preset\": \"base\", " CIFAR "}", 85179648},
    {"{\"preset\": \"large\", " CIFAR "}", 302476288},
    {"{\"preset\": \"large+\", \"image_size\": 2048, \"window_size\": 32}", 322902744},
    {"{\"preset\": \"huge\", " CIFAR "}", 629886720},
    {"{\"preset\": \"giant\", " CIFAR "}", 1841634176},
    {"{\"preset\": \"22b\", " CIFAR "}", 21748107264},
    {"{\"encoder\": {\"layers\": 12, \"width\": 768}, " CIFAR "}", 85179648},
    {"{\"attention\": \"cosine\", " CIFAR "}", 9551360 + 6 * 8},
};

START_TEST(sizes_have_the_published_parameter_counts)
{
    int64_t count = count_parameters(sizes[_i].options);

    assert_ok(count);
    ck_assert_int_eq(count, sizes[_i].parameters);
}
END_TEST

static const struct {
    const char *options;
    const char *message;
} mistakes[] = {
    {"{\"preset\": \"small\"}", "model.preset: cannot be 'small'; choose from mini, tiny, base"},
    {"{\"attention\": \"dot\"}", "model.attention: cannot be 'dot'; choose from scaled, cosine"},
    {"{\"encoder\": {\"heads\": 7}}", "model.encoder.heads: 7 does not divide the width, 512"},
    {"{\"patch_size\": 4}", "height of 8 tokens; set model.window_height to a divisor such as 8"},
    {"{\"patch_size\": 4, \"window_size\": 8}",
     "width of 12 tokens; set model.window_width to a divisor such as 6"},
    {"{\"patch_size\": 5}", "patch"},
};

START_TEST(a_mistake_is_named_with_its_remedy)
{
    ck_assert_int_eq(count_parameters(mistakes[_i].options), -1);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, mistakes[_i].message);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, sizes_have_the_published_parameter_counts, 0, COUNT_OF(sizes));
    tcase_add_loop_test(cases, a_mistake_is_named_with_its_remedy, 0, COUNT_OF(mistakes));
}
