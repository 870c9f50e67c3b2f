#include "pipeline/sources.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/tree.h"

#define STAMP_SIZE (PATH_MAX + 96)

struct stage_sources {
    cJSON *listed;
    const struct plan *plan;
    size_t stage; /* its index */
};

static int add_source(struct stage_sources *sources, const char *name, const char *content,
                      struct pt_error *err)
{
    const char *earlier = cJSON_GetStringValue(json_member(sources->listed, name));

    if (!earlier)
        cJSON_AddStringToObject(sources->listed, name, content);
    else if (strcmp(earlier, content) != 0)
        return pt_fail(err, "two different sources are both named %s", name);
    return 0;
}

/* Names a file as it is now: writing to it or replacing it gives another stamp. */
static void stamp_file(char stamp[STAMP_SIZE], const char *path)
{
    struct stat status;

    /* Reading the file will say what is wrong with it. */
    if (stat(path, &status) < 0)
        status = (struct stat){0};

    snprintf(stamp, STAMP_SIZE, "%ju %jd %jd.%ld %s", (uintmax_t)status.st_ino,
             (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec,
             path);
}

/* Whether the stage of that name is the first, or reads it through any others. Returns -1 too. */
static int is_or_follows(const struct recipe *recipe, const char *name, size_t first,
                         struct pt_error *err)
{
    bool *follows = memory_allocate(recipe->stage_count, sizeof *follows, err);
    bool found = false;

    if (follows == NULL)
        return -1;

    follows[first] = true;
    for (size_t i = first; i < recipe->stage_count && !found; i++) {
        const struct recipe_stage *stage = &recipe->stages[i];

        for (size_t j = 0; j < stage->need_count; j++)
            follows[i] |= follows[stage->needs[j]];
        found = follows[i] && strcmp(stage->name, name) == 0;
    }

    free(follows);
    return found;
}

/* Once this stage reruns, its link in the run and those of its followers lead to new outputs. */
static int refuse_own_output(const struct stage_sources *sources, const char *path,
                             struct pt_error *err)
{
    const struct plan *plan = sources->plan;
    char parent[PATH_MAX];

    path_parent(parent, path);
    if (!path_is_same(parent, plan->run))
        return strlen(parent) < strlen(path) ? refuse_own_output(sources, parent, err) : 0;

    int is_replaced = is_or_follows(plan->recipe, path_name(path), sources->stage, err);

    if (is_replaced <= 0)
        return is_replaced;
    return pt_reject(err,
                     "reads from %s, an output that this submit would replace; give the new run "
                     "another folder with --run",
                     path);
}

int stage_sources_add_file(struct stage_sources *sources, const char *name, const char *path,
                           struct pt_error *err)
{
    char stamp[STAMP_SIZE];
    char digest[DIGEST_SIZE];

    if (refuse_own_output(sources, path, err) < 0)
        return -1;

    stamp_file(stamp, path);
    const char *known = lookup_find(sources->plan->digests, stamp);

    if (known)
        return add_source(sources, name, known, err);

    if (digest_file(digest, path, err) < 0 ||
        lookup_add(sources->plan->digests, stamp, digest, sizeof digest, err) < 0)
        return -1;
    return add_source(sources, name, digest, err);
}

static int list_stamp(void *list, const char *name, const char *path, struct pt_error *err)
{
    char stamp[STAMP_SIZE];

    stamp_file(stamp, path);
    buffer_print(list, "%s%c%s%c", stamp, '\0', name, '\0');
    return buffer_check(list, err);
}

static int list_content(void *list, const char *name, const char *path, struct pt_error *err)
{
    char digest[DIGEST_SIZE];

    if (digest_file(digest, path, err) < 0)
        return -1;

    buffer_print(list, "%s %s%c", digest, name, '\0');
    return buffer_check(list, err);
}

/* Files that count as one source. */
struct file_set {
    const char *folder;
    const struct buffer *names; /* NULL for all that are below the folder */
    const char *store;
};

static int visit_set(const struct file_set *set, tree_file_visitor *visit, void *context,
                     struct pt_error *err)
{
    char path[PATH_MAX];

    if (set->names == NULL)
        return tree_visit_files(set->folder, set->store, visit, context, err);

    for (size_t start = 0; start < set->names->size;) {
        const char *name = set->names->data + start;

        if (path_absolute(path, set->folder, name, err) < 0 || visit(context, name, path, err) < 0)
            return -1;
        start += strlen(name) + 1;
    }
    return buffer_check(set->names, err);
}

/* Digests what list_file appends to a buffer for each of the files. */
static int digest_set(char digest[DIGEST_SIZE], const struct file_set *set,
                      tree_file_visitor *list_file, struct pt_error *err)
{
    struct buffer list = {0};
    int result = visit_set(set, list_file, &list, err);

    digest_bytes(digest, buffer_text(&list), list.size);
    buffer_free(&list);
    return result;
}

static int add_set(struct stage_sources *sources, const char *name, const struct file_set *set,
                   struct pt_error *err)
{
    char stamp[DIGEST_SIZE];
    char digest[DIGEST_SIZE];

    if (refuse_own_output(sources, set->folder, err) < 0 ||
        digest_set(stamp, set, list_stamp, err) < 0)
        return -1;

    const char *known = lookup_find(sources->plan->digests, stamp);

    if (known)
        return add_source(sources, name, known, err);

    if (digest_set(digest, set, list_content, err) < 0 ||
        lookup_add(sources->plan->digests, stamp, digest, sizeof digest, err) < 0)
        return -1;
    return add_source(sources, name, digest, err);
}

int stage_sources_add_folder(struct stage_sources *sources, const char *name, const char *path,
                             struct pt_error *err)
{
    return add_set(sources, name, &(struct file_set){path, NULL, sources->plan->store}, err);
}

int stage_sources_add_files(struct stage_sources *sources, const char *name, const char *folder,
                            const struct buffer *names, struct pt_error *err)
{
    return add_set(sources, name, &(struct file_set){folder, names, sources->plan->store}, err);
}

int stage_sources_add_number(struct stage_sources *sources, const char *name, int64_t value,
                             struct pt_error *err)
{
    char digits[24];

    /* As a string, which keeps all 64 bits. */
    snprintf(digits, sizeof digits, "%" PRId64, value);
    return add_source(sources, name, digits, err);
}

const cJSON *stage_sources_options_of(const struct stage_sources *sources, const char *name)
{
    const struct recipe *recipe = sources->plan->recipe;
    struct pt_error unused;

    return recipe->stages[recipe_find_stage(recipe, name, &unused)].options;
}

int sources_list(const struct plan *plan, const struct recipe_stage *stage, cJSON *listed,
                 struct pt_error *err)
{
    const struct stage_type *type = stage->type;
    struct stage_sources sources = {listed, plan, (size_t)(stage - plan->recipe->stages)};

    if (type->list_sources && type->list_sources(stage->options, &sources, err) < 0)
        return pt_wrap(err, "stage '%s'", stage->name);
    return 0;
}
