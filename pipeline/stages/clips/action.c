#include "pipeline/stages/clips/action.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "pipeline/stages/text/unicode.h"

#define CHANGED_OBJECT "object_of_change"
#define NO_FRAME (-1)

const char *const action_frame_keys[ACTION_FRAMES] = {"pre_frame", "pnr_frame", "post_frame"};

static const char *const reasons[ACTION_VERDICTS] = {
    [ACTION_REJECTED] = "marked invalid or rejected",
    [ACTION_WITHOUT_CLIP] = "in no clip",
    [ACTION_WITHOUT_FRAMES] = "without a pre, PNR or post frame",
    [ACTION_OUT_OF_ORDER] = "whose three frames do not follow each other",
    [ACTION_WITHOUT_BOXES] = "without a box of the object_of_change at PNR and post",
    [ACTION_CLIP_MISSING] = "whose clip is missing",
};

static int check_settings(const struct survey *survey, struct pt_error *err)
{
    const struct clip_settings *settings = survey->settings;

    if (settings->crop && (settings->size > 0 || settings->height > 0))
        return pt_reject(err,
                         "%s: holds actions, whose boxes a crop of the middle would lose; set "
                         "'crop' to false, since training crops around the box",
                         settings->data);

    if (strcmp(settings->frames, "all") != 0 || settings->start > 0 || settings->end > 0)
        reporter_warn(
            survey_teller(survey),
            "each action names its three frames, which replace 'frames', 'start' and 'end'");
    return 0;
}

int action_file_open(struct action_file *file, struct survey *survey, struct pt_error *err)
{
    *file = (struct action_file){.survey = survey};
    if (check_settings(survey, err) < 0 || data_files_path(file->path, &survey->files, 0, err) < 0)
        return -1;
    if (scanner_open(&file->scanner, file->path, scanner_find_cut, err) < 0 ||
        scanner_skip_blanks(&file->scanner, err) < 0)
        return -1;
    if (*file->scanner.next == '\0')
        return pt_reject(err, "%s: is empty; download or copy it again", file->path);
    return 0;
}

static void print_left_out(const struct action_file *file, struct buffer *out)
{
    for (enum action_verdict verdict = ACTION_KEPT + 1; verdict < ACTION_VERDICTS; verdict++)
        if (file->counts[verdict] > 0)
            buffer_print(out, "%s %" PRId64 " %s", out->size == 0 ? "; left out are" : ",",
                         file->counts[verdict], reasons[verdict]);
}

/* Nothing is wrong with a part of the data set, unless the user meant to have more. */
static int report_missing(const struct action_file *file, struct pt_error *err)
{
    const struct library *library = &file->survey->library;
    const char *name = library_text(library, library_video(library, file->first_missing)->name);

    if (survey_count(file->survey) == 0)
        return pt_reject(err,
                         "%s: none of its clips, such as %.100s, is in %s; download them, or set "
                         "'videos' to the folder that holds them",
                         file->path, name, library->folder);

    reporter_warn(survey_teller(file->survey),
                  "actions left out because their clips, such as %.100s, are not in %s: %" PRId64
                  "; to use them, download those clips, or set 'videos' to a folder with all",
                  name, library->folder, file->counts[ACTION_CLIP_MISSING]);
    return 0;
}

int action_file_finish(struct action_file *file, struct pt_error *err)
{
    const struct survey *survey = file->survey;
    struct buffer *left_out = &file->text;

    if (scanner_check_end(&file->scanner, err) < 0)
        return -1;
    if (file->counts[ACTION_CLIP_MISSING] > 0 && report_missing(file, err) < 0)
        return -1;

    buffer_truncate(left_out, 0);
    print_left_out(file, left_out);
    if (survey->job != NULL && survey_count(survey) == 0)
        return pt_reject(err, "%s: has no action to train on%s; check that it is the right file",
                         file->path, buffer_text(left_out));

    reporter_tell(survey_teller(survey), "%" PRId64 " actions are taken from %s%s",
                  file->counts[ACTION_KEPT], survey->files.names[0], buffer_text(left_out));
    return 0;
}

