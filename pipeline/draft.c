#include "pipeline/draft.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "pipeline/assignment.h"
#include "pipeline/origin.h"
#include "pipeline/variables.h"

#define LONGEST_NAME 64
#define LONGEST_RECIPE_NAME 200

/* What a run's folder holds besides its stages. Names with a dot cannot be a stage's anyway. */
static const char *const reserved_names[] = {"logs", NULL};

const struct option recipe_options[] = {
    {.key = "version",
     .type = OPTION_INTEGER,
     .required = true,
     .min = 1,
     .max = RECIPE_VERSION,
     .help = "The version of the recipe language."},
    {.key = "name",
     .type = OPTION_STRING,
     .help = "Names the run's default folder, runs/NAME. Without it, the file's name serves, less "
             "its extension."},
    {.key = "description", .type = OPTION_STRING, .help = "Free text for the reader."},
    {.key = "vars",
     .type = OPTION_MAP,
     .help = "Variables by name, of any type. A string uses one as ${name}, and --set name=VALUE "
             "replaces one."},
    {.key = "stages",
     .type = OPTION_MAP,
     .required = true,
     .help = "Stages by name. Each is an object with a type, that type's options, and settings."},
    {.key = "$schema",
     .type = OPTION_STRING,
     .help = "Where an editor finds the JSON Schema of recipes. ptflow does not read it."},
    {0},
};

static int blame_origin(const struct recipe_request *request, int origin, struct pt_error *err)
{
    if (origin == ORIGIN_FILE)
        return pt_wrap(err, "%s", request->path);
    return pt_wrap(err, "%s, with --set %.200s", request->path, request->assignments[origin - 1]);
}

int draft_blame(const struct recipe_request *request, const cJSON *root, struct pt_error *err)
{
    char path[sizeof err->text];

    snprintf(path, sizeof path, "%.*s", (int)strcspn(err->text, ":"), err->text);
    return blame_origin(request, origin_along(root, path), err);
}

static int check_top_level(const cJSON *draft, struct pt_error *err)
{
    static const struct option top = {.type = OPTION_OBJECT, .fields = recipe_options};
    double version = cJSON_GetNumberValue(json_member(draft, "version"));

    if (!cJSON_IsObject(draft))
        return pt_reject(err, "a recipe has to be an object, with a \"version\" and \"stages\"");

    /* First, because what a newer version has added would look like misspellings. */
    if (version > RECIPE_VERSION)
        return pt_reject(err,
                         "version: the recipe is of version %g, and this ptflow reads up to "
                         "version %d; use a newer ptflow",
                         version, RECIPE_VERSION);

    cJSON *resolved = options_resolve(&top, draft, "", err);
    int result = resolved ? 0 : -1;

    cJSON_Delete(resolved);
    return result;
}

static int check_name(const char *kind, const char *name, struct pt_error *err)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

    if (name[length] != '\0' || length > LONGEST_NAME || *name == '-')
        return pt_reject(err,
                         "'%.100s' cannot name a %s; use up to %d letters, digits, '_' and, "
                         "after the first, '-'",
                         name, kind, LONGEST_NAME);
    return 0;
}

static int check_names(const cJSON *draft, struct pt_error *err)
{
    const cJSON *variables = json_member(draft, "vars");
    const cJSON *member;

    cJSON_ArrayForEach(member, variables) {
        if (check_name("variable", member->string, err) < 0)
            return -1;
    }

    cJSON_ArrayForEach(member, json_member(draft, "stages")) {
        const char *name = member->string;

        if (check_name("stage", name, err) < 0)
            return -1;
        if (json_member(variables, name))
            return pt_reject(err,
                             "'%s' names both a variable and a stage, which --set could not "
                             "tell apart; rename one",
                             name);

        for (size_t i = 0; reserved_names[i]; i++)
            if (strcmp(name, reserved_names[i]) == 0)
                return pt_reject(err,
                                 "'%s' cannot name a stage, as the run's folder needs that "
                                 "name for itself; rename the stage",
                                 name);
    }
    return 0;
}

static int assign_variable(const struct assignment *assignment, cJSON *draft, int origin,
                           struct pt_error *err)
{
    cJSON *variables = json_member(draft, "vars");

    if (assignment_targets(assignment, variables))
        return assignment_apply(assignment, variables, origin, err);
    return assignment_check(assignment, variables, json_member(draft, "stages"), err);
}

static int assign_option(const struct assignment *assignment, cJSON *draft, int origin,
                         struct pt_error *err)
{
    cJSON *stages = json_member(draft, "stages");
    struct assignment expanded = *assignment;

    if (!assignment_targets(assignment, stages))
        return 0;

