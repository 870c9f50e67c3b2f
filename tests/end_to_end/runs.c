#include "tests/end_to_end/runs.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/support/device.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

static struct pt_error err;
static const char *submitter = PTFLOW_PROGRAM;

static void write_split(const char *split, int first, int rows)
{
    struct buffer files[3] = {0};
    static const char *const endings[] = {"X", "X_Y", "filter_labels"};

    buffer_print(&files[1], "%d %d\n", rows, TINY_LABELS);
    for (int row = 0; row < rows; row++) {
        int low = (first + row) % 7;
        int high = 7 + (first + row) * 5 % 16;

        buffer_print(&files[0], "kind%d and sort%d%s\n", low, high, row % 3 ? "" : ", with a tail");
        buffer_print(&files[1], "%d:1 %d:1\n", low, high);
        buffer_print(&files[2], "%d %d\n", row, row);
    }

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char path[PATH_MAX];

        assert_ok(path_format(path, &err, "data/%s_%s.txt", split, endings[i]));
        test_write_text(path, buffer_text(&files[i]));
        buffer_free(&files[i]);
    }
}

void write_tiny_data(void)
{
    write_split("trn", 0, TINY_TRAINING_ROWS);
    write_split("tst", TINY_TRAINING_ROWS, TINY_TEST_ROWS);
}

const char *in_run(const char *folder, const char *path)
{
    static char results[4][PATH_MAX];
    static size_t calls;
    char *result = results[calls++ % COUNT_OF(results)];

    assert_ok(path_format(result, &err, "%s/run/%s", folder, path));
    return result;
}

struct arguments join_arguments(const char *const *first, const char *const *second)
{
    const char *const *parts[] = {first, second};
    struct arguments all = {0};
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (const char *const *each = parts[i]; each != NULL && *each != NULL; each++) {
            ck_assert_uint_lt(count + 1, COUNT_OF(all.items));
            all.items[count++] = *each;
        }
    }
    return all;
}

void submit_with(const char *program)
{
    submitter = program;
}

struct program start_recipe(const char *recipe, const char *folder, const char *const *arguments)
{
    const char *const *command = ARGUMENTS(submitter, "submit", recipe, "--run", in_run(folder, ""),
                                           "--device", test_device());

    setenv("PTFLOW_HOST_GPUS", "3", 0);
    return program_start(join_arguments(command, arguments).items);
}

struct program start_shipped(const char *folder, const char *const *arguments)
{
    return start_recipe(SHIPPED_RECIPE, folder, arguments);
}

struct program submit_shipped(const char *folder, const char *const *arguments)
{
    struct program submit = start_shipped(folder, arguments);

    program_wait(&submit);
    return submit;
}

struct program start_tiny(const char *folder, const char *const *arguments)
{
    const char *const *tiny = ARGUMENTS(
        "--ranks", "1", "--set", "data=data", "--set", "vocab.size=80", "--set", "train.steps=5",
        "--set", "train.batch_size=10", "--set", "train.schedule.warmup_steps=1", "--set",
        "train.model.encoder.width=32", "--set", "train.model.encoder.dropout=0.1", "--set",
        "train.max_restarts=0", "--set", "evaluate.batch_size=8");

    return start_shipped(folder, join_arguments(tiny, arguments).items);
}

struct program submit_tiny(const char *folder, const char *const *arguments)
{
    struct program submit = start_tiny(folder, arguments);

    program_wait(&submit);
    return submit;
}

cJSON *read_status(const char *folder)
{
    struct program status =
        program_run(ARGUMENTS(PTFLOW_PROGRAM, "status", in_run(folder, ""), "--json"));

    assert_exit(status, 0);

    cJSON *document = json_parse(status.out, strlen(status.out), "status", &err);

    assert_made(document);
    program_free(&status);
    return document;
}

void assert_ran(struct program submit, const char *folder, const char *stages)
{
    assert_exit(submit, 0);
    program_free(&submit);

    cJSON *status = read_status(folder);
    const cJSON *stage = NULL;
    struct buffer ran = {0};

    cJSON_ArrayForEach(stage, json_member(status, "stages")) {
        bool done = strcmp(json_member(stage, "state")->valuestring, "done") == 0;

        if (done && !cJSON_IsTrue(json_member(stage, "cached")))
            buffer_print(&ran, "%s%s", ran.size > 0 ? " " : "", stage->string);
    }

    ck_assert_str_eq(buffer_text(&ran), stages);
    buffer_free(&ran);
    cJSON_Delete(status);
}

