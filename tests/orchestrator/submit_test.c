/* Runs that end by themselves, through the real loop, launcher and ranks. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/memory.h"
#include "tests/orchestrator/fake_run.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define CHAIN "'a': {'type': 'loose'}, 'b': {'type': 'gang', 'after': '@a'}"

START_TEST(a_run_ends_with_its_results_and_is_then_cached)
{
    write_recipe(CHAIN);

    for (int round = 0; round < 2; round++) {
        struct program submit = program_run(PTFLOW("submit", "r.json", "--ranks", "2"));
        const char *warning = strstr(submit.log, "b: warning: this stage is a fake");

        assert_exit(submit, 0);
        assert_contains(submit.out, "b\n  samples 7\n         @1\n  P   85.50\n");
        assert_contains(submit.out, "runs/r/b/");
        assert_contains(submit.log, round == 0 ? "b: started on 2 ranks" : "b: cached");
        ck_assert(round == 1 || (warning != NULL && strstr(warning + 1, "b: warning") == NULL));
        program_free(&submit);
    }

    expect(PTFLOW("status", "--json"), 0, "\"b\":{\"state\":\"done\",\"cached\":true,");
    expect(PTFLOW("logs", "r", "b", "--rank", "1"), 0, "attempt 1, rank 1 of 2");
    expect(PTFLOW("logs", "r", "b", "--rank", "2"), 2, "there is no rank 2");
    expect(PTFLOW("logs", "runs/r/", "c"), 2, "no stage 'c'");
    expect(PTFLOW("status", "other"), 2, "there is no run 'other'; choose from r");
    assert_file_has("runs/r/recipe.json", "max_restarts");
}
END_TEST

START_TEST(dry_run_until_and_force_choose_what_runs)
{
    write_recipe(CHAIN);
    expect(PTFLOW("submit", "r.json", "--dry-run"), 0, "a  run       it has not run yet");
    ck_assert(!path_exists("runs"));

    expect(PTFLOW("submit", "r.json", "--until=a"), 0, "a: done");
    ck_assert(!path_exists("runs/r/b"));
    expect(PTFLOW("submit", "r.json", "--dry-run", "--set", "a.label=new"), 0, "label changed");

    test_write_text("runs/r/a/mine", "");
    expect(PTFLOW("submit", "r.json", "--force", "a"), 2, "mine");
    ck_assert_int_eq(remove("runs/r/a/mine"), 0);

    expect(PTFLOW("submit", "r.json", "--force", "a"), 0, "b: done");
    assert_file_has("runs/r/a/rank-0.txt", "attempt 2");
}
END_TEST

START_TEST(a_users_own_files_are_not_overwritten)
{
    write_recipe(CHAIN);
    test_write_text("mine/recipe.json", "precious");
    expect(PTFLOW("submit", "r.json", "--run", "mine"), 2, "would overwrite its recipe.json");
    assert_file_has("mine/recipe.json", "precious");

    test_write_text("runs/r/a/notes", "precious");
    expect(PTFLOW("submit", "r.json"), 2, "is in the way");
    assert_file_has("runs/r/a/notes", "precious");
}
END_TEST

START_TEST(three_ranks_reduce_through_mpi)
{
    write_recipe("'a': {'type': 'gang', 'communicate': true, 'ranks': 3, 'max_restarts': 0}");
    expect(PTFLOW("submit", "r.json", "--run", "a b/$c;'d"), 0, "a: done");
    assert_file_has("a b/$c;'d/a/sum.txt", "world 3, sum 6, secret 42");
}
END_TEST

START_TEST(independent_stages_run_side_by_side)
{
    /* Neither can end before the other has started. */
    write_recipe("'a': {'type': 'gang', 'touch': 'a.on', 'await': 'b.on'},"
                 "'b': {'type': 'loose', 'touch': 'b.on', 'await': 'a.on'}");
    expect(PTFLOW("submit", "r.json"), 0, "b: started on 1 rank, 1 core ");
}
END_TEST

