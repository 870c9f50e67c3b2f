#include "base/output.h"

#include <stdlib.h>

#include "base/file.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

START_TEST(a_file_appears_only_when_finished)
{
    struct pt_error err;

    test_write_text("file", "old");
    struct output *output = output_create("file", &err);

    assert_made(output);
    assert_ok(output_print(output, &err, "new %d", 1));
    assert_ok(output_sync(output, &err));
    assert_file_is("file", "old");

    assert_ok(output_finish(output, &err));
    output_destroy(output);
    assert_file_is("file", "new 1");
    assert_listing(".", "file");
}

START_TEST(an_abandoned_file_leaves_nothing)
{
    struct pt_error err;
    struct output *output = output_create("file", &err);

    assert_made(output);
    assert_ok(output_write(output, "data", 4, &err));
    output_destroy(output);

    ck_assert_int_eq(output_copy("missing", "copy", &err), -1);
    ck_assert_int_eq(output_save("missing/file", "", 0, &err), -1);
    assert_contains(err.text, "cannot create missing/file: No such file");
    assert_listing(".", "");
}

START_TEST(small_and_large_writes_keep_their_order)
{
    struct buffer text = {0};
    struct pt_error err;
    struct output *output = output_create("file", &err);

    assert_made(output);
    for (int i = 0; i < 100; i++) {
        size_t start = text.size;

        buffer_print(&text, "%*d", i % 40 == 7 ? 100000 : 3000, i);
        assert_ok(output_write(output, text.data + start, text.size - start, &err));
        ck_assert_int_eq(output_size(output), text.size);
    }
    assert_ok(output_finish(output, &err));
    assert_ok(output_copy("file", "copy", &err));

    assert_file_is("copy", text.data);
    output_destroy(output);
    buffer_free(&text);
}

START_TEST(a_log_goes_on_from_the_length_that_is_kept)
{
    struct pt_error err;

    test_write_text("log", "one\ntwo\nthr");
    struct output *log = output_continue("log", 4, &err);

    assert_made(log);
    assert_ok(output_print(log, &err, "2\n"));
    ck_assert_int_eq(output_size(log), 6);
    assert_ok(output_flush(log, &err));
    assert_file_is("log", "one\n2\n");
    output_destroy(log);

    ck_assert_ptr_null(output_continue("log", 7, &err));
    assert_contains(err.text, "log: is cut short: it has 6 bytes, and had 7");
    assert_file_is("log", "one\n2\n");
}

START_TEST(a_file_with_a_failed_write_cannot_be_finished)
{
    static const char data[1 << 20];
    struct pt_error err;

    test_write_text("file", "old");
    struct output *output = output_create("file", &err);

    assert_made(output);
    test_limit_file_size(sizeof data / 2);
    ck_assert_int_eq(output_write(output, data, sizeof data, &err), -1);
    assert_contains(err.text, "cannot write file: File too large");

    ck_assert_int_eq(output_finish(output, &err), -1);
    output_destroy(output);
    assert_file_is("file", "old");
    assert_listing(".", "file");
}

enum {
    PIECE_WORDS = 300007,
    PIECES = 45, /* more transfers than are in flight at once */
};

/* Word i is i. One piece is small, and one is followed by a flush in the middle of a transfer. */
static int write_counting(struct output *output, struct pt_error *err)
{
    static uint32_t words[PIECE_WORDS];

    for (uint32_t piece = 0; piece < PIECES; piece++) {
        for (uint32_t i = 0; i < PIECE_WORDS; i++)
            words[i] = piece * PIECE_WORDS + i;

        if (output_write(output, words, 12, err) < 0 ||
            output_write(output, words + 3, sizeof words - 12, err) < 0 ||
            (piece == 4 && output_flush(output, err) < 0))
            return -1;
    }
    return output_finish(output, err);
}

START_TEST(a_file_of_many_transfers_has_every_byte_in_place)
{
    struct pt_error err;
    struct output *output = output_create("large", &err);
    size_t size = 0;
    size_t wrong = 0;

    assert_made(output);
    assert_ok(write_counting(output, &err));
    output_destroy(output);

    uint32_t *words = (uint32_t *)test_read_file("large", &size);

    ck_assert_uint_eq(size, sizeof *words * PIECES * PIECE_WORDS);
    for (size_t i = 0; i < size / sizeof *words; i++)
        wrong += words[i] != i;
    ck_assert_uint_eq(wrong, 0);
    free(words);
}
END_TEST

START_TEST(a_transfer_that_fails_in_the_background_leaves_no_file)
{
    struct pt_error err;
    struct output *output = output_create("large", &err);

    assert_made(output);
    test_limit_file_size(((size_t)_i << 22) + 5000);
    ck_assert_int_eq(write_counting(output, &err), -1);
    assert_contains(err.text, "cannot write large: File too large");
    output_destroy(output);
    assert_listing(".", "");
}
END_TEST

START_TEST(a_sweep_removes_only_what_writers_abandoned)
{
    struct pt_error err;

    test_write_text("out/deep/.hidden", "kept");

    struct output *abandoned = output_create("out/deep/file", &err);

    assert_made(abandoned);
    assert_contains(test_list_folder("out/deep"), ".partial-");
    assert_ok(output_sweep("out", &err));
    assert_listing("out/deep", ".hidden");
    output_destroy(abandoned);
}
END_TEST

START_TEST(a_large_file_arrives_whole_with_its_start_rewritten)
{
    enum {
        BLOCKS = 48 /* more than may be on their way to the disk */
    };
    static char block[1 << 20];
    struct pt_error err;
    struct output *output = output_create("large", &err);
    size_t size;

    assert_made(output);
    for (int i = 0; i < BLOCKS; i++) {
        memset(block, i, sizeof block);
        assert_ok(output_write(output, block, sizeof block, &err));
    }
    assert_ok(output_rewrite_start(output, "head", 4, &err));
    assert_ok(output_finish(output, &err));
    output_destroy(output);

    char *content = test_read_file("large", &size);

    ck_assert_uint_eq(size, BLOCKS * sizeof block);
    ck_assert_str_eq(content, "head");
    ck_assert_mem_eq(content + size - sizeof block, block, sizeof block);
    free(content);
}

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_large_file_arrives_whole_with_its_start_rewritten);
    tcase_add_test(cases, a_file_of_many_transfers_has_every_byte_in_place);
    tcase_add_loop_test(cases, a_transfer_that_fails_in_the_background_leaves_no_file, 1, 13);
    tcase_add_test(cases, a_sweep_removes_only_what_writers_abandoned);
    tcase_add_test(cases, a_file_appears_only_when_finished);
    tcase_add_test(cases, an_abandoned_file_leaves_nothing);
    tcase_add_test(cases, small_and_large_writes_keep_their_order);
    tcase_add_test(cases, a_log_goes_on_from_the_length_that_is_kept);
    tcase_add_test(cases, a_file_with_a_failed_write_cannot_be_finished);
}
