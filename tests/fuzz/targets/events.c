/* A run's event log, replayed and put into words; then the ranks' lines in reports.txt. With a
 * folder for the stage "train", the whole run also becomes a page. */
#include <string.h>

#include "base/file.h"
#include "orchestrator/describe.h"
#include "orchestrator/event_log.h"
#include "orchestrator/live_line.h"
#include "orchestrator/report/page.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"

enum {
    COLUMNS = 60,
    MOST_DEADLINES = 8,
    DAY_S = 86400,
};

static void describe_run(const struct run_state *state)
{
    struct line_style style = {COLUMNS, .name_columns = describe_name_columns(state)};
    struct buffer text = {0};

    for (int i = 0; i < state->stage_count; i++) {
        const struct stage_state *stage = &state->stages[i];

        expect(stage->attempt.rank_count <= stage->attempt.rank_capacity);
        live_line_print(&text, stage, &style);
        describe_stage(&text, stage);
        describe_resources(&text, &stage->attempt);
        describe_layout(&text, state, stage);
        describe_release(&text, &stage->attempt.booking);
        describe_overdue(&text, stage);
    }
    describe_tally(&text, state);
    expect(!text.failed);
    buffer_free(&text);
}

/* The live loop logs each event that it applies, so what it prints has to read back. */
static void apply(struct run_state *state, const struct event *event)
{
    struct buffer actions = {0};
    struct buffer line = {0};
    struct event again = {0};
    struct pt_error err;

    expect_ok(state_apply(state, event, &actions, &err));
    record_print(&line, event_fields, event);
    expect_ok(record_parse(event_fields, line.data, line.size, "event", &again, &err));
    expect(again.type == event->type && again.report.step == event->report.step);
    buffer_free(&actions);
    buffer_free(&line);
}

static void check_report(const struct report *report)
{
    struct buffer line = {0};
    struct report again;

    report_format(&line, report);
    expect_that(report_parse(line.data, line.size - 1, &again), line.data);
    expect(again.kind == report->kind && again.rank == report->rank &&
           again.progress.done == report->progress.done);
    buffer_free(&line);
}

/* They come from the last stage, if that has had ranks. */
static bool hear_reports(struct run_state *state)
{
    const struct stage_state *stage = &state->stages[state->stage_count - 1];
    struct event event = event_of(EVENT_REPORT, stage->name);
    struct buffer lines = {0};
    bool is_heard = true;

    if (stage->launches > 0)
        read_if_present(GIVEN "/reports.txt", &lines);
    for (char *rest = lines.data; rest != NULL && *rest != '\0';) {
        const char *line = strsep(&rest, "\n");

        if (report_parse(line, strlen(line), &event.report)) {
            event.time_s = state->now_s + 1;
            check_report(&event.report);
            apply(state, &event);
        } else {
            is_heard = false;
        }
    }
    buffer_free(&lines);
    return is_heard;
}

static void pass_deadlines(struct run_state *state)
{
    struct event event;

    for (int i = 0; i < MOST_DEADLINES && state_next_due(state, state->now_s + DAY_S, &event); i++)
        apply(state, &event);
}

/* The seed has that tag wherever a user's text can stand. */
static void check_page(void)
{
    struct buffer page = {0};
    struct pt_error err;

    expect_ok(page_print(&page, (const char *[]){GIVEN}, 1, &err));
    expect(strstr(buffer_text(&page), "<blink") == NULL);
    buffer_free(&page);
}

static bool run(void)
{
    struct run_state state = {0};
    struct pt_error err;
    bool is_taken =
        event_log_replay(GIVEN, &state, &err) == 0 || rejected(&err, GIVEN "/events.jsonl");

    if (is_taken && path_exists(GIVEN "/train"))
        check_page();
    if (is_taken && state.stage_count > 0) {
        describe_run(&state);
        is_taken = hear_reports(&state);
        pass_deadlines(&state);
        describe_run(&state);
    }
    state_free(&state);
    return is_taken;
}

const struct target events_target = {.name = "events", .run = run};
