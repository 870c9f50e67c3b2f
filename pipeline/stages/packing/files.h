/* pipeline/stages/packing/files.h - the files that the option `data` stands for. */
#pragma once

#include <limits.h>

#include "pipeline/stage.h"
#include "pipeline/stages/packing/names.h"

/* Starts zeroed, and is freed even after a failure. */
struct data_files {
    char folder[PATH_MAX];
    char **names; /* from the folder; in natural order, where 9 comes before 10; none is stray */
    int64_t count;
    bool is_one_file; /* that the user named, so that its content counts and not its name */

    int64_t training_count; /* after data_files_divide, which puts these first */
    struct buffer storage;
};

/* The folder that the names of such data start from. */
int data_files_find_folder(char folder[PATH_MAX], const char *data, struct pt_error *err);
/* data is a file, a folder or a pattern. job is NULL while a cache key is made. */
int data_files_list(struct data_files *files, const char *data, const struct stage_job *job,
                    struct pt_error *err);
/* Leaves NULL in the name's place, until data_files_tidy. */
void data_files_drop(struct data_files *files, int64_t index);
/* Closes the gaps, and drops each compressed copy of a file that is there too. */
void data_files_tidy(struct data_files *files);

/* Divides whole files into splits by their names. Those for testing validate if no others do, and
 * are dropped otherwise. */
int data_files_divide(struct data_files *files, struct reporter *teller, struct pt_error *err);

static inline enum data_split data_files_split(const struct data_files *files, int64_t index)
{
    return index < files->training_count ? SPLIT_TRAINING : SPLIT_VALIDATION;
}

int data_files_path(char path[PATH_MAX], const struct data_files *files, int64_t index,
                    struct pt_error *err);
/* Appends each name and a NUL, as stage_sources_add_files takes them. */
void data_files_append_names(const struct data_files *files, struct buffer *names);
void data_files_free(struct data_files *files);
