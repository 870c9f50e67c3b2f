/* A chart has no size of its own. Its text and signs are placed in percent, and its curves lie in a
 * square that is stretched to fit, so it is sharp and legible at any width. */
#include "orchestrator/report/chart.h"

#include <math.h>

#include "orchestrator/report/html.h"

#define SIDE 1000             /* of that square */
#define LOGARITHMIC_SPREAD 30 /* the least ratio of the values */
#define MOST_DOTS 40

#define INCIDENT_PLACES 100 /* across the width */
#define LABEL_ROOM 14       /* in percent of it */

struct plot {
    struct buffer *out;
    const struct chart *chart;
    struct axis values;
    double labelled[100 / LABEL_ROOM + 1]; /* where incidents have been named */
    int label_count;
};

static struct bin total_of(const struct chart *chart)
{
    struct bin total = {0};

    for (int i = 0; i < chart->trace_count; i++) {
        struct bin part = curve_total(chart->traces[i].curve);

        bin_merge(&total, &part);
    }
    return total;
}

static struct axis fit_values(const struct chart *chart, const struct bin *total)
{
    if (chart->starts_at_zero)
        return axis_linear(fmin(total->least, 0), total->most);
    if (total->least > 0 && total->most >= LOGARITHMIC_SPREAD * total->least)
        return axis_logarithmic(total->least, total->most);
    return axis_linear(total->least, total->most);
}

static double percent_across(const struct plot *plot, double step)
{
    return 100 * axis_place(plot->chart->steps, step);
}

static double percent_down(const struct plot *plot, double value)
{
    return 100 * (1 - axis_place(&plot->values, value));
}

static void print_point(const struct plot *plot, const char *command, double step, double value)
{
    html_print(plot->out, "%s%d,%d", command, (int)lround(percent_across(plot, step) * SIDE / 100),
               (int)lround(percent_down(plot, value) * SIDE / 100));
}

static void print_axes(const struct plot *plot)
{
    const struct axis *steps = plot->chart->steps;
    struct buffer *out = plot->out;

    for (int i = 0; i < plot->values.tick_count; i++) {
        double y = percent_down(plot, plot->values.ticks[i]);

        html_print(out, "<line class='grid' x2='100%%' y1='%.1f%%' y2='%.1f%%'/>", y, y);
        html_print(out, "<text class='y' x='-8' y='%.1f%%'>", y);
        html_abbreviate(out, plot->values.ticks[i], plot->values.digits);
        html_print(out, "</text>");
    }

    for (int i = 0; i < steps->tick_count; i++) {
        html_print(out, "<text class='x' x='%.1f%%' y='100%%' dy='18'>",
                   percent_across(plot, steps->ticks[i]));
        html_abbreviate(out, steps->ticks[i], steps->digits);
        html_print(out, "</text>");
    }
    html_print(out, "<line class='base' x2='100%%' y1='100%%' y2='100%%'/>\n");
}

/* The end of the stretch of bins from start on that no lack of values breaks. */
static int end_of_stretch(const struct curve *curve, int start)
{
    int end = start;

    while (end < CURVE_BINS && (curve->bins[end].count > 0 || curve->bins[end].missing == 0))
        end++;
    return end;
}

static void print_band(const struct plot *plot, const struct bin *bins, int count)
{
    html_print(plot->out, "<polygon class='band' points='");
    for (int i = 0; i < count; i++)
        if (bins[i].count > 0)
            print_point(plot, " ", bins[i].step, bins[i].most);
    for (int i = count - 1; i >= 0; i--)
        if (bins[i].count > 0)
            print_point(plot, " ", bins[i].step, bins[i].least);
    html_print(plot->out, "'/>");
}

static void print_line(const struct plot *plot, const struct bin *bins, int count)
{
    html_print(plot->out, "<path class='line' d='");
    for (int i = 0; i < count; i++)
        if (bins[i].count > 0)
            print_point(plot, i == 0 ? "M" : " ", bins[i].step, bins[i].value);

    /* So that a lone point shows. */
    html_print(plot->out, "h0'/>");
}

static bool has_spread(const struct bin *bins, int count)
{
    for (int i = 0; i < count; i++)
        if (bins[i].count > 0 && bins[i].least < bins[i].most)
            return true;
    return false;
}

static void print_curve(const struct plot *plot, const struct curve *curve)
{
    html_print(plot->out, "<svg viewBox='0 0 %d %d' preserveAspectRatio='none'>", SIDE, SIDE);

    for (int start = 0; start < CURVE_BINS; start++) {
        if (curve->bins[start].count == 0)
            continue;

        int count = end_of_stretch(curve, start) - start;

        if (has_spread(&curve->bins[start], count))
            print_band(plot, &curve->bins[start], count);
        print_line(plot, &curve->bins[start], count);
        start += count;
    }
    html_print(plot->out, "</svg>");
}

static void print_dots(const struct plot *plot, const struct curve *curve)
{
    if (curve_total(curve).count > MOST_DOTS)
        return;

    for (const struct bin *bin = curve->bins; bin < curve->bins + CURVE_BINS; bin++)
        if (bin->count > 0)
            html_print(plot->out,
                       "<circle class='dot' cx='%.1f%%' cy='%.1f%%' r='3'>"
                       "<title>step %g: %g</title></circle>",
                       percent_across(plot, bin->step), percent_down(plot, bin->value), bin->step,
                       bin->value);
}

