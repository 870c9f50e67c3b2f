/* orchestrator/line_reader.h - the whole lines of a log that may be growing, torn or missing.
 *
 * One at a time, since a long run's log is larger than all else that the orchestrator holds. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

struct line_place {
    int64_t offset;
    long lines; /* before it */
};

struct line_reader {
    const char *path;
    FILE *file; /* NULL if there is none, which reads as an empty one */
    char *line;
    size_t size; /* of the line, with its newline */
    size_t capacity;
    struct line_place next;
};

/* path has to outlive the reader, which may be closed even after a failure. */
int line_reader_open(struct line_reader *reader, const char *path, struct pt_error *err);
void line_reader_close(struct line_reader *reader);

/* Returns 1, or 0 at the end or at a torn line, or -1. */
int line_reader_next(struct line_reader *reader, struct pt_error *err);
/* Likewise, but a last line counts without its newline, as a user's program may leave it. */
int line_reader_next_or_rest(struct line_reader *reader, struct pt_error *err);
int line_reader_go_back(struct line_reader *reader, struct line_place place, struct pt_error *err);
