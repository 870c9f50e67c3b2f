/* Ego4D's hand-object interactions: fho_main.json, whose videos[] have annotated_intervals[], which
 * have narrated_actions[]. Only one action at a time becomes a tree. A video's size follows its
 * intervals in the file, so what is kept of its actions waits until it ends. */
#include <string.h>

#include "base/memory.h"
#include "pipeline/stages/clips/action.h"

struct reading {
    struct action_file file;
    int64_t video; /* these three are places in their lists */
    int64_t interval;
    int64_t action;

    struct box_canvas canvas; /* of the video at hand */
    struct buffer waiting;    /* of struct action: its listed ones */
    struct buffer clip_uid;   /* of the interval at hand */
    bool has_clip_uid;        /* be it null */
};

static struct action *waiting_actions(const struct reading *reading)
{
    return (struct action *)(void *)reading->waiting.data;
}

static size_t waiting_count(const struct reading *reading)
{
    return reading->waiting.size / sizeof(struct action);
}

static void clear_waiting(struct reading *reading)
{
    for (size_t i = 0; i < waiting_count(reading); i++)
        action_free(&waiting_actions(reading)[i]);
    buffer_truncate(&reading->waiting, 0);
}

static int parse_flags(const cJSON *record, struct action *action, struct pt_error *err)
{
    static const struct {
        const char *key;
        bool rejecting;
    } flags[] = {
        {"is_valid_action", false}, {"is_rejected", true}, {"is_invalid_annotation", true}};
    bool is_rejected = false;

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        const cJSON *flag = json_member(record, flags[i].key);

        if (cJSON_IsBool(flag))
            is_rejected |= (bool)cJSON_IsTrue(flag) == flags[i].rejecting;
        else if (flag != NULL && !cJSON_IsNull(flag))
            return pt_reject(err, "'%s' must be true or false", flags[i].key);
    }

    action->verdict = is_rejected ? ACTION_REJECTED : ACTION_KEPT;
    return 0;
}

static const cJSON *find_boxes(const cJSON *frames, const char *key)
{
    const cJSON *frame;

    cJSON_ArrayForEach(frame, frames) {
        const char *type = cJSON_GetStringValue(json_member(frame, "frame_type"));

        if (type != NULL && strcmp(type, key) == 0)
            return json_member(frame, "boxes");
    }
    return NULL;
}

static int parse_action(void *context, const cJSON *record, struct action *action,
                        struct pt_error *err)
{
    const cJSON *numbers = json_member(record, "clip_critical_frames");
    const cJSON *frames = json_member(record, "frames");

    (void)context;
    if (parse_flags(record, action, err) < 0)
        return -1;
    if (!action_is_listed(action))
        return 0;

    if (!cJSON_IsObject(numbers) && !cJSON_IsNull(numbers))
        return pt_reject(err, "'clip_critical_frames' must be an object, or null");
    if (!cJSON_IsArray(frames) && !cJSON_IsNull(frames))
        return pt_reject(err, "'frames' must be a list, or null");

    for (enum action_frame frame = 0; frame < ACTION_FRAMES; frame++) {
        const char *key = action_frame_keys[frame];

        if (action_set_number(action, frame, json_member(numbers, key), err) < 0 ||
            action_set_box(action, frame, find_boxes(frames, key), err) < 0)
            return -1;
    }
    return action_judge(action, record, err);
}

typedef int value_reader(struct reading *reading, struct pt_error *err);

/* null is an empty list. */
static int read_list(struct reading *reading, value_reader *read_item, int64_t *place,
                     struct pt_error *err)
{
    struct scanner *scanner = &reading->file.scanner;
    int status;

    if (scanner_take(scanner, "null"))
        return 0;
    if (scanner_enter(scanner, "[", err) < 0)
        return -1;

    for (*place = 0; (status = scanner_next_item(scanner, err)) > 0; ++*place)
        if (read_item(reading, err) < 0)
            return -1;
    return status;
}

