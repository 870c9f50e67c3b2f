/* pipeline/stages/corpus/form_table.c - one CSV, TSV or JSON Lines file, whose labels are strings.
 *
 * The table is the training source, from which every split is dealt. A label's text is its name. */
#include "pipeline/stages/corpus/form.h"

#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "pipeline/stages/corpus/label_doubts.h"
#include "pipeline/stages/corpus/separator.h"
#include "pipeline/stages/outputs.h"

enum {
    TEXT,
    LABELS,
    COLUMNS
};

static const struct table_column usual_columns[COLUMNS] = {
    {"text", {"document", "sentence"}, .option = "data_options.text_column"},
    {"labels", {"label", "tags"}, .option = "data_options.label_column"},
};

struct reader {
    struct table_column columns[COLUMNS];
    struct table *table;
    const struct cell *cells;
    struct cell_list items;

    struct separator_clues clues;
    const char *separator;
    struct label_names names;
    size_t most_items; /* in one row */
};

/* In a model's folder or shard_labels' output, or else in a train stage's. */
static int find_names_in_folder(char path[PATH_MAX], const char *folder, struct pt_error *err)
{
    static const char *const places[] = {LABELS_NAMES_FILE, "model/" LABELS_NAMES_FILE};

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (path_format(path, err, "%s/%s", folder, places[i]) < 0)
            return -1;
        if (path_is_taken(path))
            return 0;
    }
    return pt_reject(err,
                     "%s: holds no " LABELS_NAMES_FILE "; set data_options.label_names to a "
                     "model's folder that does, or to a file with a name on each line",
                     folder);
}

static int find_names(struct corpus_source *source, const char *path, struct pt_error *err)
{
    source->is_present = true;
    source->file.name = "the labels' names";
    if (path == NULL || input_is_stage(path))
        return 0;

    source->file.is_present = true;
    if (path_is_folder(path))
        return find_names_in_folder(source->file.path, path, err);
    return path_format(source->file.path, err, "%s", path);
}

static int find(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    struct corpus_source *source = &corpus->sources[part];

    if (part == CORPUS_LABELS)
        return find_names(source, corpus->request.options.label_names, err);
    if (part != CORPUS_TRAINING)
        return 0;

    source->file.name = "the table";
    source->file.is_present = true;
    return path_format(source->file.path, err, "%s", corpus->request.data);
}

static struct table_column choose_column(int column, const char *name)
{
    if (name == NULL)
        return usual_columns[column];
    return (struct table_column){.name = name, .option = usual_columns[column].option};
}

/* Both sides ask for both columns, so that they agree on where the header is. */
static int open_table(struct corpus *corpus, struct pt_error *err)
{
    struct reader *reader = corpus->state;

    if (corpus->open == CORPUS_LABELS)
        return 0;

    reader->columns[TEXT] = choose_column(TEXT, corpus->request.options.text_column);
    reader->columns[LABELS] = choose_column(LABELS, corpus->request.options.label_column);
    reader->table = table_open(corpus->request.data, reader->columns, COLUMNS, err);
    return reader->table != NULL ? 0 : -1;
}

typedef int name_taker(struct corpus *corpus, const char *name, struct pt_error *err);

static int take_names(struct corpus *corpus, name_taker *take, struct pt_error *err)
{
    struct reader *reader = corpus->state;

    if (cell_list(&reader->cells[LABELS], reader->separator, &reader->items, err) < 0)
        return -1;

    for (size_t i = 0; i < reader->items.count; i++) {
        const char *name = reader->items.items[i].text;

        if (strpbrk(name, "\r\n") != NULL)
            name = corpus_join(corpus, name, "", err);
        if (name != NULL)
            name = label_names_compose(&reader->names, name, err);
        if (name == NULL || take(corpus, name, err) < 0)
            return cell_wrap(&reader->cells[LABELS], err);
    }
    return 0;
}

static int learn_name(struct corpus *corpus, const char *name, struct pt_error *err)
{
    struct reader *reader = corpus->state;
    int32_t next_id = reader->names.count;
    int32_t id = label_names_add(&reader->names, name, err);

    if (id == next_id)
        label_doubt_placeholder(name, &reader->cells[LABELS], corpus->teller);
    if (reader->items.count > reader->most_items)
        reader->most_items = reader->items.count;
    return id < 0 ? -1 : 0;
}

