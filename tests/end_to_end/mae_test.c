/* The shipped recipe for mae, on a few small images and for a few steps. */
#include <stdlib.h>

#include "base/json.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/boards.h"
#include "tests/support/test.h"

#define MAE_RECIPE (PTFLOW_SOURCE_DIR "/recipes/mae.json")
#define MAE_STAGES "shapes images train evaluate"
#define PREPROCESSOR "train/model/vit_mae/preprocessor_config.json"

static void run_tiny(const char *folder, const char *const *arguments)
{
    const char *const *tiny = ARGUMENTS(
        "--set", "shapes.count=30", "--set", "shapes.height=16", "--set", "shapes.width=16",
        "--set", "train.model.image_size=12", "--set", "train.model.dropout=0.1", "--set",
        "train.model.encoder={\"layers\": 1, \"width\": 24}", "--set",
        "train.model.decoder={\"layers\": 1, \"width\": 16}", "--set", "train.steps=4", "--set",
        "train.batch_size=13", "--set", "train.schedule.warmup_steps=1", "--set",
        "train.pictures.every_steps=3", "--set", "train.threads=1", "--set", "evaluate.threads=1");
    struct program submit = start_recipe(MAE_RECIPE, folder, join_arguments(tiny, arguments).items);

    program_wait(&submit);
    assert_ran(submit, folder, MAE_STAGES);
}

START_TEST(the_export_can_be_imported)
{
    run_tiny("one", ARGUMENTS("--ranks", "1"));
    assert_listing(in_run("one", "train/pictures"), "step-3.png step-4.png");
    assert_board_agrees(in_run("one", "train"));
    assert_listing(in_run("one", "train/model/vit_mae"),
                   "config.json model.safetensors preprocessor_config.json");

    double loss = read_metric("one", "loss");

    run_tiny("again", ARGUMENTS("--ranks", "1", "--set",
                                "train.model.pretrained=one/run/train/model/vit_mae", "--set",
                                "train.optimizer.default.lr=0", "--set", "train.seed=7"));
    assert_same_files("one", "again", "train/model/vit_mae");
    ck_assert_double_eq(read_metric("again", "loss"), loss);
}
END_TEST

static bool export_rescales(const char *folder)
{
    char *text = test_read_file(in_run(folder, PREPROCESSOR), NULL);
    cJSON *preprocessor = cJSON_Parse(text);
    const cJSON *setting = json_member(preprocessor, "do_rescale");

    ck_assert(cJSON_IsBool(setting));

    bool rescales = cJSON_IsTrue(setting);

    cJSON_Delete(preprocessor);
    free(text);
    return rescales;
}

/* The sequence shows pictures too, but its values are from 0 to 1 already. */
START_TEST(the_export_rescales_bytes_and_leaves_floats)
{
    run_tiny("bytes", ARGUMENTS("--ranks", "1"));
    ck_assert(export_rescales("bytes"));

    run_tiny("floats", ARGUMENTS("--ranks", "1", "--set", "shapes.form=sequence"));
    ck_assert(!export_rescales("floats"));
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, the_export_can_be_imported);
    tcase_add_test(cases, the_export_rescales_bytes_and_leaves_floats);
}
