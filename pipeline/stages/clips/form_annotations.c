/* Tables that name videos. In a folder, they have to be told from its other tables. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "pipeline/stages/clips/rows.h"

static bool is_json(const char *name)
{
    return name_ends_with(name, ".json") || name_ends_with(name, ".json.gz");
}

static bool is_table(const char *name)
{
    static const char *const endings[] = {
        ".csv", ".tsv", ".jsonl", ".ndjson", ".csv.gz", ".tsv.gz", ".jsonl.gz", ".ndjson.gz", NULL};

    return is_json(name) || name_ends_with_any(name, endings);
}

/* Downloaders leave x.json or x.info.json beside x.mp4. */
static bool describes_one_video(const char *name, const struct map *stems)
{
    const char *ending = name_ends_with(name, ".info.json") ? ".info.json" : ".json";

    return name_ends_with(name, ending) &&
           map_get(stems, hash_bytes(name, strlen(name) - strlen(ending))) != MAP_ABSENT;
}

struct sorting {
    struct survey *survey;
    struct map stems; /* of the videos among the files */
    bool *are_annotations;
    int64_t count;
    int32_t suspect; /* the first table that names no videos, and is no mere JSON; or -1 */
};

/* A folder may hold sound JSON that is no table, such as a list of classes. */
static bool is_other_json(const struct data_files *files, int32_t file)
{
    struct pt_error ignored;
    char path[PATH_MAX];

    if (!is_json(files->names[file]) || data_files_path(path, files, file, &ignored) < 0)
        return false;

    cJSON *document = json_load(path, &ignored);
    bool is_sound = document != NULL;

    cJSON_Delete(document);
    return is_sound;
}

static int add_way_out(struct pt_error *err)
{
    if (err->kind != PT_BAD_INPUT)
        return -1;
    return pt_reject(err, "%s; or set 'form' to \"videos\" to do without annotations", err->text);
}

static int sort_table(struct sorting *sorting, int32_t file, struct pt_error *err)
{
    const struct survey *survey = sorting->survey;
    const char *name = survey->files.names[file];
    int status = rows_probe(survey, file, err);

    if (status < 0 && (err->kind != PT_BAD_INPUT || !is_other_json(&survey->files, file)))
        return add_way_out(err);
    if (status <= 0)
        reporter_warn(survey_teller(survey),
                      "%s is not taken for annotations, since it has no rows with a column that "
                      "names a video; set 'video_column' if it has",
                      name);

    if (status == 0 && sorting->suspect < 0 && !is_json(name))
        sorting->suspect = file;
    sorting->are_annotations[file] = status > 0;
    sorting->count += status > 0;
    return 0;
}

static int sort_tables(struct sorting *sorting, struct pt_error *err)
{
    const struct data_files *files = &sorting->survey->files;

    for (int32_t i = 0; i < files->count; i++) {
        const char *name = files->names[i];

        if (name_is_video(name) &&
            map_intern(&sorting->stems, hash_bytes(name, name_stem_size(name)), err) < 0)
            return -1;
    }

    for (int32_t i = 0; i < files->count; i++)
        if (is_table(files->names[i]) && !describes_one_video(files->names[i], &sorting->stems) &&
            sort_table(sorting, i, err) < 0)
            return -1;
    return 0;
}

/* Captions from the videos' names would hide that a table's header is wrong. */
static int refuse_suspect(struct survey *survey, int32_t file, struct pt_error *err)
{
    if (rows_read(survey, file, err) == 0)
        pt_reject(err, "%s/%s: has no rows; add some", survey->files.folder,
                  survey->files.names[file]);
    return add_way_out(err);
}

static int keep_sorted(const struct sorting *sorting, bool is_certain, struct pt_error *err)
{
    struct survey *survey = sorting->survey;

    if (sorting->count == 0 && sorting->suspect >= 0)
        return refuse_suspect(survey, sorting->suspect, err);
    if (sorting->count == 0 && !is_certain)
        return CLIP_FORM_DECLINED;
    if (sorting->count == 0)
        return pt_reject(err,
                         "%s: holds no annotations; name a CSV, JSON or JSON Lines file that has a "
                         "column for the video",
                         survey->settings->data);

    for (int64_t i = 0; i < survey->files.count; i++)
        if (!sorting->are_annotations[i])
            data_files_drop(&survey->files, i);
    data_files_tidy(&survey->files);
    return 0;
}

static int keep_annotations(struct survey *survey, bool is_certain, struct pt_error *err)
{
    const struct data_files *files = &survey->files;

    if (files->is_one_file) {
        const char *name = files->names[0];
        bool may_be_table = is_table(name) || name_ends_with(name, ".txt");

        return is_certain || may_be_table ? 0 : CLIP_FORM_DECLINED;
    }

    struct sorting sorting = {
        survey, .are_annotations = memory_allocate((size_t)files->count, sizeof(bool), err),
        .suspect = -1};
    int result = sorting.are_annotations != NULL ? sort_tables(&sorting, err) : -1;

    if (result == 0)
        result = keep_sorted(&sorting, is_certain, err);

    map_free(&sorting.stems);
    free(sorting.are_annotations);
    return result;
}

static int list(struct survey *survey, bool is_certain, struct pt_error *err)
{
    const struct clip_settings *settings = survey->settings;
    bool is_meant = settings->videos != NULL || settings->video_column != NULL ||
                    settings->caption_column != NULL;
    int result = keep_annotations(survey, is_certain || is_meant, err);

    if (result != 0)
        return result;

    survey->are_files_annotations = true;
    for (int32_t file = 0; file < survey->files.count; file++)
        if (rows_read(survey, file, err) < 0)
            return -1;

    if (survey->job != NULL && survey_count(survey) == 0)
        return pt_reject(err, "%s: has no rows; add one for each clip", settings->data);

    reporter_tell(survey_teller(survey), "%" PRId64 " clips are annotated in %s%s",
                  survey_count(survey), survey->files.names[0],
                  survey->files.count > 1 ? " and other files" : "");
    return 0;
}

const struct clip_form annotations_form = {.list = list};
