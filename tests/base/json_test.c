#include "base/json.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/test.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static const struct {
    const char *text;
    size_t size;
    const char *message;
} faults[] = {
    {BYTES(""), "f:1:1: the text is empty"},
    {BYTES("\ufeff\r\n"), "f:1:1: the text is empty"},
    {BYTES("{\0}\0"), "f:1:1: the text is UTF-16 without a byte-order mark, or UTF-32; save"},
    {BYTES("\0{\0}"), "f:1:1: the text is UTF-16"},
    {BYTES("{\r\n  \"a\": 1,\r\n}"), "f:2:9: JSON allows no trailing comma before '}'"},
    {BYTES("\ufeff[\"\u00e9\u00e9\",]"), "f:1:6: JSON allows no trailing comma before ']'"},
    {BYTES("{\n// why\n}"), "f:2:1: JSON has no comments"},
    {BYTES("[1 /* why */]"), "f:1:4: JSON has no comments"},
    {BYTES("{} # why"), "f:1:4: JSON has no comments"},
    {BYTES("{'a': 1}"), "f:1:2: JSON has no single quotes"},
    {BYTES("{\"a\": \u201cb\u201d}"), "f:1:7: this is a typographic quote"},
    {BYTES("[\u00a0]"), "f:1:2: this is a no-break space"},
    {BYTES("[True]"), "f:1:2: JSON spells its words true, false and null"},
    {BYTES("[-Infinity]"), "f:1:3: JSON has only finite numbers"},
    {BYTES("{a: 1}"), "f:1:2: expected a key in double quotes"},
    {BYTES("{\"a\": adamw}"), "f:1:7: expected a value (text needs double quotes)"},
    {BYTES("{\"a\" = 1}"), "f:1:6: expected ':' after the key, but found '='"},
    {BYTES("{\"a\": 1\n \"b\": 2}"), "f:2:2: expected ',' or '}'"},
    {BYTES("{\"a\": [1"), "f:1:9: expected ',' or ']', but the text ends"},
    {BYTES("{} {}"), "f:1:4: expected nothing more after the value"},
    {BYTES("[1,\0 2]"), "f:1:4: expected a value, but found the character U+0000"},
    {BYTES("{\"a\": 1,\n\"b\": {\"a\": 2},\n \"\\u0061\": 3}"),
     "f:3:2: duplicate key 'a', first given on line 1"},
    {BYTES("[{\"a\": 1},\n{\"a\": 1,\n\"a\": 2}]"),
     "f:3:1: duplicate key 'a', first given on line 2"},
    {BYTES("[01]"), "f:1:2: a number cannot have a leading zero"},
    {BYTES("[1.]"), "f:1:2: a number needs a digit after its point"},
    {BYTES("[.5]"), "f:1:2: a number needs a digit before its point"},
    {BYTES("[1e]"), "f:1:4: expected the digits of an exponent"},
    {BYTES("[1e999]"), "f:1:2: the number 1e999 is too large"},
    {BYTES("[9007199254740993]"), "f:1:2: the integer 9007199254740993 would be rounded"},
    {BYTES("0.00000000000000000000000000000000000000000000000000000000000001"),
     "f:1:1: a number may have at most 63 characters"},
    {BYTES("[\"a\nb\"]"), "f:1:2: this string does not end on its line"},
    {BYTES("\"a\0b\""), "f:1:3: a string holds the control character U+0000"},
    {BYTES("\"a\\u0000b\""), "f:1:3: a string cannot hold \\u0000"},
    {BYTES("\"\\uZZZZ\""), "f:1:2: \\u needs four hex digits"},
    {BYTES("\"\\ud83d!\""), "f:1:2: \\ud83d is half of a surrogate pair"},
    {BYTES("\"\\ude00\""), "f:1:2: \\ude00 is half of a surrogate pair"},
    {BYTES("\"C:\\data\""), "f:1:4: unknown escape; write a backslash as \\\\"},
    {BYTES("\"caf\xe9\""), "f:1:5: the byte 0xe9 is not UTF-8"},
};

START_TEST(a_fault_is_placed_and_explained)
{
    struct pt_error err;

    ck_assert_ptr_null(json_parse(faults[_i].text, faults[_i].size, "f", &err));
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, faults[_i].message);
}

static cJSON *parse(const char *text)
{
    struct pt_error err;
    cJSON *value = json_parse(text, strlen(text), "f", &err);

    assert_made(value);
    return value;
}

static void assert_prints(cJSON *value, enum json_layout layout, const char *expected)
{
    struct buffer text = {0};

    json_print(&text, value, layout);
    ck_assert_str_eq(buffer_text(&text), expected);
    buffer_free(&text);
    cJSON_Delete(value);
}

static const char *const reprints[][2] = {
    {"\ufeff{\r\n\t\"a\": [true, false, null],\r\n\"A\": {}}\r\n",
     "{\"a\":[true,false,null],\"A\":{}}"},
    {"\ufeff1", "1"},
    {"[9007199254740991, 0.30000000000000004, 0.1]", "[9007199254740991,0.30000000000000004,0.1]"},
    {"[1E3, -0, 2e-3, 5e-324]", "[1000,-0,0.002,5e-324]"},
    {"1000000000000000019884624838656", "1e+30"},
    {"\"\\ud83d\\ude00 \\u00e9 \\/ \\\" \\\\\"", "\"\U0001f600 \u00e9 / \\\" \\\\\""},
    {"\"\\n\\u001b\\u007f\\u009b\"", "\"\\n\\u001b\\u007f\\u009b\""},
};

START_TEST(valid_text_keeps_its_meaning)
{
    assert_prints(parse(reprints[_i][0]), JSON_ONE_LINE, reprints[_i][1]);
}

