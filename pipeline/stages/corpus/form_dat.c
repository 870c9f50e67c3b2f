/* pipeline/stages/corpus/form_dat.c - text that Renee has already turned into token ids.
 *
 * A folder named <tokenizer>-<T> holds, for each part, ids and a mask: headerless arrays of
 * little-endian int64, [rows, T]. The rows are those of the layout's label files. */
#include "pipeline/stages/corpus/form.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define MOST_LENGTH 65536

enum {
    IDS,
    MASK,
    ARRAYS
};

static const char *const names[CORPUS_PARTS][ARRAYS] = {
    {"trn_doc_input_ids.dat", "trn_doc_attention_mask.dat"},
    {"val_doc_input_ids.dat", "val_doc_attention_mask.dat"},
    {"tst_doc_input_ids.dat", "tst_doc_attention_mask.dat"},
    {"lbl_input_ids.dat", "lbl_attention_mask.dat"},
};

struct array {
    const char *path; /* NULL while it is closed */
    int descriptor;
    int64_t row[MOST_LENGTH];
};

struct dat {
    char folder[PATH_MAX];
    int64_t length; /* T */
    struct array arrays[ARRAYS];
    int32_t tokens[MOST_LENGTH];
};

struct search {
    const char *data;
    int count;
    struct buffer names; /* with commas between */
};

static int note_folder(void *context, const char *name, struct pt_error *err)
{
    struct search *search = context;
    char path[PATH_MAX];

    if (path_format(path, err, "%s/%s/%s", search->data, name, names[CORPUS_TRAINING][IDS]) < 0)
        return -1;
    if (path_exists(path))
        buffer_print(&search->names, "%s%s", search->count++ > 0 ? ", " : "", name);
    return buffer_check(&search->names, err);
}

bool dat_form_fits(const char *folder)
{
    struct search search = {.data = folder};
    struct pt_error ignored;
    bool fits = folder_visit(folder, note_folder, &search, &ignored) == 0 && search.count > 0;

    buffer_free(&search.names);
    return fits;
}

static int choose_folder(char folder[PATH_MAX], const struct corpus_request *request,
                         struct pt_error *err)
{
    const char *named = request->options.dat_folder;
    struct search search = {.data = request->data};
    int result = folder_visit(request->data, note_folder, &search, err);
    const char *found = search.count > 0 ? buffer_text(&search.names) : "none";

    if (result == 0 && named == NULL && search.count != 1)
        result = pt_reject(err,
                           "%s: has .dat files in several folders (%s); set "
                           "data_options.dat_folder to the one for your tokenizer",
                           request->data, found);
    if (result == 0)
        result = path_absolute(folder, request->data, named != NULL ? named : found, err);
    if (result == 0 && !path_is_folder(folder))
        result = pt_reject(err,
                           "%s: is not a folder; set data_options.dat_folder to one with .dat "
                           "files (found: %s)",
                           folder, found);

    buffer_free(&search.names);
    return result;
}

static int read_length(struct dat *dat, struct pt_error *err)
{
    const char *dash = strrchr(path_name(dat->folder), '-');

    if (dash == NULL || !text_to_integer(dash + 1, 2, MOST_LENGTH, &dat->length))
        return pt_reject(err,
                         "%s: its name does not end in the length of its rows, from 2 to %d; "
                         "rename it like bert-base-uncased-32",
                         dat->folder, MOST_LENGTH);
    return 0;
}

static int find_array(struct data_file *file, const struct dat *dat, const char *name,
                      enum data_need need, struct pt_error *err)
{
    if (path_format(file->path, err, "%s/%s", dat->folder, name) < 0)
        return -1;

    file->name = name;
    file->is_present = path_is_taken(file->path);
    if (need == DATA_REQUIRED && !file->is_present)
        return pt_reject(err, "%s: is missing; copy the folder again, whole and unpacked",
                         file->path);
    return 0;
}

