#include "orchestrator/report/page.h"

#include <time.h>

#include "base/memory.h"
#include "orchestrator/report/html.h"
#include "orchestrator/report/sections.h"

/* A second line of defence: the browser runs nothing, and fetches nothing. */
#define POLICY                                                                                     \
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "              \
    "form-action 'none'"

static const unsigned char style[] = {
#include "style.inc"
};

static const struct section {
    const char *id;
    const char *title;
    void (*print)(struct buffer *out, const struct views *views);
} sections[] = {
    {"failures", "What failed", failures_print},
    {"differences", "Differences", differences_print},
    {"stages", "Stages", stages_print},
    {"training", "Training", training_print},
    {"interruptions", "Interruptions", incidents_print},
    {"results", "Results", results_print},
    {"pictures", "Pictures", pictures_print},
    {"predictions", "Predictions", predictions_print},
    {"recipe", "Recipe", recipes_print},
};

static void print_head(struct buffer *out, const struct views *views)
{
    html_print(out, "<!DOCTYPE html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
                    "<meta http-equiv='Content-Security-Policy' content=\"" POLICY "\">\n"
                    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
                    "<title>");
    for (int i = 0; i < views->count; i++)
        html_print(out, "%s%s", i > 0 ? ", " : "", views->runs[i].label);

    html_print(out, " · ptflow</title>\n<style>\n");
    buffer_append(out, style, sizeof style);
    html_print(out, "</style>\n</head>\n");
}

static void print_section(struct buffer *out, struct buffer *links, const struct section *section,
                          const struct views *views)
{
    struct buffer content = {0};

    section->print(&content, views);
    if (content.size == 0 && !content.failed) {
        buffer_free(&content);
        return;
    }

    html_print(links, "<a href='#%s'>%s</a>", section->id, section->title);
    html_print(out, "<section id='%s'><h2>%s</h2>\n", section->id, section->title);
    html_take_markup(out, &content);
    html_print(out, "</section>\n");
}

static void print_body(struct buffer *out, const struct views *views)
{
    struct buffer links = {0};
    struct buffer content = {0};

    for (size_t i = 0; i < COUNT_OF(sections); i++)
        print_section(&content, &links, &sections[i], views);

    html_print(out, "<body class='%s'>\n<nav><div><b>ptflow</b>",
               views->count > 1 ? "many" : "one");
    html_take_markup(out, &links);
    html_print(out, "</div></nav>\n<main>\n");
    overview_print(out, views);
    html_take_markup(out, &content);

    html_print(out, "<footer>As of ");
    html_date(out, (double)time(NULL));
    html_print(out, ". Run <code>ptflow report</code> again to bring it up to date.</footer>\n"
                    "</main>\n</body>\n</html>\n");
}

int page_print(struct buffer *out, const char *const *runs, int count, struct pt_error *err)
{
    struct views views;
    int result = views_open(&views, runs, count, err);

    if (result == 0) {
        print_head(out, &views);
        print_body(out, &views);
        result = buffer_check(out, err);
    }

    views_close(&views);
    return result;
}
