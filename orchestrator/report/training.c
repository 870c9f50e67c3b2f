/* The charts of each stage that has left a line for a step. Stages of one name share theirs. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "orchestrator/report/chart.h"
#include "orchestrator/report/curve_set.h"
#include "orchestrator/report/html.h"
#include "orchestrator/report/page.h"
#include "orchestrator/report/sections.h"
#include "orchestrator/summary.h"

/* Once the charts have reached this size, further stages are only counted. */
#define BUDGET_BYTES (8 << 20)

enum source {
    SOURCE_STEPS,
    SOURCE_VALIDATION,
    SOURCES,
};

enum place {
    PLACE_FIRST, /* in the order of the table below */
    PLACE_OPEN,
    PLACE_FOLDED,
    PLACE_NOWHERE,
};

/* What the trainer writes for any model. A name that is not here is the model's own figure. */
static const struct figure {
    const char *name;
    const char *title;
    enum place place;
    bool starts_at_zero;
} figures[] = {
    {"loss", "Loss", PLACE_FIRST, false},
    {"lr", "Learning rate", PLACE_FIRST, true},
    {"samples_per_s", "Samples a second", PLACE_FIRST, true},
    {"gradient_norm", "Gradient norm", PLACE_OPEN, false},
    {"loss_scale", "Loss scale", PLACE_OPEN, false},
    {"weight_decay", "Weight decay", PLACE_FOLDED, true},
    {"beta2", "Adam's beta2", PLACE_FOLDED, false},
    {"step_s", "Seconds a step", PLACE_FOLDED, false},
    {"flops_per_s", "FLOP a second", PLACE_FOLDED, true},
    {"data_wait_share", "Share of a step spent waiting for data", PLACE_FOLDED, true},
    {"save_s", "Seconds held up by a checkpoint", PLACE_FOLDED, true},
    {"data_wait_s", NULL, PLACE_NOWHERE, false},
    {"epoch", NULL, PLACE_NOWHERE, false},
    {"best_step", NULL, PLACE_NOWHERE, false},
    {"samples", NULL, PLACE_NOWHERE, false},
    {"steps", NULL, PLACE_NOWHERE, false},
};

struct panel {
    struct buffer *out;
    const struct views *views;
    int left_out; /* stages */

    /* Of the stage at hand. */
    const char *stage;
    struct curve_set sets[SOURCES][PAGE_MOST_RUNS];
    struct axis steps;
    struct buffer notes;
};

static bool find_source(char path[PATH_MAX], const struct run_view *view, const char *stage,
                        enum source source)
{
    if (source == SOURCE_VALIDATION)
        return view_find(path, view, stage, "validation.jsonl");
    return view_find(path, view, stage, "metrics.jsonl") ||
           view_find(path, view, stage, "progress.jsonl");
}

static void read_source(struct panel *panel, enum source source, int run)
{
    struct curve_set *set = &panel->sets[source][run];
    char path[PATH_MAX];
    struct pt_error err;

    if (!find_source(path, &panel->views->runs[run], panel->stage, source))
        return;

    if (curve_set_read(set, path, &err) < 0)
        html_note(&panel->notes, err.text);
    if (set->damaged_lines > 0)
        html_print(&panel->notes, "<p class='note'>%s: lines that could not be read: %g.</p>\n",
                   path, (double)set->damaged_lines);
    if (set->count == 0 && set->stepless_lines > 0)
        html_print(&panel->notes,
                   "<p class='note'>%s: a chart needs lines with a whole number as their "
                   "<code>step</code>.</p>\n",
                   path);
    if (set->is_overfull)
        html_print(&panel->notes, "<p class='note'>%s: only its first %d figures are drawn.</p>\n",
                   path, CURVE_SET_CAPACITY);
}

/* False when there is no curve. */
static bool read_stage(struct panel *panel)
{
    double first = INFINITY;
    double last = 0;

    for (int source = 0; source < SOURCES; source++) {
        for (int run = 0; run < panel->views->count; run++) {
            const struct curve_set *set = &panel->sets[source][run];

            read_source(panel, source, run);
            for (int i = 0; i < set->count; i++) {
                first = fmin(first, (double)set->curves[i]->first_step);
                last = fmax(last, (double)set->curves[i]->last_step);
            }
        }
    }

    if (first > last)
        return false;
    panel->steps = axis_of_steps(first, last);
    return true;
}

