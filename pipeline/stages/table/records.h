/* pipeline/stages/table/records.h - split the lines of a CSV or TSV file into fields.
 *
 * Bad quoting is noted and not refused, since the reader may only be trying a dialect out. */
#pragma once

#include "pipeline/stages/table/fields.h"
#include "pipeline/stages/text/lines.h"

struct dialect {
    char separator;
    bool has_bare_quotes; /* they are text, and enclose nothing */
};

/* The dialect may change between records. */
struct records {
    const char *path;
    struct dialect dialect;
    struct lines *lines;

    /* The last record. */
    struct fields fields;
    int64_t first_line;
    int64_t last_line;
    bool has_quoted_field;
    bool has_loose_quote; /* in a field that is not quoted */
    const char *flaw;     /* its first, with the remedy; or NULL */
    size_t flawed_field;
};

/* Close it whether or not this succeeds. */
int records_open(struct records *records, const char *path, struct dialect dialect,
                 struct pt_error *err);
/* Returns 1, 0 at the end, or -1. A blank line is a record of one empty field. */
int records_next(struct records *records, struct pt_error *err);
void records_close(struct records *records);

/* Refuses the last record if it has a flaw. The error gives no place. */
int records_check(const struct records *records, struct pt_error *err);
/* Puts the file and the last record's line before what err says, and is worth -1. */
int records_wrap(const struct records *records, struct pt_error *err);
