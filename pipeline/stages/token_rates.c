#include "pipeline/stages/token_rates.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/number.h"
#include "pipeline/stages/outputs.h"

#define MOST_MEASURED_ROWS 65536
#define HIGH_UNKNOWN_PERCENT 2
#define HIGH_CUT_PERCENT 25
#define HIGH_EMPTY_PERCENT 50

bool token_rates_want(const struct token_rates *rates, int64_t row)
{
    return row < rates->rows && row % divide_up(rates->rows, MOST_MEASURED_ROWS) == 0;
}

void token_rates_add(struct token_rates *rates, const struct token_row *row)
{
    rates->measured_rows++;
    rates->cut_rows += row->is_cut;
    rates->empty_rows += row->is_empty;
    rates->tokens += row->length;
    rates->unknown_tokens += row->unknown;
}

static double percent(int64_t part, int64_t whole)
{
    return 100.0 * (double)part / (double)larger(whole, 1);
}

static double unknown_percent(const struct token_rates *rates)
{
    return percent(rates->unknown_tokens, rates->tokens);
}

static double cut_percent(const struct token_rates *rates)
{
    return percent(rates->cut_rows, rates->measured_rows);
}

/* The first split stands for all, unless another is bad. */
static void tell(const struct token_rates *rates, int count, int64_t max_length,
                 struct reporter *reporter)
{
    const struct token_rates *most_unknown = rates;
    const struct token_rates *most_cut = rates;

    for (int i = 1; i < count; i++) {
        if (unknown_percent(&rates[i]) > unknown_percent(most_unknown))
            most_unknown = &rates[i];
        if (cut_percent(&rates[i]) > cut_percent(most_cut))
            most_cut = &rates[i];
    }

    reporter_tell(reporter, "in %s, %.2f%% of tokens are unknown and %.1f%% of rows are cut",
                  rates->split, unknown_percent(rates), cut_percent(rates));
    if (unknown_percent(most_unknown) > HIGH_UNKNOWN_PERCENT)
        reporter_warn(reporter,
                      "%.1f%% of the tokens in %s are unknown to the tokenizer; use one that was "
                      "made for this text's language",
                      unknown_percent(most_unknown), most_unknown->split);
    if (cut_percent(most_cut) > HIGH_CUT_PERCENT)
        reporter_warn(reporter,
                      "%.1f%% of the rows in %s are cut at %" PRId64
                      " tokens; raise max_length if their ends matter",
                      cut_percent(most_cut), most_cut->split, max_length);
}

static void warn_of_empty_rows(const struct token_rates *rates, struct reporter *reporter)
{
    double share = percent(rates->empty_rows, rates->measured_rows);

    if (share > HIGH_EMPTY_PERCENT)
        reporter_warn(reporter,
                      "%.0f%% of the rows in %s have no text; check the file, and "
                      "data_options.text_column or title_only",
                      share, rates->split);
}

static int save(const struct token_rates *rates, int count, const char *path, struct pt_error *err)
{
    cJSON *document = json_create_document("ptflow token rates", 1);
    cJSON *splits = cJSON_AddObjectToObject(document, "splits");

    for (int i = 0; i < count; i++) {
        cJSON *split = cJSON_AddObjectToObject(splits, rates[i].split);

        cJSON_AddNumberToObject(split, "measured_rows", (double)rates[i].measured_rows);
        cJSON_AddNumberToObject(split, "cut_rows", (double)rates[i].cut_rows);
        cJSON_AddNumberToObject(split, "tokens", (double)rates[i].tokens);
        cJSON_AddNumberToObject(split, "unknown_tokens", (double)rates[i].unknown_tokens);
    }

    int result = json_save(path, document, err);

    cJSON_Delete(document);
    return result;
}

int token_rates_report(const struct token_rates *rates, int count, int64_t max_length,
                       const struct stage_job *job, struct pt_error *err)
{
    char path[PATH_MAX];

    tell(rates, count, max_length, job->reporter);
    for (int i = 0; i < count; i++)
        warn_of_empty_rows(&rates[i], job->reporter);

    if (path_format(path, err, "%s/" TOKENS_RATES_FILE, job->output) < 0)
        return -1;
    return save(rates, count, path, err);
}
