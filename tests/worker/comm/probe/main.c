/* ptflow with the probe as its only type of stage. */
#include "orchestrator/cli/cli.h"
#include "tests/worker/comm/probe/probe.h"
#include "worker/cuda_module.h"

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct compute compute = {0};
    int result = -1;

    if (compute_open(&compute, job, err) == 0 && probe_collectives(&compute, err) == 0 &&
        probe_trades(&compute, err) == 0 && compute_leave(&compute, err) == 0)
        result = STAGE_DONE;

    compute_close(&compute);
    return result;
}

static const struct option no_options[] = {{0}};

static const struct stage_type probe_stage = {
    .variant = {"probe", "Checks collectives.", no_options},
    .ranks = STAGE_DEVICE_RANKS,
    .run = run,
};

int main(int argc, char **argv)
{
    static const struct option_variant *const types[] = {&probe_stage.variant, NULL};
    const struct product product = {.stage_types = types, .count_gpus = cuda_count_gpus};

    return cli_main(argc, argv, &product);
}
