/* orchestrator/report/drawings.h - two ways to draw a run's stages. */
#pragma once

#include "orchestrator/report/edges.h"
#include "orchestrator/report/view.h"

/* Boxes and arrows, from left to right. Prints nothing, and returns false, for a graph that would
 * not be legible so. */
bool diagram_print(struct buffer *out, const struct run_view *view, const struct edges *edges);

/* A row for each stage, with the graph on its left and its time on its right. Suits any size. */
void timeline_print(struct buffer *out, const struct run_view *view, const struct edges *edges);

/* What the two share. */

/* Its status, or "cached": the class that colours it. */
const char *stage_look(const struct stage_state *stage);
/* A few words: "done in 12 s", "cached, took 12 s", "running, 40%". */
void stage_print_brief(struct buffer *out, const struct run_view *view,
                       const struct stage_state *stage);
/* All that is known of it, for a tool tip. */
void stage_print_story(struct buffer *out, const struct run_view *view,
                       const struct stage_state *stage);
/* When it ended in the latest submit, or the last event's time if it has not. */
double stage_end_s(const struct run_view *view, const struct stage_state *stage);
