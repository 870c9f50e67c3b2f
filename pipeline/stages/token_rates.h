/* pipeline/stages/token_rates.h - how much of the text a tokenizer and a length lose. */
#pragma once

#include "base/json.h"
#include "pipeline/stages/tokenizer/tokenizer.h"

/* Of one split. Start from {.split = name, .rows = count}. */
struct token_rates {
    const char *split;
    int64_t rows;

    int64_t measured_rows;
    int64_t cut_rows;
    int64_t empty_rows;
    int64_t tokens;
    int64_t unknown_tokens;
};

/* One rank measures, so it takes only a sample of a large split: rows at even steps. */
bool token_rates_want(const struct token_rates *rates, int64_t row);
void token_rates_add(struct token_rates *rates, const struct token_row *row);

/* Tells the user the rates, as a warning if they are high, and saves them. */
int token_rates_report(const struct token_rates *rates, int count, int64_t max_length,
                       const struct stage_job *job, struct pt_error *err);
