#include "pipeline/stages/hub/libcurl.h"

#include <dlfcn.h>

#include "base/memory.h"

int libcurl_load(struct libcurl *curl, struct pt_error *err)
{
    const struct {
        const char *name;
        void **function;
    } symbols[] = {
        {"curl_version", (void **)&curl->version},
        {"curl_global_init", (void **)&curl->global_init},
        {"curl_easy_init", (void **)&curl->easy_init},
        {"curl_easy_setopt", (void **)&curl->easy_setopt},
        {"curl_easy_perform", (void **)&curl->easy_perform},
        {"curl_easy_getinfo", (void **)&curl->easy_getinfo},
        {"curl_easy_strerror", (void **)&curl->easy_strerror},
        {"curl_easy_cleanup", (void **)&curl->easy_cleanup},
    };
    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);

    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        *symbols[i].function = library != NULL ? dlsym(library, symbols[i].name) : NULL;
        if (*symbols[i].function == NULL)
            return pt_give_up(err, "cannot load libcurl, which downloads need: %s; install it",
                              dlerror());
    }
    return 0;
}
