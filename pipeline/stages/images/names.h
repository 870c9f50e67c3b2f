/* pipeline/stages/images/names.h - what the name of a file says about it. Case never matters. */
#pragma once

#include "base/buffer.h"
#include "pipeline/stages/images/settings.h"

/* Only the first two are written. */
enum image_split {
    SPLIT_TRAINING,
    SPLIT_VALIDATION,
    SPLIT_TEST,
    SPLIT_UNNAMED,
};
#define IMAGE_SPLITS SPLIT_TEST

/* Whether a part of the path starts with a dot, or is a folder of an operating system's. */
bool name_is_stray(const char *name);

bool name_ends_with(const char *name, const char *suffix);
/* DATA_FORMS for a name that tells nothing. A tar counts as a WebDataset shard. */
enum data_form name_form(const char *name);

/* For one whole word, which may end in digits: "train", "val2017". */
enum image_split name_split_of_word(const char *word, size_t size);
/* By the first word of the path that names one: "imagenet-train-0001.tar". */
enum image_split name_split(const char *name);

/* Appends text as exactly one line, that is safe to show. */
void name_append_line(struct buffer *out, const char *text, size_t size);
