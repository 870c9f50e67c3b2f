#include "pipeline/stages/clips/settings.h"

#include "video/reader.h"

const char *const clip_form_names[] = {
    [CLIP_FORM_EGO4D] = "ego4d",
    [CLIP_FORM_MPI] = "mpi",
    [CLIP_FORM_SOMETHING] = "something_something",
    [CLIP_FORM_ANNOTATIONS] = "annotations",
    [CLIP_FORM_VIDEOS] = "videos",
    NULL,
};

static const char *const box_units[] = {BOX_PIXELS, BOX_FRACTIONS, NULL};

#define FIELD(f) OPTION_FIELD(struct clip_settings, f)
const struct option clip_options[] = {
    {FIELD(data), .type = OPTION_INPUT, .required = true, .is_pattern = true,
     .help = "Videos, tar files of videos, or annotations in CSV, JSON or JSON Lines: a file, a "
             "folder, or a pattern such as labels/*.csv. Also the folder of "
             "Something-Something-v2, of Ego4D, or of MPI's frames."},
    {FIELD(videos), .type = OPTION_INPUT, .is_pattern = true,
     .help = "Where the videos that annotations name are: a folder, a tar file or a pattern. "
             "Without it, beside or below the annotations."},
    {FIELD(form), .type = OPTION_STRING, .choices = clip_form_names,
     .help = "How to read the data. Without it, the first of these that fits."},

    {FIELD(video_column), .type = OPTION_STRING,
     .help = "The column that names the video. Without it, a usual one such as video, video_id or "
             "file."},
    {FIELD(caption_column), .type = OPTION_STRING,
     .help = "The column with a caption or a list of them, or \"\" for none. Without it, a usual "
             "one such as caption, title or text."},
    {FIELD(start_column), .type = OPTION_STRING,
     .help =
         "The column with a clip's own start, or \"\" for none. Without it, start_time or start."},
    {FIELD(end_column), .type = OPTION_STRING,
     .help = "The column with a clip's own end, or \"\" for none. Without it, end_time or end."},
    {FIELD(frames_column), .type = OPTION_STRING,
     .help = "The column with a clip's own frame numbers, or \"\" for none. Without it, "
             "frame_numbers."},
    {FIELD(boxes_column), .type = OPTION_STRING,
     .help = "The column with a list of boxes, or \"\" for none. Without it, boxes."},
    {FIELD(split_column), .type = OPTION_STRING,
     .help = "The column that says train, val or test, or \"\" for none. Without it, split."},
    {FIELD(box_units), .type = OPTION_STRING, .choices = box_units,
     .help =
         "What the boxes of a table are measured in: " BOX_PIXELS ", or " BOX_FRACTIONS " of the "
         "picture. Without it pixels, and boxes that look like fractions are refused."},

    {FIELD(frames), .type = OPTION_STRING, .preset = "\"all\"", .is_word = true,
     .may_be_list = true,
     .help = "Which frames of each clip to store: \"all\", a count such as 8, a rate such as "
             "\"2fps\", or frame numbers such as [0, 10, 20]."},
    {FIELD(start), .type = OPTION_REAL, .preset = "0", .min = 0, .max = 1e9,
     .help = "Where each clip starts, in seconds from its video's first frame."},
    {FIELD(end), .type = OPTION_REAL, .min = 0, .max = 1e9,
     .help = "Where each clip ends, in seconds. Without it, with its video."},

    {FIELD(size), .type = OPTION_INTEGER, .min = 1, .max = MOST_SIDE,
     .help = "Resize each frame so that its shorter side has so many pixels. Without this or "
             "height and width, frames keep their size."},
    {FIELD(height), .type = OPTION_INTEGER, .min = 1, .max = MOST_SIDE,
     .help = "With width, and in place of size: resize each frame to exactly this."},
    {FIELD(width), .type = OPTION_INTEGER, .min = 1, .max = MOST_SIDE, .help = "See height."},
    {FIELD(crop), .type = OPTION_BOOLEAN, .preset = "true",
     .help = "Keep only the middle of a resized frame, which for size is a square. Otherwise size "
             "keeps each video's proportions, and height and width stretch it."},
    {FIELD(quality), .type = OPTION_INTEGER, .preset = "95", .min = 1, .max = 100,
     .help = "The quality of the JPEGs."},

    {FIELD(val), .type = OPTION_REAL, .preset = "0.1", .min = 0, .max = 1, .below_max = true,
     .help = "The share of videos to set aside for validation, each with all its clips, unless the "
             "data has such a split."},
    {FIELD(seed), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 1e15,
     .help = "Decides which videos are set aside, and their order in the shards."},
    {FIELD(most_samples), .type = OPTION_OBJECT, .fields = most_samples_options,
     .help = "Smaller splits, for a quick trial."},

    {FIELD(skip_broken), .type = OPTION_INTEGER, .preset = "0", .min = 0, .max = 1e6,
     .help = "Leave out up to so many clips whose video or record is missing or broken, and list "
             "them in skipped.txt. One more fails the stage."},
    {FIELD(most_pixels), .type = OPTION_INTEGER, .preset = "67108864", .min = 1,
     .max = VIDEO_MOST_PIXELS,
     .help = "A video with more pixels in a frame counts as broken, and is not decoded."},
    {FIELD(decoder_timeout_s), .type = OPTION_REAL, .preset = "60", .min = 0.01, .max = 1e6,
     .help = "A video on which the decoder makes no progress for so long counts as broken."},
    {FIELD(shard_samples), .type = OPTION_INTEGER, .min = 1, .max = 1 << 20,
     .help = "Clips in each shard. Without it, the sizes of the videos decide."},
    {0},
};
