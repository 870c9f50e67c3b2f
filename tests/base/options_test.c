#include "base/options.h"

#include "base/memory.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"

struct saving {
    int64_t keep;
};

struct config {
    const char *data;
    int64_t epochs;
    int64_t steps;
    double dropout;
    bool shuffle;
    const char *split;
    const char *filter;
    struct option_range ranks;
    struct saving saving;
    struct option_choice optimizer;
    const cJSON *inputs;
    const cJSON *words;
};

static const struct option sgd_options[] = {
    {.key = "lr", .type = OPTION_REAL, .required = true, .max = 1},
    {.key = "momentum", .type = OPTION_REAL, .preset = "0.9", .max = 1},
    {0},
};
static const struct option_variant sgd = {.name = "sgd", .options = sgd_options};
static const struct option_variant frozen = {.name = "frozen"};
static const struct option_variant *const optimizers[] = {&sgd, &frozen, NULL};

static const struct option saving_options[] = {
    {OPTION_FIELD(struct saving, keep), .type = OPTION_INTEGER, .preset = "2", .min = 1, .max = 9},
    {0},
};
static const struct option stage_input = {.type = OPTION_INPUT, .stage_only = true};
static const struct option word = {.type = OPTION_STRING, .is_word = true};
static const char *const filters[] = {"box", "linear", "cubic", NULL};

#define FIELD(f) OPTION_FIELD(struct config, f)
static const struct option config_options[] = {
    {FIELD(data), .type = OPTION_INPUT, .required = true},
    {FIELD(epochs), .type = OPTION_INTEGER, .preset = "1", .min = 1, .max = 5000},
    {FIELD(steps), .type = OPTION_INTEGER},
    {FIELD(dropout), .type = OPTION_REAL, .preset = "0.1", .max = 1, .below_max = true},
    {FIELD(shuffle), .type = OPTION_BOOLEAN, .preset = "true"},
    {FIELD(split), .type = OPTION_STRING, .preset = "\"tst\""},
    {FIELD(filter), .type = OPTION_STRING, .choices = filters},
    {FIELD(ranks), .type = OPTION_RANGE, .min = 1, .max = 8, .omit_from_cache_key = true},
    {FIELD(saving), .type = OPTION_OBJECT, .fields = saving_options, .omit_from_cache_key = true},
    {FIELD(optimizer), .type = OPTION_VARIANT, .variants = optimizers,
     .preset = "{\"type\": \"sgd\", \"lr\": 0.5}"},
    {FIELD(inputs), .type = OPTION_MAP, .element = &stage_input},
    {FIELD(words), .type = OPTION_LIST, .element = &word},
    {0},
};
static const struct option root = {.type = OPTION_OBJECT, .fields = config_options};

static struct pt_error err;

static cJSON *resolve(const char *text)
{
    cJSON *value = parse_quoted_json(text);
    cJSON *resolved = options_resolve(&root, value, "train", &err);

    cJSON_Delete(value);
    return resolved;
}

START_TEST(absent_options_take_their_default_or_zero)
{
    cJSON *resolved = resolve("{'data': 'here', 'epochs': null}");
    struct config config;

    assert_made(resolved);
    memset(&config, 0xff, sizeof config);
    options_fill(config_options, resolved, &config);

    ck_assert_str_eq(config.data, "here");
    ck_assert_int_eq(config.epochs, 1);
    ck_assert_int_eq(config.steps, 0);
    ck_assert_double_eq(config.dropout, 0.1);
    ck_assert(config.shuffle);
    ck_assert_str_eq(config.split, "tst");
    ck_assert_int_eq(config.ranks.max, 0);
    ck_assert_int_eq(config.saving.keep, 2);
    ck_assert_ptr_eq(config.optimizer.variant, &sgd);
    ck_assert_double_eq(json_member(config.optimizer.options, "momentum")->valuedouble, 0.9);
    ck_assert_ptr_null(config.inputs);
    ck_assert_ptr_null(config.words);
    cJSON_Delete(resolved);
}
END_TEST

START_TEST(given_options_reach_their_fields)
{
    cJSON *resolved = resolve("{'data': '@a', 'epochs': 1e3, 'steps': 3.0, 'shuffle': false,"
                              " 'ranks': {'max': 8, 'min': 2}, 'saving': {'keep': 5},"
                              " 'optimizer': {'type': 'frozen'}, 'inputs': {'x': '@b'}}");
    struct config config;

    assert_made(resolved);
    options_fill(config_options, resolved, &config);

    ck_assert_int_eq(config.epochs, 1000);
    ck_assert_int_eq(config.steps, 3);
    ck_assert(!config.shuffle);
    ck_assert_int_eq(config.ranks.min, 2);
    ck_assert_int_eq(config.ranks.max, 8);
    ck_assert_int_eq(config.saving.keep, 5);
    ck_assert_ptr_eq(config.optimizer.variant, &frozen);
    ck_assert_str_eq(json_member(config.inputs, "x")->valuestring, "@b");
    cJSON_Delete(resolved);
}
END_TEST

