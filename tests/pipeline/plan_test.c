#include "pipeline/plan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "pipeline/store.h"
#include "tests/pipeline/fixture.h"

/* The usual recipe's stages, in order. */
enum {
    PACK,
    FIT,
    SCORE,
    ASIDE,
};

static struct recipe *recipe;
static struct plan *plan;

static void drop_plan(void)
{
    plan_destroy(plan);
    recipe_destroy(recipe);
    plan = NULL;
    recipe = NULL;
}

static struct plan *try_plan(const char *path, const char *const *assignments,
                             struct plan_request request)
{
    drop_plan();
    recipe = fixture_load(path, assignments);
    assert_made(recipe);

    plan = plan_create(recipe, &request, &err);
    return plan;
}

static void replan(const char *const *assignments)
{
    assert_made(try_plan(RECIPE_PATH, assignments, (struct plan_request){0}));
}

/* Does to the store what the orchestrator would. */
static void run_stage(size_t index, bool finishes)
{
    const struct plan_stage *stage = &plan->stages[index];
    char result[PATH_MAX];
    int lock;

    ck_assert_int_eq(store_try_lock(stage->entry, stage->description, &lock, &err), 1);
    if (stage->verdict == PLAN_FORCED)
        assert_ok(store_clear(stage->entry, &err));

    assert_ok(store_link(stage->entry, plan->run, stage->stage->name, &err));
    assert_ok(path_format(result, &err, "%s/%s/result", plan->run, stage->stage->name));
    test_write_text(result, "work");

    if (finishes)
        fixture_finish(stage->entry);
    store_unlock(lock);
}

static void run_all(void)
{
    for (size_t i = 0; i < recipe->stage_count; i++)
        run_stage(i, true);
}

static void start_from_a_finished_run(void)
{
    fixture_write_usual();
    replan(NULL);
    run_all();
}

/* A letter for each stage: cached, run, forced or left out. */
static const char *verdicts(void)
{
    static char letters[8];

    memset(letters, 0, sizeof letters);
    for (size_t i = 0; i < recipe->stage_count; i++)
        letters[i] = "crf-"[plan->stages[i].verdict];
    return letters;
}

START_TEST(a_first_plan_runs_all_and_writes_nothing)
{
    fixture_write_usual();
    replan(NULL);

    ck_assert_str_eq(verdicts(), "rrrr");
    ck_assert_str_eq(plan->stages[FIT].reason, "it has not run yet");
    ck_assert_str_eq(plan->run, fixture_path("runs/demo"));
    ck_assert_str_eq(plan->store, fixture_path("runs/.store"));
    ck_assert(!path_exists("runs"));
}
END_TEST

static const struct {
    const char *assignments[4];
    const char *verdicts;
    size_t stage;
    const char *reason;
} changes[] = {
    {{"fit.ranks=3", "fit.threads=2", "pack.size=8"}, "cccc", FIT, "the store has its output"},
    {{"rate=0.125"}, "crrc", FIT, "option optimizer.lr changed from 0.25 to 0.125"},
    {{"rate=0.125"}, "crrc", SCORE, "its input 'fit' changed"},
    {{"rate=0.5"}, "crrc", FIT, "option optimizer.lr changed from 0.25 to 0.5 (the default)"},
    {{"pack.size=9"}, "rrrc", PACK, "option size changed from 8 (the default) to 9"},
    {{"fit.steps=null"}, "crrc", FIT, "option steps changed from 5 to unset"},
    {{"fit.steps=6", "rate=1", "fit.optimizer.type=adam"},
     "crrc",
     FIT,
     "option optimizer.type changed from \"sgd\" to \"adam\", and 2 more changes"},
    {{"data=project/other"}, "crrc", FIT, "its input 'pack' changed"},
    {{"fit.start.from=project"}, "crrc", FIT, "its input 'start.from' is new"},
    {{"aside={\"type\": \"score\", \"model\": \"@fit\", \"inputs\": {}}"},
     "cccr",
     ASIDE,
     "its type changed to score"},
};

START_TEST(a_change_reruns_what_it_reaches_and_is_named)
{
    start_from_a_finished_run();
    replan(changes[_i].assignments);

    ck_assert_str_eq(verdicts(), changes[_i].verdicts);
    ck_assert_str_eq(plan->stages[changes[_i].stage].reason, changes[_i].reason);
}
END_TEST

START_TEST(going_back_finds_the_old_work)
{
    start_from_a_finished_run();
    replan(ARGUMENTS("rate=0.125"));
    run_all();

    replan(NULL);
    ck_assert_str_eq(verdicts(), "cccc");
}
END_TEST

