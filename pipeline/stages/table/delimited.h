/* pipeline/stages/table/delimited.h - the rows of a CSV or TSV file, each held to its header. */
#pragma once

#include "pipeline/stages/table/records.h"

struct delimited {
    struct records records; /* the last is the row */
    struct fields header;
    int64_t header_line;
    size_t first_row_size; /* in fields; 0 before that row */
};

/* The header may lack columns. Close the reader whether or not this succeeds. */
int delimited_open(struct delimited *reader, const char *path, const struct table_column *columns,
                   size_t column_count, struct pt_error *err);
/* Settles how the rows are quoted, which for TSV reads the file. Call it once, before the rows. */
int delimited_start(struct delimited *reader, struct pt_error *err);
/* Returns 1, 0 at the end, or -1. The row has a field for each name in the header. */
int delimited_next(struct delimited *reader, struct pt_error *err);
void delimited_close(struct delimited *reader);
