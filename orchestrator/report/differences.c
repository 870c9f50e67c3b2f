/* The options in which runs differ, named as for --set. */
#include "orchestrator/report/html.h"
#include "orchestrator/report/page.h"
#include "orchestrator/report/sections.h"

#define MOST_ROWS 200
#define VALUE_CHARACTERS 160

struct comparison {
    const struct views *views;
    struct buffer path;
    struct buffer rows;
    int count;
};

/* Here and below, values has an item for each run, which is NULL where that lacks the option. */
static bool are_equal(const cJSON *const *values, int count)
{
    for (int i = 1; i < count; i++)
        if (values[i] != values[0] && !cJSON_Compare(values[0], values[i], true))
            return false;
    return true;
}

static void print_value(struct buffer *out, const cJSON *value)
{
    struct buffer text = {0};

    if (value == NULL) {
        html_print(out, "<td class='absent'>–</td>");
        return;
    }

    json_print(&text, value, JSON_ONE_LINE);
    html_print(out, "<td><code>%.*s</code></td>", VALUE_CHARACTERS, buffer_text(&text));
    out->failed |= text.failed;
    buffer_free(&text);
}

static void add_row(struct comparison *comparison, const cJSON *const *values)
{
    struct buffer *out = &comparison->rows;

    if (comparison->count++ >= MOST_ROWS)
        return;

    html_print(out, "<tr><th><code>%s</code></th>", buffer_text(&comparison->path));
    for (int i = 0; i < comparison->views->count; i++)
        print_value(out, values[i]);
    html_print(out, "</tr>\n");
}

static void compare_members(struct comparison *comparison, const cJSON *const *objects);

/* Takes each name at the first run that has it. */
static void compare_member(struct comparison *comparison, const cJSON *const *objects, int run,
                           const char *name)
{
    const cJSON *values[PAGE_MOST_RUNS] = {0};
    size_t path_size = comparison->path.size;
    int present = 0;
    int nested = 0;

    for (int i = 0; i < comparison->views->count; i++) {
        values[i] = json_member(objects[i], name);
        if (i < run && values[i] != NULL)
            return;
        present += values[i] != NULL;
        nested += cJSON_IsObject(values[i]);
    }

    buffer_print(&comparison->path, "%s%s", path_size > 0 ? "." : "", name);
    if (nested > 1 && nested == present)
        compare_members(comparison, values);
    else if (!are_equal(values, comparison->views->count))
        add_row(comparison, values);
    buffer_truncate(&comparison->path, path_size);
}

static void compare_members(struct comparison *comparison, const cJSON *const *objects)
{
    const cJSON *member = NULL;

    for (int run = 0; run < comparison->views->count; run++)
        if (cJSON_IsObject(objects[run]))
            cJSON_ArrayForEach(member, objects[run])
                compare_member(comparison, objects, run, member->string);
}

static void print_table(struct buffer *out, struct comparison *comparison)
{
    const struct views *views = comparison->views;

    html_print(out, "<div class='card scroll'><table class='words'><thead><tr><th>Option</th>");
    for (int i = 0; i < views->count; i++) {
        html_print(out, "<th>");
        view_print_tag(out, views, &views->runs[i]);
        html_print(out, "</th>");
    }

    html_print(out, "</tr></thead>\n");
    html_take_markup(out, &comparison->rows);
    html_print(out, "</table></div>\n");
    html_note_left_out(out, comparison->count - MOST_ROWS, "options that differ");
}

void differences_print(struct buffer *out, const struct views *views)
{
    struct comparison comparison = {.views = views};
    const cJSON *stages[PAGE_MOST_RUNS] = {0};

    if (views->count < 2)
        return;

    for (int i = 0; i < views->count; i++) {
        const struct run_view *view = &views->runs[i];

        if (view->recipe == NULL) {
            html_print(out, "<p class='note'>Options cannot be compared: %s</p>\n",
                       view->recipe_error.text);
            return;
        }
        stages[i] = json_member(view->recipe, "stages");
    }
    compare_members(&comparison, stages);

    if (comparison.count > 0)
        print_table(out, &comparison);
    else
        html_note(out, "No option differs.");

    out->failed |= comparison.path.failed;
    buffer_free(&comparison.path);
}
