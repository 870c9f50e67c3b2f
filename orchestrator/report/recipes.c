/* Each run's resolved recipe, as JSON that can be copied and submitted. */
#include "orchestrator/report/html.h"
#include "orchestrator/report/sections.h"

static void print_value(struct buffer *out, const cJSON *value, int depth);

static void print_object(struct buffer *out, const cJSON *object, int depth)
{
    const cJSON *member = NULL;

    html_print(out, "{");
    cJSON_ArrayForEach(member, object) {
        struct buffer name = {0};

        json_print_string(&name, member->string);
        buffer_print(out, "\n%*s<i>", 2 * (depth + 1), "");
        html_take_text(out, &name);
        html_print(out, "</i>: ");
        print_value(out, member, depth + 1);
        html_print(out, "%s", member->next != NULL ? "," : "");
    }
    buffer_print(out, "\n%*s}", 2 * depth, "");
}

static void print_value(struct buffer *out, const cJSON *value, int depth)
{
    struct buffer text = {0};

    if (cJSON_IsObject(value) && value->child != NULL) {
        print_object(out, value, depth);
        return;
    }

    json_print(&text, value, JSON_ONE_LINE);
    html_take_text(out, &text);
}

void recipes_print(struct buffer *out, const struct views *views)
{
    for (const struct run_view *view = views->runs; view < views->runs + views->count; view++) {
        if (view->recipe == NULL) {
            html_note(out, view->recipe_error.text);
            continue;
        }

        html_print(out, "<details class='card recipe'><summary>recipe.json, with every default");
        view_print_tag(out, views, view);
        html_print(out, "</summary><pre>");
        print_value(out, view->recipe, 0);
        html_print(out, "</pre></details>\n");
    }
}
