#include "orchestrator/display.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"
#include "orchestrator/describe.h"
#include "orchestrator/live_line.h"
#include "orchestrator/schedule.h"

#define PROGRESS_EVERY_S 5.0
#define STILL_QUEUED_EVERY_S 600.0

#define CLEAR_LINE "\033[K"
#define CLEAR_BELOW "\033[J"
/* With wrapping off, a line of unexpectedly wide characters still takes one row. */
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

/* What has been said of a stage. */
struct told {
    enum stage_phase phase;
    double time_s;
    bool is_overdue; /* noted here, as the attempt's end may at once begin the next in its place */
    int launched;    /* the attempt whose launch was told last */
    int ranks;       /* the most that it was last known to be allowed */
    uint64_t queued; /* the hash of the last line on a wait in the queue */
};

struct display {
    bool live;
    bool colour;
    bool unicode;

    struct told *told;
    int told_gpus;
    char told_excluded[1024];
    struct buffer remarks; /* the uint64_t hash of each notice and warning that was shown */
    struct buffer notices; /* lines that are yet to be written, and will stay */

    struct buffer drawn; /* the live lines on the screen */
    int drawn_rows;
};

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value != NULL && value[0] != '\0';
}

static bool locale_is_unicode(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *locale = getenv(variables[i]);

        if (locale != NULL && locale[0] != '\0')
            return strcasestr(locale, "UTF-8") != NULL || strcasestr(locale, "UTF8") != NULL;
    }
    return false;
}

struct display *display_create(size_t stage_count, struct pt_error *err)
{
    struct display *display = memory_allocate(1, sizeof *display, err);
    const char *terminal = getenv("TERM");

    if (display == NULL)
        return NULL;

    display->live = isatty(STDERR_FILENO) && terminal != NULL && strcmp(terminal, "dumb") != 0;
    display->colour = !is_set("NO_COLOR");
    display->unicode = locale_is_unicode();
    display->told = memory_allocate(stage_count, sizeof *display->told, err);
    if (display->told == NULL) {
        display_destroy(display);
        return NULL;
    }
    return display;
}

void display_destroy(struct display *display)
{
    if (display == NULL)
        return;

    buffer_free(&display->remarks);
    buffer_free(&display->notices);
    buffer_free(&display->drawn);
    free(display->told);
    free(display);
}

static void tell_stage(struct display *display, const struct stage_state *stage)
{
    buffer_print(&display->notices, "%s: ", stage->name);
    describe_stage(&display->notices, stage);
    buffer_print(&display->notices, "\n");
}

static void tell_launch(struct display *display, struct told *told, const struct stage_state *stage)
{
    struct buffer *out = &display->notices;

    /* The live lines say all that changes, except why a stage that ran before runs again, and
     * what a scheduler has granted. */
    if (display->live && !stage->attempt.booking.exists &&
        (stage->launches > 1 || stage->plan.earlier_attempts == 0))
        return;
    if (told->launched == stage->attempt.number)
        return;

    told->launched = stage->attempt.number;
    buffer_print(out, "%s: %s on ", stage->name, stage->launches > 1 ? "restarted" : "started");
    describe_resources(out, &stage->attempt);
    if (stage->launches == 1) {
        buffer_print(out, " (");
        text_append_printable(out, stage->plan.reason, strlen(stage->plan.reason));
        buffer_print(out, ")");
    }
    buffer_print(out, "\n");
}

/* The run's first failure is left to the closing message. */
static void tell_fault(struct display *display, const struct run_state *state,
                       const struct stage_state *stage)
{
    if (!stage->attempt.fault.happened || stage == state->failed)
        return;

    buffer_print(&display->notices, "%s: attempt %d failed: ", stage->name, stage->attempt.number);
    describe_fault(&display->notices, &stage->attempt.fault);
    buffer_print(&display->notices, "\n");
}

static void tell_overdue(struct display *display, struct told *told,
                         const struct stage_state *stage)
{
    if (!told->is_overdue)
        return;

    told->is_overdue = false;
    buffer_print(&display->notices, "%s: ", stage->name);
    describe_overdue(&display->notices, stage);
    buffer_print(&display->notices, "\n");
}

/* After a fault, a scheduler ends the other ranks with the signal that also asks them to leave. */
static void tell_leaving(struct display *display, const struct stage_state *stage)
{
    const struct attempt *attempt = &stage->attempt;

    if (!attempt->recalled && !attempt->killed && attempt_count(attempt, RANK_LEFT) == 1)
        buffer_print(&display->notices, "%s: a rank has left, so all save and leave\n",
                     stage->name);
}

