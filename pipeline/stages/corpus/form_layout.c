/* pipeline/stages/corpus/form_layout.c - the extreme-classification text layout.
 *
 * An empty line is an empty document, so only the label file's header can tell those at the end
 * from surplus ones. Without a label file, a text ends at its last line that is not blank. */
#include "pipeline/stages/corpus/form.h"

#include <string.h>

static const struct {
    const char *text;
    const char *labels;
} names[CORPUS_PARTS] = {
    {"trn_X.txt", "trn_X_Y.txt"},
    {"val_X.txt", "val_X_Y.txt"},
    {"tst_X.txt", "tst_X_Y.txt"},
    {"Y.txt", "trn_X_Y.txt"},
};

struct layout {
    struct lines *lines;
    struct label_file labels;
};

int layout_take_count(struct corpus *corpus, enum corpus_part part, enum data_need need,
                      struct pt_error *err)
{
    struct corpus_source *source = &corpus->sources[part];
    const char *folder = corpus->request.data;
    struct label_shape shape;

    if (data_file_find(&source->counted_by, folder, names[part].labels, need, err) < 0)
        return -1;
    if (!source->counted_by.is_present)
        return 0;
    if (label_file_read_shape(source->counted_by.path, &shape, err) < 0)
        return -1;

    source->rows = part == CORPUS_LABELS ? shape.labels : shape.rows;
    return 0;
}

int layout_check_absence(const struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    const struct corpus_request *request = &corpus->request;
    bool is_text = request->side == CORPUS_TEXT;
    const char *other = is_text ? names[part].labels : names[part].text;

    if (part != CORPUS_VALIDATION || request->options.val == 0 ||
        !data_file_exists(request->data, other))
        return 0;

    return pt_reject(err,
                     "%s: has %s, but not the %s of those rows; add that, or remove %s so that "
                     "data_options.val sets training rows aside",
                     request->data, other, is_text ? "text" : "label file", other);
}

static int find(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    struct data_file *file = &corpus->sources[part].file;
    bool is_text = corpus->request.side == CORPUS_TEXT || part == CORPUS_LABELS;
    const char *name = is_text ? names[part].text : names[part].labels;

    if (data_file_find(file, corpus->request.data, name, corpus_need(corpus, part), err) < 0)
        return -1;
    if (!file->is_present)
        return layout_check_absence(corpus, part, err);
    return is_text ? layout_take_count(corpus, part, DATA_OPTIONAL, err) : 0;
}

static int read_header(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    struct corpus_source *source = &corpus->sources[part];
    struct label_shape shape;

    if (label_file_read_shape(source->file.path, &shape, err) < 0)
        return -1;
    if (part != CORPUS_TRAINING && shape.labels != corpus->facts.labels)
        return pt_reject(err,
                         "%s: its header gives %" PRId64 " labels, but that of %s gives %" PRId64
                         "; all splits share one set of labels, so put the same count in both",
                         source->file.path, shape.labels,
                         corpus->sources[CORPUS_TRAINING].file.path, corpus->facts.labels);

    source->rows = shape.rows;
    corpus->facts.labels = shape.labels;
    return 0;
}

static int survey(struct corpus *corpus, struct pt_error *err)
{
    for (int part = 0; corpus->request.side == CORPUS_TARGETS && part < CORPUS_SPLITS; part++)
        if (corpus->sources[part].is_present && read_header(corpus, part, err) < 0)
            return -1;
    return STAGE_DONE;
}

static int open_file(struct corpus *corpus, struct pt_error *err)
{
    struct layout *layout = corpus->state;
    const char *path = corpus->sources[corpus->open].file.path;

    if (corpus_reads_labels(corpus))
        return label_file_open(&layout->labels, path, err);

    layout->lines = lines_open(path, err);
    return layout->lines != NULL ? 0 : -1;
}

static int next_labels(struct label_file *file, struct buffer *labels, struct pt_error *err)
{
    if (file->rows_read >= file->shape.rows)
        return label_file_check_end(file, err) < 0 ? -1 : FORM_END;
    return label_file_next(file, labels, err) < 0 ? -1 : FORM_ROW;
}

static int next(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    struct layout *layout = corpus->state;
    struct line line;

    if (corpus_reads_labels(corpus))
        return next_labels(&layout->labels, row != NULL ? &corpus->labels : NULL, err);

    int status = lines_next(layout->lines, &line, err);

    if (status <= 0)
        return status;
    if (row != NULL)
        row->text = line.text + strspn(line.text, " \t\r");
    return line.size > 0 ? FORM_ROW : FORM_BLANK;
}

static void close_file(struct corpus *corpus)
{
    struct layout *layout = corpus->state;

    lines_close(layout->lines);
    layout->lines = NULL;
    label_file_close(&layout->labels);
}

const struct corpus_form layout_form = {
    .state_size = sizeof(struct layout),
    .find = find,
    .survey = survey,
    .open = open_file,
    .next = next,
    .close = close_file,
};
