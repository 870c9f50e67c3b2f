/* Stages whose parallel layout needs a multiple of some number of ranks. */
#include <stdlib.h>

#include "base/memory.h"
#include "tests/orchestrator/fake_slurm.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define RANGE(min, max) "'ranks': {'min': " #min ", 'max': " #max "}"
#define GPUS(count) "'resources': {'gpus': " #count "}"
#define NOTHING "'label': 'x'"

static void write_stage(int multiple, const char *options)
{
    write_recipe("'a': {'type': 'gang', 'multiple': %d, %s}", multiple, options);
}

static const struct {
    int multiple;
    int status;
    const char *options;
    const char *gpus;
    const char *words;
} starts[] = {
    {2, 0, NOTHING, "0", "a: started on 2 ranks"},
    {2, 0, RANGE(1, 8), "0", "a: started on 2 ranks"},
    {2, 0, "'ranks': 3", "0", "so it takes 2 and not 3\na: started on 2 ranks"},
    {2, 0, NOTHING, "3", "so it takes 2 and not 3\na: started on 2 ranks"},
    {4, 2, "'ranks': 3", "0", "needs a multiple of 4 ranks, and it can have at most 3"},
    {4, 2, NOTHING, "3", "its parallel layout needs 4 GPUs, and this machine shows 3"},
    {2, 2, RANGE(3, 8), "3", "4 ranks need a GPU each"},
    {2, 0, "'trouble': 'lose_gpu', 'max_restarts': 0", "4", "a: restarted on 2 ranks"},
    {2, 1, "'trouble': 'lose_gpu'", "2", "submit again with a smaller parallel layout"},
};

START_TEST(an_attempt_takes_the_most_ranks_that_fit)
{
    setenv("FAKE_GPUS", starts[_i].gpus, 1);
    write_stage(starts[_i].multiple, starts[_i].options);
    expect(PTFLOW("submit", "r.json"), starts[_i].status, starts[_i].words);
}
END_TEST

START_TEST(a_resize_takes_the_most_ranks_that_fit)
{
    write_stage(2, "'await': 'go'");

    struct program submit = program_start(PTFLOW("submit", "r.json"));

    await_status("r", "\"steps\":1000");
    expect(PTFLOW("resize", "r", "1"), 2, "needs a multiple of 2 ranks; ask for at least that");
    expect(PTFLOW("resize", "r", "3"), 0, "so it takes 2 and not 3");
    expect(PTFLOW("resize", "r", "5"), 0, "a: 4 ranks");

    test_write_text("go", "");
    assert_ends_saying(submit, 0, "so it takes 4 and not 5");
    assert_file_has("runs/r/a/rank-0.txt", "attempt 2, ranks 4");
}
END_TEST

static const struct {
    int multiple;
    int status;
    const char *options;
    const char *words;
} requests[] = {
    {2, 0, NOTHING, "--nodes=2 --ntasks=2 "},
    {2, 0, "'ranks': 5", "--nodes=4 --ntasks=4 "},
    {4, 0, "'resources': {'nodes': 2}", "--nodes=2 --ntasks=4 --ntasks-per-node=2 "},
    {2, 0, RANGE(1, 5), "--nodes=2-4 --mincpus=1 --exclusive cat\n"},
    {8, 0, GPUS(4), "--nodes=2 --ntasks=8 --ntasks-per-node=4 "},
    {3, 0, GPUS(4), "--nodes=1 --ntasks=3 --ntasks-per-node=3 --cpu-bind=none --gpus-per-node=3 "},
    {8, 0, RANGE(4, 20) ", " GPUS(4), "--nodes=2-4 --mincpus=4 --gpus-per-node=4 cat\n"},
    {3, 0, RANGE(1, 10) ", " GPUS(4), "--nodes=3 --ntasks=9 --ntasks-per-node=3 "},
    {8, 2, "'resources': {'gpus': 2, 'nodes': 2}", "of 8 ranks, and it can have at most 4"},
};

START_TEST(slurm_is_asked_only_for_counts_that_fit)
{
    fake_slurm_set_up();
    write_stage(requests[_i].multiple, requests[_i].options);
    expect(ON_SLURM("--dry-run"), requests[_i].status, requests[_i].words);
}
END_TEST

/* In a job of two nodes. */
static const struct {
    int multiple;
    int status;
    const char *options;
    const char *gres;
    const char *words;
} steps[] = {
    {4, 0, NOTHING, "N/A", "--nodelist=n1,n2 --nodes=2 --ntasks=4 "},
    {3, 0, NOTHING, "gres:gpu:4", "--nodelist=n1,n2 --nodes=2 --ntasks=6 --ntasks-per-node=3 "},
    {3, 0, RANGE(1, 12), "gres:gpu:4", "--nodes=2 --ntasks=6 --ntasks-per-node=3 "},
    {4, 2, NOTHING, "gres:gpu:1", "of 4 ranks, and it can have at most 2"},
    {4, 2, RANGE(1, 8), "gres:gpu:1", "4 ranks need a GPU each, and job 7 has 2"},
};

START_TEST(a_step_takes_the_most_ranks_that_fit_its_nodes)
{
    fake_slurm_set_up();
    fake_slurm_enter_allocation();
    test_write_text("slurm/gres", steps[_i].gres);
    write_stage(steps[_i].multiple, steps[_i].options);
    expect(PTFLOW("submit", "r.json", "--dry-run"), steps[_i].status, steps[_i].words);
}
END_TEST

START_TEST(a_node_too_many_is_left_idle_and_that_is_said)
{
    fake_slurm_set_up();
    fake_slurm_enter_allocation();
    test_write_text("slurm/nodes", "n1|mixed||\nn2|mixed||\nn3|mixed||\n");
    write_stage(2, RANGE(2, 4));
    expect(PTFLOW("submit", "r.json"), 0, "so it takes 2 of the 3 that its nodes could hold");
    assert_file_has("slurm/calls", "--nodelist=n1,n2 --nodes=2 --ntasks=2 ");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, an_attempt_takes_the_most_ranks_that_fit, 0, COUNT_OF(starts));
    tcase_add_test(cases, a_resize_takes_the_most_ranks_that_fit);
    tcase_add_loop_test(cases, slurm_is_asked_only_for_counts_that_fit, 0, COUNT_OF(requests));
    tcase_add_loop_test(cases, a_step_takes_the_most_ranks_that_fit_its_nodes, 0, COUNT_OF(steps));
    tcase_add_test(cases, a_node_too_many_is_left_idle_and_that_is_said);
}
