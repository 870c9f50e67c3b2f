#include "pipeline/stages/clips/survey.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"

static const struct clip_form *const forms[] = {
    [CLIP_FORM_EGO4D] = &ego4d_form,         [CLIP_FORM_MPI] = &mpi_form,
    [CLIP_FORM_SOMETHING] = &something_form, [CLIP_FORM_ANNOTATIONS] = &annotations_form,
    [CLIP_FORM_VIDEOS] = &videos_form,
};

static bool describes_table(const struct clip_settings *settings)
{
    const char *options[] = {
        settings->video_column, settings->caption_column, settings->start_column,
        settings->end_column,   settings->frames_column,  settings->boxes_column,
        settings->split_column, settings->box_units,
    };

    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i] != NULL)
            return true;
    return false;
}

static bool suits_options(size_t form, const struct clip_settings *settings)
{
    return (settings->form == NULL || options_index(clip_form_names, settings->form) == form) &&
           !(forms[form]->is_data_set && describes_table(settings));
}

int survey_check(const struct clip_settings *settings, struct pt_error *err)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (suits_options(i, settings))
            return 0;

    return pt_reject(err,
                     "form: '%s' has a fixed layout; remove 'box_units' and the options that name "
                     "columns",
                     settings->form);
}

static int open_library(struct survey *survey, struct pt_error *err)
{
    struct library *library = &survey->library;
    const char *videos = survey->settings->videos;

    library->job = survey->job;
    if (input_is_stage(videos))
        return 0;

    library->where = videos != NULL ? videos : survey->files.folder;
    return data_files_find_folder(library->folder, library->where, err);
}

static int list_clips(struct survey *survey, struct pt_error *err)
{
    bool is_named = survey->settings->form != NULL;

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (!suits_options(i, survey->settings))
            continue;

        int result = forms[i]->list(survey, is_named || i + 1 == COUNT_OF(forms), err);

        survey->form = forms[i];
        if (result != CLIP_FORM_DECLINED)
            return result;
    }
    return survey_check(survey->settings, err);
}

int survey_make(struct survey *survey, struct pt_error *err)
{
    if (data_files_list(&survey->files, survey->settings->data, survey->job, err) < 0 ||
        open_library(survey, err) < 0)
        return -1;

    data_files_tidy(&survey->files);
    return list_clips(survey, err);
}

static int add_annotations(const struct data_files *files, struct stage_sources *sources,
                           struct pt_error *err)
{
    struct buffer names = {0};

    data_files_append_names(files, &names);

    int result = stage_sources_add_files(sources, "the annotations", files->folder, &names, err);

    buffer_free(&names);
    return result;
}

static int add_sources(struct survey *survey, struct stage_sources *sources, struct pt_error *err)
{
    struct library *library = &survey->library;

    /* Annotations that do not exist yet may come to name any of the videos. */
    if (input_is_stage(survey->settings->data)) {
        if (open_library(survey, err) < 0 || library_note_all(library, err) < 0)
            return -1;
    } else if (survey_make(survey, err) < 0) {
        return -1;
    }

    if (survey->are_files_annotations && add_annotations(&survey->files, sources, err) < 0)
        return -1;
    if (library->where == NULL)
        return 0;
    return stage_sources_add_files(sources, "the videos", library->folder, &library->sources, err);
}

int survey_list_sources(const struct clip_settings *settings, struct stage_sources *sources,
                        struct pt_error *err)
{
    if (input_is_stage(settings->data) &&
        (settings->videos == NULL || input_is_stage(settings->videos)))
        return 0;

    struct survey survey = {.settings = settings};
    int result = add_sources(&survey, sources, err);

    survey_free(&survey);
    return result;
}

void survey_free(struct survey *survey)
{
    data_files_free(&survey->files);
    library_free(&survey->library);
    buffer_free(&survey->clips);
    buffer_free(&survey->facts);
}

static bool is_json_called(const char *name, const char *stem)
{
    if (strncasecmp(name, stem, strlen(stem)) != 0)
        return false;

    name += strlen(stem);
    return strcasecmp(name, ".json") == 0 || strcasecmp(name, ".json.gz") == 0;
}

