/* Against a file that TensorBoard wrote, in tests/oracle/tensorboard_fixture.py. */
#include "worker/train/tfevents.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/support/test.h"

#define FIXTURE PTFLOW_SOURCE_DIR "/tests/fixtures/tensorboard/events"
#define DATE_S 1700000000.25
#define LATE_STEP 1000000000000

static void append_summary(struct buffer *file, int64_t step, struct buffer *summary)
{
    tfevents_append_summary(file, DATE_S + (double)step, step, summary);
    buffer_free(summary);
}

START_TEST(the_bytes_are_tensorboards)
{
    struct image picture = {.height = 3, .width = 200, .channels = 3};
    struct buffer summary = {0};
    struct buffer file = {0};
    struct buffer png = {0};
    size_t size;
    char *expected = test_read_file(FIXTURE, &size);

    for (uint8_t byte = 0; byte < 200; byte++)
        buffer_append(&png, &byte, 1);

    tfevents_append_header(&file, DATE_S);
    tfevents_add_scalar(&summary, "", "loss", 4, 0.1F);
    tfevents_add_scalar(&summary, "", "lr and more", 2, 0);
    append_summary(&file, 1, &summary);
    tfevents_add_scalar(&summary, "validation/", "P@1", 3, NAN);
    append_summary(&file, 128, &summary);
    tfevents_add_picture(&summary, "pictures/samples", &picture, &png);
    append_summary(&file, LATE_STEP, &summary);

    ck_assert_uint_eq(file.size, size);
    ck_assert_mem_eq(file.data, expected, size);
    buffer_free(&png);
    buffer_free(&file);
    free(expected);
}
END_TEST

static const struct {
    int64_t step;
    const char *tag;
} records[] = {{0}, {0}, {1, "loss"}, {128, "validation/P@1"}, {LATE_STEP, "pictures/samples"}};

static void assert_only_whole_is_read(char *data, size_t size)
{
    struct tfevents_record record;

    for (size_t i = 0; i < size; i++) {
        ck_assert_int_eq(tfevents_read(data, i, &record), 0);
        data[i] ^= 4;
        ck_assert_int_eq(tfevents_read(data, size, &record), -1);
        data[i] ^= 4;
    }
}

START_TEST(records_are_read_unless_torn_or_damaged)
{
    size_t size;
    size_t done = 0;
    char *file = test_read_file(FIXTURE, &size);

    for (size_t i = 0; i < COUNT_OF(records); i++) {
        struct tfevents_record record;
        int64_t record_size = tfevents_read(file + done, size - done, &record);

        ck_assert_int_gt(record_size, 0);
        ck_assert_int_eq(record.step, records[i].step);

        char *tag = record.tag != NULL ? strndup(record.tag, record.tag_size) : NULL;

        ck_assert_pstr_eq(tag, records[i].tag);
        assert_only_whole_is_read(file + done, (size_t)record_size);
        done += (size_t)record_size;
        free(tag);
    }

    ck_assert_uint_eq(done, size);
    free(file);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, the_bytes_are_tensorboards);
    tcase_add_test(cases, records_are_read_unless_torn_or_damaged);
}
