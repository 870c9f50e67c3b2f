/* tests/pipeline/stages/harness.h - run a stage inside the test, and look at what it wrote. */
#pragma once

#include "pipeline/stages/stages.h"

/* Ids 0 to 4 are the special tokens, then come a=5, b=6, ab=7, ##b=8 and A=9. */
#define TINY_VOCABULARY "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nab\n##b\nA\n"

/* Writes data/, with three training rows, two test rows and four labels, and tokenizer/. */
void write_tiny_data(void);
/* Appends a gzip member. */
void append_gzip(const char *path, const void *data, size_t size);

/* options is JSON with ' for ". The caller deletes the result. */
cJSON *resolve_options(const struct stage_type *type, const char *options);

/* The job needs only output, and whatever else differs from a lone rank's. */
int run_job(const struct stage_type *type, const char *options, struct stage_job job,
            struct pt_error *err);
/* Asserts that every rank is done. Each has as many threads as there are ranks. */
void run_stage(const struct stage_type *type, const char *options, const char *output, int ranks);
void assert_refused(const struct stage_type *type, const char *options, const char *message);
/* Likewise by the table or the stage's check, before anything runs. */
void assert_refused_early(const struct stage_type *type, const char *options, const char *message);
/* Asserts that a rank that was asked to leave does so, with nothing finished in out/. */
void assert_leaves(const struct stage_type *type, const char *options);

/* rows is the field's values, with a blank between two of them and a '|' after each sample. */
void assert_rows(const char *folder, const char *split, const char *field, const char *rows);
void assert_attribute(const char *folder, const char *name, int value);
void assert_same_folders(const char *one, const char *other);
