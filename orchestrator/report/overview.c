/* The head of the page: a line for each run, with its state and what it has cost. */
#include <math.h>

#include "orchestrator/describe.h"
#include "orchestrator/report/html.h"
#include "orchestrator/report/sections.h"

struct totals {
    int wanted;
    int done;
    int cached;
    double incidents[INCIDENT_KINDS];
    double redone_steps;
};

static struct totals add_up(const struct run_view *view)
{
    struct totals totals = {0};

    for (int i = 0; i < view->state.stage_count; i++) {
        const struct stage_state *stage = &view->state.stages[i];
        const struct past *past = view_own_past(view, stage);

        totals.wanted += stage->phase != PHASE_LEFT_OUT;
        totals.done += stage->phase == PHASE_DONE;
        totals.cached += stage->cached;

        for (size_t j = 0; j < past_count(past); j++) {
            totals.incidents[past_incident(past, j)->kind]++;
            totals.redone_steps += (double)past_incident(past, j)->redone_steps;
        }
    }
    return totals;
}

static void print_identity(struct buffer *out, const struct run_view *view)
{
    const struct run_state *state = &view->state;
    const char *status = describe_run_status(state->status);

    html_print(out, "<div class='identity'><h1 class='tag s%d'>%s</h1>", view->series, view->label);
    html_print(out, "<span class='badge %s'>%s</span><p>", status, status);
    if (state->status != RUN_PENDING) {
        html_print(out, "Submitted ");
        html_date(out, state->started_s);
    }
    if (state->abandoned)
        html_print(out, "; its process has died, so submit again to continue");
    html_print(out, "</p></div>\n");
}

static void print_figures(struct buffer *out, const struct run_view *view)
{
    struct totals totals = add_up(view);
    double goodput = state_tally(&view->state).goodput;

    html_print(out, "<dl><div title='Of the latest submit'><dt>Time</dt><dd>");
    html_duration(out, view->state.now_s - view->state.started_s);
    html_print(out, "</dd></div><div><dt>Stages done</dt><dd>%d <small>of %d</small></dd></div>",
               totals.done, totals.wanted);
    html_print(out, "<div><dt>Cached</dt><dd>%d</dd></div>", totals.cached);
    html_print(out, "<div><dt>Restarts</dt><dd>%g</dd></div>", totals.incidents[INCIDENT_RESTART]);
    html_print(out, "<div><dt>Resizes</dt><dd>%g</dd></div>", totals.incidents[INCIDENT_RESIZE]);
    html_print(out, "<div><dt>Steps redone</dt><dd>%g</dd></div>", totals.redone_steps);

    html_print(out, "<div title='The part of training time in the latest submit that no "
                    "interruption cost'><dt>Goodput</dt><dd>");
    if (isnan(goodput))
        html_print(out, "–");
    else
        html_print(out, "%.1f<small>%%</small>", 100 * goodput);
    html_print(out, "</dd></div></dl>\n");
}

void overview_print(struct buffer *out, const struct views *views)
{
    html_print(out, "<header class='card'>\n");
    for (int i = 0; i < views->count; i++) {
        html_print(out, "<div class='run'>");
        print_identity(out, &views->runs[i]);
        print_figures(out, &views->runs[i]);
        html_print(out, "</div>\n");
    }
    html_print(out, "</header>\n");
}
