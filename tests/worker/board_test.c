/* The board as the trainer drives it. The suites of tests/faults/ check it after real faults. */
#include "worker/train/board.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fence.h"
#include "base/file.h"
#include "base/memory.h"
#include "tests/support/boards.h"
#include "tests/support/test.h"
#include "worker/train/journal.h"

enum {
    VALIDATION_PERIOD = 4,
    SAVED_STEP = 8,
    LAST_STEP = 13,
    PICTURE_BYTES = 150000, /* it spans several blocks of the copy */
};

static struct pt_error err;
static const struct stage_job job = {.output = "."};
static struct board board;
static struct journal steps = {.board = &board, .series = BOARD_STEPS};
static struct journal validations = {.board = &board, .series = BOARD_VALIDATIONS};

/* Each try at a step gives other values. */
static int tries;

static void validate(int64_t step)
{
    cJSON *line = cJSON_CreateObject();

    cJSON_AddNumberToObject(line, "step", (double)step);
    cJSON_AddNumberToObject(line, "P@1", 100.0 / ++tries);
    assert_ok(journal_record(&validations, line, &err));
    cJSON_Delete(line);
}

static void draw(int64_t step)
{
    struct buffer png = {0};
    char path[PATH_MAX];

    memset(buffer_extend(&png, PICTURE_BYTES), ++tries, PICTURE_BYTES);
    assert_ok(path_format(path, &err, "pictures/step-%" PRId64 ".png", step));
    test_write_bytes(path, png.data, png.size);
    assert_ok(board_add_picture(&board, step, &(struct image){0}, &png, &err));
    buffer_free(&png);
}

static void train(int64_t first, int64_t last)
{
    for (int64_t step = first; step <= last; step++) {
        struct journal_line line = {
            .step = step,
            .loss = 1.0 / (tries + 1),
            .step_s = 1e-3 / (tries + 1),
            .skipped = step == 3,
            .loss_scale = 2,
            .overflowed = step == 5,
        };

        tries++;
        assert_ok(journal_append(&steps, &line, &err));
        if (step % VALIDATION_PERIOD == 0)
            validate(step);
    }
}

static void go_back(int64_t step)
{
    assert_ok(board_rewind(&board, ".", step, &err));
    assert_ok(journal_rewind(&steps, &job, step, 0, &err));
    assert_ok(journal_reopen(&validations, ".", "validation.jsonl", step > 0 ? step - 1 : 0, &err));
}

static void assert_agrees(void)
{
    assert_ok(board_flush(&board, &err));
    assert_board_agrees(".");
}

static void set_up(void)
{
    go_back(0);
}

static void tear_down(void)
{
    journal_close(&steps);
    journal_close(&validations);
    board_close(&board);
}

START_TEST(going_back_keeps_earlier_pictures_and_no_undone_step)
{
    train(1, 2);
    draw(2);
    train(3, SAVED_STEP);
    draw(SAVED_STEP);
    train(SAVED_STEP + 1, LAST_STEP);
    assert_agrees();

    go_back(SAVED_STEP);
    draw(SAVED_STEP);
    validate(SAVED_STEP);
    assert_agrees();
    train(SAVED_STEP + 1, LAST_STEP);
    assert_agrees();

    assert_ok(path_remove("pictures", &err));
    go_back(0);
    assert_agrees();
}
END_TEST

static void tear(const char *path, long size)
{
    ck_assert_int_eq(truncate(path, size - 3), 0);
}

static void cut_early(const char *path, long size)
{
    ck_assert_int_eq(truncate(path, size / 5), 0);
}

static void damage(const char *path, long size)
{
    test_flip_bit(path, size / 2);
}

static void lose(const char *path, long size)
{
    (void)size;
    ck_assert_int_eq(unlink(path), 0);
}

static void (*const mishaps[])(const char *path, long size) = {tear, cut_early, damage, lose};

START_TEST(the_journals_put_back_what_the_file_has_lost)
{
    char path[PATH_MAX];

    train(1, LAST_STEP);
    assert_agrees();
    find_event_file(path, ".");
    mishaps[_i](path, output_size(board.file));

    go_back(LAST_STEP);
    assert_board_agrees(".");

    /* Steps and validations are no longer in one order now. */
    go_back(SAVED_STEP + 1);
    assert_board_agrees(".");
}
END_TEST

START_TEST(a_full_disk_is_named_and_what_it_tore_is_dropped)
{
    struct buffer png = {0};

    train(1, 2);
    test_limit_file_size(2L * PICTURE_BYTES);
    memset(buffer_extend(&png, 3L * PICTURE_BYTES), 0, 3L * PICTURE_BYTES);

    ck_assert_int_eq(board_add_picture(&board, 2, &(struct image){0}, &png, &err), -1);
    assert_contains(err.text, "cannot write ./events.out.tfevents.");
    assert_contains(err.text, strerror(EFBIG));

    go_back(2);
    assert_board_agrees(".");
    buffer_free(&png);
}
END_TEST

START_TEST(a_name_follows_the_last_whatever_the_clock_says)
{
    char path[PATH_MAX];

    train(1, 2);
    find_event_file(path, ".");
    assert_ok(path_rename(path, "events.out.tfevents.9000000000000000.ptflow", &err));
    go_back(2);

    find_event_file(path, ".");
    ck_assert_str_eq(path, "./events.out.tfevents.9000000000000001.ptflow");
    ck_assert(path_exists("events.out.tfevents.9000000000000000.ptflow"));
}
END_TEST

START_TEST(others_event_files_are_left_alone)
{
    test_write_text("events.out.tfevents.1700000000.host", "theirs");
    go_back(0);

    char *text = test_read_file("events.out.tfevents.1700000000.host", NULL);

    ck_assert_str_eq(text, "theirs");
    free(text);
}
END_TEST

START_TEST(a_replaced_rank_writes_nothing_more)
{
    char path[PATH_MAX];
    size_t size;

    assert_ok(fence_move("fence", "first", &err));
    assert_ok(fence_obey("fence", "first", &err));
    train(1, 1);
    assert_agrees();
    find_event_file(path, ".");

    int64_t size_before = output_size(board.file);

    assert_ok(fence_move("fence", "second", &err));
    board.flushed_s = -1e9;
    ck_assert_int_eq(board_add_line(&board, BOARD_STEPS, "{\"step\":2,\"loss\":1}\n", &err), -1);
    ck_assert_int_eq(board_rewind(&board, ".", 0, &err), -1);

    free(test_read_file(path, &size));
    ck_assert_int_eq(size, size_before);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, going_back_keeps_earlier_pictures_and_no_undone_step);
    tcase_add_loop_test(cases, the_journals_put_back_what_the_file_has_lost, 0, COUNT_OF(mishaps));
    tcase_add_test(cases, a_full_disk_is_named_and_what_it_tore_is_dropped);
    tcase_add_test(cases, a_name_follows_the_last_whatever_the_clock_says);
    tcase_add_test(cases, others_event_files_are_left_alone);
    tcase_add_test(cases, a_replaced_rank_writes_nothing_more);
}
