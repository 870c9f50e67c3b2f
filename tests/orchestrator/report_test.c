#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/reporter_owner.h"
#include "tests/support/test.h"

static struct report round_trip(const struct report *report)
{
    struct buffer line = {0};
    struct report parsed;

    report_format(&line, report);
    ck_assert_uint_le(line.size, REPORT_LINE_BYTES);
    ck_assert_ptr_eq(strchr(line.data, '\n'), line.data + line.size - 1);
    ck_assert(report_parse(line.data, line.size - 1, &parsed));
    buffer_free(&line);
    return parsed;
}

START_TEST(the_line_is_as_documented)
{
    struct buffer line = {0};

    report_format(&line, &(struct report){.kind = REPORT_SAVED, .attempt = 2, .step = 100});
    ck_assert_str_eq(line.data,
                     "@ptflow/1 {\"kind\":\"saved\",\"attempt\":2,\"rank\":0,\"step\":100}\n");
    buffer_free(&line);
}
END_TEST

START_TEST(a_beat_keeps_large_counts_and_the_lack_of_a_loss)
{
    struct progress progress = {"training", "steps", 120, 495, NAN, INT64_C(1) << 50, 7, 3};
    struct report parsed = round_trip(&(struct report){.kind = REPORT_BEAT, .progress = progress});

    ck_assert(!progress_advanced(&progress, &parsed.progress));
    ck_assert_int_eq(parsed.progress.bytes, progress.bytes);
    ck_assert_int_eq(parsed.progress.subgroup_collectives, 3);
    ck_assert_double_nan(parsed.progress.loss);
}
END_TEST

static const char *const fillers[] = {"x", "\"", "\x01", "\n", "é", "😀", "\xff"};

START_TEST(a_long_error_keeps_its_place_and_its_remedy)
{
    struct report report = {.kind = REPORT_REJECTED};
    struct buffer text = {0};

    buffer_print(&text, "data.txt:7: ");
    while (text.size < 1000)
        buffer_print(&text, "%s", fillers[_i]);
    snprintf(report.text, sizeof report.text, "%s; add a label", text.data);
    buffer_free(&text);

    struct report parsed = round_trip(&report);

    assert_contains(parsed.text, "data.txt:7: ");
    assert_contains(parsed.text, " [...] ");
    assert_contains(parsed.text, "; add a label");
    ck_assert_int_eq(strstr(parsed.text, "\uFFFD") != NULL, fillers[_i][0] == '\xff');
}
END_TEST

static const char *const strangers[] = {
    "",
    "srun: job 7 queued and waiting for resources",
    "{\"kind\":\"done\",\"attempt\":1,\"rank\":0}",
    "@ptflow/2 {\"kind\":\"done\",\"attempt\":1,\"rank\":0}",
    "@ptflow/1 {\"kind\":\"done\",\"attempt\":1,\"ra",
    "@ptflow/1 {\"kind\":\"done\",\"attempt\":1}",
    "@ptflow/1 {\"kind\":\"dance\",\"attempt\":1,\"rank\":0}",
    "@ptflow/1 {\"kind\":\"done\",\"attempt\":1,\"rank\":0.5}",
    "@ptflow/1 [1]",
};

START_TEST(other_lines_are_no_reports)
{
    struct report report;

    ck_assert(!report_parse(strangers[_i], strlen(strangers[_i]), &report));
}
END_TEST

/* Waits for the next report of that kind. */
static struct report await(FILE *stream, enum report_kind kind)
{
    char line[REPORT_LINE_BYTES + 1];
    struct report report;

    do {
        ck_assert_ptr_nonnull(fgets(line, sizeof line, stream));
        ck_assert(report_parse(line, strlen(line) - 1, &report));
        ck_assert_int_eq(report.attempt, 3);
        ck_assert_int_eq(report.rank, 1);
    } while (report.kind != kind);
    return report;
}

START_TEST(a_reporter_beats_by_itself_and_ends_with_its_last_progress)
{
    struct pt_error err;
    int ends[2];

    ck_assert_int_eq(pipe(ends), 0);

    FILE *stream = fdopen(ends[0], "r");
    struct reporter *reporter = reporter_create(ends[1], 3, 1, 2, &err);

    assert_made(reporter);
    ck_assert_int_eq(await(stream, REPORT_STARTED).pid, getpid());

    /* The second beat has nothing new to say. */
    await(stream, REPORT_BEAT);
    await(stream, REPORT_BEAT);

    reporter_bytes_moved(reporter, 30);
    reporter_bytes_moved(reporter, 12);
    reporter_saved(reporter, 5);
    assert_ok(reporter_finish(reporter, REPORT_LEFT, "", &err));
    reporter_destroy(reporter);
    close(ends[1]);

    ck_assert_int_eq(await(stream, REPORT_SAVED).step, 5);
    ck_assert_int_eq(await(stream, REPORT_BEAT).progress.bytes, 42);
    await(stream, REPORT_LEFT);
    ck_assert_int_eq(fgetc(stream), EOF);
    fclose(stream);
}
END_TEST

START_TEST(a_signal_from_before_the_start_asks_to_leave_and_a_lost_report_fails)
{
    struct pt_error err;
    sigset_t blocked;
    int full = open("/dev/full", O_WRONLY);

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    kill(getpid(), SIGUSR1);
    reporter_catch_signals();

    struct reporter *reporter = reporter_create(full, 1, 0, 1, &err);

    while (!reporter_asked_to_leave(reporter))
        usleep(1000);

    /* No later one may interrupt the thread that computes. */
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    ck_assert(sigismember(&blocked, SIGTERM));

    ck_assert_int_eq(reporter_finish(reporter, REPORT_DONE, "", &err), -1);
    assert_contains(err.text, "cannot report");
    reporter_destroy(reporter);
    close(full);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, the_line_is_as_documented);
    tcase_add_test(cases, a_beat_keeps_large_counts_and_the_lack_of_a_loss);
    tcase_add_loop_test(cases, a_long_error_keeps_its_place_and_its_remedy, 0, COUNT_OF(fillers));
    tcase_add_loop_test(cases, other_lines_are_no_reports, 0, COUNT_OF(strangers));
    tcase_add_test(cases, a_reporter_beats_by_itself_and_ends_with_its_last_progress);
    tcase_add_test(cases, a_signal_from_before_the_start_asks_to_leave_and_a_lost_report_fails);
}
