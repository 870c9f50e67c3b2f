/* orchestrator/report/html.h - write markup in which text can never become markup. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* Like buffer_print, but only the format is markup. These are all of its conversions:
 *
 *     %s      text, safe in HTML, in SVG and in a quoted attribute; control characters and bad
 *             UTF-8 show as \xNN
 *     %.*s    likewise, cut to so many characters with an ellipsis
 *     %g      a number for people: "12,345", "0.01536", "2e-5", "41.2G"
 *     %d, %.1f, %.2f and %% as in printf */
void html_print(struct buffer *out, const char *format, ...) PT_PRINTF(2, 3);

/* Appends plain text as %s would, and frees it. */
void html_take_text(struct buffer *out, struct buffer *text);
/* Appends markup that was written aside, and frees it. */
void html_take_markup(struct buffer *out, struct buffer *markup);

/* A remark, such as why a file is not shown. */
void html_note(struct buffer *out, const char *text);
/* Says that so many more of some things did not fit; nothing unless count is positive. */
void html_note_left_out(struct buffer *out, int64_t count, const char *things);

void html_duration(struct buffer *out, double seconds);
/* In this machine's time zone. */
void html_date(struct buffer *out, double since_1970_s);

/* Plain text with so many significant digits: "0.25", "2e-5", "1.5k", "41.2G". */
void html_abbreviate(struct buffer *out, double number, int digits);