/* Of "P@1", "P@5", "nDCG@1" and the like, the first stands for all. */
static bool follows_its_kin(const struct curve_set *set, int index)
{
    struct cutoff cutoff;

    if (!summary_split_key(set->curves[index]->name, &cutoff))
        return false;

    for (int i = 0; i < index; i++)
        if (summary_split_key(set->curves[i]->name, &cutoff))
            return true;
    return false;
}

static struct figure figure_of(const struct curve_set *set, int index, enum source source)
{
    const char *name = set->curves[index]->name;
    struct figure figure = {name, name, PLACE_OPEN, false};

    for (size_t i = 0; i < COUNT_OF(figures); i++)
        if (strcmp(figures[i].name, name) == 0 &&
            (source == SOURCE_STEPS || figures[i].place == PLACE_NOWHERE))
            return figures[i];

    if (follows_its_kin(set, index))
        figure.place = PLACE_FOLDED;
    return figure;
}

/* Prints nothing unless run is the first to have the figure. Returns how many it printed. */
static int print_chart(struct buffer *out, const struct panel *panel, enum source source, int run,
                       const struct figure *figure)
{
    struct trace traces[PAGE_MOST_RUNS];
    char title[2 * READING_NAME_BYTES];
    struct chart chart = {
        .title = title,
        .steps = &panel->steps,
        .traces = traces,
        .starts_at_zero = figure->starts_at_zero,
        .is_large = figure == &figures[0],
    };

    for (int i = 0; i < panel->views->count; i++) {
        const struct run_view *view = &panel->views->runs[i];
        const struct curve *curve = curve_set_find(&panel->sets[source][i], figure->name);

        if (curve != NULL)
            traces[chart.trace_count++] = (struct trace){
                view, curve, history_of(&view->history, state_find(&view->state, panel->stage))};
    }
    if (chart.trace_count == 0 || traces[0].view != &panel->views->runs[run])
        return 0;

    snprintf(title, sizeof title, "%s%s", source == SOURCE_VALIDATION ? "Validation " : "",
             figure->title);
    chart_print(out, &chart);
    return 1;
}

/* Returns the number of charts. */
static int print_place(struct buffer *out, const struct panel *panel, enum place place)
{
    int count = 0;

    for (int source = 0; source < SOURCES; source++) {
        for (int run = 0; run < panel->views->count; run++) {
            const struct curve_set *set = &panel->sets[source][run];

            for (int i = 0; i < set->count; i++) {
                struct figure figure = figure_of(set, i, source);

                if (figure.place == place)
                    count += print_chart(out, panel, source, run, &figure);
            }
        }
    }
    return count;
}

static void print_charts(struct panel *panel)
{
    struct buffer *out = panel->out;
    struct buffer open = {0};
    struct buffer folded = {0};

    for (const struct figure *figure = figures; figure->place == PLACE_FIRST; figure++)
        for (int run = 0; run < panel->views->count; run++)
            print_chart(&open, panel, SOURCE_STEPS, run, figure);
    print_place(&open, panel, PLACE_OPEN);

    int count = print_place(&folded, panel, PLACE_FOLDED);

    /* Its lines may hold nothing but counters. */
    if (open.size == 0 && !open.failed && count == 0)
        return;

    html_print(out, "<h3>%s<small>by step</small></h3>\n<div class='charts'>\n", panel->stage);
    html_take_markup(out, &open);
    html_print(out, "</div>\n");
    if (count > 0)
        html_print(out, "<details><summary>More charts (%d)</summary><div class='charts'>\n",
                   count);
    html_take_markup(out, &folded);
    if (count > 0)
        html_print(out, "</div></details>\n");
}

static bool has_source(const struct views *views, const char *stage)
{
    char path[PATH_MAX];

    for (int run = 0; run < views->count; run++)
        if (find_source(path, &views->runs[run], stage, SOURCE_STEPS))
            return true;
    return false;
}

static void print_stage(void *context, const char *name)
{
    struct panel *panel = context;

    if (panel->out->size >= BUDGET_BYTES) {
        panel->left_out += has_source(panel->views, name);
        return;
    }

    panel->stage = name;
    if (read_stage(panel))
        print_charts(panel);
    html_take_markup(panel->out, &panel->notes);

    for (int source = 0; source < SOURCES; source++)
        for (int run = 0; run < panel->views->count; run++)
            curve_set_free(&panel->sets[source][run]);
}

void training_print(struct buffer *out, const struct views *views)
{
    struct panel panel = {.out = out, .views = views};

    views_visit_stages(views, print_stage, &panel);
    html_note_left_out(out, panel.left_out, "stages with charts");
}
