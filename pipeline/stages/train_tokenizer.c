#include "pipeline/stages/stages.h"

#include "pipeline/stages/text/lines.h"
#include "pipeline/stages/tokenizer/tokenizer.h"
#include "pipeline/stages/wordpiece/learn.h"
#include "pipeline/stages/xc/layout.h"

/* Room for about 700,000 distinct words. */
#define CENSUS_LIMIT_BYTES (16 << 20)

struct train_tokenizer_config {
    const char *data;
    int64_t size;
    bool augment;
};

#define FIELD(f) OPTION_FIELD(struct train_tokenizer_config, f)
static const struct option train_tokenizer_options[] = {
    {FIELD(data), XC_DATA_OPTION},
    {FIELD(size), .type = OPTION_INTEGER, .preset = "8000", .min = 16,
     .max = VOCABULARY_MOST_TOKENS,
     .help = "Tokens in the vocabulary, the five special ones included. A small corpus may yield "
             "fewer."},
    {FIELD(augment), .type = OPTION_BOOLEAN, .preset = "false",
     .help = "Learn from the labels' text in Y.txt too."},
    {0},
};

struct corpus {
    struct xc_file documents;
    struct xc_file label_text; /* present only when augmenting */
};

struct counting {
    struct census census;
    struct reporter *reporter;
    int64_t lines;
};

static int find_corpus(struct corpus *corpus, const struct train_tokenizer_config *config,
                       struct pt_error *err)
{
    corpus->label_text.present = false;
    if (xc_file_find(&corpus->documents, config->data, xc_splits[XC_TRAINING].text, true, err) < 0)
        return -1;
    if (config->augment)
        return xc_file_find(&corpus->label_text, config->data, XC_LABEL_TEXT, true, err);
    return 0;
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct train_tokenizer_config config;
    struct corpus corpus;

    options_fill(train_tokenizer_options, options, &config);
    if (config.data[0] == '@')
        return 0;

    if (find_corpus(&corpus, &config, err) < 0 || xc_file_list(&corpus.documents, sources, err) < 0)
        return -1;
    return xc_file_list(&corpus.label_text, sources, err);
}

static int count_line(void *context, const struct line *line, struct pt_error *err)
{
    struct counting *counting = context;

    if (reporter_asked_to_leave(counting->reporter))
        return STAGE_LEFT;

    reporter_progress(counting->reporter, ++counting->lines, 0, "lines");
    return census_add(&counting->census, line->text, err);
}

static int count_words(struct counting *counting, const struct corpus *corpus, struct pt_error *err)
{
    reporter_phase(counting->reporter, "counting words");

    int outcome = lines_visit(corpus->documents.path, count_line, counting, err);

    if (outcome == STAGE_DONE && corpus->label_text.present)
        outcome = lines_visit(corpus->label_text.path, count_line, counting, err);
    if (outcome == STAGE_DONE && census_size(&counting->census) == 0)
        return pt_reject(err, "%s: holds no words to learn from; put a document on each line",
                         corpus->documents.path);
    return outcome;
}

static int save(struct vocabulary *vocabulary, const char *folder, struct pt_error *err)
{
    struct tokenizer *tokenizer = tokenizer_from_vocabulary(vocabulary, err);
    int result = tokenizer != NULL ? tokenizer_save(tokenizer, folder, err) : -1;

    tokenizer_destroy(tokenizer);
    return result;
}

static int learn_and_save(const struct stage_job *job, const struct census *census, int32_t size,
                          struct pt_error *err)
{
    struct vocabulary vocabulary = {0};
    int outcome;

    reporter_phase(job->reporter, "merging");
    if (vocabulary_learn(&vocabulary, census, size, job->reporter, err) < 0)
        outcome = -1;
    else if (reporter_asked_to_leave(job->reporter))
        outcome = STAGE_LEFT;
    else
        outcome = save(&vocabulary, job->output, err);

    vocabulary_free(&vocabulary);
    return outcome;
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct train_tokenizer_config config;
    struct corpus corpus;
    struct counting counting = {.census.limit_bytes = CENSUS_LIMIT_BYTES,
                                .reporter = job->reporter};

    options_fill(train_tokenizer_options, job->options, &config);
    if (find_corpus(&corpus, &config, err) < 0)
        return -1;

    int outcome = count_words(&counting, &corpus, err);

    if (outcome == STAGE_DONE)
        outcome = learn_and_save(job, &counting.census, (int32_t)config.size, err);

    census_free(&counting.census);
    return outcome;
}

const struct stage_type train_tokenizer_stage = {
    .variant = {"train_tokenizer",
                "Learns an uncased WordPiece vocabulary from the training text, and writes it as a "
                "Hugging Face tokenizer folder.",
                train_tokenizer_options},
    .version = 2,
    .ranks = STAGE_ONE_RANK,
    .list_sources = list_sources,
    .run = run,
};
