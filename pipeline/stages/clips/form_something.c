/* Something-Something-v2: train.json and validation.json, perhaps with the data set's name before
 * that, list each video's id and label. Its other files are of no use here: the test list has no
 * labels, and the rest only name classes. */
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "pipeline/stages/clips/rows.h"
#include "pipeline/stages/table/table.h"

#define DATA_SET "something-something-v2"
/* The first may be a bad one. */
#define PROBED_ROWS 100

enum column {
    COLUMN_ID,
    COLUMN_LABEL,
    COLUMNS,
};

/* Optional, so that a record which lacks one is a broken clip, and can be skipped. */
static const struct table_column columns[COLUMNS] = {
    {"id", .is_optional = true},
    {"label", .is_optional = true},
};

static const char *const stems[WRITTEN_SPLITS][2] = {
    [SPLIT_TRAINING] = {DATA_SET "-train", "train"},
    [SPLIT_VALIDATION] = {DATA_SET "-validation", "validation"},
};

static bool is_text(const struct cell *cell)
{
    return cell->size > 0 && (cell->kind == CELL_TEXT || cell->kind == CELL_WORD);
}

/* Other data has such names too. A file that cannot be read is left for the next form to refuse. */
static bool starts_as_expected(const struct survey *survey, int32_t file)
{
    struct pt_error ignored;
    const struct cell *cells;
    char path[PATH_MAX];

    if (data_files_path(path, &survey->files, file, &ignored) < 0 ||
        rows_probe(survey, file, &ignored) != 0)
        return false;

    struct table *table = table_open(path, columns, COLUMNS, &ignored);
    bool is_expected = false;

    for (int row = 0; table != NULL && !is_expected && row < PROBED_ROWS; row++) {
        if (table_next(table, &cells, &ignored) <= 0)
            break;
        is_expected = is_text(&cells[COLUMN_ID]) && is_text(&cells[COLUMN_LABEL]);
    }

    table_close(table);
    return is_expected;
}

static int add_clip(struct survey *survey, int32_t file, const struct cell *cells, int64_t place,
                    struct pt_error *err)
{
    const struct cell *id = &cells[COLUMN_ID];
    struct clip_facts facts = {.name = is_text(id) ? id->text : ""};
    struct clip clip =
        survey_start_clip(survey, library_find(&survey->library, "", facts.name, err));
    struct buffer caption = {0};
    char record[32];

    if (clip.video < 0)
        return cell_wrap(id, err);

    if (!is_text(id))
        facts.flaw = "has no text for 'id'; correct the record, or remove it";
    else if (!is_text(&cells[COLUMN_LABEL]))
        facts.flaw = "has no text for 'label'; correct the record, or remove it";

    snprintf(record, sizeof record, "record [%" PRId64 "]", place);
    captions_append(&caption, cells[COLUMN_LABEL].text);
    facts.record = record;
    facts.captions = caption.data;
    clip.file = file;
    clip.line = id->line;
    clip.split = name_split(path_name(survey->files.names[file]));

    int result = buffer_check(&caption, err) < 0 ? -1 : survey_add(survey, clip, facts, err);

    buffer_free(&caption);
    return result;
}

static int read_labels(struct survey *survey, int32_t file, struct pt_error *err)
{
    const struct cell *cells;
    char path[PATH_MAX];
    int64_t count = 0;

    if (data_files_path(path, &survey->files, file, err) < 0)
        return -1;

    struct table *table = table_open(path, columns, COLUMNS, err);
    int status = table != NULL ? 1 : -1;

    while (status >= 0 && (status = table_next(table, &cells, err)) > 0)
        status = add_clip(survey, file, cells, count++, err);

    table_close(table);
    if (status == 0 && count == 0)
        return pt_reject(err, "%s: has no records; copy it again", path);
    return status;
}

/* Returns how many there are, in rising order. */
static size_t find_labels(const struct survey *survey, bool is_certain,
                          int32_t files[WRITTEN_SPLITS])
{
    size_t count = 0;

    for (enum data_split split = 0; split < WRITTEN_SPLITS; split++) {
        int32_t file = survey_find_json(survey, stems[split][0], is_certain);

        if (file < 0)
            file = survey_find_json(survey, stems[split][1], false);
        if (file >= 0 && (count == 0 || file != files[0]))
            files[count++] = file;
    }

    if (count == WRITTEN_SPLITS && files[0] > files[1]) {
        int32_t later = files[0];

        files[0] = files[1];
        files[1] = later;
    }
    return count;
}

static int list(struct survey *survey, bool is_certain, struct pt_error *err)
{
    static const char *const folders[] = {"20bn-" DATA_SET, "videos", NULL};
    int32_t files[WRITTEN_SPLITS];
    size_t count = find_labels(survey, is_certain, files);
    bool is_recognised = is_certain;

    for (size_t i = 0; i < count && !is_recognised; i++)
        is_recognised = starts_as_expected(survey, files[i]);
    if (!is_recognised)
        return CLIP_FORM_DECLINED;
    if (count == 0)
        return pt_reject(err,
                         "%s: holds no train.json or " DATA_SET
                         "-train.json; name that file, or a folder above it",
                         survey->settings->data);

    survey_keep_annotations(survey, files, count);
    survey_find_videos(survey, 0, folders);
    for (int32_t file = 0; file < survey->files.count; file++)
        if (read_labels(survey, file, err) < 0)
            return -1;

    reporter_tell(survey_teller(survey),
                  "%" PRId64 " clips of Something-Something are labelled in %s%s%s",
                  survey_count(survey), survey->files.names[0], count > 1 ? " and " : "",
                  count > 1 ? survey->files.names[1] : "");
    return 0;
}

const struct clip_form something_form = {.list = list, .is_data_set = true};
