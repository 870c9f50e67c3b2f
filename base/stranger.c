#include "base/stranger.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* NFS renames a file that is deleted while it is open. */
static bool is_deleted_on_nfs(const char *name)
{
    if (!text_starts_with(name, ".nfs"))
        return false;

    const char *digits = name + strlen(".nfs");

    return *digits != '\0' && digits[strspn(digits, "0123456789abcdefABCDEF")] == '\0';
}

bool stranger_is_litter(const char *name)
{
    static const char *const names[] = {".DS_Store", "Thumbs.db", "desktop.ini", "__pycache__"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;

    /* macOS keeps a file's attributes in "._name" where the file system has no room for them. */
    return text_starts_with(name, "._") || is_deleted_on_nfs(name);
}
