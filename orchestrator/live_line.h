/* orchestrator/live_line.h - a stage on one line of a terminal, with its bar and colour. */
#pragma once

#include "orchestrator/state.h"

struct line_style {
    int columns;
    int name_columns;
    bool colour;
    bool unicode;
};

/* Appends the line, with no newline. It is narrower than the style's columns. */
void live_line_print(struct buffer *out, const struct stage_state *stage,
                     const struct line_style *style);
