/* The part of corpus.h that finds the files and surveys them. */
#include "pipeline/stages/corpus/form.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/clips/stored.h"
#include "pipeline/stages/outputs.h"

static const struct {
    const char *name;
    const char *filter;
    const char *filter_alias; /* what NGAME and DEXML call it */
} parts[CORPUS_PARTS] = {
    {TRAINING_SPLIT, "trn_filter_labels.txt", "filter_labels_train.txt"},
    {VALIDATION_SPLIT, "val_filter_labels.txt", "filter_labels_val.txt"},
    {"tst", "tst_filter_labels.txt", "filter_labels_test.txt"},
    {TOKENS_LABEL_SPLIT, NULL, NULL},
};

const char *corpus_part_name(enum corpus_part part)
{
    return parts[part].name;
}

static const struct corpus_form *choose_folder_form(const struct corpus_request *request)
{
    const char *folder = request->data;
    const struct corpus_form *with_tokens = request->side == CORPUS_TEXT ? &dat_form : &layout_form;

    if (clips_are_in(folder))
        return &clips_form;
    if (request->options.dat_folder != NULL)
        return with_tokens;
    if (data_file_exists(folder, "trn_X.txt"))
        return &layout_form;
    if (data_file_exists(folder, "trn.json"))
        return &json_form;
    return dat_form_fits(folder) ? with_tokens : &layout_form;
}

static int choose_form(struct corpus *corpus, struct pt_error *err)
{
    const struct corpus_options *options = &corpus->request.options;
    const char *data = corpus->request.data;

    if (!path_is_taken(data))
        return pt_reject(err, "%s: does not exist; set 'data' to a data set's folder, or a table",
                         data);
    if ((options->clean_captions || options->fallback_caption != NULL) && !clips_are_in(data))
        return pt_reject(err,
                         "%s: holds no clips, but data_options is about their captions; set 'data' "
                         "to an extract_frames stage, or remove those options",
                         data);
    if (!path_is_folder(data)) {
        corpus->form = &table_form;
        return 0;
    }

    if (options->text_column != NULL || options->label_column != NULL ||
        options->label_separator != NULL || options->label_names != NULL)
        return pt_reject(err,
                         "%s: is a folder, but data_options names the columns or labels of a "
                         "table; set 'data' to the table's file, or remove those options",
                         data);

    corpus->form = choose_folder_form(&corpus->request);
    return 0;
}

static bool is_wanted(const struct corpus_request *request, enum corpus_part part)
{
    switch (part) {
    case CORPUS_VALIDATION:
        return !request->training_only || request->options.val > 0;
    case CORPUS_TEST:
        return !request->training_only;
    case CORPUS_LABELS:
        return request->side == CORPUS_TARGETS || request->augment || request->label_text;
    default:
        return true;
    }
}

enum data_need corpus_need(const struct corpus *corpus, enum corpus_part part)
{
    bool is_names = part == CORPUS_LABELS && corpus->request.side == CORPUS_TARGETS;

    return part == CORPUS_VALIDATION || is_names ? DATA_OPTIONAL : DATA_REQUIRED;
}

/* Nothing is predicted for training rows, so their filter matters only if some are set aside. */
static int find_filter(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    struct corpus_source *source = &corpus->sources[part];
    struct data_file *file = &source->filter_file;
    const char *folder = corpus->request.data;

    if (!source->is_present || (part == CORPUS_TRAINING && !corpus->is_dealt[CORPUS_VALIDATION]))
        return 0;

    if (data_file_find(file, folder, parts[part].filter, DATA_OPTIONAL, err) < 0)
        return -1;
    if (file->is_present)
        return 0;
    return data_file_find(file, folder, parts[part].filter_alias, DATA_OPTIONAL, err);
}

static int find_sources(struct corpus *corpus, struct pt_error *err)
{
    const struct corpus_request *request = &corpus->request;
    bool is_table = corpus->form == &table_form;

    for (int part = 0; part < CORPUS_PARTS; part++) {
        struct corpus_source *source = &corpus->sources[part];

        source->rows = UNCOUNTED;
        if (is_wanted(request, part) && corpus->form->find(corpus, part, err) < 0)
            return -1;
        source->is_present |= source->file.is_present;
    }

    corpus->is_dealt[CORPUS_TRAINING] = true;
    corpus->is_dealt[CORPUS_TEST] = is_table && request->options.tst > 0;
    corpus->is_dealt[CORPUS_VALIDATION] =
        !corpus->sources[CORPUS_VALIDATION].is_present && request->options.val > 0;
    if (request->training_only)
        corpus->sources[CORPUS_VALIDATION].is_present = false;

    for (int part = 0; request->side == CORPUS_TARGETS && !is_table && part < CORPUS_SPLITS; part++)
        if (find_filter(corpus, part, err) < 0)
            return -1;
    return 0;
}

struct corpus *corpus_find(const struct corpus_request *request, struct pt_error *err)
{
    struct corpus *corpus = memory_allocate(1, sizeof *corpus, err);

    if (corpus == NULL)
        return NULL;

    corpus->request = *request;
    if (choose_form(corpus, err) == 0)
        corpus->state = memory_allocate(1, corpus->form->state_size, err);
    if (corpus->state != NULL && find_sources(corpus, err) == 0)
        return corpus;

    corpus_destroy(corpus);
    return NULL;
}