static const struct {
    const char *bytes;
    size_t size;
} saved_forms[] = {
    {BYTES("\xef\xbb\xbf[\r\n\"\u00e9\U0001f600\"]")},
    {BYTES("\xff\xfe[\0\r\0\n\0\"\0\xe9\0\x3d\xd8\x00\xde\"\0]\0")},
    {BYTES("\xfe\xff\0[\0\"\0\xe9\xd8\x3d\xde\x00\0\"\0]")},
};

START_TEST(a_file_means_the_same_however_it_was_saved)
{
    struct pt_error err;

    test_write_bytes("file", saved_forms[_i].bytes, saved_forms[_i].size);
    cJSON *value = json_load("file", &err);

    assert_made(value);
    assert_prints(value, JSON_ONE_LINE, "[\"\u00e9\U0001f600\"]");
}

START_TEST(indents_all_but_plain_lists)
{
    assert_prints(parse("{\"a\":[1,2],\"b\":[{\"c\":{}}]}"), JSON_INDENTED,
                  "{\n  \"a\": [1, 2],\n  \"b\": [\n    {\n      \"c\": {}\n    }\n  ]\n}");
}

START_TEST(prints_valid_json_whatever_it_is_given)
{
    assert_prints(cJSON_CreateNumber(NAN), JSON_ONE_LINE, "null");
    assert_prints(cJSON_CreateString("a\xff!"), JSON_ONE_LINE, "\"a\ufffd!\"");
}

START_TEST(any_number_reads_back_exactly)
{
    struct buffer text = {0};

    for (uint64_t i = 0; i < 3000; i++) {
        double number = ldexp(random_normal(1, i), (int)(i % 200) - 100);

        buffer_truncate(&text, 0);
        json_print_number(&text, number);
        cJSON *value = parse(text.data);

        ck_assert_double_eq(value->valuedouble, number);
        cJSON_Delete(value);
    }
    buffer_free(&text);
}

/* Each piece has an allocation of its own size, so that the sanitizer sees a read past it. */
START_TEST(text_that_is_cut_anywhere_is_refused)
{
    static const char whole[] = "{\"a\u00e9\": [-1.5e+3, \"\\ud83d\\ude00\\n\", true, {}]}";
    struct pt_error err;

    for (size_t size = 0; size < strlen(whole); size++) {
        char *piece = memory_allocate(size, 1, &err);

        assert_made(piece);
        memcpy(piece, whole, size);
        ck_assert_ptr_null(json_parse(piece, size, "f", &err));
        ck_assert_int_eq(err.kind, PT_BAD_INPUT);
        free(piece);
    }
}

START_TEST(deep_nesting_is_refused)
{
    static char brackets[100000];
    struct pt_error err;

    memset(brackets, '[', sizeof brackets);
    ck_assert_ptr_null(json_parse(brackets, sizeof brackets, "f", &err));
    assert_contains(err.text, "f:1:201: values nest more than 200 deep");
}

static const char *const bad_integers[][2] = {
    {"{\"N\": 1}", "'n' is missing"},
    {"[1]", "'n' is missing"},
    {"{\"n\": \"1\"}", "'n' must be an integer"},
    {"{\"n\": 1.5}", "'n' must be an integer from 1 to"},
    {"{\"n\": 0}", "'n' must be an integer from 1 to"},
    {"{\"n\": 1e19}", "'n' must be an integer from 1 to 9007199254740991"},
};

START_TEST(a_bad_member_is_named)
{
    cJSON *object = parse(bad_integers[_i][0]);
    int64_t value;
    struct pt_error err;

    ck_assert_int_eq(json_get_integer(object, "n", 1, INT64_MAX, &value, &err), -1);
    assert_contains(err.text, bad_integers[_i][1]);
    cJSON_Delete(object);
}

START_TEST(a_document_is_known_by_format_and_version)
{
    cJSON *saved = json_create_document("index", 2);
    int64_t bytes;
    struct pt_error err;

    cJSON_AddNumberToObject(saved, "bytes", 5e12);
    assert_ok(json_save("file", saved, &err));
    cJSON *loaded = json_load_document("file", "index", 2, &err);

    assert_made(loaded);
    assert_ok(json_get_integer(loaded, "bytes", 0, INT64_MAX, &bytes, &err));
    ck_assert_int_eq(bytes, 5000000000000);

    ck_assert_ptr_null(json_load_document("file", "index", 1, &err));
    assert_contains(err.text, "file: is version 2 of 'index'");
    ck_assert_ptr_null(json_load_document("file", "manifest", 2, &err));
    assert_contains(err.text, "file: has the format 'index', not 'manifest'");

    cJSON_Delete(saved);
    cJSON_Delete(loaded);
}

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_fault_is_placed_and_explained, 0, COUNT_OF(faults));
    tcase_add_loop_test(cases, valid_text_keeps_its_meaning, 0, COUNT_OF(reprints));
    tcase_add_loop_test(cases, a_file_means_the_same_however_it_was_saved, 0,
                        COUNT_OF(saved_forms));
    tcase_add_test(cases, indents_all_but_plain_lists);
    tcase_add_test(cases, prints_valid_json_whatever_it_is_given);
    tcase_add_test(cases, any_number_reads_back_exactly);
    tcase_add_test(cases, text_that_is_cut_anywhere_is_refused);
    tcase_add_test(cases, deep_nesting_is_refused);
    tcase_add_loop_test(cases, a_bad_member_is_named, 0, COUNT_OF(bad_integers));
    tcase_add_test(cases, a_document_is_known_by_format_and_version);
}
