/* The embed stage. What each model's features are is checked beside that model. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "image/npy.h"
#include "tests/faults/zoo.h"
#include "tests/support/device.h"

#define IMAGES 28
#define WIDTH 16
#define SAVED_MODEL ("embed.model=" UNBROKEN "/run")
#define PHOTO PTFLOW_SOURCE_DIR "/tests/fixtures/images/plain.png"

static struct pt_error err;

struct features {
    struct npy_header header;
    float values[IMAGES][WIDTH];
};

static struct features read_features(const char *folder)
{
    struct features features = {0};
    size_t size = 0;
    char *file = test_read_file(in_run(folder, "embed/features.npy"), &size);

    assert_ok(npy_parse_header(file, size, &features.header, &err));
    ck_assert(features.header.kind == 'f' && features.header.item_bytes == sizeof(float));
    ck_assert_int_eq(size, features.header.data_offset + features.header.data_bytes);
    ck_assert_int_le(features.header.data_bytes, sizeof features.values);

    memcpy(features.values, file + features.header.data_offset, (size_t)features.header.data_bytes);
    free(file);
    return features;
}

static bool are_alike(const float *first, const float *second)
{
    for (int i = 0; i < WIDTH; i++)
        if (fabsf(first[i] - second[i]) > 1e-4F)
            return false;
    return true;
}

/* The result lasts until the next call. */
static const char *read_name(const char *folder, int row)
{
    static char name[PATH_MAX];
    char *text = test_read_file(in_run(folder, "embed/names.txt"), NULL);
    const char *line = text;

    for (int i = 0; i < row && *line != '\0'; i++)
        line = strchr(line, '\n') + 1;

    snprintf(name, sizeof name, "%.*s", (int)strcspn(line, "\n"), line);
    free(text);
    return name;
}

/* Embeds the file that a row is named for, all by itself. */
static void assert_row_is_of_its_name(const struct features *all, int row)
{
    const char *const *alone = ARGUMENTS("--set", SAVED_MODEL, "--set", "images.data=alone",
                                         "--set", "images.val=0", "--until", "embed");
    char source[PATH_MAX];

    assert_ok(path_format(source, &err, "shapes/%s", read_name(UNBROKEN, row)));
    assert_ok(folder_create("alone", &err));
    assert_ok(output_copy(in_run(UNBROKEN, source), "alone/caf\u00e9 1.png", &err));
    zoo_run("other", alone, "images embed");

    struct features one = read_features("other");

    ck_assert_str_eq(read_name("other", 0), "caf\u00e9 1.png");
    for (int i = 0; i < IMAGES; i++)
        ck_assert_int_eq(are_alike(one.values[0], all->values[i]), i == row);
}

/* The class token, and 16 patches. */
static void assert_tokens_have_an_axis(void)
{
    zoo_run("other",
            ARGUMENTS("--set", SAVED_MODEL, "--set", "images.data=alone", "--set", "images.val=0",
                      "--set", "embed.features=tokens", "--until", "embed"),
            "embed");

    struct npy_header header = read_features("other").header;

    ck_assert_int_eq(header.dimensions, 3);
    ck_assert(header.shape[0] == 1 && header.shape[1] == 17 && header.shape[2] == WIDTH);
}

/* A round has 6 images and a shard 8, so progress is saved after 12, and lost after 18. */
static void assert_ranks_and_a_kill_change_no_byte(void)
{
    const struct plant *kill = plant_add((struct plant){.effect = EFFECT_KILL, .passes = 1},
                                         "embed/0 rename * */.progress.json");

    zoo_run(BROKEN, ARGUMENTS("--set", SAVED_MODEL, "--until", "embed", "--ranks", "3"), "embed");
    assert_landed(kill);
    assert_logged(BROKEN, "embed", "from image 12 of 28");
    assert_logged(BROKEN, "embed", test_on_cuda() ? "on GPU" : "on CPU");
    ck_assert_int_eq(count_ranks(BROKEN, "embed", 2), 3);
    assert_same_files(UNBROKEN, BROKEN, "embed");
}

START_TEST(rows_follow_their_names_on_any_ranks_and_through_a_kill)
{
    zoo_feed(DIET_IMAGES);
    zoo_write_recipe(zoo_find("mae"),
                     "\"images\": \"@images\", \"batch_size\": 2, \"precision\": \"fp32\"");
    zoo_run(UNBROKEN, ARGUMENTS("--until", "embed"), "train embed");
    assert_listing(in_run(UNBROKEN, "embed"), "features.npy names.txt");

    struct features all = read_features(UNBROKEN);

    ck_assert(all.header.dimensions == 2 && all.header.shape[0] == IMAGES);
    ck_assert_str_eq(read_name(UNBROKEN, IMAGES), "");
    assert_row_is_of_its_name(&all, 10);
    assert_row_is_of_its_name(&all, IMAGES - 1);
    assert_tokens_have_an_axis();
    assert_ranks_and_a_kill_change_no_byte();
}
END_TEST

