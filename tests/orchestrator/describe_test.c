#include <math.h>

#include "base/memory.h"
#include "orchestrator/describe.h"
#include "orchestrator/live_line.h"
#include "orchestrator/summary.h"
#include "tests/support/test.h"

static struct stage_state training(struct progress progress, double rate)
{
    static struct rank_state first_rank = {.progress.phase = "training"};

    return (struct stage_state){
        .name = "train",
        .phase = PHASE_RUNNING,
        .attempt = {.ranks = &first_rank, .rank_count = 1},
        .progress = progress,
        .rate = rate,
    };
}

static const struct {
    struct progress progress;
    double rate;
    const char *expected;
} progresses[] = {
    {{.unit = ""}, 0, "training"},
    {{.unit = "steps", .done = 120, .total = 495, .loss = 0.01234},
     41.23,
     "120/495 steps, 41.2/s, loss 0.01234, 9.1 s left; training"},
    {{.unit = "steps", .total = 7500, .loss = NAN},
     1,
     "0/7500 steps, 1/s, 2 h 05 min left; training"},
    {{.unit = "steps", .total = 185, .loss = NAN},
     1,
     "0/185 steps, 1/s, 3 min 05 s left; training"},
    {{.unit = "rows", .done = 2500000, .loss = NAN}, 999800, "2.5M rows, 1M/s; training"},
    {{.unit = "\033[2J", .done = 1, .loss = NAN}, 0, "1 \\x1b[2J; training"},
};

START_TEST(progress_reads_well)
{
    struct stage_state stage = training(progresses[_i].progress, progresses[_i].rate);
    struct buffer out = {0};

    describe_stage(&out, &stage);
    ck_assert_str_eq(buffer_text(&out), progresses[_i].expected);
    buffer_free(&out);
}
END_TEST

START_TEST(a_live_line_fits_every_width_and_has_colour_only_on_request)
{
    struct stage_state stage = training(progresses[1].progress, progresses[1].rate);
    struct line_style style = {.name_columns = 8};
    struct buffer out = {0};

    for (style.columns = 1; style.columns <= 120; style.columns++) {
        buffer_truncate(&out, 0);
        live_line_print(&out, &stage, &style);
        ck_assert_int_lt((int)out.size, style.columns);
    }
    ck_assert_str_eq(out.data, "train     #####------------------- "
                               "120/495 steps, 41.2/s, loss 0.01234, 9.1 s left; training");

    buffer_truncate(&out, 0);
    style.columns = 44;
    live_line_print(&out, &stage, &style);
    ck_assert_str_eq(out.data, "train     120/495 steps, 41.2/s");

    style.columns = 120;
    style.colour = true;
    live_line_print(&out, &stage, &style);
    assert_contains(out.data, "\033[36m#####\033[0m");
    buffer_free(&out);
}
END_TEST

START_TEST(metrics_make_a_table_of_name_by_k)
{
    cJSON *metrics = cJSON_Parse("{\"samples\": 12345678, \"P@100\": 3.5, \"P@1\": 85.604, "
                                 "\"nDCG@5\": 80, \"loss\": 0.0123456, \"P@5\": 43.7}");
    struct buffer out = {0};

    summary_metrics(&out, metrics);
    ck_assert_str_eq(buffer_text(&out), "  samples 12345678, loss 0.012346\n"
                                        "            @1      @5    @100\n"
                                        "  P      85.60   43.70    3.50\n"
                                        "  nDCG       -   80.00       -\n");
    buffer_free(&out);
    cJSON_Delete(metrics);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, progress_reads_well, 0, COUNT_OF(progresses));
    tcase_add_test(cases, a_live_line_fits_every_width_and_has_colour_only_on_request);
    tcase_add_test(cases, metrics_make_a_table_of_name_by_k);
}