/* A tick on the base line for each bin in which a value is missing. */
static void print_gaps(const struct plot *plot, const struct curve *curve)
{
    if (curve_total(curve).missing == 0)
        return;

    html_print(plot->out,
               "<svg viewBox='0 0 %d %d' preserveAspectRatio='none'><path class='gap' d='", SIDE,
               SIDE);
    for (int i = 0; i < CURVE_BINS; i++) {
        double middle = (double)curve->first_step + (i + 0.5) * (double)curve->bin_steps - 0.5;

        if (curve->bins[i].missing > 0)
            html_print(plot->out, "M%.1f,%dv-%d", percent_across(plot, middle) * SIDE / 100, SIDE,
                       SIDE / 30);
    }
    html_print(plot->out, "'/></svg>");
}

static void print_shape(struct buffer *out, enum incident_kind kind)
{
    static const char *const shapes[INCIDENT_KINDS] = {
        [INCIDENT_RESTART] = "M-5,-4h10l-5,9z",
        [INCIDENT_RESIZE] = "M0,-5.5l5.5,5.5l-5.5,5.5l-5.5,-5.5z",
        [INCIDENT_ROLLBACK] = "M-4,-4h8v8h-8z",
    };

    html_print(out, "<path class='sign' d='%s'/>", shapes[kind]);
}

void chart_print_sign(struct buffer *out, enum incident_kind kind, int series)
{
    html_print(out, "<svg class='icon s%d' viewBox='-6 -6 12 12' aria-hidden='true'>", series);
    print_shape(out, kind);
    html_print(out, "</svg>");
}

static bool claim_label(struct plot *plot, double x)
{
    if (!plot->chart->is_large || x > 100 - LABEL_ROOM / 2.0)
        return false;

    for (int i = 0; i < plot->label_count; i++)
        if (fabs(plot->labelled[i] - x) < LABEL_ROOM)
            return false;
    plot->labelled[plot->label_count++] = x;
    return true;
}

static void print_incident(struct plot *plot, const struct incident *incident, double x)
{
    struct buffer *out = plot->out;
    const char *name = incident_name(incident->kind);

    html_print(out, "<svg class='incident' x='%.1f%%'><title>%s at step %g: %s</title>", x, name,
               (double)incident->step, incident->cause);
    html_print(out, "<line y2='100%%'/><g transform='translate(0,-9)'>");
    print_shape(out, incident->kind);

    if (claim_label(plot, x)) {
        if (incident->kind == INCIDENT_RESIZE)
            html_print(out, "<text x='10'>%d → %d ranks</text>", incident->ranks_before,
                       incident->ranks);
        else
            html_print(out, "<text x='10'>%s</text>", name);
    }
    html_print(out, "</g></svg>");
}

/* Of those of a kind that would cover each other, only the first is drawn. */
static void print_incidents(struct plot *plot, const struct past *past)
{
    bool is_taken[INCIDENT_KINDS][INCIDENT_PLACES + 1] = {0};

    for (size_t i = 0; i < past_count(past); i++) {
        const struct incident *incident = past_incident(past, i);
        double x = percent_across(plot, (double)incident->step);
        bool *place = &is_taken[incident->kind][(int)(x * INCIDENT_PLACES / 100)];

        if (!*place)
            print_incident(plot, incident, x);
        *place = true;
    }
}

static void print_caption(const struct plot *plot, const struct bin *total)
{
    const struct chart *chart = plot->chart;
    struct buffer *out = plot->out;

    html_print(out, "<figcaption><span class='title'>%s</span>", chart->title);
    if (plot->values.is_logarithmic)
        html_print(out, "<small>log scale</small>");
    if (total->missing > 0)
        html_print(out, "<small class='failed'>%g not finite</small>", (double)total->missing);

    html_print(out, "<span class='latest'>");
    for (int i = 0; i < chart->trace_count; i++) {
        const struct trace *trace = &chart->traces[i];
        struct bin own = curve_total(trace->curve);

        html_print(out, "<b class='tag s%d' title='%s, at step %g", trace->view->series,
                   trace->view->label, (double)trace->curve->last_step);
        if (own.count > 0)
            html_print(out, "; least %g, mean %g, most %g", own.least, own.value, own.most);
        html_print(out, "'>%g</b>", trace->curve->last_value);
    }
    html_print(out, "</span></figcaption>\n");
}

void chart_print(struct buffer *out, const struct chart *chart)
{
    struct bin total = total_of(chart);
    struct plot plot = {.out = out, .chart = chart, .values = fit_values(chart, &total)};

    html_print(out, "<figure class='card chart%s'>", chart->is_large ? " large" : "");
    print_caption(&plot, &total);
    html_print(out, "<div class='plot'><svg role='img' aria-label='%s, by step'>", chart->title);
    print_axes(&plot);

    /* The first run lies on top. */
    for (int i = chart->trace_count - 1; i >= 0; i--) {
        const struct trace *trace = &chart->traces[i];

        html_print(out, "<g class='s%d'>", trace->view->series);
        print_incidents(&plot, trace->past);
        print_curve(&plot, trace->curve);
        print_dots(&plot, trace->curve);
        print_gaps(&plot, trace->curve);
        html_print(out, "</g>\n");
    }
    html_print(out, "</svg></div></figure>\n");
}