void corpus_destroy(struct corpus *corpus)
{
    if (corpus == NULL)
        return;

    if (corpus->state != NULL) {
        corpus->form->close(corpus);
        if (corpus->form->release != NULL)
            corpus->form->release(corpus);
    }
    for (int part = 0; part < CORPUS_PARTS; part++)
        filter_free(&corpus->sources[part].filter);
    buffer_free(&corpus->text);
    buffer_free(&corpus->labels);
    buffer_free(&corpus->struck);
    free(corpus->state);
    free(corpus);
}

/* Of a label file that only gives the count, nothing else is keyed. */
static int list_source(const struct corpus *corpus, enum corpus_part part,
                       struct stage_sources *sources, struct pt_error *err)
{
    const struct corpus_source *source = &corpus->sources[part];
    char name[NAME_MAX];

    if (!source->is_present)
        return 0;
    if (data_file_list(&source->file, sources, err) < 0 ||
        data_file_list(&source->companion, sources, err) < 0 ||
        data_file_list(&source->filter_file, sources, err) < 0)
        return -1;
    if (!source->counted_by.is_present)
        return 0;

    snprintf(name, sizeof name, "the count of %s in %s", part == CORPUS_LABELS ? "labels" : "rows",
             source->counted_by.name);
    return stage_sources_add_number(sources, name, source->rows, err);
}

int corpus_list_sources(const struct corpus_request *request, struct stage_sources *sources,
                        struct pt_error *err)
{
    if (input_is_stage(request->data))
        return 0;
    if (clips_are_in(request->data))
        return stage_sources_add_folder(sources, "clips", request->data, err);

    struct corpus *corpus = corpus_find(request, err);
    int result = corpus != NULL ? 0 : -1;

    for (int part = 0; result == 0 && part < CORPUS_PARTS; part++)
        result = list_source(corpus, part, sources, err);

    /* Files that are not read can decide this. */
    if (result == 0 && corpus->is_dealt[CORPUS_VALIDATION])
        result = stage_sources_add_number(sources, "the lack of a validation split", 1, err);

    corpus_destroy(corpus);
    return result;
}

static int count_rows(struct corpus *corpus, struct pt_error *err)
{
    int outcome = corpus->form->survey != NULL ? corpus->form->survey(corpus, err) : STAGE_DONE;

    for (int part = 0; outcome == STAGE_DONE && part < CORPUS_PARTS; part++)
        if (corpus->sources[part].is_present && corpus->sources[part].rows == UNCOUNTED)
            outcome = corpus_scan(corpus, part, NULL, err);
    return outcome;
}

static int deal(struct corpus *corpus, struct pt_error *err)
{
    const struct corpus_options *options = &corpus->request.options;
    const struct corpus_source *source = &corpus->sources[CORPUS_TRAINING];

    if (dealing_plan(&corpus->dealing, source->rows, options->seed,
                     corpus->is_dealt[CORPUS_VALIDATION] ? options->val : 0,
                     corpus->is_dealt[CORPUS_TEST] ? options->tst : 0, err) < 0)
        return pt_wrap(err, "%s", source->file.path);

    /* Clips were dealt when they were stored, and bring their own. */
    if (!corpus->facts.has_captions)
        corpus->facts.split_fingerprint = dealing_fingerprint(&corpus->dealing);
    return 0;
}

static int load_filters(struct corpus *corpus, struct pt_error *err)
{
    for (int part = 0; part < CORPUS_SPLITS; part++) {
        struct corpus_source *source = &corpus->sources[part];
        struct label_shape shape = {source->rows, corpus->facts.labels};

        if (source->filter_file.is_present &&
            filter_load(&source->filter, source->filter_file.path, shape, err) < 0)
            return -1;
    }
    return 0;
}

static void describe_part(struct corpus *corpus, enum corpus_part part)
{
    bool is_dealt = corpus->is_dealt[part];
    const struct corpus_source *source = &corpus->sources[is_dealt ? CORPUS_TRAINING : part];
    struct corpus_split *split = &corpus->facts.parts[part];

    split->is_present = source->is_present;
    split->name = parts[part].name;
    split->source = source->file.name;
    split->path = source->file.path;
    split->own_rows = is_dealt ? corpus->dealing.counts[part] : source->rows;
    split->rows = split->own_rows;

    if (part == CORPUS_TRAINING && corpus->request.augment) {
        snprintf(corpus->augmented_name, sizeof corpus->augmented_name, "%s with augmentation",
                 split->source);
        split->source = corpus->augmented_name;
        split->rows += corpus->facts.labels;
    }
}

int corpus_survey(struct corpus *corpus, const struct stage_job *job, struct pt_error *err)
{
    const struct corpus_source *labels = &corpus->sources[CORPUS_LABELS];

    corpus->reporter = job->reporter;
    if (corpus->request.side == CORPUS_TARGETS)
        corpus->teller = stage_teller(job);
    reporter_phase(job->reporter, "counting rows");

    int outcome = count_rows(corpus, err);

    if (outcome != STAGE_DONE)
        return outcome;
    if (corpus->form == &table_form && corpus->sources[CORPUS_TRAINING].rows == 0)
        return pt_reject(err, "%s: has no rows; export or copy it again", corpus->request.data);
    if (labels->is_present)
        corpus->facts.labels = labels->rows;
    if (corpus->request.side == CORPUS_TARGETS && corpus->facts.labels == 0)
        return pt_reject(err, "%s: has no labels at all; give some rows a label",
                         corpus->request.data);
    if (deal(corpus, err) < 0 || load_filters(corpus, err) < 0)
        return -1;

    for (int part = 0; part < CORPUS_PARTS; part++)
        describe_part(corpus, part);
    return STAGE_DONE;
}

const struct corpus_facts *corpus_facts(const struct corpus *corpus)
{
    return &corpus->facts;
}
