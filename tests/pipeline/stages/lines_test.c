#include "pipeline/stages/text/lines.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "tests/pipeline/stages/harness.h"
#include "tests/support/test.h"

#define BYTES(text) text, sizeof(text) - 1

struct file_case {
    const char *bytes;
    size_t size;
    const char *expected;
};

static int collect(void *context, const struct line *line, struct pt_error *err)
{
    buffer_print(context, "%s|", line->text);
    return buffer_check(context, err);
}

static void assert_lines(const char *expected)
{
    struct pt_error err;
    struct buffer text = {0};

    assert_ok(lines_visit("file", collect, &text, &err));
    ck_assert_msg(strcmp(buffer_text(&text), expected) == 0, "read %.200s", buffer_text(&text));
    buffer_free(&text);
}

static void assert_bad_file(const char *message)
{
    struct pt_error err;
    struct buffer text = {0};

    ck_assert_int_eq(lines_visit("file", collect, &text, &err), -1);
    assert_contains(err.text, message);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    buffer_free(&text);
}

static const struct file_case sound[] = {
    {BYTES(""), ""},
    {BYTES("\n"), "|"},
    {BYTES("x\n\né\n"), "x||é|"},
    {BYTES("x\n\né"), "x||é|"},
    {BYTES("x\r\ré\r"), "x||é|"},
    {BYTES("x\r\n\r\né\r\n"), "x||é|"},
    {BYTES("x \t\r\r\n \né"), "x||é|"},
    {BYTES("\xef\xbb\xbfx\n\né\n"), "x||é|"},
    {BYTES("\xef\xbb\xbf"), ""},
    {BYTES("\xff\xfex\0\r\0\n\0\n\0\xe9\0"), "x||é|"},
    {BYTES("\xfe\xff\0x\0\n\0\n\0\xe9\0\n"), "x||é|"},
    {BYTES("\xff\xfe\x3d\xd8\x00\xde"), "\U0001F600|"},
    {BYTES("x\ry\u2028z\v\f\n"), "x\ry\u2028z\v\f|"},
};

START_TEST(a_file_gives_the_same_lines_however_it_was_saved)
{
    test_write_bytes("file", sound[_i].bytes, sound[_i].size);
    assert_lines(sound[_i].expected);

    test_write_text("file", "");
    append_gzip("file", sound[_i].bytes, sound[_i].size);
    assert_lines(sound[_i].expected);
}
END_TEST

static const struct file_case unsound[] = {
    {BYTES("ok\ncaf\xe9\n"), "file:2: byte 4 of the line (0xE9) is not valid UTF-8; convert"},
    {BYTES("more than eight \xc0\xaf\n"), "file:1: byte 17 of the line (0xC0)"},
    {BYTES("\xed\xa0\x80\n"), "file:1: byte 1 of the line (0xED)"},
    {BYTES("cut \xe2\x82"), "file:1: byte 5 of the line (0xE2)"},
    {BYTES("x\0\n\0"), "UTF-16 without a byte-order mark"},
    {BYTES("ok\n\0\0\0\0"), "file:2: holds a NUL byte"},
    {BYTES("\xff\xfex\0\n\0\x3d\xd8y\0"), "file:2: holds half a UTF-16 character"},
    {BYTES("\xff\xfex\0\n\0y"), "file:2: holds half a UTF-16 character"},
    {BYTES("PK\3\4\x14\0"), "file:1: this is a zip archive or a workbook (.xlsx"},
    {BYTES("PAR1\x15\4\n"), "file:1: this is a Parquet file; convert it"},
    {BYTES("\3757zXZ\0"), "file:1: this is packed with xz"},
};

START_TEST(what_is_not_text_is_refused_by_line)
{
    test_write_bytes("file", unsound[_i].bytes, unsound[_i].size);
    assert_bad_file(unsound[_i].expected);
}
END_TEST

/* A line takes six bytes, so a chunk's end falls at each place in it, between surrogates too. */
START_TEST(characters_and_lines_may_span_chunks)
{
    struct buffer file = {0};
    struct buffer expected = {0};

    buffer_append(&file, BYTES("\xff\xfe"));
    for (int i = 0; i < 50000; i++) {
        buffer_append(&file, BYTES("\x3d\xd8\x00\xde\n\0"));
        buffer_append(&expected, BYTES("\U0001F600|"));
    }

    append_gzip("file", file.data, file.size);
    assert_lines(expected.data);
    buffer_free(&file);
    buffer_free(&expected);
}
END_TEST

