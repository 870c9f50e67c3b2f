#include "pipeline/stages/stages.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/output.h"
#include "pipeline/stages/outputs.h"
#include "pipeline/stages/sharding.h"

/* Labels in each sample of the frequency split. */
#define FREQUENCY_BLOCK 4096

struct shard_labels_config {
    const char *data;
    struct corpus_options data_options;
    bool augment;
    int64_t shard_rows;
};

#define FIELD(f) OPTION_FIELD(struct shard_labels_config, f)
static const struct option shard_labels_options[] = {
    {FIELD(data), CORPUS_DATA_OPTION},
    {FIELD(data_options), CORPUS_OPTIONS_OPTION},
    {FIELD(augment), .type = OPTION_BOOLEAN, .preset = "false",
     .help =
         "Append a training row for each label, with that label alone. Set it on tokenize too."},
    {FIELD(shard_rows), SHARD_ROWS_OPTION},
    {0},
};

static const char *const label_fields[] = {LABELS_FIELD, LABELS_FILTER_FIELD, NULL};
static const char *const frequency_fields[] = {LABELS_FREQUENCY_FIELD, NULL};

struct labelling {
    struct shard_labels_config config;
    struct sharding sharding;
    struct corpus *corpus;
    const struct corpus_facts *facts;

    int32_t *frequencies; /* [labels] on rank 0, which writes them; otherwise NULL */
    int64_t counted_rows; /* how many of the current split's rows go into them */
};

static struct corpus_request request_of(const struct shard_labels_config *config)
{
    return (struct corpus_request){
        .data = config->data,
        .options = config->data_options,
        .side = CORPUS_TARGETS,
        .augment = config->augment,
    };
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct shard_labels_config config;

    options_fill(shard_labels_options, options, &config);

    struct corpus_request request = request_of(&config);

    return corpus_list_sources(&request, sources, err);
}

static int open_inputs(struct labelling *work, struct pt_error *err)
{
    const struct stage_job *job = work->sharding.job;
    struct corpus_request request = request_of(&work->config);

    work->corpus = corpus_find(&request, err);
    if (work->corpus == NULL)
        return -1;

    int outcome = corpus_survey(work->corpus, job, err);

    work->facts = corpus_facts(work->corpus);
    if (outcome != STAGE_DONE || job->rank != 0)
        return outcome;

    work->frequencies = memory_allocate(work->facts->labels, sizeof *work->frequencies, err);
    return work->frequencies != NULL ? STAGE_DONE : -1;
}

static int make_row(void *context, int64_t number, struct shard_list *lists, struct pt_error *err)
{
    struct labelling *work = context;
    bool is_counted = number < work->counted_rows;
    struct corpus_row row = {0};

    if (corpus_next(work->corpus, lists != NULL || is_counted ? &row : NULL, err) < 0)
        return -1;

    for (int64_t i = 0; is_counted && i < row.labels.count; i++)
        work->frequencies[row.labels.values[i]]++;
    if (lists != NULL) {
        lists[0] = row.labels;
        lists[1] = row.filter;
    }
    return 0;
}

/* One shard, so that it falls to rank 0 and only that rank has to parse every training row. */
static struct shard_split describe_frequencies(const struct corpus_facts *facts)
{
    int64_t blocks = divide_up(facts->labels, FREQUENCY_BLOCK);

    return (struct shard_split){LABELS_FREQUENCY_SPLIT, facts->parts[CORPUS_TRAINING].source,
                                frequency_fields, blocks, blocks};
}

static int make_frequency_row(void *context, int64_t row, struct shard_list *lists,
                              struct pt_error *err)
{
    const struct labelling *work = context;
    struct span block = span_block(work->facts->labels, FREQUENCY_BLOCK, row);

    (void)err;
    if (lists != NULL)
        *lists = (struct shard_list){work->frequencies + block.first, block.count};
    return 0;
}

static int write_splits(struct labelling *work, struct pt_error *err)
{
    const struct corpus_split *parts = work->facts->parts;
    const struct shard_split *splits[CORPUS_SPLITS] = {0};
    struct sharding *sharding = &work->sharding;
    int outcome = STAGE_DONE;

    for (int part = 0; part < CORPUS_SPLITS; part++)
        if (parts[part].is_present)
            splits[part] =
                sharding_add_part(sharding, &parts[part], label_fields, work->config.shard_rows);

    const struct shard_split *frequencies =
        sharding_add(sharding, describe_frequencies(work->facts));

    reporter_phase(sharding->job->reporter, "sharding");
    for (int part = 0; outcome == STAGE_DONE && part < CORPUS_SPLITS; part++) {
        bool is_counted = part == CORPUS_TRAINING && work->frequencies != NULL;

        work->counted_rows = is_counted ? parts[part].own_rows : 0;
        if (splits[part] != NULL)
            outcome = sharding_write_part(sharding, splits[part], work->corpus, part, make_row,
                                          work, err);
    }

    if (outcome != STAGE_DONE)
        return outcome;
    return sharding_write(sharding, frequencies, make_frequency_row, work, err);
}

static int write_names(const struct labelling *work, struct output *output, struct pt_error *err)
{
    struct corpus_row row;

    if (corpus_start(work->corpus, CORPUS_LABELS, err) < 0)
        return -1;

    for (int64_t label = 0; label < work->facts->labels; label++)
        if (corpus_next(work->corpus, &row, err) < 0 ||
            output_print(output, err, "%s\n", row.text) < 0)
            return -1;

    return corpus_finish(work->corpus, err) < 0 ? -1 : output_finish(output, err);
}

static int save_names(const struct labelling *work, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" LABELS_NAMES_FILE, work->sharding.job->output) < 0)
        return -1;

    struct output *output = output_create(path, err);
    int result = output != NULL ? write_names(work, output, err) : -1;

    output_destroy(output);
    return result;
}

static int finish(const struct labelling *work, struct pt_error *err)
{
    const struct corpus_facts *facts = work->facts;
    const struct attribute attributes[] = {
        {LABELS_COUNT, .value = facts->labels},
        {LABELS_COUNTED_ROWS, .value = facts->parts[CORPUS_TRAINING].own_rows},
        {LABELS_FINGERPRINT, .value = facts->names_fingerprint, .is_optional = true},
        {SHARD_SPLIT_FINGERPRINT, .value = facts->split_fingerprint, .is_optional = true},
        {0},
    };

    if (work->sharding.job->rank != 0)
        return 0;
    if (facts->parts[CORPUS_LABELS].is_present && save_names(work, err) < 0)
        return -1;
    return sharding_finish(&work->sharding, attributes, err);
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct labelling work = {.sharding.job = job};

    options_fill(shard_labels_options, job->options, &work.config);

    int outcome = open_inputs(&work, err);

    if (outcome == STAGE_DONE)
        outcome = write_splits(&work, err);
    if (outcome == STAGE_DONE)
        outcome = finish(&work, err);

    corpus_destroy(work.corpus);
    free(work.frequencies);
    return outcome;
}

const struct stage_type shard_labels_stage = {
    .variant = {"shard_labels",
                "Turns the labels and filter of each split into shards, counts the training rows "
                "of each label, and keeps the labels' names.",
                shard_labels_options},
    .version = 2,
    .ranks = STAGE_LOOSE_RANKS,
    .list_sources = list_sources,
    .run = run,
};
