/* pipeline/stages/corpus/form_json.c - the raw form of the extreme classification repository.
 *
 * trn.json.gz and its kin have an object on each line, with a title, perhaps content, and the ids
 * of the labels. Line l of lbl.json.gz describes label l. */
#include "pipeline/stages/corpus/form.h"

#include "base/number.h"
#include "pipeline/stages/table/table.h"

static const char *const names[CORPUS_PARTS] = {"trn.json", "val.json", "tst.json", "lbl.json"};

enum {
    TITLE,
    CONTENT
};
static const struct table_column text_columns[] = {
    {.name = "title"},
    {.name = "content", .is_optional = true},
};

enum {
    IDS,
    RELEVANCES
};
static const struct table_column target_columns[] = {
    {.name = "target_ind"},
    {.name = "target_rel", .is_optional = true},
};

struct reader {
    struct table *table;
    const struct cell *cells;
    struct cell_list ids;
    struct cell_list relevances;
};

static int find(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    return data_file_find(&corpus->sources[part].file, corpus->request.data, names[part],
                          corpus_need(corpus, part), err);
}

static int open_file(struct corpus *corpus, struct pt_error *err)
{
    struct reader *reader = corpus->state;
    const struct table_column *columns =
        corpus_reads_labels(corpus) ? target_columns : text_columns;

    reader->table = table_open(corpus->sources[corpus->open].file.path, columns, 2, err);
    return reader->table != NULL ? 0 : -1;
}

static int read_lists(struct reader *reader, struct pt_error *err)
{
    if (cell_list(&reader->cells[IDS], ",", &reader->ids, err) < 0 ||
        cell_list(&reader->cells[RELEVANCES], ",", &reader->relevances, err) < 0)
        return -1;
    if (reader->relevances.count == 0 || reader->relevances.count == reader->ids.count)
        return 0;

    pt_reject(err, "has %zu values for %zu labels; give each label one, or leave it out",
              reader->relevances.count, reader->ids.count);
    return cell_wrap(&reader->cells[RELEVANCES], err);
}

static int read_id(const struct corpus *corpus, const struct cell *cell, int64_t *id,
                   struct pt_error *err)
{
    const struct corpus_source *labels = &corpus->sources[CORPUS_LABELS];

    if (cell_integer(cell, 0, XC_MOST_LABELS - 1, id, err) < 0)
        return -1;
    if (!labels->is_present || *id < labels->rows)
        return 0;

    pt_reject(err,
              "label %" PRId64 " is out of range: %s has %" PRId64
              " labels, which count from 0; correct the id, or use this data set's own lbl.json",
              *id, labels->file.path, labels->rows);
    return cell_wrap(cell, err);
}

/* Any relevance but zero makes a label positive. Also raises the count of labels to cover it. */
static int read_labels(struct corpus *corpus, struct pt_error *err)
{
    struct reader *reader = corpus->state;

    if (read_lists(reader, err) < 0)
        return -1;

    for (size_t i = 0; i < reader->ids.count; i++) {
        double relevance = 1;
        int64_t id;

        if (read_id(corpus, &reader->ids.items[i], &id, err) < 0)
            return -1;
        if (reader->relevances.count > 0 &&
            cell_number(&reader->relevances.items[i], &relevance, err) < 0)
            return -1;

        corpus->facts.labels = larger(corpus->facts.labels, id + 1);
        if (relevance != 0)
            buffer_append(&corpus->labels, &(int32_t){(int32_t)id}, sizeof(int32_t));
    }
    return 0;
}

static int survey(struct corpus *corpus, struct pt_error *err)
{
    int outcome = STAGE_DONE;

    if (corpus->request.side == CORPUS_TEXT || corpus->sources[CORPUS_LABELS].is_present)
        return STAGE_DONE;

    for (int part = 0; outcome == STAGE_DONE && part < CORPUS_SPLITS; part++)
        if (corpus->sources[part].is_present)
            outcome = corpus_scan(corpus, part, read_labels, err);

    if (outcome == STAGE_DONE)
        reporter_warn(corpus->teller,
                      "%s: has no lbl.json.gz, so the labels are taken to end with the highest id "
                      "that occurs, %" PRId64 ", and have no names",
                      corpus->request.data, corpus->facts.labels - 1);
    return outcome;
}

static int read_text(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    const struct reader *reader = corpus->state;
    bool has_content = corpus->request.side == CORPUS_TEXT && !corpus->request.options.title_only;
    const char *title = cell_text(&reader->cells[TITLE], err);
    const char *content =
        title != NULL && has_content ? cell_text(&reader->cells[CONTENT], err) : "";

    if (title != NULL && content != NULL)
        row->text = corpus_join(corpus, title, content, err);
    return row->text != NULL ? 0 : -1;
}

static int next(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    struct reader *reader = corpus->state;
    int status = table_next(reader->table, &reader->cells, err);

    if (status <= 0 || row == NULL)
        return status;

    status = corpus_reads_labels(corpus) ? read_labels(corpus, err) : read_text(corpus, row, err);
    return status < 0 ? -1 : FORM_ROW;
}

static void close_file(struct corpus *corpus)
{
    struct reader *reader = corpus->state;

    table_close(reader->table);
    cell_list_free(&reader->ids);
    cell_list_free(&reader->relevances);
    reader->table = NULL;
}

const struct corpus_form json_form = {
    .state_size = sizeof(struct reader),
    .find = find,
    .survey = survey,
    .open = open_file,
    .next = next,
    .close = close_file,
};