static int find(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    struct dat *dat = corpus->state;
    struct corpus_source *source = &corpus->sources[part];

    corpus->facts.has_tokens = true;
    if (part == CORPUS_TRAINING &&
        (choose_folder(dat->folder, &corpus->request, err) < 0 || read_length(dat, err) < 0))
        return -1;

    if (find_array(&source->file, dat, names[part][IDS], corpus_need(corpus, part), err) < 0)
        return -1;
    if (!source->file.is_present)
        return layout_check_absence(corpus, part, err);
    if (find_array(&source->companion, dat, names[part][MASK], DATA_REQUIRED, err) < 0)
        return -1;
    return layout_take_count(corpus, part, DATA_REQUIRED, err);
}

static int open_array(struct array *array, const char *path, const struct corpus_source *source,
                      int64_t length, struct pt_error *err)
{
    int64_t expected = source->rows * length * (int64_t)sizeof(int64_t);
    int64_t size;

    array->descriptor = file_open(path, &size, err);
    if (array->descriptor < 0)
        return -1;

    array->path = path;
    if (size != expected)
        return pt_reject(err,
                         "%s: has %" PRId64 " bytes, but the %" PRId64
                         " rows that %s gives, each of %" PRId64 " int64 values, take %" PRId64
                         "; use the .dat files that were made for that label file",
                         path, size, source->rows, source->counted_by.path, length, expected);
    return 0;
}

static int open_arrays(struct corpus *corpus, struct pt_error *err)
{
    struct dat *dat = corpus->state;
    const struct corpus_source *source = &corpus->sources[corpus->open];

    if (open_array(&dat->arrays[IDS], source->file.path, source, dat->length, err) < 0)
        return -1;
    return open_array(&dat->arrays[MASK], source->companion.path, source, dat->length, err);
}

static int unpad(struct dat *dat, int64_t row, struct shard_list *tokens, struct pt_error *err)
{
    const int64_t *ids = dat->arrays[IDS].row;
    const int64_t *mask = dat->arrays[MASK].row;
    int64_t count = 0;

    for (; count < dat->length && mask[count] == 1; count++) {
        if (ids[count] < 0 || ids[count] > INT32_MAX)
            return pt_reject(err,
                             "%s: row %" PRId64 ": %" PRId64
                             " is no token id; save the ids as little-endian int64",
                             dat->arrays[IDS].path, row, ids[count]);
        dat->tokens[count] = (int32_t)ids[count];
    }

    for (int64_t i = count; i < dat->length; i++)
        if (mask[i] != 0)
            return pt_reject(err,
                             "%s: row %" PRId64 ": is not ones and then zeros; save the mask as "
                             "little-endian int64, with the padding on the right",
                             dat->arrays[MASK].path, row);

    *tokens = (struct shard_list){dat->tokens, count};
    return 0;
}

static int next(struct corpus *corpus, struct corpus_row *row, struct pt_error *err)
{
    struct dat *dat = corpus->state;
    int64_t row_bytes = dat->length * (int64_t)sizeof(int64_t);

    if (corpus->open_rows == corpus->sources[corpus->open].rows)
        return FORM_END;
    if (row == NULL)
        return FORM_ROW;

    for (struct array *array = dat->arrays; array < dat->arrays + ARRAYS; array++)
        if (file_read_at(array->descriptor, array->path, array->row, (size_t)row_bytes,
                         corpus->open_rows * row_bytes, err) < 0)
            return -1;
    return unpad(dat, corpus->open_rows, &row->tokens, err) < 0 ? -1 : FORM_ROW;
}

static void close_arrays(struct corpus *corpus)
{
    struct dat *dat = corpus->state;

    for (struct array *array = dat->arrays; array < dat->arrays + ARRAYS; array++) {
        if (array->path != NULL)
            close(array->descriptor);
        array->path = NULL;
    }
}

const struct corpus_form dat_form = {
    .state_size = sizeof(struct dat),
    .find = find,
    .open = open_arrays,
    .next = next,
    .close = close_arrays,
};