int32_t survey_find_json(const struct survey *survey, const char *stem, bool is_certain)
{
    const struct data_files *files = &survey->files;

    if (files->is_one_file) {
        const char *name = files->names[0];
        bool is_like = strcasestr(name, stem) != NULL && strcasestr(name, ".json") != NULL;

        return is_certain || is_like ? 0 : -1;
    }

    for (int32_t i = 0; i < files->count; i++)
        if (is_json_called(path_name(files->names[i]), stem))
            return i;
    return -1;
}

void survey_keep_annotations(struct survey *survey, const int32_t *files, size_t count)
{
    size_t kept = 0;

    for (int32_t i = 0; i < survey->files.count; i++) {
        if (kept < count && files[kept] == i)
            kept++;
        else
            data_files_drop(&survey->files, i);
    }
    data_files_tidy(&survey->files);
    survey->are_files_annotations = true;
}

bool survey_find_videos(struct survey *survey, int32_t file, const char *const *names)
{
    struct library *library = &survey->library;
    struct pt_error ignored;
    char above[PATH_MAX];
    char path[PATH_MAX];

    if (survey->settings->videos != NULL)
        return true;
    if (data_files_path(path, &survey->files, file, &ignored) < 0)
        return false;

    for (int level = 0; level < 2; level++) {
        path_parent(above, path);
        for (const char *const *name = names; *name != NULL; name++) {
            if (path_absolute(path, above, *name, &ignored) == 0 && path_is_folder(path)) {
                library->where = memcpy(library->folder, path, sizeof path);
                return true;
            }
        }
        memcpy(path, above, sizeof path);
    }
    return false;
}

struct clip survey_start_clip(const struct survey *survey, int32_t video)
{
    const struct clip_settings *settings = survey->settings;

    return (struct clip){
        .video = video,
        .start_s = settings->start,
        .end_s = settings->end > 0 ? settings->end : INFINITY,
        .split = SPLIT_UNNAMED,
    };
}

int survey_add(struct survey *survey, struct clip clip, struct clip_facts facts,
               struct pt_error *err)
{
    const char *texts[] = {facts.name,   facts.captions, facts.frame_numbers, facts.boxes,
                           facts.stills, facts.record,   facts.flaw};

    if (survey->job == NULL)
        return 0;

    clip.facts = survey->facts.size;
    buffer_append(&survey->facts, &facts.canvas, sizeof facts.canvas);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = texts[i] != NULL ? texts[i] : "";

        buffer_append(&survey->facts, text, strlen(text) + 1);
    }

    reporter_bytes_moved(survey->job->reporter, 1);
    buffer_append(&survey->clips, &clip, sizeof clip);
    return buffer_check(&survey->facts, err) < 0 ? -1 : buffer_check(&survey->clips, err);
}

void captions_append(struct buffer *captions, const char *text)
{
    const char *separator = captions->size > 0 ? "\n" : "";

    text += strspn(text, " \t");
    while (*text != '\0') {
        size_t size = strcspn(text, "\r\n");

        buffer_print(captions, "%s%.*s", separator, (int)size, text);
        text += size + strspn(text + size, "\r\n");
        separator = " ";
    }
}

static const char *next_text(const char *text)
{
    return text + strlen(text) + 1;
}

struct clip_facts survey_facts(const struct survey *survey, const struct clip *clip)
{
    const char *start = survey->facts.data + clip->facts;
    struct clip_facts facts = {.name = start + sizeof facts.canvas};

    memcpy(&facts.canvas, start, sizeof facts.canvas);
    facts.captions = next_text(facts.name);
    facts.frame_numbers = next_text(facts.captions);
    facts.boxes = next_text(facts.frame_numbers);
    facts.stills = next_text(facts.boxes);
    facts.record = next_text(facts.stills);
    facts.flaw = next_text(facts.record);
    return facts;
}

void survey_locate(const struct survey *survey, const struct clip *clip, char place[PATH_MAX])
{
    struct clip_facts facts = survey_facts(survey, clip);
    const char *joint = facts.record[0] != '\0' && facts.name[0] != '\0' ? ": " : "";

    if (clip->line == 0)
        snprintf(place, PATH_MAX, "%s", facts.name);
    else
        snprintf(place, PATH_MAX, "%s:%" PRId64 ": %s%s%s", survey->files.names[clip->file],
                 clip->line, facts.record, joint, facts.name);
}
