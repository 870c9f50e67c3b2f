/* pipeline/stages/corpus/form.h - what a form of data has to provide, and what it may use.
 *
 * A form reads each part from its source, start to end. Setting rows aside, filters, augmentation
 * and the check of a source's length are the same for all, and no concern of a form. */
#pragma once

#include "pipeline/stages/corpus/corpus.h"
#include "pipeline/stages/corpus/data_file.h"
#include "pipeline/stages/corpus/filter.h"

#define UNCOUNTED (-1)

struct corpus_source {
    bool is_present;
    int64_t rows; /* or UNCOUNTED, until the survey */
    struct data_file file;
    struct data_file companion;  /* is read along with it */
    struct data_file counted_by; /* the label file whose header gave rows */
    struct data_file filter_file;
    struct filter filter;
};

enum form_read {
    FORM_END,
    FORM_ROW,
    FORM_BLANK, /* an empty row, or at the end of a file perhaps a surplus line */
};

/* One source is open at a time. */
struct corpus_form {
    size_t state_size;

    /* Fills in the files of a source, and its rows if a header gives them. */
    int (*find)(struct corpus *corpus, enum corpus_part part, struct pt_error *err);
    /* Optional. Learns what the labels are. Returns an enum stage_outcome, or -1. */
    int (*survey)(struct corpus *corpus, struct pt_error *err);

    int (*open)(struct corpus *corpus, struct pt_error *err);
    /* Returns an enum form_read, or -1. row may be NULL, and otherwise gets the text or tokens;
     * the labels go into corpus->labels, in any order. */
    int (*next)(struct corpus *corpus, struct corpus_row *row, struct pt_error *err);
    /* Also follows a failed open, or none. */
    void (*close)(struct corpus *corpus);
    /* Optional. Frees what outlasts a source. */
    void (*release)(struct corpus *corpus);
};

extern const struct corpus_form layout_form;
extern const struct corpus_form dat_form;
extern const struct corpus_form json_form;
extern const struct corpus_form table_form;
extern const struct corpus_form clips_form;

struct corpus {
    struct corpus_request request;
    const struct corpus_form *form;
    void *state; /* the form's, zeroed at first */
    struct corpus_source sources[CORPUS_PARTS];
    struct corpus_facts facts;
    char augmented_name[NAME_MAX];

    bool is_dealt[CORPUS_PARTS]; /* comes out of the training source */
    struct dealing dealing;

    struct reporter *reporter;
    struct reporter *teller; /* NULL on the ranks and stages that would repeat what is said */

    enum corpus_part part; /* that was started */
    int64_t part_rows;     /* given out so far */
    enum corpus_part open; /* whose source is being read */
    int64_t open_rows;     /* read so far */
    struct buffer text;
    struct buffer labels; /* int32_t */
    struct buffer struck; /* int32_t */
};

/* Whether the open source is read for its labels, rather than for its text. */
static inline bool corpus_reads_labels(const struct corpus *corpus)
{
    return corpus->request.side == CORPUS_TARGETS && corpus->open != CORPUS_LABELS;
}

const char *corpus_part_name(enum corpus_part part);

/* A folder may lack its validation split, and the labels' names. */
enum data_need corpus_need(const struct corpus *corpus, enum corpus_part part);

/* Reads a whole source without asking for its rows, and counts them. visit, which may be NULL,
 * finds each in the form's state. Returns an enum stage_outcome, or -1. */
typedef int corpus_visitor(struct corpus *corpus, struct pt_error *err);
int corpus_scan(struct corpus *corpus, enum corpus_part part, corpus_visitor *visit,
                struct pt_error *err);

/* Joins two texts with a blank, and turns line breaks into blanks. The result is corpus->text's. */
const char *corpus_join(struct corpus *corpus, const char *first, const char *second,
                        struct pt_error *err);

/* For the forms that go with the layout's label files: takes a source's rows from the header. */
int layout_take_count(struct corpus *corpus, enum corpus_part part, enum data_need need,
                      struct pt_error *err);
/* Likewise, for a part that this side lacks. Refuses it if the other side has a validation split
 * of its own, since only one of them would then set training rows aside. */
int layout_check_absence(const struct corpus *corpus, enum corpus_part part, struct pt_error *err);
/* Whether some folder within this one holds .dat files. */
bool dat_form_fits(const char *folder);