static struct features embed_with(const char *setting)
{
    zoo_run(UNBROKEN, ARGUMENTS("--set", setting, "--until", "embed"), "embed");
    return read_features(UNBROKEN);
}

static void assert_refused(const char *setting, const char *message)
{
    assert_ends(zoo_start(UNBROKEN, ARGUMENTS("--set", setting, "--until", "embed")), 2,
                ARGUMENTS(message));
}

static const char *member_of_row(const cJSON *rows, int row, const char *key)
{
    return json_member(cJSON_GetArrayItem(rows, row), key)->valuestring;
}

static struct program embed_photo(const char *table)
{
    test_write_text("texts.csv", table);
    return start_recipe("photo.json", "photo", NULL);
}

/* The file's accent is a character of its own, as on macOS, and the table's is not. */
static void assert_table_is_matched_with_care(void)
{
    assert_ok(folder_create("photos", &err));
    assert_ok(output_copy(PHOTO, "photos/cafe\u0301.png", &err));
    test_write_text("photo.json",
                    "{\"version\": 1, \"name\": \"photo\", \"stages\": {"
                    "\"images\": {\"type\": \"pack_images\", \"data\": \"photos\", \"val\": 0},"
                    "\"embed\": {\"type\": \"embed\", \"model\": \"" UNBROKEN "/run\","
                    " \"images\": \"@images\", \"texts\": \"texts.csv\", \"threads\": 1}}}");

    assert_ends(embed_photo("name,text\ncaf\u00e9.png,up\nother.png,\n"), 0, NULL);
    ck_assert_str_eq(read_name("photo", 0), "cafe\u0301.png");
    assert_ends(embed_photo("name,text\ncaf\u00e9.png,\n"), 2,
                ARGUMENTS("texts.csv: the row of 'cafe\u0301.png' has no text"));
}

/* The two clips have different captions, and the annotation that gives them is a table. */
START_TEST(text_comes_from_the_recipe_a_table_or_the_captions)
{
    char text[PATH_MAX];

    zoo_feed(DIET_CLIPS);
    zoo_write_recipe(zoo_find("v-cond"),
                     "\"images\": \"@frames\", \"split\": \"val\", \"batch_size\": 3");
    zoo_run(UNBROKEN, ARGUMENTS("--until", "embed"), "train embed");

    cJSON *rows = read_lines(UNBROKEN, "shapes/val.jsonl");
    int first = strstr(read_name(UNBROKEN, 0), member_of_row(rows, 0, "video")) != NULL ? 0 : 1;

    assert_ok(path_format(text, &err, "%s: frame 2", member_of_row(rows, 1 - first, "video")));
    ck_assert_str_eq(read_name(UNBROKEN, ZOO_FRAMES + 2), text);
    assert_ok(path_format(text, &err, "embed.text=%s", member_of_row(rows, first, "caption")));
    cJSON_Delete(rows);

    struct features plain = read_features(UNBROKEN);
    struct features captioned = embed_with("embed.captions=true");
    struct features listed = embed_with("embed.texts=" UNBROKEN "/run/shapes/val.jsonl");
    struct features uniform = embed_with(text);

    for (int row = 0; row < 2 * ZOO_FRAMES; row++) {
        ck_assert(!are_alike(plain.values[row], captioned.values[row]));
        ck_assert(are_alike(listed.values[row], captioned.values[row]));
        ck_assert_int_eq(are_alike(uniform.values[row], captioned.values[row]), row < ZOO_FRAMES);
    }

    test_write_text("texts.csv", "name,text\r\nother.mkv,up\r\n");
    assert_refused("embed.texts=texts.csv", "texts.csv: has no row with the name '");
    assert_table_is_matched_with_care();
}
END_TEST

/* Nothing has been trained by then. */
START_TEST(a_model_that_cannot_do_it_is_refused_at_once)
{
    static const struct {
        const char *type;
        const char *members;
        const char *message;
    } mistakes[] = {
        {"swin", "\"images\": \"@images\"",
         "type 'swin' has no encoder that embeds images; use one of mae"},
        {"mae", "\"images\": \"@images\", \"text\": \"up\"", "text: the model 'mae' takes no text"},
        {"mae", "\"images\": \"@images\", \"text\": \"up\", \"captions\": true", "keep one"},
        {"mae", "\"images\": \"@images\", \"text\": \"\"", "text: is empty"},
        {"mae", "\"images\": \"@images\", \"features\": \"all\"", "features: cannot be 'all'"},
    };

    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        zoo_write_recipe(zoo_find(mistakes[i].type), mistakes[i].members);
        assert_ends(start_recipe("recipe.json", BROKEN, NULL), 2, ARGUMENTS(mistakes[i].message));
        ck_assert(!path_exists(in_run(BROKEN, "train")));
    }
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, trial_set_up, NULL);
    tcase_add_test(cases, rows_follow_their_names_on_any_ranks_and_through_a_kill);
    if (test_on_cuda())
        return;

    test_need_video();
    tcase_add_test(cases, text_comes_from_the_recipe_a_table_or_the_captions);
    tcase_add_test(cases, a_model_that_cannot_do_it_is_refused_at_once);
}