void action_file_close(struct action_file *file)
{
    scanner_close(&file->scanner);
    buffer_free(&file->text);
}

static int parse_text(const struct buffer *text, action_parser *parse, void *context,
                      struct action *action, struct pt_error *err)
{
    cJSON *record = json_parse(text->data, text->size, "as JSON", err);

    if (record == NULL)
        return -1;

    int result = cJSON_IsObject(record) ? parse(context, record, action, err)
                                        : pt_reject(err, "is not an object");

    cJSON_Delete(record);
    return result;
}

int action_take(struct action_file *file, action_parser *parse, void *context,
                struct action *action, struct pt_error *err)
{
    const struct stage_job *job = file->survey->job;

    action->line = file->scanner.line.number;
    buffer_truncate(&file->text, 0);
    if (scanner_copy_value(&file->scanner, &file->text, err) < 0 ||
        buffer_check(&file->text, err) < 0)
        return -1;

    reporter_bytes_moved(job != NULL ? job->reporter : NULL, (int64_t)file->text.size);
    if (parse_text(&file->text, parse, context, action, err) == 0)
        return 0;
    if (err->kind != PT_BAD_INPUT)
        return -1;

    buffer_print(&action->flaw, "%s%s", err->text,
                 strchr(err->text, ';') == NULL ? "; correct the record, or remove it" : "");
    return buffer_check(&action->flaw, err);
}

int action_set_number(struct action *action, enum action_frame frame, const cJSON *number,
                      struct pt_error *err)
{
    action->numbers[frame] = NO_FRAME;
    if (number == NULL || cJSON_IsNull(number))
        return 0;
    if (json_to_integer(number, 0, INT32_MAX, &action->numbers[frame], err) < 0)
        return pt_reject(err, "the number of '%s' %s", action_frame_keys[frame], err->text);
    return 0;
}

int action_set_box(struct action *action, enum action_frame frame, const cJSON *boxes,
                   struct pt_error *err)
{
    const char *key = action_frame_keys[frame];
    const cJSON *box;

    if (boxes != NULL && !cJSON_IsNull(boxes) && !cJSON_IsArray(boxes))
        return pt_reject(err, "the boxes of '%s' are not a list", key);

    cJSON_ArrayForEach(box, boxes) {
        const char *type = json_get_string(box, "object_type", err);

        if (type == NULL)
            return pt_wrap(err, "a box of '%s'", key);
        if (strcmp(type, CHANGED_OBJECT) != 0)
            continue;
        if (box_parse_sides(json_member(box, "bbox"), &action->boxes[frame], err) < 0)
            return pt_wrap(err, "the bbox of '%s'", key);
        break;
    }
    return 0;
}

static bool is_in_picture(const struct clip_box *box, struct box_canvas canvas)
{
    double right = fmin(box->x + box->width, canvas.width > 0 ? (double)canvas.width : HUGE_VAL);
    double bottom =
        fmin(box->y + box->height, canvas.height > 0 ? (double)canvas.height : HUGE_VAL);

    return right > fmax(box->x, 0) && bottom > fmax(box->y, 0);
}

static enum action_verdict judge(const struct action *action, struct box_canvas canvas)
{
    const int64_t *numbers = action->numbers;

    for (enum action_frame frame = 0; frame < ACTION_FRAMES; frame++)
        if (numbers[frame] == NO_FRAME)
            return ACTION_WITHOUT_FRAMES;
    if (numbers[ACTION_PRE] >= numbers[ACTION_PNR] || numbers[ACTION_PNR] >= numbers[ACTION_POST])
        return ACTION_OUT_OF_ORDER;
    if (!is_in_picture(&action->boxes[ACTION_PNR], canvas) ||
        !is_in_picture(&action->boxes[ACTION_POST], canvas))
        return ACTION_WITHOUT_BOXES;
    return ACTION_KEPT;
}

