/* pipeline/stages/images/recognition.h - tell which form some data has. */
#pragma once

#include "pipeline/stages/images/settings.h"
#include "pipeline/stages/packing/files.h"

/* Enough of a file's start to tell its format. */
#define RECOGNISED_BYTES 32

/* DATA_FORMS for a name that tells nothing. A tar counts as a WebDataset shard. */
enum data_form name_form(const char *name);

/* Lists the files and decides their form: the recipe's, that of one file's content, or that of most
 * files' names. Images keep all files, since any may be one; other forms keep only their own. */
int recognise_data(struct data_files *files, enum data_form *form,
                   const struct pack_settings *settings, const struct stage_job *job,
                   struct pt_error *err);

/* Whether a file starts as a JPEG, PNG or BMP does. */
bool recognise_picture(const struct buffer *start);

/* Replaces start by the first bytes of the file, or all of a shorter one. */
int read_file_start(const char *path, size_t size, struct buffer *start, struct pt_error *err);
