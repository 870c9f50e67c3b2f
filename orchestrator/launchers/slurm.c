#include "orchestrator/launchers/slurm.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "orchestrator/command_line.h"
#include "orchestrator/launchers/slurm_release.h"
#include "orchestrator/launchers/slurm_request.h"

#define LEFTOVER_WAIT_S 60
#define NAP_US 50000

static const char *const needed_programs[] = {"srun", "squeue", "sinfo", "scancel"};

static int check_programs(struct pt_error *err)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(needed_programs); i++)
        if (slurm_find_program(path, needed_programs[i], err) < 0)
            return -1;
    return 0;
}

/* NULL outside of an allocation. */
static const char *allocation_id(void)
{
    const char *id = getenv("SLURM_JOB_ID");

    return id != NULL && id[0] != '\0' ? id : NULL;
}

bool slurm_is_chosen(const char *choice)
{
    struct pt_error ignored;

    if (strcmp(choice, "auto") != 0)
        return strcmp(choice, slurm_launcher.name) == 0;
    return allocation_id() != NULL && check_programs(&ignored) == 0;
}

/* Of "4" or "a100:4". Zero when it is not set. */
static int64_t count_in_variable(const char *name)
{
    const char *value = getenv(name);
    const char *colon = value != NULL ? strrchr(value, ':') : NULL;
    int64_t count = 0;

    if (value != NULL)
        text_to_integer(colon != NULL ? colon + 1 : value, 0, INT_MAX, &count);
    return count;
}

/* GPUs that were asked for by the job or by the task are taken to be spread evenly. Those that came
 * unasked show only to a process on one of the nodes. */
static int count_gpus_per_node(const struct slurm_job *job)
{
    int64_t total =
        larger(count_in_variable("SLURM_GPUS"),
               count_in_variable("SLURM_GPUS_PER_TASK") * count_in_variable("SLURM_NTASKS"));
    int64_t gpus = job->gpus_per_node;

    if (gpus == 0)
        gpus = total / larger(job->node_count, 1);
    if (gpus == 0)
        gpus = count_in_variable("SLURM_GPUS_ON_NODE");
    return (int)smaller(gpus, RECORD_LIST_CAPACITY);
}

/* Before the run has begun, there is no status to show a wait in. */
struct patience {
    double until_s;
    bool has_told;
};

static bool is_patient(void *context, const char *trouble)
{
    struct patience *patience = context;

    if (!patience->has_told)
        fprintf(stderr, "waiting for Slurm: %s\n", trouble);
    patience->has_told = true;
    return machine_time_s() < patience->until_s;
}

int slurm_find_allocation(struct allocation *allocation, struct pt_error *err)
{
    const char *id = allocation_id();
    struct patience patience = {.until_s = INFINITY};
    struct slurm_client client = {.insists = is_patient, .context = &patience};
    struct slurm_job job;

    *allocation = (struct allocation){0};
    if (id == NULL)
        return 0;

    int result = slurm_find_job(&client, id, &job, err);

    if (result == 0 && !slurm_job_is_alive(&job))
        result = pt_fail(err, "that job is %s", job.state);
    if (result < 0)
        return pt_reject(err, "$SLURM_JOB_ID is %.30s, but %s; unset it, or use --launcher local",
                         id, err->text);

    snprintf(allocation->id, sizeof allocation->id, "%s", job.id);
    allocation->nodes = job.node_count;
    allocation->gpus_per_node = count_gpus_per_node(&job);
    return 0;
}

/* Each supervisor sees its own job out of the queue. */
static void clean_up(void)
{
}

static int examine(struct buffer *words, struct pt_error *err)
{
    char path[PATH_MAX];

    if (check_programs(err) < 0 || slurm_find_program(path, "srun", err) < 0)
        return -1;

    buffer_print(words, "%s; 'ptflow doctor --launcher slurm' asks the cluster", path);
    return 0;
}

