#include "orchestrator/cli/templates.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/shipped.h"
#include "base/text.h"

#define EXTENSION ".json"
#define PASS_OVER 1

struct search {
    char folder[PATH_MAX];
    template_visitor *visit;
    void *context;
};

/* A file that is no recipe, such as a site file, is passed over. */
static void visit_file(const struct search *search, const char *path)
{
    struct pt_error ignored;
    cJSON *recipe = json_load(path, &ignored);
    const char *description = cJSON_GetStringValue(json_member(recipe, "description"));
    const char *below = path + strlen(search->folder) + 1;
    char name[PATH_MAX];

    snprintf(name, sizeof name, "%.*s", (int)(strlen(below) - strlen(EXTENSION)), below);

    if (json_member(recipe, "stages") != NULL)
        search->visit(search->context,
                      &(struct template_file){name, path, description != NULL ? description : ""});
    cJSON_Delete(recipe);
}

static int visit_entry(void *search, const char *path, const struct stat *status,
                       struct pt_error *err)
{
    const char *name = path_name(path);

    (void)err;

    /* In a checkout, these may hold any number of a user's files. */
    if (S_ISDIR(status->st_mode))
        return strcmp(name, "data") == 0 || strcmp(name, "runs") == 0 ? PASS_OVER : 0;

    if (text_ends_with(name, EXTENSION))
        visit_file(search, path);
    return 0;
}

int templates_visit(template_visitor *visit, void *context, struct pt_error *err)
{
    struct search search = {.visit = visit, .context = context};

    if (shipped_find(search.folder, "recipes", err) < 0)
        return -1;
    return folder_walk(search.folder, visit_entry, &search, err);
}
