/* The metrics.json of each finished stage, as tables. Stages of one name share theirs. */
#include <string.h>

#include "orchestrator/report/html.h"
#include "orchestrator/report/page.h"
#include "orchestrator/report/sections.h"
#include "orchestrator/summary.h"

#define MOST_METRICS 256 /* of a file */
#define MOST_COLUMNS 16
#define VALUE_CHARACTERS 80
#define BUDGET_BYTES (2 << 20)

struct sheet {
    struct buffer *out;
    const struct views *views;
    int left_out; /* stages */

    /* Of the stage at hand. */
    cJSON *metrics[PAGE_MOST_RUNS]; /* NULL for a run that has none */
    int64_t columns[MOST_COLUMNS];  /* the k of names such as "P@5", rising */
    int column_count;
};

static int find_column(const struct sheet *sheet, int64_t k)
{
    int column = 0;

    while (column < sheet->column_count && sheet->columns[column] < k)
        column++;
    return column;
}

/* Whether the metric belongs in the table of name by k. */
static bool is_cell(const struct sheet *sheet, const cJSON *metric, struct cutoff *cutoff)
{
    if (!cJSON_IsNumber(metric) || !summary_split_key(metric->string, cutoff))
        return false;

    int column = find_column(sheet, cutoff->k);

    return column < sheet->column_count && sheet->columns[column] == cutoff->k;
}

static void add_columns(struct sheet *sheet, const cJSON *metrics)
{
    const cJSON *metric = NULL;
    struct cutoff cutoff;

    cJSON_ArrayForEach(metric, metrics) {
        if (sheet->column_count == MOST_COLUMNS || !cJSON_IsNumber(metric) ||
            !summary_split_key(metric->string, &cutoff) || is_cell(sheet, metric, &cutoff))
            continue;

        int column = sheet->column_count++;

        for (; column > 0 && sheet->columns[column - 1] > cutoff.k; column--)
            sheet->columns[column] = sheet->columns[column - 1];
        sheet->columns[column] = cutoff.k;
    }
}

/* The first of a run's cells in the row that has this k, or any k if that is zero. */
static const cJSON *find_cell(const struct sheet *sheet, int run, const struct cutoff *row,
                              int64_t k)
{
    const cJSON *metric = NULL;
    struct cutoff cell;

    cJSON_ArrayForEach(metric, sheet->metrics[run])
        if (strncmp(metric->string, row->name, (size_t)row->name_size) == 0 &&
            is_cell(sheet, metric, &cell) && cell.name_size == row->name_size &&
            (k == 0 || cell.k == k))
            return metric;
    return NULL;
}

static void print_cells(const struct sheet *sheet, int run, const struct cutoff *row)
{
    for (int column = 0; column < sheet->column_count; column++) {
        const cJSON *metric = find_cell(sheet, run, row, sheet->columns[column]);

        if (metric != NULL)
            html_print(sheet->out, "<td>%.2f</td>", metric->valuedouble);
        else
            html_print(sheet->out, "<td class='absent'>–</td>");
    }
}

/* A line for each run that has the row, if this metric is the first of all in it. */
static void print_row(const struct sheet *sheet, const cJSON *metric, const struct cutoff *row)
{
    struct buffer *out = sheet->out;
    struct buffer name = {0};
    bool has_begun = false;

    for (int run = 0; run < sheet->views->count; run++) {
        const cJSON *first = find_cell(sheet, run, row, 0);

        if (first == NULL)
            continue;
        if (!has_begun && first != metric)
            return;

        if (!has_begun)
            buffer_append(&name, row->name, (size_t)row->name_size);
        html_print(out, "<tr class='%s'><th>", has_begun ? "further" : "");
        html_take_text(out, &name);
        html_print(out, "</th><th>");
        view_print_tag(out, sheet->views, &sheet->views->runs[run]);
        html_print(out, "</th>");
        print_cells(sheet, run, row);
        html_print(out, "</tr>\n");
        has_begun = true;
    }
}

static void print_cutoffs(const struct sheet *sheet)
{
    const cJSON *metric = NULL;
    struct cutoff row;

    html_print(sheet->out, "<table><thead><tr><th></th><th></th>");
    for (int column = 0; column < sheet->column_count; column++)
        html_print(sheet->out, "<td>@%g</td>", (double)sheet->columns[column]);
    html_print(sheet->out, "</tr></thead>\n");

    for (int run = 0; run < sheet->views->count; run++)
        cJSON_ArrayForEach(metric, sheet->metrics[run])
            if (is_cell(sheet, metric, &row))
                print_row(sheet, metric, &row);
    html_print(sheet->out, "</table>\n");
}

