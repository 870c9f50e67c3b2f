/* worker/train/tfevents.h - the bytes of TensorBoard's event files, in memory.
 *
 * A file is a list of records: a length, its CRC, an Event in the wire format of Protocol Buffers,
 * and its CRC. An event has a time, a step and, after the header, a summary of tagged values. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "image/image.h"

/* The tag is group followed by name, which has name_size bytes. */
void tfevents_add_scalar(struct buffer *summary, const char *group, const char *name,
                         size_t name_size, float value);
/* Only the picture's shape is read. */
void tfevents_add_picture(struct buffer *summary, const char *tag, const struct image *picture,
                          const struct buffer *png);

/* The format's version, and a session's start, at which a reader forgets what earlier files told
 * it. date_s counts from 1970. */
void tfevents_append_header(struct buffer *file, double date_s);
void tfevents_append_summary(struct buffer *file, double date_s, int64_t step,
                             const struct buffer *summary);

struct tfevents_record {
    int64_t step;
    const char *tag; /* the summary's first, not terminated; NULL if there is none */
    size_t tag_size;
};

/* Reads the record that data starts with, and returns its size: 0 if it is not all there, and -1
 * if it is damaged. */
int64_t tfevents_read(const char *data, size_t size, struct tfevents_record *record);