static int probe(struct buffer *words, struct pt_error *err)
{
    struct buffer answer = {0};
    int result = slurm_ask(NULL, SLURM_WORDS("srun", "--mpi=list"), &answer, err);

    if (result == 0 && strstr(buffer_text(&answer), "pmix") == NULL)
        result = pt_reject(err, "'srun --mpi=list' does not show pmix; ask the site for Slurm's "
                                "PMIx plugin, or use --launcher local on one node");

    buffer_truncate(&answer, 0);
    if (result == 0)
        result = slurm_ask(NULL, SLURM_WORDS("sinfo", "--noheader", "--format=%P"), &answer, err);

    if (result == 0) {
        char *rest = answer.data;

        buffer_print(words, "ready, with PMIx; partitions:");
        for (char *name = slurm_next_line(&rest); name != NULL; name = slurm_next_line(&rest))
            buffer_print(words, " %s", name);
    }

    buffer_free(&answer);
    return result;
}

/* A job's steps end with it, so those that remain are in the user's own allocations. */
static int cancel_leftovers(const struct slurm_client *client, const char *pattern,
                            struct pt_error *err)
{
    int jobs = slurm_cancel_jobs(client, NULL, pattern, err);

    return jobs != 0 ? jobs : slurm_cancel_steps(client, NULL, pattern, err);
}

/* A job that is slow to end, or a silent controller, is left to the stage's supervisor, which also
 * cancels what has its name. */
static int take_over(const char *pattern, struct pt_error *err)
{
    double since_s = machine_time_s();
    struct patience patience = {.until_s = since_s + LEFTOVER_WAIT_S};
    struct slurm_client client = {.insists = is_patient, .context = &patience};

    if (check_programs(err) < 0)
        return -1;

    int left = cancel_leftovers(&client, pattern, err);

    while (left > 0 && machine_time_s() < patience.until_s) {
        for (double until_s = slurm_next_try_s(since_s); machine_time_s() < until_s;)
            usleep(NAP_US);
        left = cancel_leftovers(&client, pattern, err);
    }
    return left < 0 && !slurm_trouble_will_pass(err->text) ? -1 : 0;
}

/* Whatever else Slurm holds against a job, such as dead nodes, may pass before its turn. */
static int vet(const struct launch *launch, struct pt_error *err)
{
    struct buffer words = {0};
    struct buffer answer = {0};
    int result = 0;

    if (launch->job->allocation[0] != '\0')
        return 0;

    slurm_request_trial(launch, &words);

    char **arguments = command_line_split(&words, err);

    if (arguments == NULL)
        result = -1;
    else if (slurm_ask(NULL, (const char **)arguments, &answer, err) < 0 &&
             (strcasestr(err->text, "invalid") != NULL || strstr(err->text, "option") != NULL))
        result = pt_reject(err, "%s; " SLURM_REFUSAL_REMEDY, err->text);

    free(arguments);
    buffer_free(&words);
    buffer_free(&answer);
    return result;
}

static int show(const struct launch *launch, struct buffer *text, struct pt_error *err)
{
    struct slurm_place place = {.job = "JOB", .nodes = "NODES", .node_count = INT_MAX};
    struct buffer words = {0};
    struct buffer nodes = {0};
    int result = 0;

    if (launch->job->allocation[0] != '\0') {
        struct slurm_job job;

        result = slurm_find_job(NULL, launch->job->allocation, &job, err);
        if (result == 0)
            result = slurm_find_place(NULL, &job, launch->job->excluded, &nodes, &place, err);
        if (result == 0)
            result = slurm_request_step(launch, &place, &words, err);
    } else if (slurm_request_needs_holder(launch->job)) {
        slurm_request_holder(launch->job, &words);
        command_line_print(&words, text);
        buffer_truncate(&words, 0);
        result = slurm_request_step(launch, &place, &words, err);
    } else {
        slurm_request_job(launch, &words);
    }

    command_line_print(&words, text);
    buffer_free(&words);
    buffer_free(&nodes);
    return result;
}

const struct launcher slurm_launcher = {
    .name = "slurm",
    .command = SLURM_SUPERVISOR_COMMAND,
    .scheduled = true,
    .clean_up = clean_up,
    .examine = examine,
    .probe = probe,
    .take_over = take_over,
    .vet = vet,
    .show = show,
};
