/* The cells of the file "table" if there is one, or else a folder of clips' annotations. */
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/clips/survey.h"
#include "pipeline/stages/table/table.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/settings.h"
#include "tests/fuzz/target.h"

#define TABLE GIVEN "/table"

static const struct table_column columns[] = {
    {"text", {"document"}, .option = "text_column"},
    {"labels", {"tags"}, .is_optional = true},
    {"start_time", .is_optional = true},
};

static void check_cell(const struct cell *cell)
{
    expect_that(strlen(cell->text) == cell->size && is_utf8(cell->text, cell->size), cell->text);
    expect_that(cell->size == 0 || (cell->text[0] != ' ' && cell->text[cell->size - 1] != ' '),
                cell->text);
}

static void read_as_numbers(const struct cell *cell)
{
    struct pt_error err;
    double number = NAN;
    int64_t integer;

    if (cell_number(cell, &number, &err) == 0 || rejected(&err, TABLE))
        expect_that(isfinite(number), cell->text);
    if (cell_integer(cell, INT64_MIN, INT64_MAX, &integer, &err) == 0 || rejected(&err, TABLE))
        expect_that((double)integer == number, cell->text);
}

static void read_as_lists(const struct cell *cell)
{
    static const char *const separators[] = {NULL, "", " ", ",", "::"};
    struct cell_list list = {0};
    struct pt_error err;

    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        bool is_read = cell_list(cell, separators[i], &list, &err) == 0 || rejected(&err, TABLE);

        for (size_t k = 0; is_read && k < list.count; k++) {
            expect(list.items[k].size > 0);
            check_cell(&list.items[k]);
        }
    }
    cell_list_free(&list);
}

/* Gives the first column again, as JSON Lines. */
static bool read_table(const char *path, size_t column_count, struct buffer *copy)
{
    const struct cell *cells;
    struct pt_error err;
    struct table *table = table_open(path, columns, column_count, &err);
    int status = table != NULL ? 1 : -1;

    while (status > 0 && (status = table_next(table, &cells, &err)) > 0) {
        for (size_t i = 0; i < column_count; i++)
            check_cell(&cells[i]);
        for (size_t i = 1; i < column_count; i++) {
            read_as_numbers(&cells[i]);
            read_as_lists(&cells[i]);
        }

        buffer_print(copy, "{\"text\": ");
        json_print_string(copy, cells[0].text);
        buffer_print(copy, "}\n");
    }

    table_close(table);
    return status == 0 || rejected(&err, path);
}

/* However a table was saved, out come the same cells. */
static bool check_table(void)
{
    struct buffer copy = {0};
    struct buffer again = {0};
    bool is_read = read_table(TABLE, COUNT_OF(columns), &copy);

    if (copy.size > 0) {
        expect(write_if_possible(WRITTEN "/table", copy.data, copy.size));
        expect(read_table(WRITTEN "/table", 1, &again));
        expect_that(buffers_equal(&copy, &again), buffer_text(&again));
    }
    buffer_free(&copy);
    buffer_free(&again);
    return is_read;
}

/* What the survey has kept must parse again, and so must what is stored of it. */
static void check_boxes(struct clip_facts facts)
{
    static const int64_t frames[] = {0, 5, 10};
    struct video_geometry geometry = {.upright_height = 48,
                                      .upright_width = 64,
                                      .crop = {0, 8, 48, 48},
                                      .height = 16,
                                      .width = 16};
    struct boxes boxes = {0};
    struct buffer stored = {0};
    struct pt_error err;

    expect_ok(boxes_parse(&boxes, facts.boxes, &err));
    boxes_print_mapped(&boxes, facts.canvas, &geometry, frames, COUNT_OF(frames), &stored);
    expect_ok(boxes_parse(&boxes, stored.data, &err));
    boxes_free(&boxes);
    buffer_free(&stored);
}

static bool check_clip(const struct survey *survey, const struct clip *clip)
{
    struct clip_facts facts = survey_facts(survey, clip);
    char place[PATH_MAX];
    struct pt_error err;

    survey_locate(survey, clip, place);
    expect_that(clip->start_s >= 0 && !isnan(clip->end_s), place);
    expect_that(is_utf8(facts.captions, strlen(facts.captions)), place);
    if (facts.flaw[0] != '\0')
        return false;

    check_boxes(facts);
    return library_check(&survey->library, clip->video, &err) == 0;
}

/* A survey decodes nothing, so an empty file will do for a video. */
static bool check_annotations(void)
{
    struct clip_settings settings;
    struct survey survey = {.settings = &settings, .job = &(struct stage_job){.output = WRITTEN}};
    struct pt_error err;
    cJSON *options = settings_load(clip_options, GIVEN, &settings);
    bool is_taken = options != NULL && survey_check(&settings, &err) == 0 &&
                    (survey_make(&survey, &err) == 0 || rejected(&err, GIVEN));

    for (int64_t i = 0; i < survey_count(&survey); i++)
        is_taken &= check_clip(&survey, &survey_clips(&survey)[i]);

    survey_free(&survey);
    cJSON_Delete(options);
    return is_taken;
}

static bool run(void)
{
    return path_exists(TABLE) ? check_table() : check_annotations();
}

static bool write_seed(int number)
{
    static const uint16_t text[] = u"\ufefftext\ttags\r\ncaf\u00e9 \U0001F600\ta b\r\n";

    expect(write_if_possible(TABLE, text, sizeof text - sizeof *text));
    return number == 0;
}

const struct target tables_target = {.name = "tables", .run = run, .write_seed = write_seed};