struct member {
    const char *key;
    value_reader *read;
};

/* members ends with a zeroed one, and the first must be there. Others are passed over. */
static int read_object(struct reading *reading, const struct member *members, struct pt_error *err)
{
    struct scanner *scanner = &reading->file.scanner;
    bool has_first = false;
    const char *key;
    int status;

    if (scanner_enter(scanner, "{", err) < 0)
        return -1;

    while ((status = scanner_next_member(scanner, &key, err)) > 0) {
        const struct member *member = members;

        while (member->key != NULL && strcmp(member->key, key) != 0)
            member++;

        has_first |= member == members;
        status = member->key != NULL ? member->read(reading, err)
                                     : scanner_copy_value(scanner, NULL, err);
        if (status < 0)
            return -1;
    }
    if (status < 0 || has_first)
        return status;

    pt_reject(err, "the object that ends here has no '%s'; use Ego4D's " EGO4D_STEM ".json",
              members->key);
    return scanner_wrap(scanner, err);
}

static int read_action(struct reading *reading, struct pt_error *err)
{
    struct action_file *file = &reading->file;
    struct action action = {0};

    /* A cache key needs only the names of the clips. */
    if (file->survey->job == NULL)
        return scanner_copy_value(&file->scanner, NULL, err);

    int result = action_take(file, parse_action, NULL, &action, err);

    if (result == 0 && action_is_listed(&action)) {
        buffer_print(&action.record,
                     "videos[%" PRId64 "].annotated_intervals[%" PRId64
                     "].narrated_actions[%" PRId64 "]",
                     reading->video, reading->interval, reading->action);
        buffer_append(&reading->waiting, &action, sizeof action);
        result = buffer_check(&reading->waiting, err);
        if (result == 0)
            return 0;
    }

    file->counts[action.verdict]++;
    action_free(&action);
    return result;
}

static int read_actions(struct reading *reading, struct pt_error *err)
{
    return read_list(reading, read_action, &reading->action, err);
}

static int read_clip_uid(struct reading *reading, struct pt_error *err)
{
    struct scanner *scanner = &reading->file.scanner;

    reading->has_clip_uid = *scanner->next == '"' || *scanner->next == 'n';
    buffer_truncate(&reading->clip_uid, 0);
    if (*scanner->next != '"')
        return scanner_copy_value(scanner, NULL, err);
    if (scanner_take_string(scanner, &reading->clip_uid, err) < 0)
        return -1;
    return buffer_check(&reading->clip_uid, err);
}

static int32_t find_clip(struct reading *reading, const char *uid, struct pt_error *err)
{
    struct library *library = &reading->file.survey->library;
    int32_t video = library_find(library, "", uid, err);

    return video < 0 ? scanner_wrap(&reading->file.scanner, err) : video;
}

static void give_clip(const struct reading *reading, struct action *action)
{
    buffer_print(&action->name, "%s", buffer_text(&reading->clip_uid));
    if (action->flaw.size > 0 || reading->clip_uid.size > 0)
        return;

    if (reading->has_clip_uid)
        action->verdict = ACTION_WITHOUT_CLIP;
    else
        buffer_print(&action->flaw, "its interval has no string for 'clip_uid'; add one");
}

static int read_interval(struct reading *reading, struct pt_error *err)
{
    static const struct member members[] = {
        {"narrated_actions", read_actions}, {"clip_uid", read_clip_uid}, {0}};
    size_t first = waiting_count(reading);

    reading->has_clip_uid = false;
    buffer_truncate(&reading->clip_uid, 0);
    if (read_object(reading, members, err) < 0)
        return -1;

    for (size_t i = first; i < waiting_count(reading); i++)
        give_clip(reading, &waiting_actions(reading)[i]);

    if (reading->file.survey->job != NULL || reading->clip_uid.size == 0)
        return 0;
    return find_clip(reading, reading->clip_uid.data, err) < 0 ? -1 : 0;
}

