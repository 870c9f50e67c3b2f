/* The frames that MPI's preparation takes from Ego4D: info_clips.json maps each clip's uid to its
 * actions, and each of an action's frames is a JPEG below a folder with that uid. */
#include <string.h>

#include "base/file.h"
#include "pipeline/stages/clips/action.h"
#include "pipeline/stages/clips/stills.h"

struct reading {
    struct action_file file;
    struct buffer clip_uid; /* of the actions at hand */
    int32_t video;
};

/* Tries a path from the annotations' own subfolder, and then from the top. */
static bool add_still(struct reading *reading, const char *path, struct action *action)
{
    struct survey *survey = reading->file.survey;
    const char *file = survey->files.names[0];
    struct pt_error ignored;
    char near[PATH_MAX];

    if (path[0] != '/' &&
        path_format(near, &ignored, "%.*s%s", (int)(path_name(file) - file), file, path) == 0 &&
        library_add_still(&survey->library, reading->video, near))
        path = near;
    else if (!library_add_still(&survey->library, reading->video, path))
        return false;

    stills_list_add(&action->stills, path);
    return true;
}

/* What comes before the clip's folder may be true only of the machine that wrote the path. */
static bool add_moved_still(struct reading *reading, const char *path, struct action *action)
{
    const struct buffer *uid = &reading->clip_uid;

    for (const char *tail = path; tail != NULL; tail = strchr(tail, '/')) {
        tail += *tail == '/';
        if (strncmp(tail, buffer_text(uid), uid->size) == 0 && tail[uid->size] == '/' &&
            add_still(reading, tail, action))
            return true;
    }
    return add_still(reading, path, action);
}

/* A backslash may be the narration's own, or else Windows wrote it. */
static int find_still(struct reading *reading, const char *path, struct action *action,
                      struct pt_error *err)
{
    char plain[PATH_MAX];

    if (strlen(path) >= sizeof plain)
        return pt_reject(err, "'%.60s...' is too long to name a file", path);

    memcpy(plain, path, strlen(path) + 1);
    name_turn_slashes(plain);

    if (add_moved_still(reading, path, action) || add_moved_still(reading, plain, action))
        return 0;
    return pt_reject(err,
                     "there is no picture %.400s; correct its path, or set 'videos' to the folder "
                     "that holds a folder for each clip",
                     path);
}

static int parse_action(void *reading, const cJSON *record, struct action *action,
                        struct pt_error *err)
{
    const cJSON *frames[ACTION_FRAMES];

    for (enum action_frame frame = 0; frame < ACTION_FRAMES; frame++) {
        frames[frame] = json_member(record, action_frame_keys[frame]);
        if (!cJSON_IsObject(frames[frame]) && !cJSON_IsNull(frames[frame]))
            return pt_reject(err, "'%s' must be an object, or null", action_frame_keys[frame]);
        if (action_set_number(action, frame, json_member(frames[frame], "frame_num"), err) < 0 ||
            action_set_box(action, frame, json_member(frames[frame], "boxes"), err) < 0)
            return -1;
    }
    if (action_judge(action, record, err) < 0)
        return -1;

    for (enum action_frame frame = 0; action_is_listed(action) && frame < ACTION_FRAMES; frame++) {
        const char *path = json_get_string(frames[frame], "path", err);

        if (path == NULL || find_still(reading, path, action, err) < 0)
            return pt_wrap(err, "%s", action_frame_keys[frame]);
    }
    return 0;
}

static int read_action(struct reading *reading, int64_t place, struct pt_error *err)
{
    struct action action = {0};
    int result = action_take(&reading->file, parse_action, reading, &action, err);

    buffer_print(&action.name, "%s", buffer_text(&reading->clip_uid));
    buffer_print(&action.record, "action [%" PRId64 "] of the clip", place);
    if (result == 0)
        result = action_add(&reading->file, &action, reading->video, (struct box_canvas){0}, err);

    action_free(&action);
    return result;
}

static int read_clip(struct reading *reading, const char *uid, struct pt_error *err)
{
    struct scanner *scanner = &reading->file.scanner;
    int status;

    buffer_truncate(&reading->clip_uid, 0);
    buffer_print(&reading->clip_uid, "%s", uid);
    reading->video = library_find_stills(&reading->file.survey->library, uid, err);
    if (reading->video < 0 || buffer_check(&reading->clip_uid, err) < 0 ||
        scanner_enter(scanner, "[", err) < 0)
        return -1;

    for (int64_t place = 0; (status = scanner_next_item(scanner, err)) > 0; place++)
        if (read_action(reading, place, err) < 0)
            return -1;
    return status;
}

static int read_clips(struct reading *reading, struct pt_error *err)
{
    struct scanner *scanner = &reading->file.scanner;
    const char *uid;
    int status;

    if (scanner_enter(scanner, "{", err) < 0)
        return -1;

    while ((status = scanner_next_member(scanner, &uid, err)) > 0)
        if (read_clip(reading, uid, err) < 0)
            return -1;
    return status < 0 ? -1 : action_file_finish(&reading->file, err);
}

static int list(struct survey *survey, bool is_certain, struct pt_error *err)
{
    int32_t file = survey_find_json(survey, MPI_STEM, is_certain);
    struct reading reading = {0};

    if (file < 0 && is_certain)
        return pt_reject(err,
                         "%s: holds no " MPI_STEM ".json; name that file, or a folder above it",
                         survey->settings->data);
    if (file < 0)
        return CLIP_FORM_DECLINED;

    survey_keep_annotations(survey, &file, 1);

    int result = action_file_open(&reading.file, survey, err) < 0 ? -1 : read_clips(&reading, err);

    buffer_free(&reading.clip_uid);
    action_file_close(&reading.file);
    return result;
}

const struct clip_form mpi_form = {.list = list, .is_data_set = true, .has_stills = true};