START_TEST(content_counts_and_times_do_not)
{
    const struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};

    start_from_a_finished_run();
    ck_assert_int_eq(utimensat(AT_FDCWD, "project/data/text.txt", long_ago, 0), 0);
    replan(NULL);
    ck_assert_str_eq(verdicts(), "cccc");

    test_write_text("project/data/text.txt", "some test\n");
    test_write_text("project/other/extra.txt", "");
    ck_assert_int_eq(utimensat(AT_FDCWD, "project/data/text.txt", long_ago, 0), 0);
    replan(NULL);
    ck_assert_str_eq(verdicts(), "rrrr");
    ck_assert_str_eq(plan->stages[PACK].reason, "text.txt changed");
    ck_assert_str_eq(plan->stages[ASIDE].reason, "extra.txt is new");
}
END_TEST

START_TEST(names_places_and_order_do_not_count)
{
    start_from_a_finished_run();
    assert_ok(path_rename("project/data", "project/moved", &err));
    fixture_write("{'version': 1, 'stages': {'a': {'data': 'moved', 'type': 'pack'},"
                  " 'b': {'optimizer': {'lr': 2.5e-1, 'type': 'sgd'}, 'steps': 5.0,"
                  "       'type': 'fit', 'inputs': {'rows': '@a'}},"
                  " 'c': {'type': 'score', 'model': '@b', 'inputs': {'rows': '@a'}}}}");
    replan(NULL);

    ck_assert_str_eq(verdicts(), "ccc");
}
END_TEST

START_TEST(a_new_version_of_a_type_reruns_it)
{
    start_from_a_finished_run();
    fixture_pack_type.version++;
    replan(NULL);

    ck_assert_str_eq(verdicts(), "rrrr");
    ck_assert_str_eq(plan->stages[PACK].reason, "another version of pack made its output");
}
END_TEST

START_TEST(the_resolved_recipe_gives_the_same_keys_anywhere)
{
    test_write_text("$${a} \"b\"\n\xc3\xa9${/text.txt", "odd text\n");
    fixture_write_usual();
    replan(ARGUMENTS("data=$$${a} \"b\"\n\xc3\xa9$${", "pack.note=$${note}"));
    run_all();

    assert_ok(json_save("runs/demo/recipe.json", recipe->resolved, &err));
    assert_made(try_plan("runs/demo/recipe.json", NULL, (struct plan_request){0}));
    ck_assert_str_eq(verdicts(), "cccc");
    ck_assert_str_eq(recipe->name, "demo");
}
END_TEST

START_TEST(unfinished_work_is_continued)
{
    fixture_write_usual();
    replan(NULL);
    run_stage(PACK, true);
    run_stage(FIT, false);
    replan(NULL);

    ck_assert_str_eq(verdicts(), "crrr");
    ck_assert_str_eq(plan->stages[FIT].reason, "continues unfinished work");
}
END_TEST

START_TEST(a_deleted_entry_reruns_alone)
{
    start_from_a_finished_run();
    assert_ok(path_remove(plan->stages[PACK].entry, &err));
    assert_ok(path_remove("runs/demo/aside/result", &err));
    replan(NULL);

    ck_assert_str_eq(verdicts(), "rccr");
    ck_assert_str_eq(plan->stages[PACK].reason, "its output is gone from the store");
    ck_assert_str_eq(plan->stages[ASIDE].reason, "its output is gone from the store");
}
END_TEST

START_TEST(force_reaches_the_followers_through_interruptions)
{
    struct plan_request request = {.forced = ARGUMENTS("pack"), .forced_count = 1};

    start_from_a_finished_run();
    assert_made(try_plan(RECIPE_PATH, NULL, request));
    ck_assert_str_eq(verdicts(), "fffc");
    ck_assert_str_eq(plan->stages[PACK].reason, "forced");
    ck_assert_str_eq(plan->stages[SCORE].reason, "it follows the forced stage 'pack'");

    assert_ok(plan_condemn_forced(plan, &err));
    run_stage(PACK, false);
    replan(NULL);
    ck_assert_str_eq(verdicts(), "rffc");

    run_stage(PACK, true);
    run_stage(FIT, true);
    replan(NULL);
    ck_assert_str_eq(verdicts(), "ccfc");

    run_stage(SCORE, true);
    replan(NULL);
    ck_assert_str_eq(verdicts(), "cccc");
}
END_TEST

START_TEST(until_reads_nothing_of_what_it_leaves_out)
{
    fixture_write_usual();
    assert_ok(path_remove("project/other", &err));
    assert_made(try_plan(RECIPE_PATH, NULL, (struct plan_request){.until = "fit"}));

    ck_assert_str_eq(verdicts(), "rr--");
    ck_assert_ptr_null(plan->stages[SCORE].entry);
}
END_TEST

