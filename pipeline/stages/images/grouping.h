/* pipeline/stages/images/grouping.h - which members of a WebDataset shard make up which sample.
 *
 * WebDataset ends a sample's key at the first dot of a member's name, and so takes a.1.jpg and
 * a.2.jpg for one sample. Here each image is a sample, whose key is its name without the image's
 * field. Any other member belongs to the longest key that its name continues with a dot. */
#pragma once

#include "base/buffer.h"
#include "base/reporter.h"

struct grouped_member {
    char *name;
    size_t key_size; /* its field starts after the key and a dot */
    bool is_image;
    int64_t place;
    int64_t offset;
    int64_t size;
};

struct grouped_sample {
    const struct grouped_member *members;
    int64_t count;
};

/* Starts zeroed, and is freed even after a failure. */
struct grouping {
    const char *image_field; /* NULL for any usual one */
    struct buffer members;
    struct grouped_sample *samples; /* in the order of the tar */
    int64_t count;
};

/* Whether a member of this name is part of any sample. */
bool grouping_counts(const char *name);
/* Whether the name ends in a dot and the field. NULL stands for any usual field of an image. */
bool grouping_has_field(const char *name, const char *field);

int grouping_load(struct grouping *grouping, const char *path, const char *image_field,
                  struct reporter *reporter, struct pt_error *err);

/* The sample's one member with that field, or with NULL its image. Anything else is bad input that
 * lists the fields found. */
const struct grouped_member *grouping_find(const struct grouping *grouping,
                                           struct grouped_sample sample, const char *field,
                                           struct pt_error *err);
void grouping_free(struct grouping *grouping);