static void print_value(struct buffer *out, const cJSON *value)
{
    struct buffer text = {0};

    if (value == NULL || cJSON_IsNull(value)) {
        html_print(out, "<td class='absent'>–</td>");
    } else if (cJSON_IsNumber(value)) {
        json_print_number(&text, value->valuedouble);
        html_print(out, "<td title='%s'>%g</td>", buffer_text(&text), value->valuedouble);
    } else {
        json_print(&text, value, JSON_ONE_LINE);
        html_print(out, "<td>%.*s</td>", VALUE_CHARACTERS, buffer_text(&text));
    }
    out->failed |= text.failed;
    buffer_free(&text);
}

/* A row with a column for each run, if this is the first run to have the metric. */
static void print_plain_row(struct buffer *out, const struct sheet *sheet, int run,
                            const char *name)
{
    for (int i = 0; i < run; i++)
        if (json_member(sheet->metrics[i], name) != NULL)
            return;

    html_print(out, "<tr><th>%.*s</th>", VALUE_CHARACTERS, name);
    for (int i = 0; i < sheet->views->count; i++)
        if (sheet->metrics[i] != NULL)
            print_value(out, json_member(sheet->metrics[i], name));
    html_print(out, "</tr>\n");
}

static void print_plain(const struct sheet *sheet)
{
    const struct views *views = sheet->views;
    const cJSON *metric = NULL;
    struct buffer rows = {0};
    struct cutoff cutoff;

    for (int run = 0; run < views->count; run++)
        cJSON_ArrayForEach(metric, sheet->metrics[run])
            if (!is_cell(sheet, metric, &cutoff))
                print_plain_row(&rows, sheet, run, metric->string);
    if (rows.size == 0 && !rows.failed)
        return;

    html_print(sheet->out, "<table><thead class='runs'><tr><th></th>");
    for (int run = 0; run < views->count; run++) {
        if (sheet->metrics[run] != NULL) {
            html_print(sheet->out, "<td>");
            view_print_tag(sheet->out, views, &views->runs[run]);
            html_print(sheet->out, "</td>");
        }
    }
    html_print(sheet->out, "</tr></thead>\n");
    html_take_markup(sheet->out, &rows);
    html_print(sheet->out, "</table>\n");
}

static bool find_metrics(char path[PATH_MAX], const struct run_view *view, const char *stage)
{
    return view_find(path, view, stage, "metrics.json") &&
           state_find(&view->state, stage)->phase == PHASE_DONE;
}

static cJSON *load_metrics(const char *path, struct buffer *notes)
{
    struct pt_error err;
    cJSON *metrics = view_load_object(path, &err);
    const cJSON *last = cJSON_GetArrayItem(metrics, MOST_METRICS - 1);

    if (metrics == NULL)
        html_note(notes, err.text);
    if (last == NULL || last->next == NULL)
        return metrics;

    html_print(notes, "<p class='note'>%s: only its first %d figures are shown.</p>\n", path,
               MOST_METRICS);
    while (last->next != NULL)
        cJSON_Delete(cJSON_DetachItemViaPointer(metrics, last->next));
    return metrics;
}

static void print_card(struct sheet *sheet, const char *stage)
{
    const struct views *views = sheet->views;
    struct buffer notes = {0};
    char path[PATH_MAX];

    sheet->column_count = 0;
    for (int run = 0; run < views->count; run++) {
        bool is_there = find_metrics(path, &views->runs[run], stage);

        sheet->metrics[run] = is_there ? load_metrics(path, &notes) : NULL;
        add_columns(sheet, sheet->metrics[run]);
    }

    html_print(sheet->out, "<div class='card scroll result%s'><h3>%s</h3>\n",
               sheet->column_count > 0 ? " wide" : "", stage);
    if (sheet->column_count > 0)
        print_cutoffs(sheet);
    print_plain(sheet);
    html_take_markup(sheet->out, &notes);
    html_print(sheet->out, "</div>\n");

    for (int run = 0; run < views->count; run++)
        cJSON_Delete(sheet->metrics[run]);
}

static void print_stage(void *context, const char *name)
{
    struct sheet *sheet = context;
    char path[PATH_MAX];
    bool has_metrics = false;

    for (int run = 0; run < sheet->views->count; run++)
        has_metrics |= find_metrics(path, &sheet->views->runs[run], name);

    if (has_metrics && sheet->out->size < BUDGET_BYTES)
        print_card(sheet, name);
    else
        sheet->left_out += has_metrics;
}

void results_print(struct buffer *out, const struct views *views)
{
    struct sheet sheet = {.out = out, .views = views};

    views_visit_stages(views, print_stage, &sheet);
    html_note_left_out(out, sheet.left_out, "stages with results");
}