static const struct {
    const char *assignments[2];
    struct plan_request request;
    const char *parts[2];
} refusals[] = {
    {{"data=nowhere"}, {0}, {RECIPE_PATH ": pack.data: /", "/nowhere does not exist; correct"}},
    {{"data=project"}, {0}, {RECIPE_PATH ": stage 'pack': ", "/project/text.txt"}},
    {{0}, {.until = "fitt"}, {"--until: ", "did you mean 'fit'?"}},
    {{0}, {.forced = ARGUMENTS("pak"), .forced_count = 1}, {"--force: ", "did you mean 'pack'?"}},
    {{0},
     {.until = "pack", .forced = ARGUMENTS("fit"), .forced_count = 1},
     {"--force: ", "--until leaves stage 'fit' out"}},
    {{0}, {.run = RECIPE_PATH}, {RECIPE_PATH, " is not a folder"}},
};

START_TEST(what_cannot_run_is_refused_when_planned)
{
    fixture_write_usual();
    ck_assert_ptr_null(try_plan(RECIPE_PATH, refusals[_i].assignments, refusals[_i].request));

    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, refusals[_i].parts[0]);
    assert_contains(err.text, refusals[_i].parts[1]);
}
END_TEST

START_TEST(ranks_see_paths_into_the_chosen_store)
{
    char output[PATH_MAX];

    fixture_write_usual();
    setenv("PTFLOW_STORE", "shelf", true);
    replan(NULL);
    cJSON *options = plan_job_options(plan, SCORE, &err);

    assert_made(options);
    assert_ok(path_format(output, &err, "shelf/pack-%s/output", plan->stages[PACK].key));
    ck_assert_str_eq(options_find(options, "inputs.rows")->valuestring, fixture_path(output));
    ck_assert_str_eq(options_find(recipe->stages[SCORE].options, "model")->valuestring, "@fit");
    cJSON_Delete(options);
}
END_TEST

static const struct {
    const char *path;
    const char *text; /* NULL to remove the file */
    bool keeps_work;
    const char *complaint;
} meddlings[] = {
    {"project/data/text.txt", "some text\n", true, NULL},
    {"project/other/text.txt", "read by another stage\n", true, NULL},
    {"project/data/text.txt", "some more text\n", false, "text.txt changed after the submit began"},
    {"project/data/extra.txt", "", false, "extra.txt changed after the submit began"},
    {"project/data/text.txt", NULL, true, "text.txt: No such file"},
};

START_TEST(work_on_a_file_that_changed_meanwhile_is_discarded)
{
    fixture_write_usual();
    replan(NULL);

    if (meddlings[_i].text)
        test_write_text(meddlings[_i].path, meddlings[_i].text);
    else
        assert_ok(path_remove(meddlings[_i].path, &err));
    run_stage(PACK, false);

    bool is_sound = meddlings[_i].complaint == NULL;

    ck_assert_int_eq(plan_confirm_sources(plan, PACK, &err), is_sound ? 0 : -1);
    ck_assert(store_has_work(plan->stages[PACK].entry) == meddlings[_i].keeps_work);
    if (!is_sound)
        assert_contains(err.text, meddlings[_i].complaint);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, NULL, drop_plan);

    tcase_add_test(cases, a_first_plan_runs_all_and_writes_nothing);
    tcase_add_loop_test(cases, a_change_reruns_what_it_reaches_and_is_named, 0, COUNT_OF(changes));
    tcase_add_test(cases, going_back_finds_the_old_work);
    tcase_add_test(cases, content_counts_and_times_do_not);
    tcase_add_test(cases, names_places_and_order_do_not_count);
    tcase_add_test(cases, a_new_version_of_a_type_reruns_it);
    tcase_add_test(cases, the_resolved_recipe_gives_the_same_keys_anywhere);
    tcase_add_test(cases, unfinished_work_is_continued);
    tcase_add_test(cases, a_deleted_entry_reruns_alone);
    tcase_add_test(cases, force_reaches_the_followers_through_interruptions);
    tcase_add_test(cases, until_reads_nothing_of_what_it_leaves_out);
    tcase_add_loop_test(cases, what_cannot_run_is_refused_when_planned, 0, COUNT_OF(refusals));
    tcase_add_test(cases, ranks_see_paths_into_the_chosen_store);
    tcase_add_loop_test(cases, work_on_a_file_that_changed_meanwhile_is_discarded, 0,
                        COUNT_OF(meddlings));
}
