/* Stages are dots in a column. An edge joins two neighbours directly, and otherwise goes by a lane
 * on their left. The edges out of a stage that many read share a lane, and so do those into a stage
 * that reads many, so a sweep of hundreds takes two. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "orchestrator/report/drawings.h"
#include "orchestrator/report/html.h"

/* With more than this many at once, lanes overlap, and only the tool tips tell them apart. */
#define MOST_LANES 16

/* In pixels. style.css gives a row this height too. */
#define ROW_HEIGHT 28
#define LANE_WIDTH 9
#define BEND 7
#define DOT_ROOM 12

/* The edges on one side of a stage. */
struct bundle {
    int degree;
    int first; /* the rows that those of them span which it carries */
    int last;  /* zero if it carries none */
    int lane;
};

struct rail {
    const struct edges *edges;
    struct bundle *bundles; /* [stages, 2]: into it, and out of it */
    int lanes;
};

static struct bundle *incoming(const struct rail *rail, int stage)
{
    return &rail->bundles[2 * (size_t)stage];
}

static struct bundle *outgoing(const struct rail *rail, int stage)
{
    return incoming(rail, stage) + 1;
}

/* NULL for an edge that needs no lane. */
static struct bundle *carrier_of(const struct rail *rail, const struct edge *edge)
{
    struct bundle *out = outgoing(rail, edge->from);
    struct bundle *in = incoming(rail, edge->to);

    if (edge->to == edge->from + 1)
        return NULL;
    return in->degree > out->degree ? in : out;
}

static void gather(struct rail *rail)
{
    const struct edge *end = rail->edges->list + rail->edges->count;

    for (const struct edge *edge = rail->edges->list; edge < end; edge++) {
        outgoing(rail, edge->from)->degree++;
        incoming(rail, edge->to)->degree++;
    }

    for (const struct edge *edge = rail->edges->list; edge < end; edge++) {
        struct bundle *bundle = carrier_of(rail, edge);

        if (bundle != NULL) {
            bundle->first = bundle->last > 0 ? (int)smaller(bundle->first, edge->from) : edge->from;
            bundle->last = edge->to;
        }
    }
}

/* The first lane that is free from the row on, or else the one that is freed soonest. */
static int choose_lane(const int *busy_until, int row)
{
    int soonest = 0;

    for (int lane = 0; lane < MOST_LANES; lane++) {
        if (busy_until[lane] <= row)
            return lane;
        if (busy_until[lane] < busy_until[soonest])
            soonest = lane;
    }
    return soonest;
}

static void assign_lanes(struct rail *rail)
{
    int stages = rail->edges->stages;
    int busy_until[MOST_LANES] = {0};

    for (int row = 0; row < stages; row++) {
        for (struct bundle *bundle = outgoing(rail, row); bundle < incoming(rail, stages);
             bundle++) {
            if (bundle->last == 0 || bundle->first != row)
                continue;

            bundle->lane = choose_lane(busy_until, row);
            busy_until[bundle->lane] = (int)larger(busy_until[bundle->lane], bundle->last);
            rail->lanes = (int)larger(rail->lanes, bundle->lane + 1);
        }
    }
}

static int middle_of(int row)
{
    return row * ROW_HEIGHT + ROW_HEIGHT / 2;
}

/* The dots stand at x = 0. */
static void print_edge(struct buffer *out, const struct rail *rail, const struct edge *edge)
{
    const struct bundle *bundle = carrier_of(rail, edge);

    html_print(out, "M0,%d", middle_of(edge->from));
    if (bundle == NULL)
        html_print(out, "V%d", middle_of(edge->to));
    else
        html_print(out, "H%dq-%d,0 -%d,%dV%dq0,%d %d,%dH0",
                   BEND - DOT_ROOM / 2 - (bundle->lane + 1) * LANE_WIDTH, BEND, BEND, BEND,
                   middle_of(edge->to) - BEND, BEND, BEND, BEND);
}

static void print_rail(struct buffer *out, const struct run_view *view, const struct rail *rail)
{
    const struct edges *edges = rail->edges;
    int left = DOT_ROOM + rail->lanes * LANE_WIDTH;
    int width = left + DOT_ROOM;
    int height = edges->stages * ROW_HEIGHT;

    html_print(out, "<svg width='%d' height='%d' viewBox='-%d 0 %d %d' aria-hidden='true'>", width,
               height, left, width, height);
    html_print(out, "<path class='edge' d='");
    for (int i = 0; i < edges->count; i++)
        print_edge(out, rail, &edges->list[i]);
    html_print(out, "'/>\n");

    for (int i = 0; i < edges->stages; i++)
        html_print(out, "<circle class='%s' cy='%d' r='4.5'/>", stage_look(&view->state.stages[i]),
                   middle_of(i));
    html_print(out, "</svg>\n");
}

static double percent_of_submit(const struct run_state *state, double time_s)
{
    double share = (time_s - state->started_s) / (state->now_s - state->started_s);

    return 100 * fmin(fmax(share, 0), 1);
}

static void print_row(struct buffer *out, const struct run_view *view,
                      const struct stage_state *stage)
{
    double start = percent_of_submit(&view->state, stage->started_s);
    double end = percent_of_submit(&view->state, stage_end_s(view, stage));

    html_print(out, "<li class='%s' title='", stage_look(stage));
    stage_print_story(out, view, stage);
    html_print(out, "'><b>%s</b><small>%s</small><span>", stage->name,
               view_type(view, stage->name));
    stage_print_brief(out, view, stage);

    html_print(out, "</span><div>");
    if (stage->launches > 0)
        html_print(out, "<i style='left:%.2f%%;width:%.2f%%'></i>", start, fmax(end - start, 0));
    html_print(out, "</div></li>\n");
}

void timeline_print(struct buffer *out, const struct run_view *view, const struct edges *edges)
{
    struct pt_error err;
    struct rail rail = {
        .edges = edges,
        .bundles = memory_allocate(2 * (size_t)edges->stages, sizeof *rail.bundles, &err),
    };

    if (rail.bundles == NULL) {
        html_note(out, err.text);
        return;
    }

    gather(&rail);
    assign_lanes(&rail);

    html_print(out, "<div class='timeline'>");
    print_rail(out, view, &rail);
    html_print(out, "<ol>\n");
    for (int i = 0; i < edges->stages; i++)
        print_row(out, view, &view->state.stages[i]);
    html_print(out, "</ol></div>\n");
    free(rail.bundles);
}
