/* pipeline/stages/packing/names.h - what the name of a file says about it. Case never matters. */
#pragma once

#include "base/buffer.h"
#include "pipeline/stages/splits.h"

/* Whether a part of the path starts with a dot, or is a folder of an operating system's. */
bool name_is_stray(const char *name);

bool name_ends_with(const char *name, const char *suffix);
/* suffixes ends with NULL. */
bool name_ends_with_any(const char *name, const char *const *suffixes);
/* Plain or compressed. */
bool name_is_tar(const char *name);
/* A tar, zip or 7z. */
bool name_is_archive(const char *name);
/* An archive's member without "/", "./" or "../" before it. */
const char *name_without_anchor(const char *name);
/* For a path that Windows wrote: turns its backslashes into slashes. */
void name_turn_slashes(char *name);

/* For one whole word, which may end in digits: "train", "val2017". */
enum data_split name_split_of_word(const char *word, size_t size);
/* By the first word of the path that names one: "imagenet-train-0001.tar". */
enum data_split name_split(const char *name);
/* By the first folder of the path that is such a word. depth is set to which that is, or to -1. */
enum data_split name_split_of_folders(const char *name, int *depth);
/* Given which splits some data names: the one that validates, or SPLIT_UNNAMED for none. */
enum data_split split_held_out(const bool is_named[SPLIT_UNNAMED + 1]);

/* Appends text as exactly one line, that is safe to show. */
void name_append_line(struct buffer *out, const char *text, size_t size);
