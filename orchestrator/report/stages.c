/* Each run's stages, and the words for them. */
#include <math.h>
#include <stdlib.h>

#include "base/number.h"
#include "orchestrator/describe.h"
#include "orchestrator/report/drawings.h"
#include "orchestrator/report/html.h"
#include "orchestrator/report/sections.h"

#define MOST_STAGES 2000 /* of a run */

const char *stage_look(const struct stage_state *stage)
{
    return stage->cached ? "cached" : describe_stage_status(stage);
}

double stage_end_s(const struct run_view *view, const struct stage_state *stage)
{
    return state_is_under_way(stage) ? view->state.now_s : stage->ended_s;
}

void stage_print_brief(struct buffer *out, const struct run_view *view,
                       const struct stage_state *stage)
{
    const struct progress *progress = &stage->progress;
    double worked_s = history_of(&view->history, stage)->worked_s;

    html_print(out, "%s", stage->phase == PHASE_LEFT_OUT ? "left out" : stage_look(stage));
    if (stage->cached && worked_s > 0) {
        html_print(out, ", took ");
        html_duration(out, worked_s);
    }
    if (stage->cached || stage->launches == 0)
        return;

    if (stage->phase != PHASE_DONE && progress->total > 0)
        html_print(out, " at %g%%", floor(100 * (double)progress->done / (double)progress->total));
    html_print(out, "%s", stage->phase == PHASE_DONE ? " in " : ", ");
    html_duration(out, stage_end_s(view, stage) - stage->started_s);
}

void stage_print_story(struct buffer *out, const struct run_view *view,
                       const struct stage_state *stage)
{
    const struct record_list *needs = &stage->plan.needs;
    struct buffer text = {0};

    buffer_print(&text, "%s: ", stage->name);
    describe_stage(&text, stage);
    if (!stage->cached && stage->plan.reason[0] != '\0')
        buffer_print(&text, "\nplanned: %s", stage->plan.reason);
    for (int i = 0; i < needs->count; i++)
        buffer_print(&text, "%s%s", i == 0 ? "\nreads " : ", ",
                     view->state.stages[needs->items[i]].name);
    html_take_text(out, &text);
}

static void print_drawings(struct buffer *out, const struct run_view *view,
                           const struct edges *edges)
{
    bool has_diagram = diagram_print(out, view, edges);

    if (has_diagram)
        html_print(out, "<details><summary>Timeline</summary>\n");
    timeline_print(out, view, edges);
    if (has_diagram)
        html_print(out, "</details>\n");
}

static void print_run(struct buffer *out, const struct views *views, const struct run_view *view)
{
    int count = view->state.stage_count;
    struct edges edges;
    struct pt_error err;

    html_print(out, "<div class='card padded graph'>");
    view_print_tag(out, views, view);

    if (edges_find(&edges, &view->state, (int)smaller(count, MOST_STAGES), &err) == 0)
        print_drawings(out, view, &edges);
    else
        html_note(out, err.text);
    free(edges.list);

    html_note_left_out(out, count - MOST_STAGES, "stages");
    html_print(out, "</div>\n");
}

void stages_print(struct buffer *out, const struct views *views)
{
    for (int i = 0; i < views->count; i++)
        if (views->runs[i].state.stage_count > 0)
            print_run(out, views, &views->runs[i]);
}