START_TEST(each_rank_gets_a_gpu_of_its_own)
{
    write_recipe("'a': {'type': 'gang', 'threads': 3}");
    expect(PTFLOW("submit", "r.json", "--device", "cuda"), 2, "--device cuda: no GPU");

    setenv("FAKE_GPUS", "2", 1);
    expect(PTFLOW("submit", "r.json", "--ranks", "3"), 2, "3 ranks need a GPU each");
    ck_assert(!path_exists("runs"));

    expect(PTFLOW("submit", "r.json"), 0, "device: cuda, 2 GPUs");
    assert_file_has("runs/r/a/rank-0.txt", "ranks 2, threads 3, gpu 0");
    assert_file_has("runs/r/a/rank-1.txt", "ranks 2, threads 3, gpu 1");

    expect(PTFLOW("submit", "r.json", "--device", "cpu", "--force", "a"), 0, "a: done");
    assert_file_has("runs/r/a/rank-0.txt", "ranks 1, threads 3, gpu -1");
}
END_TEST

static const struct {
    const char *trouble;
    const char *told;
} troubles[] = {
    {"fail", "attempt 1 failed: rank 1: the disk is on fire"},
    {"die", "attempt 1 failed: rank 1: killed by signal 9"},
    {"vanish", "attempt 1 failed: rank 1: exited without a final report"},
    {"freeze", "attempt 1 failed: rank 1: hung"},
    {"spin", "attempt 1 failed: rank 1: hung"},
    {"leave", "a: restarted"},
};

START_TEST(a_stage_starts_again_after_trouble)
{
    write_recipe("'a': {'type': 'gang', 'ranks': 2, 'save': true, 'hang_timeout_s': %d,"
                 "      'trouble': '%s', 'culprit': 1}",
                 strstr(troubles[_i].told, "hung") != NULL ? 2 : 0, troubles[_i].trouble);
    expect(PTFLOW("submit", "r.json"), 0, troubles[_i].told);
    expect(PTFLOW("status", "r", "--json"), 0, "\"restarts\":1,\"ranks\":[]");
    assert_file_has("runs/r/logs/a/attempt-1/rank-1.log", "about to");
    ck_assert(path_exists("runs/r/a/checkpoints/step-2/manifest.json"));
}
END_TEST

START_TEST(a_rank_that_fails_over_a_dead_peer_is_not_blamed)
{
    write_recipe("'a': {'type': 'gang', 'ranks': 2, 'max_restarts': 0,"
                 "      'trouble': 'desert', 'culprit': 1}");
    expect(PTFLOW("submit", "r.json"), 1, "stage 'a' failed: rank 1: killed by signal 9");
    ck_assert(path_exists("noticed"));
}
END_TEST

START_TEST(a_full_disk_is_not_retried)
{
    write_recipe("'a': {'type': 'gang', 'ranks': 2, 'trouble': 'fill', 'culprit': 1}");
    expect(PTFLOW("submit", "r.json"), 1, "stage 'a' failed: rank 1: big.bin: No space left");
    ck_assert(!path_exists("runs/r/logs/a/attempt-2"));
}
END_TEST

/* Of three GPUs, each of the first attempts loses one. */
static const struct {
    const char *settings;
    int status;
    const char *told;
} losses[] = {
    {"'times': 2", 0, "a: restarted on 1 rank"},
    {"'times': 1, 'ranks': {'min': 2, 'max': 8}", 0, "GPUs are gone: 2 left of 3"},
    {"'times': 2, 'ranks': {'min': 2, 'max': 8}", 1, "only 1 of the 3 GPUs can still be used"},
    {"'times': 3", 1, "only 0 of the 3 GPUs can still be used"},
};

START_TEST(a_lost_gpu_shrinks_the_job_down_to_its_least)
{
    setenv("FAKE_GPUS", "3", 1);
    write_recipe("'a': {'type': 'gang', 'trouble': 'lose_gpu', 'max_restarts': 0, %s}",
                 losses[_i].settings);
    expect(PTFLOW("submit", "r.json"), losses[_i].status, losses[_i].told);
    assert_file_has("runs/r/a/rank-0.txt", "gpu 0");
}
END_TEST

START_TEST(the_closing_line_says_what_faults_have_cost)
{
    write_recipe("'a': {'type': 'gang', 'trouble': 'die', 'times': 2, 'redo': 7}");
    expect(PTFLOW("submit", "r.json"), 0, "\n2 restarts, 14 steps redone, goodput ");
    expect(PTFLOW("status"), 0, "\n2 restarts, 14 steps redone, goodput ");
    expect(PTFLOW("status", "--json"), 0, "\"restarts\":2,\"steps_redone\":14,\"goodput\":0");
}
END_TEST

