#include "pipeline/stages/stages.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/outputs.h"
#include "pipeline/stages/sharding.h"
#include "pipeline/stages/token_rates.h"

struct tokenize_config {
    const char *data;
    struct corpus_options data_options;
    const char *tokenizer;
    int64_t max_length;
    bool augment;
    bool label_text;
    int64_t shard_rows;
};

#define FIELD(f) OPTION_FIELD(struct tokenize_config, f)
static const struct option tokenize_options[] = {
    {FIELD(data), CORPUS_DATA_OPTION},
    {FIELD(data_options), CORPUS_OPTIONS_OPTION},
    {FIELD(tokenizer), .type = OPTION_INPUT, .required = true,
     .help = "A train_tokenizer or pretrained stage, or a Hugging Face folder with a WordPiece or "
             "byte-level BPE tokenizer."},
    {FIELD(max_length), .type = OPTION_INTEGER, .preset = "32", .min = 3, .max = 65536,
     .help = "The most tokens in a row, its start and end tokens included. Longer text is cut."},
    {FIELD(augment), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Append a training row for each label, with its text. Set it on shard_labels too."},
    {FIELD(label_text), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Also write the split 'lbl', with the text of each label."},
    {FIELD(shard_rows), SHARD_ROWS_OPTION},
    {0},
};

static const char *const token_fields[] = {TOKENS_FIELD, NULL};

struct tokenizing {
    struct tokenize_config config;
    struct sharding sharding;
    struct corpus *corpus;
    struct tokenizer *tokenizer;
    int32_t *ids; /* [max_length] */

    struct token_rates rates[CORPUS_PARTS]; /* the last of them are the current split's */
    int rate_count;
};

static struct corpus_request request_of(const struct tokenize_config *config)
{
    return (struct corpus_request){
        .data = config->data,
        .options = config->data_options,
        .side = CORPUS_TEXT,
        .augment = config->augment,
        .label_text = config->label_text,
    };
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct tokenize_config config;

    options_fill(tokenize_options, options, &config);

    struct corpus_request request = request_of(&config);

    if (corpus_list_sources(&request, sources, err) < 0)
        return -1;
    return config.tokenizer[0] == '@' ? 0 : tokenizer_list_sources(config.tokenizer, sources, err);
}

static int open_inputs(struct tokenizing *work, struct pt_error *err)
{
    struct corpus_request request = request_of(&work->config);

    work->tokenizer = tokenizer_load(work->config.tokenizer, err);
    if (work->tokenizer == NULL)
        return -1;

    work->ids = memory_allocate(work->config.max_length, sizeof *work->ids, err);
    if (work->ids == NULL)
        return -1;

    work->corpus = corpus_find(&request, err);
    return work->corpus != NULL ? corpus_survey(work->corpus, work->sharding.job, err) : -1;
}

static int read_tokens(struct tokenizing *work, struct token_row *tokens, struct pt_error *err)
{
    struct corpus_row row;

    if (corpus_next(work->corpus, &row, err) < 0)
        return -1;
    if (row.text != NULL)
        return tokenizer_encode(work->tokenizer, row.text, tokens, err);
    if (tokenizer_adopt(work->tokenizer, row.tokens.values, row.tokens.count, tokens, err) < 0)
        return corpus_wrap(work->corpus, err);
    return 0;
}

static int make_row(void *context, int64_t row, struct shard_list *lists, struct pt_error *err)
{
    struct tokenizing *work = context;
    struct token_rates *rates = &work->rates[work->rate_count - 1];
    struct token_row tokens = {.ids = work->ids, .max_length = work->config.max_length};
    bool is_measured = work->sharding.job->rank == 0 && token_rates_want(rates, row);

    if (lists == NULL && !is_measured)
        return corpus_next(work->corpus, NULL, err);
    if (read_tokens(work, &tokens, err) < 0)
        return -1;

    if (is_measured)
        token_rates_add(rates, &tokens);
    if (lists != NULL)
        *lists = (struct shard_list){tokens.ids, tokens.length};
    return 0;
}

static int write_splits(struct tokenizing *work, struct pt_error *err)
{
    const struct corpus_split *parts = corpus_facts(work->corpus)->parts;
    const struct shard_split *splits[CORPUS_PARTS] = {0};
    int outcome = STAGE_DONE;

    for (int part = 0; part < CORPUS_PARTS; part++)
        if (part == CORPUS_LABELS ? work->config.label_text : parts[part].is_present)
            splits[part] = sharding_add_part(&work->sharding, &parts[part], token_fields,
                                             work->config.shard_rows);

    reporter_phase(work->sharding.job->reporter, "tokenizing");
    for (int part = 0; outcome == STAGE_DONE && part < CORPUS_PARTS; part++) {
        if (splits[part] == NULL)
            continue;

        work->rates[work->rate_count++] =
            (struct token_rates){.split = parts[part].name, .rows = parts[part].own_rows};
        outcome = sharding_write_part(&work->sharding, splits[part], work->corpus, part, make_row,
                                      work, err);
    }
    return outcome;
}

static int finish(const struct tokenizing *work, struct pt_error *err)
{
    struct tokenizer_facts facts = tokenizer_facts(work->tokenizer);
    const struct attribute attributes[] = {
        {TOKENS_VOCABULARY_SIZE, .value = facts.size},
        {TOKENS_MAX_LENGTH, .value = work->config.max_length},
        {TOKENS_PAD_ID, .value = facts.pad_id},
        {TOKENS_FINGERPRINT, .value = facts.fingerprint},
        {SHARD_SPLIT_FINGERPRINT, .value = corpus_facts(work->corpus)->split_fingerprint,
         .is_optional = true},
        {0},
    };
    const struct stage_job *job = work->sharding.job;
    char folder[PATH_MAX];

    if (job->rank != 0)
        return 0;
    if (path_format(folder, err, "%s/" TOKENS_TOKENIZER_FOLDER, job->output) < 0 ||
        tokenizer_save(work->tokenizer, folder, err) < 0 ||
        token_rates_report(work->rates, work->rate_count, work->config.max_length, job, err) < 0)
        return -1;
    return sharding_finish(&work->sharding, attributes, err);
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct tokenizing work = {.sharding.job = job};

    options_fill(tokenize_options, job->options, &work.config);

    int outcome = open_inputs(&work, err);

    if (outcome == STAGE_DONE)
        outcome = write_splits(&work, err);
    if (outcome == STAGE_DONE)
        outcome = finish(&work, err);

    corpus_destroy(work.corpus);
    tokenizer_destroy(work.tokenizer);
    free(work.ids);
    return outcome;
}

const struct stage_type tokenize_stage = {
    .variant = {"tokenize", "Turns the text of each split into shards of token ids.",
                tokenize_options},
    .version = 2,
    .ranks = STAGE_LOOSE_RANKS,
    .list_sources = list_sources,
    .run = run,
};
