/* video/module.h - all that ptflow asks of ptflow-video.so.
 *
 * Only the module links to FFmpeg's libraries, and only a child (video/child.h) gives it a file. It
 * is looked for among the shipped files, or at $PTFLOW_VIDEO_MODULE. */
#pragma once

#include <limits.h>

#include "video/reader.h"
#include "video/writer.h"

/* Raised when this header, one of the project's that it includes, or video/message.h changes. */
#define VIDEO_MODULE_VERSION 2
/* The module's one exported symbol, a const struct video_module. */
#define VIDEO_MODULE_SYMBOL "ptflow_video_module"

struct video_listener {
    void *context;
    video_visitor *visit;
    void (*note_progress)(void *context);
};

/* For one thread. The module keeps its threads and scalers from one call to the next. */
struct video_module {
    int version;

    const char *(*describe_ffmpeg)(void);
    /* As video_read. */
    int (*read)(const struct video_source *source, const struct video_request *request, int threads,
                const struct video_listener *listener, struct pt_error *err);
    /* As video_write. */
    int (*write)(const struct video_clip *clip, const struct video_listener *listener,
                 struct buffer *out, struct pt_error *err);
};

/* Sets the path at which the module is looked for, even when it then fails for not being there. */
int video_module_find(char path[PATH_MAX], struct pt_error *err);

/* The error says what is missing: the module, or a library. */
const struct video_module *video_module_load(struct pt_error *err);
