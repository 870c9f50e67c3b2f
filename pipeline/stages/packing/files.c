#include "pipeline/stages/packing/files.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "pipeline/stages/packing/pattern.h"
#include "pipeline/store.h"
#include "pipeline/tree.h"

struct listing {
    struct data_files *files;
    const char *store;
    struct reporter *reporter;
};

static int add_file(const struct listing *listing, const char *path, struct pt_error *err)
{
    struct data_files *files = listing->files;
    const char *name = path + strlen(files->folder);

    name += strspn(name, "/");
    reporter_bytes_moved(listing->reporter, 1);
    if (!files->is_one_file && name_is_stray(name))
        return 0;

    char *copy = memory_copy_string(name, err);

    if (copy == NULL)
        return -1;

    buffer_append(&files->storage, &copy, sizeof copy);
    if (buffer_check(&files->storage, err) < 0) {
        free(copy);
        return -1;
    }

    files->names = (char **)(void *)files->storage.data;
    files->count++;
    return 0;
}

static int add_found(void *listing, const char *name, const char *path, struct pt_error *err)
{
    (void)name;
    return add_file(listing, path, err);
}

static int add_path(void *context, const char *path, struct pt_error *err)
{
    const struct listing *listing = context;

    if (path_is_folder(path))
        return tree_visit_files(path, listing->store, add_found, context, err);
    return add_file(listing, path, err);
}

int data_files_find_folder(char folder[PATH_MAX], const char *data, struct pt_error *err)
{
    char rest[PATH_MAX];

    if (path_absolute(folder, NULL, data, err) < 0)
        return -1;

    while (!path_is_folder(folder) && strchr(folder, '/') != NULL) {
        memcpy(rest, folder, sizeof rest);
        path_parent(folder, rest);
    }
    return 0;
}

static int compare_names(const void *first, const void *second)
{
    return strverscmp(*(char *const *)first, *(char *const *)second);
}

/* Keeps the names that are not NULL. */
static void close_gaps(struct data_files *files)
{
    int64_t kept = 0;

    for (int64_t i = 0; i < files->count; i++)
        if (files->names[i] != NULL)
            files->names[kept++] = files->names[i];
    files->count = kept;
}

void data_files_drop(struct data_files *files, int64_t index)
{
    free(files->names[index]);
    files->names[index] = NULL;
}

static void sort_names(struct data_files *files)
{
    if (files->count > 1)
        qsort(files->names, (size_t)files->count, sizeof *files->names, compare_names);

    for (int64_t i = 1; i < files->count; i++)
        if (strcmp(files->names[i - 1], files->names[i]) == 0)
            data_files_drop(files, i - 1);
    close_gaps(files);
}

/* A store may lie among the data, and a key has to pass over it as the stage does. */
static int find_store(char store[PATH_MAX], const char *folder, const struct stage_job *job,
                      struct pt_error *err)
{
    char entry[PATH_MAX];

    /* Only $PTFLOW_STORE matters here, since a store beside the runs is known by its name. */
    if (job == NULL)
        return store_locate(store, folder, err);

    path_parent(entry, job->output);
    path_parent(store, entry);
    return 0;
}

int data_files_list(struct data_files *files, const char *data, const struct stage_job *job,
                    struct pt_error *err)
{
    char path[PATH_MAX];
    char store[PATH_MAX];
    struct listing listing = {files, store, job != NULL ? job->reporter : NULL};
    int result;

    if (path_absolute(path, NULL, data, err) < 0 ||
        data_files_find_folder(files->folder, path, err) < 0 ||
        find_store(store, files->folder, job, err) < 0)
        return -1;

    if (path_exists(path)) {
        files->is_one_file = !path_is_folder(path);
        result = add_path(&listing, path, err);
    } else {
        const char *pattern = path + strlen(files->folder);

        result = pattern_visit(files->folder, pattern + (*pattern == '/'), add_path, &listing, err);
    }

    sort_names(files);
    return result;
}

static bool is_packed_copy(const char *name, const char *plain)
{
    static const char *const endings[] = {".gz", ".bz2", ".xz", ".zst"};

    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_starts_with(name, plain) && strcasecmp(name + strlen(plain), endings[i]) == 0)
            return true;
    return false;
}

/* torchvision and gunzip -k leave x.gz beside x, which would give every sample twice. */
void data_files_tidy(struct data_files *files)
{
    close_gaps(files);
    for (int64_t i = 1, kept = 0; i < files->count; i++) {
        if (is_packed_copy(files->names[i], files->names[kept]))
            data_files_drop(files, i);
        else
            kept = i;
    }
    close_gaps(files);
}

static enum data_split find_held_out(const struct data_files *files)
{
    bool is_named[SPLIT_UNNAMED + 1] = {0};

    for (int64_t i = 0; i < files->count; i++)
        is_named[name_split(files->names[i])] = true;
    return split_held_out(is_named);
}

int data_files_divide(struct data_files *files, struct reporter *teller, struct pt_error *err)
{
    enum data_split held_out = find_held_out(files);
    int64_t held_count = 0;
    int64_t dropped = 0;

    files->training_count = files->count;
    if (held_out == SPLIT_UNNAMED)
        return 0;

    char **held = memory_allocate((size_t)files->count, sizeof *held, err);

    if (held == NULL)
        return -1;

    for (int64_t i = 0; i < files->count; i++) {
        enum data_split split = name_split(files->names[i]);

        if (split == held_out) {
            held[held_count++] = files->names[i];
            files->names[i] = NULL;
        } else if (split == SPLIT_TEST) {
            data_files_drop(files, i);
            dropped++;
        }
    }
    close_gaps(files);

    files->training_count = files->count;
    for (int64_t i = 0; i < held_count; i++)
        files->names[files->count++] = held[i];

    if (dropped > 0)
        reporter_tell(teller, "files for testing are left out: %" PRId64, dropped);
    free(held);
    return 0;
}

int data_files_path(char path[PATH_MAX], const struct data_files *files, int64_t index,
                    struct pt_error *err)
{
    return path_format(path, err, "%s/%s", files->folder, files->names[index]);
}

void data_files_append_names(const struct data_files *files, struct buffer *names)
{
    for (int64_t i = 0; i < files->count; i++)
        buffer_append(names, files->names[i], strlen(files->names[i]) + 1);
}

void data_files_free(struct data_files *files)
{
    for (int64_t i = 0; i < files->count; i++)
        free(files->names[i]);
    buffer_free(&files->storage);
}