    expanded.value =
        variables_expand(json_member(draft, "vars"), assignment->value, assignment->key, err);
    int result = expanded.value ? assignment_apply(&expanded, stages, origin, err) : -1;

    cJSON_Delete(expanded.value);
    return result;
}

typedef int assigner(const struct assignment *assignment, cJSON *draft, int origin,
                     struct pt_error *err);

static int assign_each(const struct recipe_request *request, assigner *assign, cJSON *draft,
                       struct pt_error *err)
{
    for (size_t i = 0; i < request->assignment_count; i++) {
        int origin = (int)i + 1;
        struct assignment assignment = {0};
        int result = assignment_parse(&assignment, request->assignments[i], origin, err);

        if (result == 0)
            result = assign(&assignment, draft, origin, err);

        cJSON_Delete(assignment.value);
        if (result < 0)
            return blame_origin(request, origin, err);
    }
    return 0;
}

/* Replaces a member of the top level with its expansion. Errors call the member path. */
static int expand_member(cJSON *draft, const char *key, const char *path, struct pt_error *err)
{
    const cJSON *member = json_member(draft, key);
    cJSON *expanded =
        member ? variables_expand(json_member(draft, "vars"), member, path, err) : NULL;

    if (!expanded)
        return member ? -1 : 0;

    cJSON_ReplaceItemInObjectCaseSensitive(draft, key, expanded);
    return json_check_memory(err);
}

/* A fault in a variable is reported at the variable, and also when no stage uses it. */
static int check_variables(const cJSON *variables, struct pt_error *err)
{
    if (!variables)
        return 0;

    cJSON *expanded = variables_expand(variables, variables, "vars", err);
    int result = expanded ? 0 : -1;

    cJSON_Delete(expanded);
    return result;
}

static void name_after_file(cJSON *draft, const char *path)
{
    const char *file = path_name(path);
    const char *dot = strrchr(file, '.');
    char stem[LONGEST_RECIPE_NAME + 1];

    snprintf(stem, sizeof stem, "%.*s", (int)(dot ? (size_t)(dot - file) : strlen(file)), file);
    cJSON_DeleteItemFromObjectCaseSensitive(draft, "name");
    cJSON_AddStringToObject(draft, "name", stem);
}

static bool is_folder_name(const char *name)
{
    if (!name || *name == '\0' || *name == '.' || strlen(name) > LONGEST_RECIPE_NAME)
        return false;

    for (const char *cursor = name; *cursor; cursor++)
        if (*cursor == '/' || iscntrl((unsigned char)*cursor))
            return false;
    return true;
}

static int settle_name(cJSON *draft, const char *path, struct pt_error *err)
{
    if (expand_member(draft, "name", "name", err) < 0)
        return -1;

    const cJSON *name = json_member(draft, "name");

    if (!name || cJSON_IsNull(name))
        name_after_file(draft, path);
    if (json_check_memory(err) < 0)
        return -1;

    if (!is_folder_name(json_member(draft, "name")->valuestring))
        return pt_reject(err,
                         "name: cannot name the run's folder; give a string of up to %d bytes "
                         "that has no '/' and does not start with '.'",
                         LONGEST_RECIPE_NAME);
    return 0;
}

static int drop_null_stages(cJSON *stages, struct pt_error *err)
{
    cJSON *next;

    for (cJSON *stage = stages->child; stage; stage = next) {
        next = stage->next;
        if (cJSON_IsNull(stage))
            cJSON_Delete(cJSON_DetachItemViaPointer(stages, stage));
    }
    return stages->child ? 0 : pt_reject(err, "stages: is empty; add a stage");
}

static int complete(const struct recipe_request *request, cJSON *draft, struct pt_error *err)
{
    if (check_top_level(draft, err) < 0 || check_names(draft, err) < 0)
        return blame_origin(request, ORIGIN_FILE, err);

    /* Variables are set before they are expanded, and options after, so that a --set can reach
     * into an object that a variable has supplied. */
    if (assign_each(request, assign_variable, draft, err) < 0)
        return -1;

    if (check_variables(json_member(draft, "vars"), err) < 0 ||
        settle_name(draft, request->path, err) < 0 || expand_member(draft, "stages", "", err) < 0)
        return draft_blame(request, draft, err);

    if (assign_each(request, assign_option, draft, err) < 0)
        return -1;

    if (drop_null_stages(json_member(draft, "stages"), err) < 0)
        return blame_origin(request, ORIGIN_FILE, err);
    return 0;
}

cJSON *draft_load(const struct recipe_request *request, struct pt_error *err)
{
    cJSON *draft = json_load(request->path, err);

    origin_mark(draft, ORIGIN_FILE);

    if (draft && complete(request, draft, err) < 0) {
        cJSON_Delete(draft);
        return NULL;
    }
    return draft;
}
