/* pipeline/stages/corpus/corpus.h - stream a user's labelled text, in whichever form it comes.
 *
 * A stage asks for one side of the rows, their text or their labels, and only the files that hold
 * that side are needed, read and keyed. Stages with the same options see the same rows in the same
 * splits. Find the corpus, survey it, and then for each part call start, next for every row, and
 * finish. docs/data.md describes the forms. */
#pragma once

#include "pipeline/stage.h"
#include "pipeline/stages/corpus/options.h"
#include "pipeline/stages/splits.h"
#include "shard/writer.h"

enum corpus_part {
    CORPUS_TRAINING = SPLIT_TRAINING,
    CORPUS_VALIDATION = SPLIT_VALIDATION,
    CORPUS_TEST = SPLIT_TEST,
    CORPUS_LABELS, /* row l has the text of label l or, on the side of the targets, its name */
    CORPUS_PARTS,
};
#define CORPUS_SPLITS CORPUS_LABELS

enum corpus_side {
    CORPUS_TEXT,
    CORPUS_TARGETS,
};

/* Its strings must outlive the corpus. */
struct corpus_request {
    const char *data;
    struct corpus_options options;
    enum corpus_side side;
    bool augment;    /* the training part goes on with a row for each label */
    bool label_text; /* CORPUS_LABELS is needed; on the side of the targets it comes if it exists */
    bool training_only;
};

struct corpus;

/* Adds what a corpus of this request reads, and refuses a missing file. */
int corpus_list_sources(const struct corpus_request *request, struct stage_sources *sources,
                        struct pt_error *err);

struct corpus *corpus_find(const struct corpus_request *request, struct pt_error *err);
/* Counts rows and labels, which takes a pass over any file that has no header to say. Returns an
 * enum stage_outcome, or -1. */
int corpus_survey(struct corpus *corpus, const struct stage_job *job, struct pt_error *err);
/* Accepts NULL. */
void corpus_destroy(struct corpus *corpus);

struct corpus_split {
    bool is_present;
    const char *name;
    const char *source; /* for messages: "trn_X.txt with augmentation" */
    const char *path;
    int64_t rows;
    int64_t own_rows; /* before augmentation */
};

/* The fingerprints are short enough to be numbers in JSON. */
struct corpus_facts {
    struct corpus_split parts[CORPUS_PARTS];
    bool has_tokens;           /* in place of text */
    bool has_captions;         /* rows are clips, and may have several texts */
    int64_t labels;            /* known on the side of the targets */
    int64_t names_fingerprint; /* 0 unless ptflow numbered the labels */
    int64_t split_fingerprint; /* 0 unless ptflow dealt the rows into splits */
};

/* All but has_captions are known only after the survey. They live as long as the corpus. */
const struct corpus_facts *corpus_facts(const struct corpus *corpus);

/* Only the side that was asked for is set. Valid until the next row is read. */
struct corpus_row {
    const char *text;   /* one line, with no white space around it */
    int64_t text_count; /* 1, but a clip has its other captions after the first one's NUL */
    struct shard_list tokens;

    struct shard_list labels; /* both rise strictly */
    struct shard_list filter;
};

static inline struct shard_list corpus_list_of(const struct buffer *integers)
{
    return (struct shard_list){(const int32_t *)integers->data,
                               (int64_t)(integers->size / sizeof(int32_t))};
}

int corpus_start(struct corpus *corpus, enum corpus_part part, struct pt_error *err);
/* With NULL for the row, passes over it as cheaply as the form allows. */
int corpus_next(struct corpus *corpus, struct corpus_row *row, struct pt_error *err);
/* After the last row: refuses a file that has more than it should. */
int corpus_finish(struct corpus *corpus, struct pt_error *err);
/* Puts the file and the row that was read last before what err says, and is worth -1. */
int corpus_wrap(const struct corpus *corpus, struct pt_error *err);
