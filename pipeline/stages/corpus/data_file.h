/* pipeline/stages/corpus/data_file.h - a file of a data set's folder, which may be packed. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "pipeline/stage.h"

struct data_file {
    const char *name; /* without ".gz", so that packing a file does not rename the source */
    bool is_present;
    char path[PATH_MAX];
};

enum data_need {
    DATA_OPTIONAL,
    DATA_REQUIRED,
};

/* Finds name or name.gz. Having both is bad input, as is having neither of a required file. */
int data_file_find(struct data_file *file, const char *folder, const char *name,
                   enum data_need need, struct pt_error *err);
/* Whether data_file_find would come upon either. */
bool data_file_exists(const char *folder, const char *name);

/* Passes over a file that is not present. */
int data_file_list(const struct data_file *file, struct stage_sources *sources,
                   struct pt_error *err);
