#include "pipeline/stages/images/sources.h"

#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "pipeline/stages/images/idx.h"
#include "pipeline/stages/packing/files.h"

/* The time to make a key grows with the square of its sources. */
#define MOST_SOURCES 4096

static int add_source(const struct data_files *files, int64_t index, struct stage_sources *sources,
                      struct pt_error *err)
{
    char path[PATH_MAX];
    char labels[PATH_MAX];

    if (data_files_path(path, files, index, err) < 0 ||
        stage_sources_add_file(sources, files->names[index], path, err) < 0)
        return -1;

    if (!idx_find_labels(labels, path))
        return 0;
    return stage_sources_add_file(sources, labels + strlen(path) - strlen(files->names[index]),
                                  labels, err);
}

/* All of the folder that they lie in, and which of its files they are. */
static int add_sources_together(const struct data_files *files, struct stage_sources *sources,
                                struct pt_error *err)
{
    struct buffer names = {0};

    data_files_append_names(files, &names);

    int64_t fingerprint = hash_fingerprint(buffer_text(&names), names.size);
    int result = buffer_check(&names, err);

    buffer_free(&names);
    if (result < 0 || stage_sources_add_folder(sources, "the data", files->folder, err) < 0)
        return -1;
    return stage_sources_add_number(sources, "the choice of files", fingerprint, err);
}

static int add_sources(const struct data_files *files, struct stage_sources *sources,
                       struct pt_error *err)
{
    if (files->count > MOST_SOURCES)
        return add_sources_together(files, sources, err);

    for (int64_t i = 0; i < files->count; i++)
        if (add_source(files, i, sources, err) < 0)
            return -1;
    return 0;
}

int images_list_sources(const char *data, struct stage_sources *sources, struct pt_error *err)
{
    if (path_is_folder(data))
        return stage_sources_add_folder(sources, "the data", data, err);

    struct data_files files = {0};
    int result = data_files_list(&files, data, NULL, err);

    if (result == 0)
        result = add_sources(&files, sources, err);

    data_files_free(&files);
    return result;
}