static void tell_gpus(struct display *display, const struct run_state *state)
{
    if (state->gpus < display->told_gpus)
        buffer_print(&display->notices, "GPUs are gone: %d left of %d\n", state->gpus,
                     state->facts.gpus);
    display->told_gpus = state->gpus;
}

static void tell_layouts(struct display *display, const struct run_state *state)
{
    FOR_EACH_CURRENT(stage, state) {
        struct told *told = &display->told[stage - state->stages];
        int ranks = schedule_allowed_ranks(state, stage);

        if (!state_is_under_way(stage) || ranks == told->ranks)
            continue;

        told->ranks = ranks;
        describe_layout(&display->notices, state, stage);
    }
}

static void tell_excluded(struct display *display, const struct run_state *state)
{
    char hosts[sizeof display->told_excluded];

    suspects_list_excluded(&state->suspects, hosts, sizeof hosts);
    if (state->stopping || strcmp(hosts, display->told_excluded) == 0)
        return;

    if (hosts[0] != '\0')
        buffer_print(&display->notices, "excluding %s, where attempts keep failing\n", hosts);
    else
        buffer_print(&display->notices, "no longer excluding %s, as too few nodes are left\n",
                     display->told_excluded);
    memcpy(display->told_excluded, hosts, strlen(hosts) + 1);
}

static void tell_queued(struct display *display, struct told *told, const struct stage_state *stage,
                        double now_s)
{
    struct buffer line = {0};

    describe_stage(&line, stage);

    uint64_t hash = hash_bytes(buffer_text(&line), line.size);

    if (hash != told->queued) {
        told->queued = hash;
        told->time_s = now_s;
        tell_stage(display, stage);
    }
    buffer_free(&line);
}

/* A refusal is left to the closing message. */
static void tell_release(struct display *display, const struct stage_state *stage)
{
    const struct booking *booking = &stage->attempt.booking;

    if (booking->cause == RELEASE_NONE || booking->cause == RELEASE_REFUSED)
        return;

    buffer_print(&display->notices, "%s: ", stage->name);
    describe_release(&display->notices, booking);
    buffer_print(&display->notices, "\n");
}

/* Every rank and every attempt tends to say the same. */
static void tell_remark(struct display *display, const char *stage, const struct report *report)
{
    const char *text = report->text;
    uint64_t hash = hash_bytes(text, strlen(text)) ^ hash_bytes(stage, strlen(stage));
    const uint64_t *shown = (const uint64_t *)display->remarks.data;

    for (size_t i = 0; i < display->remarks.size / sizeof hash; i++)
        if (shown[i] == hash)
            return;
    buffer_append(&display->remarks, &hash, sizeof hash);

    buffer_print(&display->notices, "%s: %s", stage,
                 report->kind == REPORT_WARNING ? "warning: " : "");
    text_append_printable(&display->notices, text, strlen(text));
    buffer_print(&display->notices, "\n");
}

static void tell_interruption(struct display *display, const struct event *event)
{
    if (event->at_once)
        buffer_print(&display->notices, "leaving at once\n");
    else if (event->signal == SIGINT)
        buffer_print(&display->notices, "saving and leaving; Ctrl-C again leaves at once\n");
    else
        buffer_print(&display->notices, "saving and leaving\n");
}

static void tell_changes(struct display *display, const struct run_state *state)
{
    FOR_EACH_CURRENT(stage, state) {
        struct told *told = &display->told[stage - state->stages];
        enum stage_phase phase = stage->phase;

        if (phase == told->phase)
            continue;

        told->phase = phase;
        told->time_s = state->now_s;
        if (phase == PHASE_WAITING || phase == PHASE_RESTING || phase >= PHASE_DONE)
            tell_stage(display, stage);
    }
}

static void tell_report(struct display *display, struct told *told, const struct stage_state *stage,
                        const struct event *event)
{
    if (event->report.attempt != stage->attempt.number)
        return;

    switch (event->report.kind) {
    case REPORT_QUEUED:
        if (!display->live && state_is_queued(stage))
            tell_queued(display, told, stage, event->time_s);
        break;
    case REPORT_STARTED:
        if (stage->attempt.booking.exists)
            tell_launch(display, told, stage);
        break;
    case REPORT_LEFT:
        tell_leaving(display, stage);
        break;
    case REPORT_RELEASED:
        tell_release(display, stage);
        break;
    default:
        break;
    }
}

