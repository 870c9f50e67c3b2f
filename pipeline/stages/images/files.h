/* pipeline/stages/images/files.h - the files that the option `data` stands for, and their form. */
#pragma once

#include <limits.h>

#include "pipeline/stage.h"
#include "pipeline/stages/images/names.h"

/* Starts zeroed, and is freed even after a failure. */
struct data_files {
    char folder[PATH_MAX];
    char **names; /* from the folder; in natural order, where 9 comes before 10; none is stray */
    int64_t count;
    bool is_one_file; /* that the user named, so that its content counts and not its name */

    enum data_form form;
    int64_t training_count; /* after data_files_divide, which puts these first */
    struct buffer storage;
};

int data_files_list_sources(const char *data, struct stage_sources *sources, struct pt_error *err);

/* Lists the files and decides their form. Images keep all files, since any may be one; the other
 * forms keep only their own. */
int data_files_find(struct data_files *files, const struct pack_settings *settings,
                    const struct stage_job *job, struct pt_error *err);

/* Divides whole files into splits by their names. Those for testing validate if no others do, and
 * are dropped otherwise. */
int data_files_divide(struct data_files *files, struct reporter *teller, struct pt_error *err);

static inline enum image_split data_files_split(const struct data_files *files, int64_t index)
{
    return index < files->training_count ? SPLIT_TRAINING : SPLIT_VALIDATION;
}

int data_files_path(char path[PATH_MAX], const struct data_files *files, int64_t index,
                    struct pt_error *err);
void data_files_free(struct data_files *files);

/* Every rank makes the same survey, so only the first one tells what it finds. */
static inline struct reporter *survey_teller(const struct stage_job *job)
{
    return job->rank == 0 ? job->reporter : NULL;
}
