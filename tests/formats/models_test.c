/* Each model of a released ptflow still has its key, its tensors and its losses, and loads its
 * configuration. That stands in for a kept checkpoint and export of each, which would be large. */
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "tests/formats/kept.h"

#define RUN "runs/models"

static const char *const models[] = {"xc",     "mae",   "swin",  "video_gpt", "v-mvp", "v-cond",
                                     "v-dual", "v-gen", "v-r3m", "v-rn3m",    "mpi"};

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const char *folder, const char *model, const char *rest)
{
    struct path path;

    assert_ok(path_format(path.text, &err, "%s%s/%s", folder, model, rest));
    return path;
}

static void assert_same_keys(void)
{
    FILE *keys = fopen("expected/models/keys.txt", "re");
    char stage[64];
    char entry[64];

    ck_assert_ptr_nonnull(keys);
    while (fscanf(keys, "%63s %63s", stage, entry) == 2)
        ck_assert_msg(path_is_same(path_of(RUN "/", stage, "").text,
                                   path_of("runs/.store/", entry, "output").text),
                      "stage '%s' is no longer %s", stage, entry);
    fclose(keys);
}

/* Returns how many it has found among the lines. */
static int find_tensors(const cJSON *file, const char *lines)
{
    const cJSON *slice;
    int count = 0;

    cJSON_ArrayForEach(slice, json_member(file, "slices")) {
        const char *name = json_member(slice, "tensor")->valuestring;
        struct buffer line = {0};

        if (text_ends_with(name, "_moment"))
            continue;

        buffer_print(&line, "%s ", name);
        json_print(&line, json_member(slice, "shape"), JSON_ONE_LINE);
        assert_contains(lines, buffer_text(&line));
        buffer_free(&line);
        count++;
    }
    return count;
}

static void assert_same_tensors(const char *model)
{
    char *lines = test_read_file(path_of("expected/models/", model, "tensors.txt").text, NULL);
    cJSON *manifest =
        json_load(path_of(RUN "/", model, "checkpoints/step-2/manifest.json").text, &err);
    const cJSON *share = cJSON_GetArrayItem(json_member(manifest, "shares"), 0);
    int count = 0;

    for (const char *each = lines; *each != '\0'; each++)
        count += *each == '\n';
    ck_assert_int_eq(find_tensors(share, lines) + find_tensors(json_member(share, "frozen"), lines),
                     count);

    cJSON_Delete(manifest);
    free(lines);
}

static void train_all(void)
{
    char removals[COUNT_OF(models)][64];
    const char *command[2 * COUNT_OF(models) + 8] = {
        PTFLOW_PROGRAM, "submit", "models.json", "--device", "cpu", "--run", RUN};

    for (size_t i = 0; i < COUNT_OF(models); i++) {
        snprintf(removals[i], sizeof removals[i], "evaluate-%s=null", models[i]);
        command[7 + 2 * i] = "--set";
        command[8 + 2 * i] = removals[i];
    }
    assert_prints(command, "");
}

START_TEST(every_model_is_what_it_was)
{
    train_all();
    assert_cached(RUN, "images", true);
    assert_cached(RUN, "frames", true);
    assert_cached(RUN, "captions", true);

    for (size_t i = 0; i < COUNT_OF(models); i++) {
        const char *model = models[i];

        assert_same_tensors(model);
        assert_file_still_holds(path_of("expected/models/", model, "metrics.jsonl").text,
                                path_of(RUN "/", model, "metrics.jsonl").text);
        assert_ok(path_rename_unsynced(path_of("expected/models/", model, "config.json").text,
                                       path_of(RUN "/", model, "model/config.json").text, &err));
    }

    assert_prints(SUBMIT("models.json", RUN), "");
    assert_same_keys();
    for (size_t i = 0; i < COUNT_OF(models); i++)
        assert_file_still_holds(path_of("expected/models/", models[i], "metrics.json").text,
                                path_of(RUN "/evaluate-", models[i], "metrics.json").text);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, kept_copy, NULL);
    tcase_add_test(cases, every_model_is_what_it_was);
}