cJSON *read_lines(const char *folder, const char *path)
{
    return load_json_lines(in_run(folder, path));
}

cJSON *read_steps(const char *folder)
{
    cJSON *steps = read_lines(folder, "train/metrics.jsonl");
    const cJSON *step = NULL;
    int count = 0;

    cJSON_ArrayForEach(step, steps)
        ck_assert_int_eq(json_member(step, "step")->valueint, ++count);
    return steps;
}

double read_figure(const char *folder, int step, const char *key)
{
    cJSON *steps = read_steps(folder);
    const cJSON *item = json_member(cJSON_GetArrayItem(steps, step - 1), key);

    ck_assert_msg(item != NULL, "step %d has no %s", step, key);

    double value = cJSON_IsBool(item) ? cJSON_IsTrue(item) : cJSON_GetNumberValue(item);

    cJSON_Delete(steps);
    return value;
}

double read_metric(const char *folder, const char *key)
{
    cJSON *metrics = json_load(in_run(folder, "evaluate/metrics.json"), &err);
    double value = NAN;

    assert_made(metrics);
    assert_ok(json_get_number(metrics, key, &value, &err));
    cJSON_Delete(metrics);
    return value;
}

int count_ranks(const char *folder, const char *stage, int attempt)
{
    char path[PATH_MAX];
    int ranks = -1;

    do
        assert_ok(
            path_format(path, &err, "logs/%s/attempt-%d/rank-%d.log", stage, attempt, ++ranks));
    while (path_exists(in_run(folder, path)));
    return ranks;
}

void assert_logged(const char *folder, const char *stage, const char *part)
{
    struct program logs =
        program_run(ARGUMENTS(PTFLOW_PROGRAM, "logs", in_run(folder, ""), stage, "--rank", "0"));

    assert_exit(logs, 0);
    assert_contains(logs.out, part);
    program_free(&logs);
}

void assert_same_steps(const char *first, const char *second, int count, double tolerance)
{
    cJSON *expected = read_steps(first);
    cJSON *actual = read_steps(second);

    ck_assert_int_eq(cJSON_GetArraySize(expected), count);
    ck_assert_int_eq(cJSON_GetArraySize(actual), count);

    for (const cJSON *a = expected->child, *b = actual->child; a != NULL;
         a = a->next, b = b->next) {
        double wanted = json_member(a, "loss")->valuedouble;
        double found = json_member(b, "loss")->valuedouble;

        ck_assert_str_eq(json_member(a, "batch")->valuestring,
                         json_member(b, "batch")->valuestring);
        ck_assert_int_eq(json_member(a, "loss")->type, json_member(b, "loss")->type);
        ck_assert_msg(fabs(found - wanted) <= tolerance * wanted, "step %d: %.9g in %s, %.9g in %s",
                      json_member(a, "step")->valueint, wanted, first, found, second);
    }

    cJSON_Delete(actual);
    cJSON_Delete(expected);
}

static int compare_paths(const char *first, const char *second);

static int compare_names(void *context, const char *name, struct pt_error *error)
{
    const char *const *folders = context;
    char paths[2][PATH_MAX];

    if (path_format(paths[0], error, "%s/%s", folders[0], name) < 0 ||
        path_format(paths[1], error, "%s/%s", folders[1], name) < 0)
        return -1;
    return compare_paths(paths[0], paths[1]);
}

/* Visiting both folders finds a file that either lacks. */
static int compare_paths(const char *first, const char *second)
{
    const char *folders[] = {first, second};
    size_t sizes[2];

    if (path_is_folder(first)) {
        assert_ok(folder_visit(first, compare_names, folders, &err));
        return folder_visit(second, compare_names, folders, &err);
    }

    char *expected = test_read_file(first, &sizes[0]);
    char *actual = test_read_file(second, &sizes[1]);
    bool same = sizes[0] == sizes[1] && memcmp(expected, actual, sizes[0]) == 0;

    free(actual);
    free(expected);
    return same ? 0 : pt_fail(&err, "%s differs from %s", second, first);
}

void assert_same_files(const char *first, const char *second, const char *path)
{
    assert_ok(compare_paths(in_run(first, path), in_run(second, path)));
}
