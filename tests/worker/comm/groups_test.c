/* Subgroups, the all-to-all and trade_rows between six real ranks. The checks are in probe/. */
#include <stdlib.h>

#include "tests/support/device.h"
#include "tests/support/program.h"
#include "tests/support/test.h"

static const char probe[] = PTFLOW_BINARY_DIR "/tests/worker/comm/probe_ptflow";

START_TEST(six_ranks_pass_the_probe)
{
    setenv("PTFLOW_HOST_GPUS", "6", 1);
    test_write_text("r.json", "{\"version\": 1, \"name\": \"r\", \"stages\": {\"a\": {"
                              "\"type\": \"probe\", \"ranks\": 6, \"threads\": 1, "
                              "\"max_restarts\": 0, \"hang_timeout_s\": 30}}}");

    struct program run = program_run(
        ARGUMENTS(probe, "submit", "r.json", "--launcher", "local", "--device", test_device()));

    assert_exit(run, 0);
    assert_contains(run.log, "started on 6 ranks");
    program_free(&run);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, six_ranks_pass_the_probe);
}
