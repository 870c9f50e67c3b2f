#include "pipeline/stages/stages.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/outputs.h"
#include "pipeline/stages/sharding.h"
#include "pipeline/stages/tokenizer/tokenizer.h"
#include "pipeline/stages/xc/text_file.h"

struct tokenize_config {
    const char *data;
    const char *tokenizer;
    int64_t max_length;
    bool augment;
    bool label_text;
    int64_t shard_rows;
};

#define FIELD(f) OPTION_FIELD(struct tokenize_config, f)
static const struct option tokenize_options[] = {
    {FIELD(data), XC_DATA_OPTION},
    {FIELD(tokenizer), .type = OPTION_INPUT, .required = true,
     .help = "A train_tokenizer stage, or a Hugging Face folder with a WordPiece vocab.txt."},
    {FIELD(max_length), .type = OPTION_INTEGER, .preset = "32", .min = 3, .max = 65536,
     .help = "The most tokens in a row, its start and end tokens included. Longer text is cut."},
    {FIELD(augment), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Append a training row for each label, with its text from Y.txt. Set it on "
             "shard_labels too."},
    {FIELD(label_text), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Also write the split 'lbl', with the text of each label."},
    {FIELD(shard_rows), SHARD_ROWS_OPTION},
    {0},
};

static const char *const token_fields[] = {TOKENS_FIELD, NULL};

/* A text for each split, and then that of the labels. Those that are not used are not present. */
enum {
    LABEL_TEXT = XC_SPLITS,
    TEXTS
};

struct tokenizing {
    struct tokenize_config config;
    struct text_file texts[TEXTS];
    struct tokenizer *tokenizer;
    int32_t *ids;            /* [max_length] */
    struct text_file *split; /* the one being written */
};

static int find_texts(struct text_file texts[TEXTS], const struct tokenize_config *config,
                      struct pt_error *err)
{
    for (int i = 0; i < XC_SPLITS; i++)
        if (text_file_find(&texts[i], config->data, &xc_splits[i], TEXT_OF_ROWS, err) < 0)
            return -1;

    if (!config->augment && !config->label_text)
        return 0;
    return text_file_find(&texts[LABEL_TEXT], config->data, &xc_splits[XC_TRAINING], TEXT_OF_LABELS,
                          err);
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct tokenize_config config;
    struct text_file texts[TEXTS] = {0};

    options_fill(tokenize_options, options, &config);
    if (config.data[0] != '@' && find_texts(texts, &config, err) < 0)
        return -1;

    for (int i = 0; i < TEXTS; i++)
        if (text_file_list(&texts[i], sources, err) < 0)
            return -1;

    if (config.tokenizer[0] == '@')
        return 0;
    return tokenizer_list_sources(config.tokenizer, sources, err);
}

static int open_inputs(struct tokenizing *work, struct reporter *reporter, struct pt_error *err)
{
    work->tokenizer = tokenizer_load(work->config.tokenizer, err);
    if (work->tokenizer == NULL || find_texts(work->texts, &work->config, err) < 0)
        return -1;

    for (int i = 0; i < TEXTS; i++)
        if (work->texts[i].file.present && text_file_open(&work->texts[i], reporter, err) < 0)
            return -1;

    work->ids = memory_allocate(work->config.max_length, sizeof *work->ids, err);
    return work->ids != NULL ? 0 : -1;
}

static struct shard_split describe_split(const struct tokenizing *work, int index)
{
    struct shard_split split = {
        .name = xc_splits[index].name,
        .source = xc_splits[index].text,
        .fields = token_fields,
        .samples = work->texts[index].documents,
        .shard_samples = work->config.shard_rows,
    };

    if (index == XC_TRAINING && work->config.augment) {
        split.source = "trn_X.txt with augmentation";
        split.samples += work->texts[LABEL_TEXT].documents;
    }
    return split;
}

static int make_row(void *context, int64_t row, struct shard_list *lists, struct pt_error *err)
{
    struct tokenizing *work = context;
    struct text_file *text = row < work->split->documents ? work->split : &work->texts[LABEL_TEXT];
    const char *document = text_file_next(text, err);

    if (document == NULL)
        return -1;

    if (lists != NULL) {
        struct token_row tokens = {.ids = work->ids, .max_length = work->config.max_length};

        if (tokenizer_encode(work->tokenizer, document, &tokens, err) < 0)
            return -1;
        lists->values = tokens.ids;
        lists->count = tokens.length;
    }
    return 0;
}

static int write_label_split(struct tokenizing *work, struct sharding *sharding,
                             const struct shard_split *split, struct pt_error *err)
{
    work->split = &work->texts[LABEL_TEXT];

    int outcome = sharding_write(sharding, split, make_row, work, err);

    if (outcome != STAGE_DONE || !work->config.augment)
        return outcome;

    text_file_close(work->split);
    return text_file_open(work->split, sharding->job->reporter, err);
}

static int write_splits(struct tokenizing *work, struct sharding *sharding, struct pt_error *err)
{
    const struct shard_split *splits[XC_SPLITS] = {0};
    int outcome = STAGE_DONE;

    for (int i = 0; i < XC_SPLITS; i++)
        if (work->texts[i].file.present)
            splits[i] = sharding_add(sharding, describe_split(work, i));

    if (work->config.label_text) {
        struct shard_split labels = {TOKENS_LABEL_SPLIT, XC_LABEL_TEXT, token_fields,
                                     work->texts[LABEL_TEXT].documents, work->config.shard_rows};

        outcome = write_label_split(work, sharding, sharding_add(sharding, labels), err);
    }

    for (int i = 0; outcome == STAGE_DONE && i < XC_SPLITS; i++) {
        work->split = &work->texts[i];
        if (splits[i] != NULL)
            outcome = sharding_write(sharding, splits[i], make_row, work, err);
    }

    for (int i = 0; outcome == STAGE_DONE && i < TEXTS; i++)
        if (work->texts[i].file.present)
            outcome = text_file_check_end(&work->texts[i], err);
    return outcome;
}

static int finish(const struct tokenizing *work, const struct sharding *sharding,
                  struct pt_error *err)
{
    struct tokenizer_facts facts = tokenizer_facts(work->tokenizer);
    const struct attribute attributes[] = {
        {TOKENS_VOCABULARY_SIZE, facts.size},
        {TOKENS_MAX_LENGTH, work->config.max_length},
        {TOKENS_PAD_ID, facts.pad_id},
        {TOKENS_FINGERPRINT, facts.fingerprint},
        {0},
    };
    const struct stage_job *job = sharding->job;
    char folder[PATH_MAX];

    if (path_format(folder, err, "%s/" TOKENS_TOKENIZER_FOLDER, job->output) < 0)
        return -1;
    if (job->rank == 0 && tokenizer_save(work->tokenizer, folder, err) < 0)
        return -1;
    return sharding_finish(sharding, attributes, err);
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct tokenizing work = {0};
    struct sharding sharding = {.job = job};

    options_fill(tokenize_options, job->options, &work.config);
    reporter_phase(job->reporter, "tokenizing");

    int outcome = open_inputs(&work, job->reporter, err);

    if (outcome == STAGE_DONE)
        outcome = write_splits(&work, &sharding, err);
    if (outcome == STAGE_DONE)
        outcome = finish(&work, &sharding, err);

    for (int i = 0; i < TEXTS; i++)
        text_file_close(&work.texts[i]);
    tokenizer_destroy(work.tokenizer);
    free(work.ids);
    return outcome;
}

const struct stage_type tokenize_stage = {
    .variant = {"tokenize", "Turns the text of each split into shards of WordPiece token ids.",
                tokenize_options},
    .version = 1,
    .ranks = STAGE_LOOSE_RANKS,
    .list_sources = list_sources,
    .run = run,
};
