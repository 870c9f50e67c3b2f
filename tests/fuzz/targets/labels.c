/* Labelled text in every form, with its filters: the file "table" if there is one, or the folder.
 */
#include <string.h>

#include "base/file.h"
#include "pipeline/stages/corpus/cleaning.h"
#include "pipeline/stages/corpus/corpus.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/settings.h"
#include "tests/fuzz/target.h"

/* Augmentation makes a row of every label that a header claims. */
enum {
    MOST_ROWS = 1000
};

static void check_rising(struct shard_list list, int64_t labels)
{
    for (int64_t i = 0; i < list.count; i++)
        expect(list.values[i] > (i > 0 ? list.values[i - 1] : -1) && list.values[i] < labels);
}

/* Any text could be a clip's caption. */
static void check_cleaning(const char *text)
{
    struct buffer clean = {0};

    caption_clean(text, &clean);
    expect_that(is_utf8(clean.data, clean.size) && strstr(buffer_text(&clean), "  ") == NULL, text);
    buffer_free(&clean);
}

static void check_row(const struct corpus_row *row, const struct corpus_facts *facts)
{
    const char *text = row->text != NULL ? row->text : "";

    check_rising(row->labels, facts->labels);
    check_rising(row->filter, facts->labels);
    expect_that(is_utf8(text, strlen(text)) && strchr(text, '\n') == NULL, text);
    check_cleaning(text);
    for (int64_t i = 0; i < row->tokens.count; i++)
        expect(row->tokens.values[i] >= 0);
}

/* Passes over some rows, as a rank does with those of others. */
static int read_part(struct corpus *corpus, enum corpus_part part, struct pt_error *err)
{
    const struct corpus_facts *facts = corpus_facts(corpus);

    if (corpus_start(corpus, part, err) < 0)
        return -1;

    for (int64_t i = 0; i < facts->parts[part].rows; i++) {
        struct corpus_row row = {0};

        if (i == MOST_ROWS)
            return 0;
        if (corpus_next(corpus, i % 4 == 3 ? NULL : &row, err) < 0)
            return -1;
        check_row(&row, facts);
    }
    return corpus_finish(corpus, err);
}

static bool read_side(const struct corpus_request *request, int64_t rows[CORPUS_PARTS])
{
    struct pt_error err;
    struct corpus *corpus = corpus_find(request, &err);
    int result =
        corpus != NULL ? corpus_survey(corpus, &(struct stage_job){.output = WRITTEN}, &err) : -1;

    for (int part = 0; result == 0 && part < CORPUS_PARTS; part++) {
        const struct corpus_split *split = &corpus_facts(corpus)->parts[part];

        rows[part] = split->is_present ? split->rows : -1;
        if (split->is_present)
            result = read_part(corpus, part, &err);
    }

    corpus_destroy(corpus);
    return result == 0 || rejected(&err, GIVEN);
}

/* A row's text and its labels are read by two stages, which have to count alike. */
static bool read_both_sides(struct corpus_request request)
{
    int64_t texts[CORPUS_PARTS] = {0};
    int64_t targets[CORPUS_PARTS] = {0};

    request.side = CORPUS_TEXT;

    bool has_text = read_side(&request, texts);

    request.side = CORPUS_TARGETS;
    if (!read_side(&request, targets) || !has_text)
        return false;

    expect(texts[CORPUS_TRAINING] == targets[CORPUS_TRAINING]);
    expect(texts[CORPUS_TEST] == targets[CORPUS_TEST]);
    return true;
}

static bool run(void)
{
    struct corpus_request request = {
        .data = path_exists(GIVEN "/table") ? GIVEN "/table" : GIVEN,
        .augment = path_exists(GIVEN "/augment"),
    };
    cJSON *options = settings_load(corpus_option_fields, NULL, &request.options);
    const char *folder = request.options.dat_folder;

    if (path_exists(GIVEN "/labels.txt"))
        request.options.label_names = GIVEN "/labels.txt";

    bool is_taken = options != NULL && (folder == NULL || strpbrk(folder, "/.") == NULL) &&
                    read_both_sides(request);

    cJSON_Delete(options);
    return is_taken;
}

static void write_text(const char *path, const char *text)
{
    expect(write_if_possible(path, text, strlen(text)));
}

/* Renee's arrays, which are not text. */
static bool write_seed(int number)
{
    static const int64_t ids[] = {101, 7, 102, 101, 102, 0};
    static const int64_t mask[] = {1, 1, 1, 1, 1, 0};

    write_text(GIVEN "/trn_X_Y.txt", "2 2\n0:1\n1:1\n");
    write_text(GIVEN "/tst_X_Y.txt", "1 2\n0:1 1:1\n");
    write_if_possible(GIVEN "/bert-3/trn_doc_input_ids.dat", ids, sizeof ids);
    write_if_possible(GIVEN "/bert-3/trn_doc_attention_mask.dat", mask, sizeof mask);
    write_if_possible(GIVEN "/bert-3/tst_doc_input_ids.dat", ids, sizeof ids / 2);
    write_if_possible(GIVEN "/bert-3/tst_doc_attention_mask.dat", mask, sizeof mask / 2);
    return number == 0;
}

const struct target labels_target = {.name = "labels", .run = run, .write_seed = write_seed};
