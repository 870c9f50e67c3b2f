#include "base/fence.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/output.h"

/* A random number on the first line, and then the name. */
#define MOST_BYTES ((size_t)2 * PATH_MAX)

static char obeyed_path[PATH_MAX];
static uint64_t obeyed_hash;

int fence_move(const char *path, const char *name, struct pt_error *err)
{
    struct buffer content = {0};
    char draft[PATH_MAX];
    uint64_t bits;

    if (path_format(draft, err, "%s.new", path) < 0)
        return -1;
    if (getentropy(&bits, sizeof bits) < 0)
        return pt_fail_errno(err, "cannot draw a number for %s", path);

    buffer_print(&content, "%016" PRIx64 "\n%s", bits, name);

    int result = buffer_check(&content, err);

    /* A local disk loses it only along with all who obey it, and a file server has it at close. */
    if (result == 0)
        result = output_save_unsynced(draft, content.data, content.size, err);
    buffer_free(&content);
    return result < 0 ? -1 : path_rename_unsynced(draft, path, err);
}

static int refuse(const char *path, struct pt_error *err)
{
    return pt_reject(err, "%s: a newer attempt has taken over, so this one may write no more",
                     path);
}

/* It is replaced by a rename, so its name must not be taken from a cache either. */
static int read_fence(const char *path, struct buffer *content, struct pt_error *err)
{
    path_refresh(path);
    return file_read(path, MOST_BYTES, content, err);
}

static bool has_name(const struct buffer *content, const char *name)
{
    const char *newline = strchr(buffer_text(content), '\n');

    return newline != NULL && strcmp(newline + 1, name) == 0;
}

int fence_obey(const char *path, const char *name, struct pt_error *err)
{
    struct buffer content = {0};
    int result = read_fence(path, &content, err);

    if (result == 0 && !has_name(&content, name))
        result = refuse(path, err);
    if (result == 0) {
        obeyed_hash = hash_bytes(content.data, content.size);
        result = path_format(obeyed_path, err, "%s", path);
    }

    buffer_free(&content);
    return result;
}

int fence_check(struct pt_error *err)
{
    if (obeyed_path[0] == '\0')
        return 0;

    struct buffer content = {0};
    int result = read_fence(obeyed_path, &content, err);
    bool is_gone = result < 0 && err->kind == PT_BAD_INPUT;
    bool has_moved = result == 0 && hash_bytes(buffer_text(&content), content.size) != obeyed_hash;

    if (is_gone || has_moved)
        result = refuse(obeyed_path, err);

    buffer_free(&content);
    return result;
}
