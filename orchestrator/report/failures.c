/* Why stages failed, in the words that `ptflow status` has for it. */
#include "orchestrator/report/html.h"
#include "orchestrator/report/sections.h"
#include "orchestrator/summary.h"

#define MOST_FAILURES 8 /* of a run */

static void print_failure(struct buffer *out, const struct views *views,
                          const struct run_view *view, const struct stage_state *stage)
{
    struct buffer text = {0};

    summary_failure(&text, stage, view->folder);
    html_print(out, "<div class='card failure'><h3>%s", stage->name);
    view_print_tag(out, views, view);
    html_print(out, "</h3><pre>");
    html_take_text(out, &text);
    html_print(out, "</pre></div>\n");
}

void failures_print(struct buffer *out, const struct views *views)
{
    for (const struct run_view *view = views->runs; view < views->runs + views->count; view++) {
        const struct run_state *state = &view->state;
        int count = 1;

        if (state->failed == NULL)
            continue;

        print_failure(out, views, view, state->failed);
        for (int i = 0; i < state->stage_count; i++) {
            const struct stage_state *stage = &state->stages[i];

            if (stage->phase == PHASE_FAILED && stage != state->failed && count++ < MOST_FAILURES)
                print_failure(out, views, view, stage);
        }
        html_note_left_out(out, count - MOST_FAILURES, "failures");
    }
}
