/* orchestrator/report/page.h - one HTML page about some runs, which needs no other file.
 *
 * It goes by the files in a run and knows no model. The runs may be live, and are only read. */
#pragma once

#include "base/buffer.h"

/* style.css has a look for each. */
#define PAGE_MOST_RUNS 16

/* Fails when a run's event log cannot be read. Any other file may be missing or damaged. */
int page_print(struct buffer *out, const char *const *runs, int count, struct pt_error *err);
