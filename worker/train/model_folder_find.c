/* From the paths that users think of as their model, to its folder. */
#include "base/file.h"
#include "worker/train/model_folder.h"

struct search {
    const char *run;
    char *folder;
    int count;
    struct buffer names;
};

static bool holds(const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct pt_error unused;

    return path_format(path, &unused, "%s/%s", folder, name) == 0 && path_exists(path);
}

static int consider_stage(void *context, const char *name, struct pt_error *err)
{
    struct search *search = context;
    char stage[PATH_MAX];

    if (path_format(stage, err, "%s/%s", search->run, name) < 0)
        return -1;
    if (!holds(stage, MODEL_FOLDER "/" MODEL_CONFIG_FILE))
        return 0;

    buffer_print(&search->names, "%s%s", search->count++ > 0 ? ", " : "", name);
    return path_format(search->folder, err, "%s/" MODEL_FOLDER, stage);
}

static int refuse_unfinished(const char *path, struct pt_error *err)
{
    return pt_reject(err, "%s has no finished model yet; submit its run again, or wait for it",
                     path);
}

static int find_in_run(char folder[PATH_MAX], const char *run, struct pt_error *err)
{
    struct search search = {.run = run, .folder = folder};
    int status = folder_visit(run, consider_stage, &search, err);

    if (status == 0 && search.count == 0)
        status = refuse_unfinished(run, err);
    if (status == 0 && search.count > 1)
        status = pt_reject(err, "%s has several models; add one of these stages to the path: %s",
                           run, buffer_text(&search.names));

    buffer_free(&search.names);
    return status;
}

int model_folder_find(char folder[PATH_MAX], const char *path, struct pt_error *err)
{
    if (holds(path, MODEL_FOLDER "/" MODEL_CONFIG_FILE))
        return path_format(folder, err, "%s/" MODEL_FOLDER, path);
    if (holds(path, "events.jsonl"))
        return find_in_run(folder, path, err);
    if (holds(path, MODEL_CONFIG_FILE))
        return path_format(folder, err, "%s", path);
    if (holds(path, "metrics.jsonl"))
        return refuse_unfinished(path, err);

    return pt_reject(err,
                     "%s holds no model; name a run, its train stage or that stage's " MODEL_FOLDER
                     "/ folder",
                     path);
}
