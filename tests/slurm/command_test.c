/* Users' own programs, under Slurm. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/end_to_end/command_runs.h"
#include "tests/slurm/bed.h"
#include "tests/support/files.h"

static void submit(const char *recipe, const char *folder)
{
    assert_ends(program_start(ARGUMENTS(PTFLOW_PROGRAM, "submit", recipe, "--launcher", "slurm",
                                        "--run", in_run(folder, ""))),
                0, ARGUMENTS("job"));
}

START_TEST(an_mpi_program_sums_over_three_ranks)
{
    submit(MPI_RECIPE, "mpi");
    assert_mpi_sum("mpi", 3);

    /* A node has two CPUs, so the sum has crossed from one to another. */
    assert_file_has(in_run("mpi", "events.jsonl"), "\"host\":\"n2\"");
}

START_TEST(awkward_paths_and_arguments_arrive_unchanged)
{
    write_echo_recipe();
    submit(ECHO_RECIPE, ECHO_RUN);
    assert_echoed();
}

START_TEST(every_gpu_gets_a_rank_on_as_many_nodes_as_are_granted)
{
    bed_set_node("n1", "down");
    write_script_stage("echo $WORLD_SIZE $SLURMD_NODENAME $LOCAL_RANK $CUDA_VISIBLE_DEVICES "
                       ">\"$PTFLOW_OUT/$RANK\"",
                       "'resources': {'nodes': {'min': 2, 'max': 4}, 'gpus': 2}");
    submit(COMMAND_RECIPE, "gpus");

    for (int rank = 0; rank < 6; rank++) {
        char path[32];
        char expected[32];

        snprintf(path, sizeof path, "s/%d", rank);
        snprintf(expected, sizeof expected, "6 n%d %d 0,1\n", 2 + rank / 2, rank % 2);
        assert_file_is(in_run("gpus", path), expected);
    }
}

START_TEST(a_step_may_be_smaller_than_a_job_with_a_total_of_gpus)
{
    write_script_stage("echo $WORLD_SIZE $CUDA_VISIBLE_DEVICES >\"$PTFLOW_OUT/$RANK\"",
                       "'resources': {'gpus': 2}");
    assert_ends(program_start(ARGUMENTS("salloc", "--nodes=2", "--gpus=4", PTFLOW_PROGRAM, "submit",
                                        COMMAND_RECIPE, "--run", in_run("total", ""))),
                0, ARGUMENTS("inside job"));
    assert_file_is(in_run("total", "s/1"), "2 0,1\n");
}

void test_add_cases(TCase *cases)
{
    bed_add_to(cases);
    tcase_add_test(cases, an_mpi_program_sums_over_three_ranks);
    tcase_add_test(cases, awkward_paths_and_arguments_arrive_unchanged);
    tcase_add_test(cases, every_gpu_gets_a_rank_on_as_many_nodes_as_are_granted);
    tcase_add_test(cases, a_step_may_be_smaller_than_a_job_with_a_total_of_gpus);
}
