#include "base/module.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/shipped.h"

const char *module_chosen(const struct module_kind *kind)
{
    const char *path = getenv(kind->variable);

    return path != NULL && path[0] != '\0' ? path : NULL;
}

int module_find(const struct module_kind *kind, char path[PATH_MAX], struct pt_error *err)
{
    const char *chosen = module_chosen(kind);

    snprintf(path, PATH_MAX, "%s", chosen != NULL ? chosen : kind->file);
    if (chosen != NULL) {
        if (!path_exists(chosen))
            return pt_reject(err, "$%s: there is no %s; correct or unset it", kind->variable,
                             chosen);
        /* dlopen would look for a bare name among the system's libraries. */
        return path_absolute(path, NULL, chosen, err);
    }

    if (shipped_module(path, kind->file, err) < 0)
        return -1;
    if (!path_exists(path))
        return pt_reject(err, "there is no %s; %s", path, kind->remedy_if_absent);
    return 0;
}

static int check_version(const struct module_kind *kind, const int *version, const char *path,
                         struct pt_error *err)
{
    if (version == NULL)
        return pt_reject(err, "%s is not ptflow's %s module; use the %s of a build", path,
                         kind->title, kind->file);
    if (*version != kind->version)
        return pt_reject(err, "%s has version %d, and this ptflow needs %d; build both together",
                         path, *version, kind->version);
    return 0;
}

const void *module_load(const struct module_kind *kind, struct pt_error *err)
{
    char path[PATH_MAX];

    if (module_find(kind, path, err) < 0)
        return NULL;

    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

    if (library == NULL) {
        pt_reject(err, "cannot load the %s module: %s; %s", kind->title, dlerror(),
                  kind->remedy_if_unloadable);
        return NULL;
    }

    const void *module = dlsym(library, kind->symbol);

    if (check_version(kind, module, path, err) == 0)
        return module;

    dlclose(library);
    return NULL;
}
