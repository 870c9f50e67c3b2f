/* orchestrator/command_line.h - a program and its arguments, in a buffer: each word with its NUL.
 *
 * No shell ever reads one. As with any buffer, a lack of memory shows once, at the end. */
#pragma once

#include "base/buffer.h"

void command_line_add(struct buffer *words, const char *format, ...) PT_PRINTF(2, 3);

/* For exec. The result points into words, and is the caller's to free. */
char **command_line_split(const struct buffer *words, struct pt_error *err);

/* Appends the words as a line that a shell would take back. */
void command_line_print(const struct buffer *words, struct buffer *text);
