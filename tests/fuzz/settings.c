#include "tests/fuzz/settings.h"

#include "base/file.h"
#include "tests/fuzz/target.h"

#define SETTINGS_PATH GIVEN "/options.json"

cJSON *settings_load(const struct option *table, const char *data, void *config)
{
    struct option whole = {.type = OPTION_OBJECT, .fields = table};
    struct pt_error ignored;
    cJSON *written =
        path_exists(SETTINGS_PATH) ? json_load(SETTINGS_PATH, &ignored) : cJSON_CreateObject();
    cJSON *resolved = NULL;
    char path[PATH_MAX];

    /* It is no part of the data. */
    path_remove_idle(SETTINGS_PATH);
    if (cJSON_IsObject(written)) {
        for (const struct option *option = table; option->key != NULL; option++)
            if (option->type == OPTION_INPUT)
                cJSON_DeleteItemFromObjectCaseSensitive(written, option->key);
        if (data != NULL && path_absolute(path, NULL, data, &ignored) == 0)
            cJSON_AddStringToObject(written, "data", path);
        resolved = options_resolve(&whole, written, "", &ignored);
    }

    if (resolved != NULL)
        options_fill(table, resolved, config);
    cJSON_Delete(written);
    return resolved;
}