static void tell_attempt(struct display *display, const struct run_state *state,
                         const struct stage_state *stage, const struct event *event)
{
    struct told *told = &display->told[stage - state->stages];

    switch (event->type) {
    case EVENT_LAUNCHED:
        if (!stage->attempt.booking.exists)
            tell_launch(display, told, stage);
        break;
    case EVENT_REPORT:
        tell_report(display, told, stage, event);
        break;
    case EVENT_OUTGROWN:
        buffer_print(&display->notices, "%s: growing from %d to %d ranks\n", stage->name,
                     stage->attempt.rank_count, event->ranks);
        break;
    case EVENT_OVERDUE:
        told->is_overdue = stage->attempt.overdue;
        if (stage->attempt.booking.given_up)
            buffer_print(&display->notices, "%s: its job is slow to end, so it is killed\n",
                         stage->name);
        break;
    case EVENT_EXITED:
        tell_fault(display, state, stage);
        tell_overdue(display, told, stage);
        tell_excluded(display, state);
        break;
    default:
        break;
    }
}

void display_event(struct display *display, const struct run_state *state,
                   const struct event *event)
{
    const struct stage_state *stage = state_find(state, event->stage);

    if (event->type == EVENT_INTERRUPTED)
        tell_interruption(display, event);
    if (event->type == EVENT_REPORT &&
        (event->report.kind == REPORT_NOTICE || event->report.kind == REPORT_WARNING))
        tell_remark(display, event->stage, &event->report);
    if (stage != NULL)
        tell_attempt(display, state, stage, event);
    if (event->type == EVENT_RESIZED && state->ranks == event->ranks)
        buffer_print(&display->notices, "resizing to %d rank%s\n", event->ranks,
                     event->ranks == 1 ? "" : "s");
    tell_gpus(display, state);
    tell_layouts(display, state);
    if (!display->live)
        tell_changes(display, state);
}

static void tell_progress(struct display *display, const struct run_state *state, double now_s)
{
    FOR_EACH_CURRENT(stage, state) {
        struct told *told = &display->told[stage - state->stages];
        double every_s = state_is_queued(stage) ? STILL_QUEUED_EVERY_S : PROGRESS_EVERY_S;

        if (stage->phase == PHASE_RUNNING && now_s - told->time_s >= every_s) {
            told->time_s = now_s;
            tell_stage(display, stage);
        }
    }
}

/* Returns the rows. The cursor cannot go back above the screen, so while the run lasts, a recipe
 * that is taller than that shows only what is running. */
static int compose(const struct display *display, const struct run_state *state, struct buffer *out)
{
    struct winsize window = {0};

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_col == 0 || window.ws_row == 0)
        window = (struct winsize){.ws_row = 24, .ws_col = 80};

    struct line_style style = {window.ws_col, describe_name_columns(state), display->colour,
                               display->unicode};
    bool show_all = state->status != RUN_RUNNING || state->stage_count < window.ws_row;
    int rows = 0;

    for (int i = 0; i < state->stage_count; i++) {
        if (show_all || (state->stages[i].phase == PHASE_RUNNING && rows + 1 < window.ws_row)) {
            live_line_print(out, &state->stages[i], &style);
            buffer_print(out, CLEAR_LINE "\n");
            rows++;
        }
    }
    return rows;
}

static void redraw(struct display *display, const struct run_state *state)
{
    struct buffer lines = {0};
    struct buffer frame = {0};
    int rows = compose(display, state, &lines);

    if (display->notices.size > 0 ||
        strcmp(buffer_text(&lines), buffer_text(&display->drawn)) != 0) {
        if (display->drawn_rows > 0)
            buffer_print(&frame, "\r\033[%dA", display->drawn_rows);
        if (display->notices.size > 0)
            buffer_print(&frame, CLEAR_BELOW "%s", buffer_text(&display->notices));
        buffer_print(&frame, WRAP_OFF "%s" WRAP_ON CLEAR_BELOW, buffer_text(&lines));
        fputs(buffer_text(&frame), stderr);
    }

    buffer_free(&frame);
    buffer_free(&display->drawn);
    display->drawn = lines;
    display->drawn_rows = rows;
}

void display_refresh(struct display *display, const struct run_state *state, double now_s)
{
    if (display->live) {
        redraw(display, state);
    } else {
        tell_progress(display, state, now_s);
        fputs(buffer_text(&display->notices), stderr);
    }
    buffer_truncate(&display->notices, 0);
}