START_TEST(a_word_from_the_command_line_takes_its_options_type)
{
    cJSON *value = cJSON_CreateObject();
    struct config config;

    cJSON_AddRawToObject(value, "data", "1e3");
    cJSON_AddRawToObject(value, "epochs", "1e3");
    cJSON_AddRawToObject(value, "ranks", "2");
    cJSON *resolved = options_resolve(&root, value, "train", &err);

    assert_made(resolved);
    options_fill(config_options, resolved, &config);
    ck_assert_str_eq(config.data, "1e3");
    ck_assert_int_eq(config.epochs, 1000);
    ck_assert_int_eq(config.ranks.min, 2);
    ck_assert_int_eq(config.ranks.max, 2);
    cJSON_Delete(resolved);
    cJSON_Delete(value);
}
END_TEST

static const struct {
    const char *json;
    const char *message;
} refusals[] = {
    {"3", "train: found 3; it has to be an object"},
    {"{}", "train.data: is required; give it a path or \"@stage\""},
    {"{'dta': 'x'}", "train.dta: unknown option; did you mean 'data'?"},
    {"{'data': ''}", "train.data: found the string \"\"; it has to be a path or \"@stage\""},
    {"{'data': 7}", "train.data: found 7; it has to be a path or \"@stage\""},
    {"{'data': 'x', 'epochs': '3'}", "train.epochs: found the string \"3\"; it has to be an "
                                     "integer from 1 to 5000, so remove the quotes"},
    {"{'data': 'x', 'epochs': 0}", "train.epochs: found 0; it has to be an integer from 1 to 5000"},
    {"{'data': 'x', 'steps': 2.5}", "train.steps: found 2.5; it has to be an integer"},
    {"{'data': 'x', 'dropout': 1}",
     "train.dropout: found 1; it has to be a number from 0 to below 1"},
    {"{'data': 'x', 'shuffle': 1}", "train.shuffle: found 1; it has to be true or false"},
    {"{'data': 'x', 'split': []}", "train.split: found a list; it has to be a string"},
    {"{'data': 'x', 'filter': 'cubik'}", "train.filter: cannot be 'cubik'; did you mean 'cubic'?"},
    {"{'data': 'x', 'filter': 3}",
     "train.filter: found 3; it has to be \"box\", \"linear\" or \"cubic\""},
    {"{'data': 'x', 'ranks': {'min': 2}}",
     "train.ranks.max: is required; give it an integer from 1 to 8"},
    {"{'data': 'x', 'ranks': {'min': 3, 'max': 2}}",
     "train.ranks: min is 3, which is above max, 2; swap them"},
    {"{'data': 'x', 'saving': {'kep': 1}}",
     "train.saving.kep: unknown option; did you mean 'keep'?"},
    {"{'data': 'x', 'optimizer': 'sgd'}", "train.optimizer: found the string \"sgd\"; it has to "
                                          "be an object whose type is sgd or frozen"},
    {"{'data': 'x', 'optimizer': {'type': 'frozn'}}",
     "train.optimizer.type: unknown type 'frozn'; did you mean 'frozen'?"},
    {"{'data': 'x', 'optimizer': {'type': 1}}",
     "train.optimizer.type: has to be a string; choose from sgd, frozen"},
    {"{'data': 'x', 'optimizer': {'type': 'sgd'}}",
     "train.optimizer.lr: is required; give it a number from 0 to 1"},
    {"{'data': 'x', 'inputs': {'a': 'b'}}",
     "train.inputs.a: found the string \"b\"; it has to be \"@stage\""},
    {"{'data': 'x', 'inputs': {'a.b': '@b'}}",
     "train.inputs: the name 'a.b' is empty or holds a dot; rename it"},
    {"{'data': 'x', 'words': 'a b'}", "train.words: found the string \"a b\"; it has to be a list "
                                      "in which each member is a string or a number"},
    {"{'data': 'x', 'words': ['a', {}]}",
     "train.words.1: found an object; it has to be a string or a number"},
    {"{'data': 'x', 'words': [null, 'a']}", "train.words.0: is null; remove it from the list"},
};

