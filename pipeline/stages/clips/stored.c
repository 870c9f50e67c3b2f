#include "pipeline/stages/clips/stored.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "shard/manifest.h"

bool clips_are_in(const char *folder)
{
    struct pt_error problem;
    cJSON *manifest = manifest_load(folder, &problem);

    /* A newer manifest may well be of clips, and their reader will refuse it by name. */
    bool found = manifest != NULL
                     ? json_member(manifest_attributes(manifest), CLIPS_EXTRACTION) != NULL
                     : problem.kind == PT_TOO_NEW;

    cJSON_Delete(manifest);
    return found;
}

/* Replaces out. */
static int read_field(struct shard_set *set, int64_t clip, const char *name, struct buffer *out,
                      struct pt_error *err)
{
    int field = shard_set_field(set, name, err);

    buffer_truncate(out, 0);
    return field < 0 ? -1 : shard_set_read(set, clip, field, out, err);
}

int clip_frames_find(struct clip_frames *frames, struct shard_set *set, int64_t clip,
                     struct pt_error *err)
{
    if (read_field(set, clip, CLIPS_FRAMES_FIELD, &frames->places, err) < 0)
        return -1;

    frames->clip = clip;
    frames->count = (int64_t)(frames->places.size / sizeof(struct index_entry));
    if (frames->count == 0)
        return pt_reject(err, "clip %" PRId64 " has no frames; " SHARD_REMEDY, clip);
    return 0;
}

int clip_frames_read(const struct clip_frames *frames, struct shard_set *set, int64_t frame,
                     struct buffer *out, struct pt_error *err)
{
    const struct index_entry *places = (const void *)frames->places.data;

    assert(frame >= 0 && frame < frames->count);
    return shard_set_read_part(set, frames->clip, &places[frame], out, err);
}

void clip_frames_free(struct clip_frames *frames)
{
    buffer_free(&frames->places);
}

int clip_captions_read(struct clip_captions *captions, struct shard_set *set, int64_t clip,
                       struct pt_error *err)
{
    struct buffer *text = &captions->text_storage;
    struct buffer *pointers = &captions->pointer_storage;

    if (read_field(set, clip, CLIPS_CAPTIONS_FIELD, text, err) < 0)
        return -1;

    buffer_truncate(pointers, 0);
    for (size_t start = 0; start < text->size;) {
        char *line = text->data + start;
        size_t size = strcspn(line, "\n");

        line[size] = '\0';
        buffer_append(pointers, &line, sizeof line);
        start += size + 1;
    }

    captions->texts = (const void *)pointers->data;
    captions->count = (int64_t)(pointers->size / sizeof(char *));
    return buffer_check(pointers, err);
}

void clip_captions_free(struct clip_captions *captions)
{
    buffer_free(&captions->text_storage);
    buffer_free(&captions->pointer_storage);
}

static int read_box(const cJSON *object, struct buffer *boxes, struct pt_error *err)
{
    struct clip_box box = {CLIP_EVERY_FRAME, .label = json_get_string(object, "label", err)};

    if (box.label == NULL || json_get_number(object, "x", &box.x, err) < 0 ||
        json_get_number(object, "y", &box.y, err) < 0 ||
        json_get_number(object, "width", &box.width, err) < 0 ||
        json_get_number(object, "height", &box.height, err) < 0)
        return -1;
    if (json_member(object, "frame") != NULL &&
        json_get_integer(object, "frame", 0, INT32_MAX, &box.frame, err) < 0)
        return -1;

    buffer_append(boxes, &box, sizeof box);
    return buffer_check(boxes, err);
}

static int parse_description(struct clip_description *description, struct pt_error *err)
{
    const struct buffer *text = &description->text_storage;
    struct buffer *boxes = &description->box_storage;
    const cJSON *box;

    cJSON_Delete(description->json);
    description->json = json_parse(buffer_text(text), text->size, CLIPS_DESCRIPTION_FIELD, err);
    if (description->json == NULL)
        return -1;

    buffer_truncate(boxes, 0);
    cJSON_ArrayForEach(box, json_member(description->json, "boxes")) {
        if (read_box(box, boxes, err) < 0)
            return -1;
    }

    description->boxes = (const void *)boxes->data;
    description->box_count = (int64_t)(boxes->size / sizeof(struct clip_box));
    description->name = json_get_string(description->json, "video", err);
    return description->name != NULL ? 0 : -1;
}

int clip_description_read(struct clip_description *description, struct shard_set *set, int64_t clip,
                          struct pt_error *err)
{
    if (read_field(set, clip, CLIPS_DESCRIPTION_FIELD, &description->text_storage, err) < 0)
        return -1;
    return parse_description(description, err) < 0 ? pt_wrap(err, "clip %" PRId64, clip) : 0;
}

void clip_description_free(struct clip_description *description)
{
    cJSON_Delete(description->json);
    buffer_free(&description->text_storage);
    buffer_free(&description->box_storage);
}