/* Returns what follows the word and a space, or NULL if the text does not start with those. */
static const char *skip_word(const char *text, const char *word)
{
    if (text == NULL || !text_starts_with(text, word))
        return NULL;

    text += strlen(word);
    if (text_starts_with(text, NO_BREAK_SPACE))
        return text + strlen(NO_BREAK_SPACE);
    return *text == ' ' ? text + 1 : NULL;
}

/* Narrations call the camera's wearer C, and start what C does with "#C C ", which is deleted. */
static int set_caption(struct action *action, const char *narration, struct pt_error *err)
{
    struct buffer plain = {0};

    while (*narration != '\0') {
        const char *after_tag = skip_word(skip_word(narration, "#C"), "C");

        if (after_tag != NULL)
            narration = after_tag;
        else
            buffer_append(&plain, narration++, 1);
    }
    while (plain.size > 0 && strchr(" \t\r\n", plain.data[plain.size - 1]) != NULL)
        buffer_truncate(&plain, plain.size - 1);

    int result = buffer_check(&plain, err);

    captions_append(&action->caption, buffer_text(&plain));
    buffer_free(&plain);
    return result;
}

int action_judge(struct action *action, const cJSON *record, struct pt_error *err)
{
    action->verdict = judge(action, (struct box_canvas){0});
    if (!action_is_listed(action))
        return 0;

    const char *narration = json_get_string(record, "narration_text", err);

    return narration != NULL ? set_caption(action, narration, err) : -1;
}

static void print_boxes(const struct action *action, struct buffer *out)
{
    for (enum action_frame frame = 0; frame < ACTION_FRAMES; frame++) {
        struct clip_box box = action->boxes[frame];

        box.frame = action->numbers[frame];
        box.label = CHANGED_OBJECT;
        buffer_print(out, frame == 0 ? "[" : ",");
        box_print(&box, out);
    }
    buffer_print(out, "]");
}

static int check_texts(const struct action *action, const struct buffer *boxes,
                       struct pt_error *err)
{
    const struct buffer *texts[] = {&action->name,   &action->caption, &action->stills,
                                    &action->record, &action->flaw,    boxes};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (buffer_check(texts[i], err) < 0)
            return -1;
    return 0;
}

/* A record that names no clip is broken instead. */
static bool misses_clip(const struct action_file *file, const struct action *action, int32_t video)
{
    return action->name.size > 0 &&
           library_video(&file->survey->library, video)->kind == VIDEO_MISSING;
}

int action_add(struct action_file *file, struct action *action, int32_t video,
               struct box_canvas canvas, struct pt_error *err)
{
    struct clip clip = {video, .line = action->line, .end_s = INFINITY, .split = SPLIT_UNNAMED};
    struct buffer *boxes = &file->text;
    char numbers[64];

    if (action_is_listed(action) && action->flaw.size == 0)
        action->verdict = judge(action, canvas);
    if (action_is_listed(action) && misses_clip(file, action, video)) {
        action->verdict = ACTION_CLIP_MISSING;
        if (file->counts[ACTION_CLIP_MISSING] == 0)
            file->first_missing = video;
    }

    file->counts[action->verdict]++;
    if (!action_is_listed(action))
        return 0;

    snprintf(numbers, sizeof numbers, "%" PRId64 " %" PRId64 " %" PRId64,
             action->numbers[ACTION_PRE], action->numbers[ACTION_PNR],
             action->numbers[ACTION_POST]);
    buffer_truncate(boxes, 0);
    print_boxes(action, boxes);

    struct clip_facts facts = {
        .name = action->name.data,
        .captions = action->caption.data,
        .frame_numbers = numbers,
        .boxes = boxes->data,
        .stills = action->stills.data,
        .record = action->record.data,
        .flaw = action->flaw.data,
        .canvas = canvas,
    };

    return check_texts(action, boxes, err) < 0 ? -1 : survey_add(file->survey, clip, facts, err);
}

void action_free(struct action *action)
{
    buffer_free(&action->name);
    buffer_free(&action->caption);
    buffer_free(&action->stills);
    buffer_free(&action->record);
    buffer_free(&action->flaw);
}
