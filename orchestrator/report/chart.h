/* orchestrator/report/chart.h - one figure of one or several runs, over their steps. */
#pragma once

#include "orchestrator/report/axis.h"
#include "orchestrator/report/curve.h"
#include "orchestrator/report/view.h"

struct trace {
    const struct run_view *view;
    const struct curve *curve;
    const struct past *past;
};

struct chart {
    const char *title;
    const struct axis *steps;
    const struct trace *traces;
    int trace_count;
    bool starts_at_zero; /* otherwise it fits its values, and is logarithmic if they spread far */
    bool is_large;       /* and so has room to name its incidents */
};

void chart_print(struct buffer *out, const struct chart *chart);

/* The sign that stands for it in a chart, for use in text. */
void chart_print_sign(struct buffer *out, enum incident_kind kind, int series);