static int read_intervals(struct reading *reading, struct pt_error *err)
{
    return read_list(reading, read_interval, &reading->interval, err);
}

static int read_side(struct reading *reading, int32_t *side, struct pt_error *err)
{
    struct action_file *file = &reading->file;
    int64_t value = 0;

    buffer_truncate(&file->text, 0);
    if (scanner_copy_value(&file->scanner, &file->text, err) < 0)
        return -1;

    cJSON *number = json_parse(buffer_text(&file->text), file->text.size, "as JSON", err);
    int result = number != NULL ? json_to_integer(number, 1, INT32_MAX, &value, err) : -1;

    cJSON_Delete(number);
    *side = (int32_t)value;
    if (result == 0)
        return 0;

    pt_wrap(err, "videos[%" PRId64 "].video_metadata: '%s'", reading->video,
            buffer_text(&file->scanner.key));
    return scanner_wrap(&file->scanner, err);
}

static int read_width(struct reading *reading, struct pt_error *err)
{
    return read_side(reading, &reading->canvas.width, err);
}

static int read_height(struct reading *reading, struct pt_error *err)
{
    return read_side(reading, &reading->canvas.height, err);
}

static int read_metadata(struct reading *reading, struct pt_error *err)
{
    static const struct member members[] = {{"width", read_width}, {"height", read_height}, {0}};
    struct scanner *scanner = &reading->file.scanner;

    if (scanner_take(scanner, "null"))
        return 0;
    if (read_object(reading, members, err) < 0)
        return -1;
    if (reading->canvas.height > 0)
        return 0;

    pt_reject(err, "videos[%" PRId64 "].video_metadata: has no 'height'; add it", reading->video);
    return scanner_wrap(scanner, err);
}

static int read_video(struct reading *reading, struct pt_error *err)
{
    static const struct member members[] = {
        {"annotated_intervals", read_intervals}, {"video_metadata", read_metadata}, {0}};

    reading->canvas = (struct box_canvas){0};
    if (read_object(reading, members, err) < 0)
        return -1;

    for (size_t i = 0; i < waiting_count(reading); i++) {
        struct action *action = &waiting_actions(reading)[i];
        int32_t video = find_clip(reading, buffer_text(&action->name), err);

        if (video < 0 || action_add(&reading->file, action, video, reading->canvas, err) < 0)
            return -1;
    }
    clear_waiting(reading);
    return 0;
}

static int read_videos(struct reading *reading, struct pt_error *err)
{
    return read_list(reading, read_video, &reading->video, err);
}

static int read_file(struct survey *survey, struct pt_error *err)
{
    static const struct member members[] = {{"videos", read_videos}, {0}};
    struct reading reading = {0};
    int result = action_file_open(&reading.file, survey, err);

    if (result == 0)
        result = read_object(&reading, members, err);
    if (result == 0)
        result = action_file_finish(&reading.file, err);

    clear_waiting(&reading);
    buffer_free(&reading.waiting);
    buffer_free(&reading.clip_uid);
    action_file_close(&reading.file);
    return result;
}

static int list(struct survey *survey, bool is_certain, struct pt_error *err)
{
    static const char *const folders[] = {"clips", NULL};
    int32_t file = survey_find_json(survey, EGO4D_STEM, is_certain);

    if (file < 0 && is_certain)
        return pt_reject(err,
                         "%s: holds no " EGO4D_STEM ".json; name that file, or a folder above it",
                         survey->settings->data);
    if (file < 0)
        return CLIP_FORM_DECLINED;

    /* People delete the clips once MPI's preparation has taken its frames from them. */
    if (!survey_find_videos(survey, file, folders) && !is_certain &&
        survey_find_json(survey, MPI_STEM, false) >= 0)
        return CLIP_FORM_DECLINED;

    survey_keep_annotations(survey, &file, 1);
    return read_file(survey, err);
}

const struct clip_form ego4d_form = {.list = list, .is_data_set = true};
