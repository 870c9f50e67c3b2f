/* Strict JSON, recipes with their variables, the lines of set.txt as --set, and site files. */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "pipeline/recipe.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"
#include "worker/stages.h"

enum {
    MOST_ASSIGNMENTS = 16
};

struct reading {
    const char *assignments[MOST_ASSIGNMENTS];
    size_t assignment_count;
    bool is_taken;
};

static void expect_same(const cJSON *first, const cJSON *second)
{
    struct buffer one = {0};
    struct buffer other = {0};

    json_print(&one, first, JSON_ONE_LINE);
    json_print(&other, second, JSON_ONE_LINE);
    expect_that(buffers_equal(&one, &other), buffer_text(&other));
    buffer_free(&one);
    buffer_free(&other);
}

/* cJSON's own parser is lax, but it is another opinion on what we print. */
static void check_json(const char *path)
{
    struct buffer text = {0};
    struct pt_error err;
    cJSON *value = json_load(path, &err);

    if (value == NULL) {
        rejected(&err, path);
        return;
    }

    json_print(&text, value, JSON_INDENTED);

    cJSON *ours = json_parse(text.data, text.size, "the copy", &err);
    cJSON *theirs = cJSON_Parse(text.data);

    expect_made(ours);
    expect_that(theirs != NULL, text.data);
    expect_same(value, ours);
    expect_same(value, theirs);
    cJSON_Delete(value);
    cJSON_Delete(ours);
    cJSON_Delete(theirs);
    buffer_free(&text);
}

/* A run's recipe.json has to give the same recipe. */
static void check_resolved(const struct recipe *recipe)
{
    struct recipe_request request = {WRITTEN "/recipe.json", .types = stage_types};
    struct pt_error err;

    expect_ok(json_save_unsynced(request.path, recipe->resolved, &err));

    struct recipe *again = recipe_load(&request, &err);

    expect_made(again);
    expect_same(recipe->resolved, again->resolved);
    recipe_destroy(again);
}

static void check_stage(const struct recipe *recipe, size_t index)
{
    const struct recipe_stage *stage = &recipe->stages[index];

    expect_that(stage->name[0] != '\0' && strpbrk(stage->name, "/.") == NULL, stage->name);
    expect(recipe_rank_multiple(stage) >= 1);
    for (size_t i = 0; i < stage->need_count; i++)
        expect(stage->needs[i] < index);
}

static bool read_recipe(const char *path, const struct reading *reading)
{
    struct recipe_request request = {path, reading->assignments, reading->assignment_count,
                                     stage_types};
    struct pt_error err;
    struct recipe *recipe = recipe_load(&request, &err);

    if (recipe == NULL)
        return rejected(&err, text_starts_with(err.text, "--set") ? "--set" : path);

    expect_that(recipe->name[0] != '.' && strchr(recipe->name, '/') == NULL, recipe->name);
    for (size_t i = 0; i < recipe->stage_count; i++)
        check_stage(recipe, i);
    check_resolved(recipe);
    recipe_destroy(recipe);
    return true;
}

static bool read_site(const char *path)
{
    struct pt_error err;
    cJSON *site = resources_load_site(path, &err);

    if (site == NULL)
        return rejected(&err, path);

    cJSON *merged = resources_merge(site, true, json_member(site, "cpu"), &err);

    expect_made(merged);
    expect_ok(resources_check(merged, &err));
    cJSON_Delete(merged);
    cJSON_Delete(site);
    return true;
}

static int read_if_json(void *context, const char *name, struct pt_error *err)
{
    struct reading *reading = context;
    char path[PATH_MAX];

    if (!text_ends_with(name, ".json"))
        return 0;
    if (path_format(path, err, GIVEN "/%s", name) < 0)
        return -1;

    check_json(path);
    reading->is_taken =
        strcmp(name, "site.json") == 0 ? read_site(path) : read_recipe(path, reading);
    return 0;
}

static bool run(void)
{
    struct reading reading = {0};
    struct buffer lines = {0};
    struct pt_error err;

    read_if_present(GIVEN "/set.txt", &lines);
    for (char *rest = lines.data; rest != NULL && *rest != '\0';) {
        reading.assignments[reading.assignment_count++] = strsep(&rest, "\n");
        if (reading.assignment_count == MOST_ASSIGNMENTS)
            break;
    }

    expect_ok(folder_visit(GIVEN, read_if_json, &reading, &err));
    buffer_free(&lines);
    return reading.is_taken;
}

const struct target recipes_target = {
    .name = "recipes",
    .run = run,
    .borrowed_seeds = (const char *const[]){"recipes/*.json", "recipes/*/*.json", NULL},
};
