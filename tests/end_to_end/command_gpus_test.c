/* Which GPUs a program sees. That takes several, so this always runs on the host module. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/end_to_end/command_runs.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

static const struct {
    const char *options;
    const char *device;
    int ranks;
    const char *seen;
} cases_of_gpus[] = {
    {"", "auto", 1, "[]\n"},
    {"'resources': {'gpus': 1}", "auto", 1, "[3]\n"},
    {"'resources': {'gpus': 2}", "auto", 2, "[3,1]\n"},
    {"'resources': {'gpus': 2}", "cpu", 1, "[]\n"},
};

START_TEST(a_program_sees_the_gpus_that_it_asked_for)
{
    setenv("PTFLOW_CUDA_MODULE", HOST_MODULE, 1);
    setenv("PTFLOW_HOST_GPUS", "4", 1);
    setenv("CUDA_VISIBLE_DEVICES", "3,1,0", 1);
    write_script_stage("echo \"[$CUDA_VISIBLE_DEVICES]\" >\"$PTFLOW_OUT/$LOCAL_RANK\"",
                       cases_of_gpus[_i].options);

    assert_ran(submit_commands(ARGUMENTS("--device", cases_of_gpus[_i].device)), COMMAND_RUN, "s");
    ck_assert_int_eq(count_ranks(COMMAND_RUN, "s", 1), cases_of_gpus[_i].ranks);
    assert_file_is(in_run(COMMAND_RUN, "s/0"), cases_of_gpus[_i].seen);
}
END_TEST

void test_add_cases(TCase *cases)
{
    if (!path_exists(HOST_MODULE))
        test_skip_suite("it needs the host module, which is built where CUDA's headers are");

    tcase_add_loop_test(cases, a_program_sees_the_gpus_that_it_asked_for, 0,
                        COUNT_OF(cases_of_gpus));
}
