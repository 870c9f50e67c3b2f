/* The runs that a released ptflow left are opened, found cached, and resumed. */
#include "base/memory.h"
#include "tests/formats/kept.h"

#define SOUND "sound: every byte matches its checksum"

/* The first's log has a fault, a resize and a stop, so this pins the rules that replay them. */
START_TEST(status_tells_what_it_told_then)
{
    assert_still_holds(json_load("expected/stopped/status.json", &err),
                       json_printed_by(PTFLOW("status", "runs/stopped", "--json")));
    assert_still_holds(json_load("expected/finished/status.json", &err),
                       json_printed_by(PTFLOW("status", "runs/finished", "--json")));
    assert_prints(PTFLOW("logs", "runs/stopped", "train", "--rank", "1"), "attempt 3, rank 1 of 2");
}
END_TEST

START_TEST(inspect_finds_every_byte_sound)
{
    static const char *const paths[] = {
        "runs/stopped/tokenize", "runs/stopped/labels", "runs/stopped/train",
        "runs/finished/train",   "runs/models/images",  "runs/models/frames",
        "runs/models/captions",
    };

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_prints(PTFLOW("inspect", paths[i]), SOUND);
}
END_TEST

START_TEST(the_model_gives_the_same_answer)
{
    test_write_text("question.txt", "a red cup\n");
    assert_still_holds(
        json_load("expected/finished/answers.jsonl", &err),
        json_printed_by(PTFLOW("predict", "runs/finished", "question.txt", "--top", "9")));
}
END_TEST

START_TEST(the_stopped_run_resumes_after_gc_and_ends_as_if_undisturbed)
{
    assert_prints(PTFLOW("gc"), "freed 0 B");
    assert_prints(SUBMIT("text.json", "runs/stopped"), "");

    assert_cached("runs/stopped", "vocab", true);
    assert_cached("runs/stopped", "tokenize", true);
    assert_cached("runs/stopped", "labels", true);
    assert_prints(PTFLOW("logs", "runs/stopped", "train"), "from step 9 of 20");
    assert_file_still_holds("expected/stopped/metrics.jsonl", "runs/stopped/train/metrics.jsonl");
    assert_file_still_holds("expected/stopped/metrics.json", "runs/stopped/evaluate/metrics.json");
}
END_TEST

/* The resolved recipe spells out the defaults of its day, so a changed default would show. */
START_TEST(the_finished_run_is_cached_by_its_recipe_and_by_the_resolved_one)
{
    assert_prints(SUBMIT("runs/finished/recipe.json", "runs/again", "--set",
                         "vocab.data=data/things.csv", "--set", "tokenize.data=data/things.csv",
                         "--set", "labels.data=data/things.csv"),
                  "");
    assert_cached("runs/again", "evaluate", true);

    assert_prints(SUBMIT("text.json", "runs/finished", "--set", "seed=2"), "");
    assert_cached("runs/finished", "train", true);
    assert_cached("runs/finished", "evaluate", true);
}
END_TEST

static const char *const saved_models[] = {
    "evaluate.model=runs/finished/train/model",
    "evaluate.model=runs/finished/train/checkpoints/step-20",
};

START_TEST(the_model_and_its_checkpoint_evaluate_as_then)
{
    assert_prints(SUBMIT("text.json", "runs/check", "--set", "train=null", "--set",
                         saved_models[_i], "--set",
                         "evaluate.inputs={\"tokens\": \"@tokenize\", \"labels\": \"@labels\"}"),
                  "");
    assert_cached("runs/check", "evaluate", false);
    assert_file_still_holds("runs/finished/evaluate/metrics.json",
                            "runs/check/evaluate/metrics.json");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, kept_copy, NULL);
    tcase_add_test(cases, status_tells_what_it_told_then);
    tcase_add_test(cases, inspect_finds_every_byte_sound);
    tcase_add_test(cases, the_model_gives_the_same_answer);
    tcase_add_test(cases, the_stopped_run_resumes_after_gc_and_ends_as_if_undisturbed);
    tcase_add_test(cases, the_finished_run_is_cached_by_its_recipe_and_by_the_resolved_one);
    tcase_add_loop_test(cases, the_model_and_its_checkpoint_evaluate_as_then, 0,
                        COUNT_OF(saved_models));
}
