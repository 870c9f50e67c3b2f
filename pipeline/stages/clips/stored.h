/* pipeline/stages/clips/stored.h - read the clips that extract_frames has stored.
 *
 * A clip is one sample of a shard set, so the loader and the order of samples work as for any other
 * data. Each frame is a JPEG member of the clip's tar, outside the index: the clip's field "frames"
 * says where each lies and what it must hash to. So a frame is read, and checked, without the
 * others. The split "val" is there only if it has clips. docs/formats.md describes the files.
 *
 * Any number of threads may read one set at once, each into structs of its own. Those start zeroed,
 * serve clip after clip, and are freed even after a failure. */
#pragma once

#include "pipeline/stages/outputs.h"
#include "shard/index.h"
#include "shard/set.h"

#define CLIPS_FRAMES_FIELD "frames"           /* a struct index_entry for each frame */
#define CLIPS_CAPTIONS_FIELD "captions"       /* a line for each */
#define CLIPS_DESCRIPTION_FIELD "description" /* JSON */

/* An attribute, and the mark of a folder of clips: an object with the options that chose and
 * resized the frames. clips/choice.h makes the same request from it for another video. */
#define CLIPS_EXTRACTION "extraction"
/* Attributes, there only if all frames have the same size. */
#define CLIPS_HEIGHT IMAGES_HEIGHT
#define CLIPS_WIDTH IMAGES_WIDTH
/* Attributes that count over all splits. */
#define CLIPS_FRAME_COUNT "frame_count"
#define CLIPS_WITHOUT_CAPTION "clips_without_caption"

/* Whether the folder is a finished output of extract_frames. */
bool clips_are_in(const char *folder);

struct clip_frames {
    int64_t clip;
    int64_t count; /* at least 1 */
    struct buffer places;
};

/* Reads where the clip's frames are, and none of them. */
int clip_frames_find(struct clip_frames *frames, struct shard_set *set, int64_t clip,
                     struct pt_error *err);
/* Appends one JPEG to out. frame is below frames->count. */
int clip_frames_read(const struct clip_frames *frames, struct shard_set *set, int64_t frame,
                     struct buffer *out, struct pt_error *err);
void clip_frames_free(struct clip_frames *frames);

struct clip_captions {
    int64_t count;            /* may be 0 */
    const char *const *texts; /* UTF-8 without line breaks; none is empty */

    struct buffer text_storage;
    struct buffer pointer_storage;
};

int clip_captions_read(struct clip_captions *captions, struct shard_set *set, int64_t clip,
                       struct pt_error *err);
void clip_captions_free(struct clip_captions *captions);

#define CLIP_EVERY_FRAME (-1)

/* In pixels of the stored frames, from their top left corner. It lies within them. */
struct clip_box {
    int64_t frame;     /* among the stored ones, or CLIP_EVERY_FRAME */
    const char *label; /* may be "" */
    double x;
    double y;
    double width;
    double height;
};

struct clip_description {
    const char *name; /* of its video, as the annotation or the folder has it */
    const struct clip_box *boxes;
    int64_t box_count;
    cJSON *json; /* all of it, with each frame's number and time in the video */

    struct buffer text_storage;
    struct buffer box_storage;
};

int clip_description_read(struct clip_description *description, struct shard_set *set, int64_t clip,
                          struct pt_error *err);
void clip_description_free(struct clip_description *description);
