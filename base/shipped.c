#include "base/shipped.h"

#include <string.h>

#include "base/file.h"

static bool is_install(const char *prefix, const char *program_folder)
{
    char data[PATH_MAX];
    struct pt_error ignored;

    return strcmp(path_name(program_folder), "bin") == 0 &&
           path_format(data, &ignored, "%s/" SHIPPED_DATA, prefix) == 0 && path_is_folder(data);
}

int shipped_path(char path[PATH_MAX], const char *folder, const char *name, struct pt_error *err)
{
    char program[PATH_MAX];
    char program_folder[PATH_MAX];
    char prefix[PATH_MAX];

    if (path_of_program(program, err) < 0)
        return -1;

    path_parent(program_folder, program);
    path_parent(prefix, program_folder);

    if (is_install(prefix, program_folder))
        return path_format(path, err, "%s/%s/%s", prefix, folder, name);
    return path_format(path, err, "%s/%s", program_folder, name);
}
