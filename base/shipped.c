#include "base/shipped.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

/* Below the prefix, as cmake/Install.cmake fills them. */
#define MODULE_FOLDER "lib/ptflow"
#define DATA_FOLDER "share/ptflow"

static bool is_install(const char *prefix, const char *program_folder)
{
    char data[PATH_MAX];
    struct pt_error ignored;

    return strcmp(path_name(program_folder), "bin") == 0 &&
           path_format(data, &ignored, "%s/" DATA_FOLDER, prefix) == 0 && path_is_folder(data);
}

static int locate(char path[PATH_MAX], const char *folder, const char *name, struct pt_error *err)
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

int shipped_module(char path[PATH_MAX], const char *name, struct pt_error *err)
{
    return locate(path, MODULE_FOLDER, name, err);
}

int shipped_find(char path[PATH_MAX], const char *name, struct pt_error *err)
{
    char place[PATH_MAX];

    if (locate(place, DATA_FOLDER, name, err) < 0)
        return -1;
    if (realpath(place, path) == NULL)
        return pt_reject(err, "there is no %s; run ptflow from its build, or from a whole install",
                         place);
    return 0;
}