START_TEST(a_refusal_names_the_option_and_the_remedy)
{
    ck_assert_ptr_null(resolve(refusals[_i].json));
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    ck_assert_str_eq(err.text, refusals[_i].message);
}
END_TEST

static int list_keyed(void *list, const struct option_leaf *leaf, struct pt_error *error)
{
    if (leaf->keyed) {
        buffer_print(list, " %s=", leaf->path);
        json_print(list, leaf->value, JSON_ONE_LINE);
    }
    return buffer_check(list, error);
}

#define USUAL_OPTIMIZER " optimizer.type=\"sgd\" optimizer.lr=0.5"

static const struct {
    const char *json;
    const char *keyed;
} keys[] = {
    {"{'data': 'x'}", " data=\"x\"" USUAL_OPTIMIZER},
    {"{'data': 'x', 'epochs': 1.0, 'split': 'tst', 'shuffle': true, 'ranks': 2,"
     " 'saving': {'keep': 7}}",
     " data=\"x\"" USUAL_OPTIMIZER},
    {"{'shuffle': false, 'dropout': -0.0, 'data': 'x'}",
     " data=\"x\" dropout=0 shuffle=false" USUAL_OPTIMIZER},
    {"{'data': 'x', 'dropout': 0.10000000000000002}",
     " data=\"x\" dropout=0.10000000000000002" USUAL_OPTIMIZER},
    {"{'data': 'x', 'optimizer': {'momentum': 0}}",
     " data=\"x\"" USUAL_OPTIMIZER " optimizer.momentum=0"},
    {"{'data': 'x', 'inputs': {'c': '@c', 'gone': null, 'a': '@a', 'b': '@b'}}",
     " data=\"x\"" USUAL_OPTIMIZER " inputs.a=\"@a\" inputs.b=\"@b\" inputs.c=\"@c\""},
    {"{'data': 'x', 'words': ['b', '', 'b', 0.5, true]}",
     " data=\"x\"" USUAL_OPTIMIZER
     " words.0=\"b\" words.1=\"\" words.2=\"b\" words.3=\"0.5\" words.4=\"true\""},
    {"{'data': 'x', 'words': []}", " data=\"x\"" USUAL_OPTIMIZER},
};

START_TEST(only_what_can_change_the_result_is_keyed)
{
    cJSON *resolved = resolve(keys[_i].json);
    struct buffer list = {0};

    assert_made(resolved);
    assert_ok(options_walk(&root, resolved, list_keyed, &list, &err));
    ck_assert_str_eq(buffer_text(&list), keys[_i].keyed);

    cJSON *again = options_resolve(&root, resolved, "train", &err);

    ck_assert(cJSON_Compare(again, resolved, true));
    cJSON_Delete(again);
    cJSON_Delete(resolved);
    buffer_free(&list);
}
END_TEST

START_TEST(a_dotted_path_finds_its_value)
{
    cJSON *value = parse_quoted_json("{'ab': 1, 'a': {'b': 2, 'c': [3]}}");

    ck_assert_double_eq(options_find(value, "a.b")->valuedouble, 2);
    ck_assert_ptr_null(options_find(value, "a.b.c"));
    ck_assert_double_eq(options_find(value, "a.c.0")->valuedouble, 3);
    ck_assert_ptr_null(options_find(value, "a.c.1"));
    ck_assert_ptr_null(options_find(value, "a.c.d"));
    ck_assert_ptr_null(options_find(value, "abc"));
    cJSON_Delete(value);
}
END_TEST

/* As one does that was copied from a variable. */
START_TEST(an_element_that_still_has_a_name_goes_by_its_index)
{
    cJSON *value = parse_quoted_json("{'named': 1, 'list': []}");

    cJSON_AddItemToArray(json_member(value, "list"), cJSON_Duplicate(value->child, true));
    ck_assert_ptr_nonnull(options_find(value, "list.0"));
    ck_assert_ptr_null(options_find(value, "list.named"));
    cJSON_Delete(value);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, absent_options_take_their_default_or_zero);
    tcase_add_test(cases, given_options_reach_their_fields);
    tcase_add_test(cases, a_word_from_the_command_line_takes_its_options_type);
    tcase_add_loop_test(cases, a_refusal_names_the_option_and_the_remedy, 0, COUNT_OF(refusals));
    tcase_add_loop_test(cases, only_what_can_change_the_result_is_keyed, 0, COUNT_OF(keys));
    tcase_add_test(cases, a_dotted_path_finds_its_value);
    tcase_add_test(cases, an_element_that_still_has_a_name_goes_by_its_index);
}