START_TEST(gzip_members_are_joined)
{
    append_gzip("file", BYTES("\xef"));
    append_gzip("file", BYTES("\xbb\xbfone\ntw"));
    append_gzip("file", BYTES(""));
    append_gzip("file", BYTES("o\n"));
    assert_lines("one|two|");
}
END_TEST

START_TEST(zeros_may_follow_gzip_data)
{
    append_gzip("file", BYTES("one\ntwo\n"));
    ck_assert_int_eq(truncate("file", 200000), 0);
    assert_lines("one|two|");
}
END_TEST

START_TEST(damaged_gzip_is_refused)
{
    size_t size;

    append_gzip("file", BYTES("one\n"));
    append_gzip("file", BYTES("two\n"));

    char *bytes = test_read_file("file", &size);

    for (size_t cut = size / 2 + 1; cut < size; cut++) {
        test_write_bytes("file", bytes, cut);
        assert_bad_file("file:1: the gzip data is cut short");
    }

    bytes[size - 8] ^= 1;
    test_write_bytes("file", bytes, size);
    assert_bad_file("the gzip data is damaged (incorrect data check)");

    bytes[size / 2] ^= 1;
    test_write_bytes("file", bytes, size);
    assert_bad_file("the gzip data is damaged (incorrect header check)");
    free(bytes);
}
END_TEST

START_TEST(a_line_may_reach_the_limit_but_not_pass_it)
{
    struct buffer file = {0};
    size_t limit = (size_t)LINE_LIMIT_MIB << 20;

    ck_assert_ptr_nonnull(buffer_extend(&file, 2 * limit + 2));
    memset(file.data, 'x', file.size);
    file.data[limit] = '\n';
    test_write_bytes("file", file.data, file.size);

    assert_bad_file("file:2: the line is longer than the limit of 16 MiB");
    buffer_free(&file);
}
END_TEST

/* The pipe stays open, so the first line has to come out without the end of the input. */
static void assert_trickles(const char *bytes, size_t size)
{
    struct pt_error err;
    struct line line;
    int ends[2];

    ck_assert_int_eq(pipe(ends), 0);
    struct lines *lines = lines_open_descriptor(ends[0], "pipe", &err);

    assert_made(lines);
    for (size_t i = 0; !lines_ready(lines); i++) {
        ck_assert_uint_lt(i, size);
        ck_assert_int_eq(write(ends[1], bytes + i, 1), 1);
    }
    ck_assert_int_eq(lines_next(lines, &line, &err), 1);
    ck_assert_str_eq(line.text, "x");
    ck_assert(!lines_ready(lines));

    lines_close(lines);
    ck_assert_int_eq(close(ends[0]), 0);
    ck_assert_int_eq(close(ends[1]), 0);
}

START_TEST(a_pipe_gives_a_line_as_soon_as_it_is_whole)
{
    size_t size;

    assert_trickles(BYTES("x\n"));
    assert_trickles(BYTES("\xef\xbb\xbfx\r\n"));
    assert_trickles(BYTES("\xff\xfex\0\n\0"));

    append_gzip("file", BYTES("x\n"));
    char *packed = test_read_file("file", &size);

    assert_trickles(packed, size - 8);
    free(packed);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_pipe_gives_a_line_as_soon_as_it_is_whole);
    tcase_add_loop_test(cases, a_file_gives_the_same_lines_however_it_was_saved, 0,
                        COUNT_OF(sound));
    tcase_add_loop_test(cases, what_is_not_text_is_refused_by_line, 0, COUNT_OF(unsound));
    tcase_add_test(cases, characters_and_lines_may_span_chunks);
    tcase_add_test(cases, gzip_members_are_joined);
    tcase_add_test(cases, zeros_may_follow_gzip_data);
    tcase_add_test(cases, damaged_gzip_is_refused);
    tcase_add_test(cases, a_line_may_reach_the_limit_but_not_pass_it);
}
