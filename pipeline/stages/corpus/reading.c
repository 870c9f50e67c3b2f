/* The part of corpus.h that reads rows. */
#include "pipeline/stages/corpus/form.h"

#include <string.h>

static int open_source(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    corpus->form->close(corpus);
    corpus->open = part;
    corpus->open_rows = 0;
    filter_rewind(&corpus->sources[part].filter);
    return corpus->form->open(corpus, err);
}

static int read_source(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    buffer_truncate(&corpus->labels, 0);

    int status = corpus->form->next(corpus, row, err);

    /* A sign of life, since the rows that are passed over are no progress. */
    reporter_bytes_moved(corpus->reporter, 1);
    corpus->open_rows += status > 0;
    return status;
}

int corpus_scan(struct corpus *corpus, enum corpus_part part, corpus_visitor *visit,
                struct pt_error *err)
{
    struct corpus_source *source = &corpus->sources[part];
    int64_t most = part == CORPUS_LABELS ? XC_MOST_LABELS : XC_MOST_ROWS;
    int status;

    source->rows = 0;
    if (open_source(corpus, part, err) < 0)
        return -1;

    while ((status = read_source(corpus, NULL, err)) > 0) {
        if (reporter_asked_to_leave(corpus->reporter))
            return STAGE_LEFT;
        if (corpus->open_rows > most)
            return pt_reject(err, "%s: passes the limit of %" PRId64 " rows; use a part of it",
                             source->file.path, most);
        if (visit != NULL && visit(corpus, err) < 0)
            return -1;

        if (status == FORM_ROW)
            source->rows = corpus->open_rows;
        reporter_progress(corpus->reporter, corpus->open_rows, 0, "rows");
    }
    return status < 0 ? -1 : STAGE_DONE;
}

static int refuse_length(const struct corpus *corpus, int64_t lines, struct pt_error *err)
{
    const struct corpus_source *source = &corpus->sources[corpus->open];

    if (!source->counted_by.is_present)
        return pt_fail(err, "%s: changed while it was being read", source->file.path);

    return pt_reject(err,
                     "%s: has %" PRId64 " lines, but the header of %s gives %" PRId64
                     " %s; each needs exactly one line of text, so look for a lost line, or for a "
                     "line break inside a text",
                     source->file.path, lines, source->counted_by.path, source->rows,
                     corpus->open == CORPUS_LABELS ? "labels" : "rows");
}

static int give_labels(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    labels_make_rising(&corpus->labels);
    row->labels = corpus_list_of(&corpus->labels);
    if (corpus->part != CORPUS_TRAINING)
        row->filter = corpus_list_of(&corpus->struck);
    return buffer_check(&corpus->labels, err);
}

static int take_row(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    struct filter *filter = &corpus->sources[corpus->open].filter;
    int status = read_source(corpus, row, err);

    if (status <= 0)
        return status < 0 ? -1 : refuse_length(corpus, corpus->open_rows, err);
    if (filter_take_row(filter, corpus->open_rows - 1, &corpus->struck, err) < 0)
        return -1;
    return row != NULL && corpus_reads_labels(corpus) ? give_labels(corpus, row, err) : 0;
}

static int pass_rows_of_other_splits(struct corpus *corpus, struct pt_error *err)
{
    while (corpus->open == CORPUS_TRAINING && corpus->open_rows < corpus->dealing.rows &&
           (enum corpus_part)dealing_split(&corpus->dealing, corpus->open_rows) != corpus->part)
        if (take_row(corpus, NULL, err) < 0)
            return -1;
    return 0;
}

int corpus_start(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    corpus->part = part;
    corpus->part_rows = 0;
    return open_source(corpus, corpus->is_dealt[part] ? CORPUS_TRAINING : part, err);
}

int corpus_finish(struct corpus *corpus, struct pt_error *err)
{
    int64_t expected = corpus->sources[corpus->open].rows;
    int64_t rows = expected;
    int status;

    if (pass_rows_of_other_splits(corpus, err) < 0)
        return -1;

    while ((status = read_source(corpus, NULL, err)) > 0)
        if (status == FORM_ROW)
            rows = corpus->open_rows;

    if (status < 0)
        return -1;
    return rows == expected ? 0 : refuse_length(corpus, rows, err);
}

static int take_label_row(struct corpus *corpus, int32_t label, struct corpus_row *row,
                          struct pt_error *err)
{
    if (corpus->request.side == CORPUS_TARGETS) {
        buffer_truncate(&corpus->labels, 0);
        buffer_append(&corpus->labels, &label, sizeof label);
        return row != NULL ? give_labels(corpus, row, err) : 0;
    }

    if (label == 0 &&
        (corpus_finish(corpus, err) < 0 || open_source(corpus, CORPUS_LABELS, err) < 0))
        return -1;
    return take_row(corpus, row, err);
}

int corpus_next(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    int64_t past_own = corpus->part_rows++ - corpus->facts.parts[corpus->part].own_rows;

    if (row != NULL)
        *row = (struct corpus_row){.text_count = 1};
    if (past_own >= 0)
        return take_label_row(corpus, (int32_t)past_own, row, err);
    return pass_rows_of_other_splits(corpus, err) < 0 ? -1 : take_row(corpus, row, err);
}

int corpus_wrap(const struct corpus *corpus, struct pt_error *err)
{
    return pt_wrap(err, "%s: row %" PRId64, corpus->sources[corpus->open].file.path,
                   corpus->open_rows - 1);
}

const char *corpus_join(struct corpus *corpus, const char *first, const char *second,
                        struct pt_error *err)
{
    struct buffer *text = &corpus->text;

    buffer_truncate(text, 0);
    buffer_print(text, "%s%s%s", first, *first != '\0' && *second != '\0' ? " " : "", second);
    if (buffer_check(text, err) < 0)
        return NULL;

    char *kept = strpbrk(text->data, "\r\n");

    for (const char *next = kept; next != NULL && *next != '\0'; next++) {
        if (*next != '\r' || next[1] != '\n')
            *kept++ = (char)(*next == '\r' || *next == '\n' ? ' ' : *next);
    }
    if (kept != NULL)
        buffer_truncate(text, (size_t)(kept - text->data));
    return buffer_text(text);
}
