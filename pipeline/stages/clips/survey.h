/* pipeline/stages/clips/survey.h - the list of all clips that the data has, before any is decoded.
 *
 * Every rank makes the same one. So does the orchestrator, to learn which files a key covers. */
#pragma once

#include "pipeline/stages/clips/boxes.h"
#include "pipeline/stages/clips/library.h"
#include "pipeline/stages/clips/settings.h"

/* What a form knows of a clip. Each text may be "", and survey_add takes NULL for that. */
struct clip_facts {
    const char *name;          /* of its video, as the data spells it */
    const char *captions;      /* with a line break between two */
    const char *frame_numbers; /* for clip_choice_list */
    const char *boxes;         /* for boxes_parse */
    const char *stills;        /* for stills_read, if its frames are pictures and not in a video */
    const char *record;        /* where it is in its annotations, if the line does not tell */
    const char *flaw;          /* of that record, with the remedy; it makes the clip broken */
    struct box_canvas canvas;
};

struct clip {
    int32_t video; /* in the library */
    int32_t file;  /* its annotations, among the survey's files */
    int64_t line;  /* there; 0 for a clip without an annotation */
    double start_s;
    double end_s; /* infinite for the end of the video */
    enum data_split split;
    int32_t turn; /* its video's place in the order of the shards */
    size_t facts; /* survey_add sets it */
};

/* Set the first two, and zero the rest. It is freed even after a failure. */
struct survey {
    const struct clip_settings *settings;
    const struct stage_job *job; /* NULL while a cache key is made */

    struct data_files files; /* what 'data' stands for; a form drops what it does not read */
    const struct clip_form *form;
    bool are_files_annotations;
    struct library library;
    struct buffer clips;
    struct buffer facts;
};

/* A way in which data names its clips. To add one, give it a name in settings.c and a row in
 * survey.c. */
struct clip_form {
    /* Calls survey_add for each clip, and returns 0. Unless is_certain, it may instead return
     * CLIP_FORM_DECLINED and leave the survey as it was, so that the next form is tried. */
    int (*list)(struct survey *survey, bool is_certain, struct pt_error *err);
    bool is_data_set; /* with one layout, to which the options for tables do not apply */
    bool has_stills;
};

#define CLIP_FORM_DECLINED 1

extern const struct clip_form ego4d_form;
extern const struct clip_form mpi_form;
extern const struct clip_form something_form;
extern const struct clip_form annotations_form;
extern const struct clip_form videos_form;

/* Refuses options that the form has no use for. */
int survey_check(const struct clip_settings *settings, struct pt_error *err);
int survey_make(struct survey *survey, struct pt_error *err);
int survey_list_sources(const struct clip_settings *settings, struct stage_sources *sources,
                        struct pt_error *err);
void survey_free(struct survey *survey);

/* Returns the first of the files that is called stem.json, or -1. A file that the user named need
 * only have the stem in its name, and if is_certain not even that. */
int32_t survey_find_json(const struct survey *survey, const char *stem, bool is_certain);
/* Drops all files but those, which rise, and makes them the annotations. */
void survey_keep_annotations(struct survey *survey, const int32_t *files, size_t count);
/* Unless 'videos' is set, starts the library at a folder with one of the names, which end with
 * NULL. It is looked for beside the file, and then beside the file's folder. Returns false if there
 * is neither the option nor such a folder. */
bool survey_find_videos(struct survey *survey, int32_t file, const char *const *names);

/* A clip of that video with the recipe's window, in no split. */
struct clip survey_start_clip(const struct survey *survey, int32_t video);
int survey_add(struct survey *survey, struct clip clip, struct clip_facts facts,
               struct pt_error *err);
/* Appends a caption to those of a clip, as one line. */
void captions_append(struct buffer *captions, const char *text);

struct clip_facts survey_facts(const struct survey *survey, const struct clip *clip);
/* For messages, from the data's folder on: "train.csv:12: a.mp4". */
void survey_locate(const struct survey *survey, const struct clip *clip, char place[PATH_MAX]);

static inline struct clip *survey_clips(const struct survey *survey)
{
    return (struct clip *)(void *)survey->clips.data;
}

static inline int64_t survey_count(const struct survey *survey)
{
    return (int64_t)(survey->clips.size / sizeof(struct clip));
}

/* The one reporter that tells the user what was found, or NULL. */
static inline struct reporter *survey_teller(const struct survey *survey)
{
    return survey->job != NULL ? stage_teller(survey->job) : NULL;
}
