/* A table of the restarts, resizes and rollbacks, with their causes. */
#include "orchestrator/report/chart.h"
#include "orchestrator/report/html.h"
#include "orchestrator/report/sections.h"

#define MOST_OF_STAGE 20 /* the latest */
#define MOST_ROWS 200

struct listing {
    const struct views *views;
    struct buffer rows;
    size_t shown;
    size_t count;
};

static void print_row(struct listing *listing, const struct run_view *view, const char *stage,
                      const struct incident *incident)
{
    struct buffer *out = &listing->rows;

    html_print(out, "<tr><th>");
    chart_print_sign(out, incident->kind, view->series);
    html_print(out, "%s</th><td>%s", incident_name(incident->kind), stage);
    view_print_tag(out, listing->views, view);

    html_print(out, "</td><td>%g</td><td>%g</td><td>", (double)incident->step,
               (double)incident->redone_steps);
    if (incident->kind == INCIDENT_RESIZE)
        html_print(out, "%d → ", incident->ranks_before);
    html_print(out, "%d</td><td>", incident->ranks);
    html_date(out, incident->time_s);
    html_print(out, "</td><td class='prose'>%s</td></tr>\n", incident->cause);
    listing->shown++;
}

static void list_stage(struct listing *listing, const struct run_view *view,
                       const struct stage_state *stage)
{
    const struct past *past = view_own_past(view, stage);
    size_t count = past_count(past);
    size_t first = count > MOST_OF_STAGE ? count - MOST_OF_STAGE : 0;

    listing->count += count;
    for (size_t i = first; i < count && listing->shown < MOST_ROWS; i++)
        print_row(listing, view, stage->name, past_incident(past, i));
}

void incidents_print(struct buffer *out, const struct views *views)
{
    struct listing listing = {.views = views};

    for (const struct run_view *view = views->runs; view < views->runs + views->count; view++)
        for (int i = 0; i < view->state.stage_count; i++)
            list_stage(&listing, view, &view->state.stages[i]);
    if (listing.count == 0)
        return;

    html_print(out, "<div class='card scroll'><table class='words'><thead><tr><th>Kind</th>"
                    "<th>Stage</th><th>Went on from</th><th>Steps redone</th><th>Ranks</th>"
                    "<th>When</th><th>Why</th></tr></thead>\n");
    html_take_markup(out, &listing.rows);
    html_print(out, "</table></div>\n");
    html_note_left_out(out, (int64_t)(listing.count - listing.shown), "interruptions");
}
