#include "orchestrator/report/view.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "orchestrator/report/html.h"
#include "orchestrator/run_folder.h"

#define LARGEST_OBJECT_BYTES (4 << 20)

cJSON *view_load_object(const char *path, struct pt_error *err)
{
    struct buffer text = {0};
    cJSON *object = NULL;

    if (file_read(path, LARGEST_OBJECT_BYTES, &text, err) == 0)
        object = json_parse(buffer_text(&text), text.size, path, err);
    buffer_free(&text);

    if (object == NULL || cJSON_IsObject(object))
        return object;

    cJSON_Delete(object);
    pt_reject(err, "%s: is not an object", path);
    return NULL;
}

static const char *choose_label(const char *const *folders, int count, int index)
{
    const char *name = path_name(folders[index]);

    for (int i = 0; i < count; i++)
        if (i != index && strcmp(path_name(folders[i]), name) == 0)
            return folders[index];
    return name;
}

static int open_run(struct run_view *view, struct pt_error *err)
{
    char path[PATH_MAX];

    if (run_folder_read_state(view->folder, &view->state, err) < 0 ||
        history_read(&view->history, view->folder, err) < 0 ||
        path_format(path, err, "%s/" RUN_RECIPE_NAME, view->folder) < 0)
        return -1;

    if (strspn(view->label, ".") == strlen(view->label))
        view->label = view->state.facts.name;
    view->recipe = view_load_object(path, &view->recipe_error);
    return 0;
}

int views_open(struct views *views, const char *const *folders, int count, struct pt_error *err)
{
    *views = (struct views){.runs = memory_allocate((size_t)count, sizeof *views->runs, err)};
    if (views->runs == NULL)
        return -1;

    for (int i = 0; i < count; i++) {
        struct run_view *view = &views->runs[views->count++];

        view->folder = folders[i];
        view->label = choose_label(folders, count, i);
        view->series = i;
        if (open_run(view, err) < 0)
            return -1;
    }
    return 0;
}

void views_close(struct views *views)
{
    for (int i = 0; i < views->count; i++) {
        state_free(&views->runs[i].state);
        history_free(&views->runs[i].history);
        cJSON_Delete(views->runs[i].recipe);
    }
    free(views->runs);
}

static bool is_in_earlier_run(const struct views *views, int run, const char *stage)
{
    for (int i = 0; i < run; i++)
        if (state_find(&views->runs[i].state, stage) != NULL)
            return true;
    return false;
}

void views_visit_stages(const struct views *views, stage_name_visitor *visit, void *context)
{
    for (int run = 0; run < views->count; run++) {
        const struct run_state *state = &views->runs[run].state;

        for (int i = 0; i < state->stage_count; i++)
            if (!is_in_earlier_run(views, run, state->stages[i].name))
                visit(context, state->stages[i].name);
    }
}

/* An entry is named for its key. A copy of a run may have folders in place of the links. */
static bool is_current(const char *output, const struct stage_state *stage)
{
    char target[PATH_MAX] = "";

    if (readlink(output, target, sizeof target - 1) < 0)
        return true;
    return stage->plan.key[0] != '\0' && strstr(target, stage->plan.key) != NULL;
}

bool view_find(char path[PATH_MAX], const struct run_view *view, const char *stage,
               const char *name)
{
    const struct stage_state *planned = state_find(&view->state, stage);
    struct pt_error ignored;

    if (planned == NULL || strpbrk(stage, "./") != NULL)
        return false;

    /* A --force clears the output only at its turn. */
    if (planned->plan.verdict == PLAN_FORCED && planned->launches == 0 && !planned->cached)
        return false;

    return path_format(path, &ignored, "%s/%s", view->folder, stage) == 0 &&
           is_current(path, planned) &&
           path_format(path, &ignored, "%s/%s/%s", view->folder, stage, name) == 0 &&
           path_exists(path);
}

const struct past *view_own_past(const struct run_view *view, const struct stage_state *stage)
{
    static const struct past none;
    const struct past *past = history_of(&view->history, stage);

    if (past_count(past) == 0)
        return past;

    for (const struct stage_state *earlier = view->state.stages; earlier < stage; earlier++)
        if (strcmp(earlier->plan.key, stage->plan.key) == 0)
            return &none;
    return past;
}

const cJSON *view_options(const struct run_view *view, const char *stage)
{
    return json_member(json_member(view->recipe, "stages"), stage);
}

const char *view_type(const struct run_view *view, const char *stage)
{
    const char *type = cJSON_GetStringValue(json_member(view_options(view, stage), "type"));

    return type != NULL ? type : "";
}

void view_print_tag(struct buffer *out, const struct views *views, const struct run_view *view)
{
    if (views->count > 1)
        html_print(out, "<span class='tag s%d'>%s</span>", view->series, view->label);
}
