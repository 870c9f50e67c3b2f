#include <string.h>

#include "base/number.h"
#include "orchestrator/line_cutter.h"
#include "tests/support/test.h"

static void note_line(void *seen, const char *line, size_t size)
{
    ck_assert_uint_eq(strlen(line), size);
    buffer_print(seen, "[%s]", line);
}

static void feed(const char *text, int64_t piece_bytes, struct buffer *seen)
{
    struct line_cutter cutter = {0};

    while (*text != '\0') {
        size_t capacity;
        char *room = line_cutter_room(&cutter, &capacity);
        size_t size = strnlen(text, (size_t)smaller(piece_bytes, (int64_t)capacity));

        ck_assert_uint_gt(size, 0);
        memcpy(room, text, size);
        line_cutter_take(&cutter, size, note_line, seen);
        text += size;
    }
}

START_TEST(lines_come_whole_from_pieces_of_any_size)
{
    struct buffer seen = {0};

    feed("one\n\nthree\ntorn", _i, &seen);
    ck_assert_str_eq(buffer_text(&seen), "[one][][three]");
    buffer_free(&seen);
}
END_TEST

START_TEST(an_overlong_line_comes_in_pieces_and_spares_the_next)
{
    struct buffer text = {0};
    struct buffer seen = {0};

    buffer_print(&text, "%*stail\nnext\n", (int)LINE_CUTTER_BYTES, "");
    feed(buffer_text(&text), 1000, &seen);
    ck_assert_uint_eq(strspn(buffer_text(&seen), "[ "), 1 + LINE_CUTTER_BYTES);
    ck_assert_str_eq(seen.data + 1 + LINE_CUTTER_BYTES, "][tail][next]");
    buffer_free(&seen);
    buffer_free(&text);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, lines_come_whole_from_pieces_of_any_size, 1, 16);
    tcase_add_test(cases, an_overlong_line_comes_in_pieces_and_spares_the_next);
}