START_TEST(a_recurring_fault_names_its_rank_and_stops_the_run)
{
    write_recipe("'a': {'type': 'loose', 'ranks': 2, 'max_restarts': 1,"
                 "      'trouble': 'die', 'culprit': 1, 'times': 9},"
                 "'b': {'type': 'loose', 'after': '@a'}");
    expect(PTFLOW("submit", "r.json"), 1, "stage 'a' failed 2 times in a row: rank 1: killed");
    expect(PTFLOW("status"), 0, "  | rank 1 is about to die\n");
    expect(PTFLOW("status", "--json"), 0, "{\"state\":\"failed\"");
    ck_assert(!path_exists("runs/r/logs/b"));
}
END_TEST

#ifdef __SANITIZE_ADDRESS__
START_TEST(our_own_leak_still_fails_a_rank_that_used_mpi)
{
    write_recipe(
        "'a': {'type': 'gang', 'communicate': true, 'trouble': 'leak', 'max_restarts': 0}");
    expect(PTFLOW("submit", "r.json"), 1, "leaked");
}
END_TEST
#endif

START_TEST(bad_input_is_told_at_once_in_the_words_of_the_stage)
{
    write_recipe("'a': {'type': 'loose', 'trouble': 'reject'}");
    expect(PTFLOW("submit", "r.json"), 2,
           "ptflow: stage 'a': data.txt:7: \\x1b[31mno label; add one\n");
    ck_assert(!path_exists("runs/r/logs/a/attempt-2"));
}
END_TEST

static const struct {
    const char *words[4];
    int status;
    const char *told;
} usages[] = {
    {{"--version"}, 0, "ptflow 0."},
    {{"--help"}, 0, "logs RUN [STAGE]"},
    {{"help", "submit"}, 0, "--device auto|cpu|cuda"},
    {{"logs", "--help"}, 0, "--follow"},
    {{"help", "gang"}, 0, "culprit"},
    {{NULL}, 2, "usage: ptflow"},
    {{"sumbit"}, 2, "did you mean 'submit'?"},
    {{"help", "stauts"}, 2, "did you mean 'status'?"},
    {{"submit"}, 2, "submit is missing its RECIPE"},
    {{"submit", "a", "b"}, 2, "'b' is one argument too many"},
    {{"submit", "a", "--dryrun"}, 2, "did you mean '--dry-run'?"},
    {{"submit", "a", "--run"}, 2, "--run needs a value"},
    {{"submit", "a", "--run", "--dry-run"}, 2, "--run needs a value"},
    {{"submit", "a", "--dry-run=no"}, 2, "--dry-run takes no value"},
    {{"submit", "a", "--ranks", "0"}, 2, "--ranks takes an integer from 1"},
    {{"submit", "a", "--device", "cdua"}, 2, "did you mean 'cuda'?"},
    {{"stop", "r"}, 2, "there is no run at r"},
    {{"resize", "r", "0"}, 2, "a number of ranks from 1"},
    {{"status"}, 2, "there is no run under runs/"},
};

START_TEST(usage_is_explained)
{
    const char *const *words = usages[_i].words;

    expect(PTFLOW(words[0], words[1], words[2], words[3]), usages[_i].status, usages[_i].told);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_run_ends_with_its_results_and_is_then_cached);
    tcase_add_test(cases, dry_run_until_and_force_choose_what_runs);
    tcase_add_test(cases, a_users_own_files_are_not_overwritten);
    tcase_add_test(cases, three_ranks_reduce_through_mpi);
    if (machine_cores() > 1)
        tcase_add_test(cases, independent_stages_run_side_by_side);
    tcase_add_test(cases, each_rank_gets_a_gpu_of_its_own);
    tcase_add_loop_test(cases, a_stage_starts_again_after_trouble, 0, COUNT_OF(troubles));
    tcase_add_test(cases, a_rank_that_fails_over_a_dead_peer_is_not_blamed);
    tcase_add_test(cases, a_full_disk_is_not_retried);
    tcase_add_loop_test(cases, a_lost_gpu_shrinks_the_job_down_to_its_least, 0, COUNT_OF(losses));
    tcase_add_test(cases, the_closing_line_says_what_faults_have_cost);
    tcase_add_test(cases, a_recurring_fault_names_its_rank_and_stops_the_run);
#ifdef __SANITIZE_ADDRESS__
    tcase_add_test(cases, our_own_leak_still_fails_a_rank_that_used_mpi);
#endif
    tcase_add_test(cases, bad_input_is_told_at_once_in_the_words_of_the_stage);
    tcase_add_loop_test(cases, usage_is_explained, 0, COUNT_OF(usages));
}