static int append_id(struct corpus *corpus, const char *name, struct pt_error *err)
{
    const struct reader *reader = corpus->state;
    const struct data_file *names = &corpus->sources[CORPUS_LABELS].file;
    int32_t id = label_names_find(&reader->names, name);

    if (id == MAP_ABSENT && !names->is_present)
        return pt_fail(err, "changed while it was being read");
    if (id == MAP_ABSENT)
        return pt_reject(err, "the label '%.100s' is not in %s; correct it, or remove it", name,
                         names->path);

    buffer_append(&corpus->labels, &id, sizeof id);
    return 0;
}

static int learn_names(struct corpus *corpus, struct pt_error *err)
{
    return take_names(corpus, learn_name, err);
}

static int gather_clues(struct corpus *corpus, struct pt_error *err)
{
    struct reader *reader = corpus->state;

    (void)err;
    separator_clues_add(&reader->clues, &reader->cells[LABELS]);
    return 0;
}

static int settle_separator(struct corpus *corpus, struct pt_error *err)
{
    struct reader *reader = corpus->state;

    reader->separator = corpus->request.options.label_separator;
    if (reader->separator != NULL)
        return STAGE_DONE;

    int outcome = corpus_scan(corpus, CORPUS_TRAINING, gather_clues, err);

    if (outcome != STAGE_DONE)
        return outcome;
    return separator_choose(&reader->clues, corpus->request.data, corpus->teller,
                            &reader->separator, err);
}

static int number_labels(struct corpus *corpus, struct pt_error *err)
{
    struct reader *reader = corpus->state;
    const struct data_file *names = &corpus->sources[CORPUS_LABELS].file;
    const char *path = corpus->request.data;

    if (names->is_present)
        return label_names_load(&reader->names, names->path, err);

    int outcome = corpus_scan(corpus, CORPUS_TRAINING, learn_names, err);

    if (outcome != STAGE_DONE)
        return outcome;
    if (label_names_sort(&reader->names, err) < 0)
        return -1;
    if (corpus->teller == NULL)
        return STAGE_DONE;

    label_doubt_flags(&reader->names, reader->most_items, path, corpus->teller);
    return label_doubt_twins(&reader->names, path, corpus->teller, err);
}

static int survey(struct corpus *corpus, struct pt_error *err)
{
    const struct reader *reader = corpus->state;
    const struct buffer *names = &reader->names.text;

    if (!corpus->sources[CORPUS_LABELS].is_present)
        return STAGE_DONE;

    int outcome = settle_separator(corpus, err);

    if (outcome == STAGE_DONE)
        outcome = number_labels(corpus, err);

    corpus->sources[CORPUS_LABELS].rows = reader->names.count;
    corpus->facts.names_fingerprint = hash_fingerprint(buffer_text(names), names->size);
    return outcome;
}

static int next_name(const struct corpus *corpus, struct corpus_row *row)
{
    const struct reader *reader = corpus->state;

    if (corpus->open_rows == reader->names.count)
        return FORM_END;
    if (row != NULL)
        row->text = label_names_get(&reader->names, (int32_t)corpus->open_rows);
    return FORM_ROW;
}

static int next(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    struct reader *reader = corpus->state;

    if (corpus->open == CORPUS_LABELS)
        return next_name(corpus, row);

    int status = table_next(reader->table, &reader->cells, err);

    if (status <= 0 || row == NULL)
        return status;
    if (corpus_reads_labels(corpus))
        return take_names(corpus, append_id, err) < 0 ? -1 : FORM_ROW;

    const char *text = cell_text(&reader->cells[TEXT], err);

    row->text = text != NULL ? corpus_join(corpus, text, "", err) : NULL;
    return row->text != NULL ? FORM_ROW : -1;
}

static void close_table(struct corpus *corpus)
{
    struct reader *reader = corpus->state;

    table_close(reader->table);
    reader->table = NULL;
}

static void release(struct corpus *corpus)
{
    struct reader *reader = corpus->state;

    cell_list_free(&reader->items);
    label_names_free(&reader->names);
}

const struct corpus_form table_form = {
    .state_size = sizeof(struct reader),
    .find = find,
    .survey = survey,
    .open = open_table,
    .next = next,
    .close = close_table,
    .release = release,
};
