#include "pipeline/stages/stages.h"

#include <stdlib.h>
#include <string.h>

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
     .help = "The most tokens in a row or a caption, its start and end tokens included. Longer "
             "text is cut."},
    {FIELD(augment), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Append a training row for each label, with its text. Set it on shard_labels too."},
    {FIELD(label_text), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Also write the split 'lbl', with the text of each label."},
    {FIELD(shard_rows), SHARD_ROWS_OPTION},
    {0},
};

static const char *const token_fields[] = {TOKENS_FIELD, NULL};
static const char *const caption_fields[] = {CAPTIONS_FIELD, CAPTIONS_LENGTHS_FIELD, NULL};

struct tokenizing {
    struct tokenize_config config;
    struct sharding sharding;
    struct corpus *corpus;
    struct tokenizer *tokenizer;
    struct token_frame frame;

    int32_t *ids;          /* [max_length], of one text */
    struct buffer tokens;  /* int32_t, of all the texts in a row */
    struct buffer lengths; /* int32_t for each of those */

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
    return input_is_stage(config.tokenizer)
               ? 0
               : tokenizer_list_sources(config.tokenizer, sources, err);
}

static bool has_captions(const struct tokenizing *work)
{
    return corpus_facts(work->corpus)->has_captions;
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
    if (work->corpus == NULL)
        return -1;

    work->frame = tokenizer_frame(work->tokenizer);
    if (has_captions(work) && tokenizer_caption_frame(work->tokenizer, &work->frame, err) < 0)
        return pt_wrap(err, "%s", work->config.tokenizer);
    return corpus_survey(work->corpus, work->sharding.job, err);
}

/* text is one of the row's, or NULL if it has ids instead. */
static int add_tokens(struct tokenizing *work, const struct corpus_row *row, const char *text,
                      struct token_rates *rates, struct pt_error *err)
{
    struct token_row tokens = {.ids = work->ids, .max_length = work->config.max_length};

    if (text != NULL) {
        if (tokenizer_encode_framed(work->tokenizer, text, work->frame, &tokens, err) < 0)
            return -1;
    } else if (tokenizer_adopt(work->tokenizer, row->tokens.values, row->tokens.count, &tokens,
                               err) < 0) {
        return corpus_wrap(work->corpus, err);
    }

    int32_t length = (int32_t)tokens.length;

    if (rates != NULL)
        token_rates_add(rates, &tokens);
    buffer_append(&work->tokens, tokens.ids, (size_t)length * sizeof *tokens.ids);
    buffer_append(&work->lengths, &length, sizeof length);
    return buffer_check(&work->tokens, err) < 0 ? -1 : buffer_check(&work->lengths, err);
}

/* rates is NULL for a row that is not measured. */
static int read_tokens(struct tokenizing *work, struct token_rates *rates, struct pt_error *err)
{
    struct corpus_row row;

    if (corpus_next(work->corpus, &row, err) < 0)
        return -1;

    const char *text = row.text;

    buffer_truncate(&work->tokens, 0);
    buffer_truncate(&work->lengths, 0);
    if (text == NULL)
        return add_tokens(work, &row, NULL, rates, err);

    for (int64_t i = 0; i < row.text_count; i++, text += strlen(text) + 1)
        if (add_tokens(work, &row, text, rates, err) < 0)
            return -1;
    return 0;
}

static int make_row(void *context, int64_t row, struct shard_list *lists, struct pt_error *err)
{
    struct tokenizing *work = context;
    struct token_rates *rates = &work->rates[work->rate_count - 1];
    bool is_measured = work->sharding.job->rank == 0 && token_rates_want(rates, row);

    if (lists == NULL && !is_measured)
        return corpus_next(work->corpus, NULL, err);
    if (read_tokens(work, is_measured ? rates : NULL, err) < 0)
        return -1;

    if (lists != NULL)
        lists[0] = corpus_list_of(&work->tokens);
    if (lists != NULL && has_captions(work))
        lists[1] = corpus_list_of(&work->lengths);
    return 0;
}

static int write_splits(struct tokenizing *work, struct pt_error *err)
{
    const struct corpus_split *parts = corpus_facts(work->corpus)->parts;
    const char *const *fields = has_captions(work) ? caption_fields : token_fields;
    const struct shard_split *splits[CORPUS_PARTS] = {0};
    int outcome = STAGE_DONE;

    for (int part = 0; part < CORPUS_PARTS; part++)
        if (part == CORPUS_LABELS ? work->config.label_text : parts[part].is_present)
            splits[part] =
                sharding_add_part(&work->sharding, &parts[part], fields, work->config.shard_rows);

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
    bool pads_with_end = has_captions(work) && facts.pad_id < 0;
    const struct attribute attributes[] = {
        {TOKENS_VOCABULARY_SIZE, .value = facts.size},
        {TOKENS_MAX_LENGTH, .value = work->config.max_length},
        {TOKENS_PAD_ID, .value = pads_with_end ? work->frame.end_id : facts.pad_id},
        {TOKENS_FINGERPRINT, .value = facts.fingerprint},
        {SHARD_SPLIT_FINGERPRINT, .value = corpus_facts(work->corpus)->split_fingerprint,
         .is_optional = true},
        /* For any other text, the list ends here. */
        {has_captions(work) ? CAPTIONS_START_ID : NULL, .value = work->frame.start_id},
        {CAPTIONS_END_ID, .value = work->frame.end_id},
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
    buffer_free(&work.tokens);
    buffer_free(&work.lengths);
    return outcome;
}

const struct stage_type tokenize_stage = {
    .variant = {"tokenize",
                "Turns the text of each split, or the captions of clips, into shards of token ids.",
                tokenize_options},
    .version = 2,
    .ranks = STAGE_LOOSE_RANKS,
    .list_sources = list_sources,
    .run = run,
};
