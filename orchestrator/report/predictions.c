/* The first rows of each stage's predictions.txt or captions.jsonl, beside the right answers. */
#include <string.h>

#include "base/memory.h"
#include "orchestrator/line_reader.h"
#include "orchestrator/report/html.h"
#include "orchestrator/report/ranked.h"
#include "orchestrator/report/sections.h"

#define MOST_TABLES 32
#define MOST_CAPTIONS 8
#define MOST_REFERENCES 3
#define TEXT_CHARACTERS 280
#define LABEL_CHARACTERS 48

static void print_ranked_row(struct buffer *out, const struct ranked *ranked, int index)
{
    const struct ranked_row *row = &ranked->rows[index];

    if (ranked->has_texts)
        html_print(out, "<tr><td class='prose'>%.*s</td><td>", TEXT_CHARACTERS,
                   buffer_text(&row->text));
    else
        html_print(out, "<tr><td>%d</td><td>", index + 1);

    for (int i = 0; i < row->predicted_count; i++)
        html_print(out, "<span class='chip%s' title='%s: score %g'>%.*s</span> ",
                   row->predicted[i].is_true ? " right" : "", row->predicted[i].name,
                   row->predicted[i].score, LABEL_CHARACTERS, row->predicted[i].name);

    html_print(out, "</td><td>");
    for (int i = 0; i < row->missed_count && i < RANKED_MISSED; i++)
        html_print(out, "<span class='chip missed'>%.*s</span> ", LABEL_CHARACTERS,
                   row->missed[i].name);
    if (row->missed_count > RANKED_MISSED)
        html_print(out, "<small>and %g more</small>", (double)(row->missed_count - RANKED_MISSED));
    html_print(out, "</td></tr>\n");
}

static int print_ranked(struct buffer *out, const char *path, const struct run_view *view,
                        const char *stage, struct pt_error *err)
{
    struct ranked ranked = {0};
    int result = ranked_read(&ranked, path, view, stage, err);

    if (ranked.count > 0)
        html_print(out, "<thead><tr><th>%s</th><th>Best labels</th><th>%s</th></tr></thead>\n",
                   ranked.has_texts ? "Text, as tokenized" : "Row",
                   ranked.has_truth ? "Other true labels" : "");
    for (int i = 0; i < ranked.count; i++)
        print_ranked_row(out, &ranked, i);

    ranked_free(&ranked);
    return result;
}

static const char *text_of(const cJSON *value)
{
    return cJSON_IsString(value) ? value->valuestring : "";
}

static void print_caption_row(struct buffer *out, const cJSON *record)
{
    const char *caption = text_of(json_member(record, "caption"));
    const cJSON *references = json_member(record, "references");
    const cJSON *reference = NULL;
    bool is_right = false;
    int count = 0;

    cJSON_ArrayForEach(reference, references)
        is_right |= strcmp(text_of(reference), caption) == 0;

    html_print(out,
               "<tr><td class='prose'>%.*s</td><td class='prose%s'>%.*s</td><td class='prose'>",
               TEXT_CHARACTERS, text_of(json_member(record, "clip")), is_right ? " right" : "",
               TEXT_CHARACTERS, caption);
    cJSON_ArrayForEach(reference, references)
        if (count++ < MOST_REFERENCES)
            html_print(out, "<div>%.*s</div>", TEXT_CHARACTERS, text_of(reference));
    if (count > MOST_REFERENCES)
        html_print(out, "<small>and %d more</small>", count - MOST_REFERENCES);
    html_print(out, "</td></tr>\n");
}

static int print_captions(struct buffer *out, const char *path, const struct run_view *view,
                          const char *stage, struct pt_error *err)
{
    struct line_reader reader;
    struct pt_error ignored;
    int found = line_reader_open(&reader, path, err) < 0 ? -1 : 1;

    (void)view;
    (void)stage;
    while (found > 0 && reader.next.lines < MOST_CAPTIONS &&
           (found = line_reader_next_or_rest(&reader, err)) > 0) {
        cJSON *record = json_parse(reader.line, reader.size, path, &ignored);

        if (json_member(record, "caption") != NULL) {
            if (out->size == 0)
                html_print(out, "<thead><tr><th>Clip</th><th>Caption</th><th>References</th></tr>"
                                "</thead>\n");
            print_caption_row(out, record);
        }
        cJSON_Delete(record);
    }

    line_reader_close(&reader);
    return found < 0 ? -1 : 0;
}

/* Each prints a table's content into an empty buffer, or nothing for a file of another form. */
static const struct form {
    const char *name;
    int (*print)(struct buffer *out, const char *path, const struct run_view *view,
                 const char *stage, struct pt_error *err);
} forms[] = {
    {"predictions.txt", print_ranked},
    {"captions.jsonl", print_captions},
};

static void print_table(struct buffer *out, const struct views *views, const struct run_view *view,
                        const char *stage, const struct form *form, const char *path)
{
    struct buffer rows = {0};
    struct pt_error err;

    if (form->print(&rows, path, view, stage, &err) < 0)
        html_note(out, err.text);
    if (rows.size == 0 && !rows.failed)
        return;

    html_print(out, "<div class='card scroll samples'><h3>%s", stage);
    view_print_tag(out, views, view);
    html_print(out, "<small>the start of %s</small></h3><table class='words'>", form->name);
    html_take_markup(out, &rows);
    html_print(out, "</table></div>\n");
}

void predictions_print(struct buffer *out, const struct views *views)
{
    char path[PATH_MAX];
    int count = 0;

    for (const struct run_view *view = views->runs; view < views->runs + views->count; view++) {
        for (int i = 0; i < view->state.stage_count; i++) {
            const char *stage = view->state.stages[i].name;

            for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++)
                if (view_find(path, view, stage, form->name) && count++ < MOST_TABLES)
                    print_table(out, views, view, stage, form, path);
        }
    }
    html_note_left_out(out, count - MOST_TABLES, "files of predictions");
}
