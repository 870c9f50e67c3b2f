/* orchestrator/line_cutter.h - from a pipe's bytes, which come in pieces of any size, to lines. */
#pragma once

#include "base/report.h"

/* A longer line comes out in pieces. */
#define LINE_CUTTER_BYTES ((size_t)16 * REPORT_LINE_BYTES)

/* Start from a zeroed one. */
struct line_cutter {
    char held[LINE_CUTTER_BYTES + 1]; /* from the start of a line */
    size_t size;
};

/* line has a NUL in place of its newline, and lasts for the visit. */
typedef void line_visitor(void *context, const char *line, size_t size);

/* Where to read the next bytes to, and how many fit, which is at least one. */
char *line_cutter_room(struct line_cutter *cutter, size_t *capacity);
/* So many were read. Visits the lines that they complete. */
void line_cutter_take(struct line_cutter *cutter, size_t size, line_visitor *visit, void *context);
