#include "worker/rank.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/number.h"
#include "base/reporter_owner.h"
#include "base/text.h"
#include "pipeline/job.h"
#include "worker/cuda_module.h"
#include "worker/peers.h"
#include "worker/watch.h"

#define YIELD_BLAME_US 500000

struct rank {
    int reports;
    struct peers peers;
    struct job job;
    struct reporter *reporter;
};

/* Keeps standard output for reports, where no library's printing can tear them. */
static int claim_report_stream(struct rank *rank, struct pt_error *err)
{
    rank->reports = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (rank->reports < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return pt_fail_errno(err, "cannot set standard output aside for reports");

    setvbuf(stdout, NULL, _IOLBF, 0);
    return 0;
}

static int open_log(const char *folder, int rank, struct pt_error *err)
{
    char path[PATH_MAX];
    int result = 0;

    if (job_log_path(path, folder, rank, err) < 0)
        return -1;

    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

    if (log < 0)
        return pt_fail_errno(err, "%s", path);
    if (dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
        result = pt_fail_errno(err, "%s", path);

    close(log);
    return result;
}

static int start(struct rank *rank, const char *folder, struct pt_error *err)
{
    if (claim_report_stream(rank, err) < 0 || job_load(&rank->job, folder, err) < 0 ||
        peers_join(&rank->peers, rank->job.ranks, err) < 0)
        return -1;

    /* Before the log, which a full disk may refuse. */
    rank->reporter =
        reporter_create(rank->reports, rank->job.attempt, rank->peers.rank, rank->peers.size, err);
    if (rank->reporter == NULL || open_log(folder, rank->peers.rank, err) < 0)
        return -1;
    return watch_start(rank->job.output, folder, err);
}

/* A scheduler may leave a rank free to use cores that are another job's. */
static int64_t count_granted_cores(const struct job *job)
{
    const char *granted = getenv("SLURM_CPUS_ON_NODE");
    int64_t cores = INT_MAX;

    if (job->cores > 0)
        return job->cores;
    if (granted != NULL)
        text_to_integer(granted, 1, INT_MAX, &cores);
    return cores;
}

static int count_threads(const struct rank *rank)
{
    if (rank->job.threads > 0)
        return rank->job.threads;

    int64_t cores = count_granted_cores(&rank->job);

    /* Asking the machine takes dozens of system calls, and could only lower the count. */
    if (cores > rank->peers.local_size)
        cores = smaller(cores, machine_cores());
    return (int)larger(cores / rank->peers.local_size, 1);
}

/* Its number depends on $CUDA_VISIBLE_DEVICES, and is not nvidia-smi's. If the GPU cannot be asked,
 * the stage is about to say why. */
static void log_gpu(int gpu)
{
    struct pt_error ignored;
    struct gpu_facts facts;
    const struct cuda_module *module = cuda_module_load(&ignored);

    if (module != NULL && module->survey_gpu(gpu, &facts, &ignored) == 0)
        printf("GPU %d is %s (%s)\n", gpu, facts.uuid, facts.name);
}

static void log_start(const struct stage_job *job)
{
    printf("stage %s, attempt %d, rank %d of %d: process %d, threads %d, ", job->name, job->attempt,
           job->rank, job->ranks, getpid(), job->threads);
    if (job->gpu < 0) {
        printf("on the CPU\n");
        return;
    }

    printf("on GPU %d\n", job->gpu);
    log_gpu(job->gpu);
}

static const struct stage_type *type_of(const struct rank *rank,
                                        const struct option_variant *const *types)
{
    return (const struct stage_type *)options_choice(types, rank->job.options).variant;
}

static int run_stage(const struct rank *rank, const struct stage_type *type, struct pt_error *err)
{
    const struct record_list *gpus = &rank->job.gpus;

    if (gpus->count > 0 && rank->peers.local_size > gpus->count)
        return pt_fail(err, "the launcher put %d ranks on a machine with %d GPUs",
                       rank->peers.local_size, gpus->count);

    struct stage_job job = {
        .name = rank->job.stage,
        .options = rank->job.options,
        .output = rank->job.output,
        .attempt = rank->job.attempt,
        .rank = rank->peers.rank,
        .ranks = rank->peers.size,
        .local_rank = rank->peers.local_rank,
        .local_ranks = rank->peers.local_size,
        .threads = count_threads(rank),
        .gpu = gpus->count > 0 ? gpus->items[rank->peers.local_rank] : -1,
        .gpus = gpus,
        .reporter = rank->reporter,
    };

    log_start(&job);
    return type->run(&job, err);
}

static _Noreturn void fail(const struct rank *rank, const struct pt_error *cause)
{
    static const enum report_kind kinds[] = {
        [PT_FAULT] = REPORT_FAILED,
        [PT_BAD_INPUT] = REPORT_REJECTED,
        [PT_LASTING] = REPORT_GAVE_UP,
        [PT_TOO_NEW] = REPORT_REJECTED,
    };
    struct pt_error ignored;

    /* The log comes first, because the report gets this process killed. */
    fflush(stdout);
    fprintf(stderr, "error: %s\n", cause->text);

    /* PMIx, MPI and NCCL may notice a peer's death before the launcher does, so let that news go
     * first. If the fault is our own, nobody fails for lack of us meanwhile. */
    if (cause->kind == PT_FAULT && rank->peers.size != 1) {
        reporter_phase(rank->reporter, "failing");
        usleep(YIELD_BLAME_US);
    }

    if (rank->reporter != NULL)
        reporter_finish(rank->reporter, kinds[cause->kind], cause->text, &ignored);
    _exit(EXIT_FAILURE);
}

int rank_main(const char *folder, const struct option_variant *const *types, bool *is_fresh)
{
    struct rank rank = {0};
    struct pt_error err = {.text = "the stage failed without saying why"};

    reporter_catch_signals();
    if (!job_is_in(folder)) {
        fprintf(stderr, "error: %s: this machine shows no job there\n", folder);
        return JOB_STATUS_UNSEEN;
    }

    int outcome =
        start(&rank, folder, &err) < 0 ? -1 : run_stage(&rank, type_of(&rank, types), &err);

    if (outcome < 0)
        fail(&rank, &err);

    enum report_kind kind = outcome == STAGE_DONE ? REPORT_DONE : REPORT_LEFT;

    puts(kind == REPORT_DONE ? "done" : "left on request");
    if (reporter_finish(rank.reporter, kind, "", &err) < 0)
        fail(&rank, &err);

    /* Any other stage leaves threads, memory and maybe a GPU's context behind. */
    *is_fresh =
        kind == REPORT_DONE && type_of(&rank, types)->is_foreign && rank.job.gpus.count == 0;

    reporter_destroy(rank.reporter);
    watch_stop();
    close(rank.reports);
    cJSON_Delete(rank.job.options);
    peers_leave();
    return EXIT_SUCCESS;
}
