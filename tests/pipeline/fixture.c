#include "tests/pipeline/fixture.h"
#include "tests/support/quoted.h"

#include "base/file.h"
#include "pipeline/store.h"

struct pt_error err;

static const struct option pack_options[] = {
    {.key = "data", .type = OPTION_INPUT, .required = true},
    {.key = "size", .type = OPTION_INTEGER, .preset = "8", .min = 1, .max = 100},
    {.key = "note", .type = OPTION_STRING},
    {0},
};

static int list_pack_sources(const cJSON *options, struct stage_sources *sources,
                             struct pt_error *error)
{
    const char *data = json_member(options, "data")->valuestring;
    char path[PATH_MAX];

    if (input_is_stage(data))
        return 0;
    if (path_format(path, error, "%s/text.txt", data) < 0 ||
        stage_sources_add_file(sources, "text.txt", path, error) < 0 ||
        path_format(path, error, "%s/extra.txt", data) < 0)
        return -1;
    return path_exists(path) ? stage_sources_add_number(sources, "extra.txt", 1, error) : 0;
}

struct stage_type fixture_pack_type = {
    .variant = {.name = "pack", .options = pack_options},
    .version = 1,
    .ranks = STAGE_ONE_RANK,
    .list_sources = list_pack_sources,
};

static const struct option optimizer_options[] = {
    {.key = "lr", .type = OPTION_REAL, .preset = "0.5", .max = 1},
    {0},
};
static const struct option_variant sgd = {.name = "sgd", .options = optimizer_options};
static const struct option_variant adam = {.name = "adam", .options = optimizer_options};
static const struct option_variant *const optimizers[] = {&sgd, &adam, NULL};

static const struct option stage_input = {.type = OPTION_INPUT, .stage_only = true};
static const struct option start_options[] = {{.key = "from", .type = OPTION_INPUT}, {0}};

static const struct option fit_options[] = {
    {.key = "inputs", .type = OPTION_MAP, .element = &stage_input, .required = true},
    {.key = "steps", .type = OPTION_INTEGER, .min = 1, .max = 1000},
    {.key = "optimizer", .type = OPTION_VARIANT, .variants = optimizers},
    {.key = "start", .type = OPTION_OBJECT, .fields = start_options},
    {0},
};

static const struct stage_type fit_type = {
    .variant = {.name = "fit", .options = fit_options},
    .version = 1,
    .ranks = STAGE_DEVICE_RANKS,
};

static const struct option score_options[] = {
    {.key = "model", .type = OPTION_INPUT, .required = true},
    {.key = "inputs", .type = OPTION_MAP, .element = &stage_input, .inherit_from = "model"},
    {0},
};

static int check_score(const cJSON *options, struct pt_error *error)
{
    return json_member(options, "inputs") ? 0 : pt_reject(error, "it has no inputs");
}

static const struct stage_type score_type = {
    .variant = {.name = "score", .options = score_options},
    .version = 1,
    .ranks = STAGE_DEVICE_RANKS,
    .check = check_score,
};

const struct option_variant *const fixture_types[] = {
    &fixture_pack_type.variant,
    &fit_type.variant,
    &score_type.variant,
    NULL,
};

void fixture_write(const char *recipe)
{
    write_quoted_json(RECIPE_PATH, recipe);
}

void fixture_write_usual(void)
{
    test_write_text("project/data/text.txt", "some text\n");
    test_write_text("project/other/text.txt", "other text\n");
    fixture_write("{'version': 1, 'vars': {'data': 'data', 'rate': 0.25}, 'stages': {"
                  " 'score': {'type': 'score', 'model': '@fit'},"
                  " 'pack': {'type': 'pack', 'data': '${data}'},"
                  " 'fit': {'type': 'fit', 'inputs': {'rows': '@pack'}, 'steps': 5,"
                  "         'optimizer': {'type': 'sgd', 'lr': '${rate}'}},"
                  " 'aside': {'type': 'pack', 'data': 'other'}}}");
}

struct recipe *fixture_load(const char *path, const char *const *assignments)
{
    struct recipe_request request = {
        .path = path,
        .assignments = assignments,
        .types = fixture_types,
    };

    while (assignments && assignments[request.assignment_count])
        request.assignment_count++;
    return recipe_load(&request, &err);
}

const char *fixture_path(const char *relative)
{
    static char path[PATH_MAX];

    assert_ok(path_absolute(path, NULL, relative, &err));
    return path;
}

void fixture_finish(const char *entry)
{
    assert_ok(store_draft_mark(entry, &err));
    assert_ok(store_sync(entry, &err));
    assert_ok(store_mark(entry, &err));
}
