/* pipeline/stages/images/recognition.h - tell which form some data has. */
#pragma once

#include "pipeline/stages/images/files.h"

/* Enough of a file's start to tell its format. */
#define RECOGNISED_BYTES 32

/* Sets files->form: the recipe's, that of one file's content, or that of most files' names. */
int recognise_form(struct data_files *files, const struct pack_settings *settings,
                   struct reporter *reporter, struct pt_error *err);

/* Whether a file starts as a JPEG, PNG or BMP does. */
bool recognise_picture(const struct buffer *start);

/* Replaces start by the first bytes of the file, or all of a shorter one. */
int read_file_start(const char *path, size_t size, struct buffer *start, struct pt_error *err);
