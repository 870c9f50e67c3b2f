#include "pipeline/stages/corpus/data_file.h"

#include <string.h>

#include "base/file.h"

#define EXPECTED_FILES                                                                             \
    "trn_X.txt, trn_X_Y.txt, tst_X.txt, tst_X_Y.txt and, for the labels' text, Y.txt; or else "    \
    "trn.json, tst.json and lbl.json; each plain or .gz. For a table, set 'data' to its file"

int data_file_find(struct data_file *file, const char *folder, const char *name,
                   enum data_need need, struct pt_error *err)
{
    char packed[PATH_MAX];

    if (path_format(file->path, err, "%s/%s", folder, name) < 0 ||
        path_format(packed, err, "%s.gz", file->path) < 0)
        return -1;

    bool has_plain = path_is_taken(file->path);
    bool has_packed = path_is_taken(packed);

    if (has_plain && has_packed)
        return pt_reject(err, "%s: has both %s and %s.gz; remove the one that is not meant", folder,
                         name, name);
    if (need == DATA_REQUIRED && !has_plain && !has_packed)
        return pt_reject(err,
                         "%s: has neither %s nor %s.gz; the folder should hold " EXPECTED_FILES,
                         folder, name, name);

    if (has_packed)
        memcpy(file->path, packed, strlen(packed) + 1);
    file->name = name;
    file->is_present = has_plain || has_packed;
    return 0;
}

bool data_file_exists(const char *folder, const char *name)
{
    struct data_file file;
    struct pt_error ignored;

    /* What is wrong with it is reported when it is found in earnest. */
    return data_file_find(&file, folder, name, DATA_OPTIONAL, &ignored) < 0 || file.is_present;
}

int data_file_list(const struct data_file *file, struct stage_sources *sources,
                   struct pt_error *err)
{
    return file->is_present ? stage_sources_add_file(sources, file->name, file->path, err) : 0;
}
