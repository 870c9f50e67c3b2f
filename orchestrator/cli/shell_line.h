/* orchestrator/cli/shell_line.h - a command line that is still being typed, as words.
 *
 * Quotes, backslashes and a leading "~/" mean what they do to a shell. Nothing else is expanded. */
#pragma once

#include "base/buffer.h"

struct shell_line {
    struct buffer text; /* the words, each with its NUL */
    struct buffer list; /* of char *, into text */
    char **words;
    int count;   /* at least 1; the last word is unfinished, and may be empty */
    char quote;  /* that is still open at the end, or 0 */
    bool is_cut; /* it ends with a backslash that has nothing to escape yet */
};

/* The caller frees line even after a failure. */
int shell_line_split(struct shell_line *line, const char *typed, struct pt_error *err);
void shell_line_free(struct shell_line *line);

/* Appends what has to be typed at the line's end to continue its last word with this text. Returns
 * false, and may have appended part, for text that could steer a terminal or end the quote. */
bool shell_line_spell(const struct shell_line *line, const char *text, size_t size,
                      struct buffer *out);
