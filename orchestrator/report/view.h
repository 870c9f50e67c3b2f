/* orchestrator/report/view.h - the runs of a page, and the way to their stages' files. */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "orchestrator/report/history.h"

/* Start from a zeroed one. */
struct run_view {
    const char *folder;
    const char *label; /* tells it from the page's other runs */
    int series;        /* picks its colour */
    struct run_state state;
    struct history history;
    cJSON *recipe; /* NULL if it cannot be read, and then recipe_error says why */
    struct pt_error recipe_error;
};

struct views {
    struct run_view *runs;
    int count;
};

/* The folders must outlive the views, which are closed even after a failure. */
int views_open(struct views *views, const char *const *folders, int count, struct pt_error *err);
void views_close(struct views *views);

/* Visits the name of every stage that any of the runs has, once. */
typedef void stage_name_visitor(void *context, const char *name);
void views_visit_stages(const struct views *views, stage_name_visitor *visit, void *context);

/* Whether the stage's output holds this name now. Until its turn, a stage may still be linked to
 * what an earlier recipe made, and that does not count. */
bool view_find(char path[PATH_MAX], const struct run_view *view, const char *stage,
               const char *name);
/* Stages with one key have one output. Only the first has its past here, so that sums are right. */
const struct past *view_own_past(const struct run_view *view, const struct stage_state *stage);
/* As resolved, or NULL. */
const cJSON *view_options(const struct run_view *view, const char *stage);
/* "" if the recipe does not say. */
const char *view_type(const struct run_view *view, const char *stage);

/* An object that is small enough for a page. */
cJSON *view_load_object(const char *path, struct pt_error *err);

/* The run's colour and label; nothing on a page of one run. */
void view_print_tag(struct buffer *out, const struct views *views, const struct run_view *view);
