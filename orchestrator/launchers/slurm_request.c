#include "orchestrator/launchers/slurm_request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "orchestrator/command_line.h"

#define EXCLUDE_FLAG "--exclude="

/* The job's ranks in whole nodes. */
struct spread {
    int least_nodes;
    int most_nodes;
    int most_ranks;
    int per_node; /* the most; some nodes may have fewer */
};

/* An empty value takes back a site's default. */
static void add_if_given(struct buffer *words, const char *flag, const char *value)
{
    if (value != NULL && value[0] != '\0')
        command_line_add(words, "%s=%s", flag, value);
}

static int share_out(int items, int groups)
{
    return (int)divide_up(items, groups);
}

static int fit_layout(const struct job *job, int ranks)
{
    return (int)round_down(ranks, larger(job->rank_multiple, 1));
}

static struct spread spread_of(const struct job *job)
{
    int per_node = (int)larger(job->ranks_per_node, 1);
    int least_nodes = share_out(job->least_ranks, per_node);
    int most_nodes = job->ranks / per_node;

    /* No count that the job may have fills its nodes. */
    if (least_nodes > most_nodes)
        return (struct spread){least_nodes, least_nodes, job->ranks,
                               share_out(job->ranks, least_nodes)};

    if (fit_layout(job, most_nodes * per_node) < most_nodes * per_node)
        return (struct spread){least_nodes, share_out(job->ranks, per_node), job->ranks, per_node};
    return (struct spread){least_nodes, most_nodes, most_nodes * per_node, per_node};
}

int slurm_request_ranks_on(const struct job *job, int nodes)
{
    struct spread spread = spread_of(job);

    return nodes >= spread.most_nodes ? spread.most_ranks
                                      : fit_layout(job, nodes * spread.per_node);
}

bool slurm_request_needs_holder(const struct job *job)
{
    struct spread spread = spread_of(job);

    return job->allocation[0] == '\0' && spread.least_nodes < spread.most_nodes &&
           (spread.per_node > 1 || job->rank_multiple > 1);
}

void slurm_request_excluded(const struct job *job, struct buffer *hosts)
{
    const cJSON *flag;

    buffer_print(hosts, "%s", job->excluded);
    cJSON_ArrayForEach(flag, job_settings(job).resources.flags) {
        if (text_starts_with(flag->valuestring, EXCLUDE_FLAG))
            buffer_print(hosts, "%s%s", hosts->size > 0 ? "," : "",
                         flag->valuestring + strlen(EXCLUDE_FLAG));
    }
}

/* A second --exclude would replace the first. To a step, --exclusive means one CPU a rank. */
static bool is_passed_on(const struct job *job, const char *flag)
{
    if (job->allocation[0] != '\0' && text_starts_with(flag, "--exclusive"))
        return false;
    return !text_starts_with(flag, EXCLUDE_FLAG);
}

/* They come last, and so overrule ours. */
static void add_flags(struct buffer *words, const struct job *job)
{
    const cJSON *flag;

    cJSON_ArrayForEach(flag, job_settings(job).resources.flags) {
        if (is_passed_on(job, flag->valuestring))
            command_line_add(words, "%s", flag->valuestring);
    }
}

static void add_resources(struct buffer *words, const struct job *job, int per_node)
{
    struct resources resources = job_settings(job).resources;
    const char *type = resources.gpu_type != NULL ? resources.gpu_type : "";
    struct buffer excluded = {0};

    if (job->gpus.count > 0)
        command_line_add(words, "--gpus-per-node=%s%s%d", type, type[0] != '\0' ? ":" : "",
                         per_node);
    if (job->whole_nodes)
        command_line_add(words, "--exclusive");

    add_if_given(words, "--mem", resources.memory);
    add_if_given(words, "--time", resources.time);
    add_if_given(words, "--partition", resources.partition);
    add_if_given(words, "--account", resources.account);
    add_if_given(words, "--qos", resources.qos);
    add_if_given(words, "--constraint", resources.constraint);

    slurm_request_excluded(job, &excluded);
    add_if_given(words, "--exclude", buffer_text(&excluded));
    words->failed |= excluded.failed;
    buffer_free(&excluded);

    add_flags(words, job);
}

/* Zero for Slurm's default. */
static int64_t cpus_per_rank(const struct job *job)
{
    int64_t cpus = job_settings(job).resources.cpus;

    return cpus > 0 ? cpus : job->threads;
}

/* With --cpus-per-task instead, srun would start a task for every so many CPUs that it gets. */
static void add_node_range(struct buffer *words, const struct job *job, struct spread spread)
{
    command_line_add(words, "--nodes=%d-%d", spread.least_nodes, spread.most_nodes);
    command_line_add(words, "--mincpus=%" PRId64, spread.per_node * larger(cpus_per_rank(job), 1));
}

static void add_layout(struct buffer *words, int nodes, int ranks)
{
    command_line_add(words, "--nodes=%d", nodes);
    command_line_add(words, "--ntasks=%d", ranks);
    if (ranks % nodes == 0)
        command_line_add(words, "--ntasks-per-node=%d", ranks / nodes);
    else
        command_line_add(words, "--distribution=plane=%d", share_out(ranks, nodes));
}

/* A rank that has saved exits with 0, so only a fault ends the others. */
static void open_srun(struct buffer *words, const struct job *job)
{
    command_line_add(words, "srun");
    command_line_add(words, "--mpi=pmix");
    command_line_add(words, "--kill-on-bad-exit=1");
    command_line_add(words, "--wait=0");
    command_line_add(words, "--input=none");
    command_line_add(words, "--export=ALL");
    command_line_add(words, "--job-name=%s", job->name);
}

static void close_srun(struct buffer *words, const struct launch *launch)
{
    command_line_add(words, "%s", launch->program);
    command_line_add(words, JOB_RANK_COMMAND);
    command_line_add(words, "%s", launch->folder);
}

static void add_job(struct buffer *words, const struct job *job)
{
    struct spread spread = spread_of(job);
    bool is_range = spread.least_nodes < spread.most_nodes;

    if (is_range)
        add_node_range(words, job, spread);
    else if (job->ranks_per_node > 0)
        add_layout(words, spread.most_nodes, spread.most_ranks);
    else
        command_line_add(words, "--ntasks=%d", job->ranks);

    if (!is_range && cpus_per_rank(job) > 0)
        command_line_add(words, "--cpus-per-task=%" PRId64, cpus_per_rank(job));
    else
        command_line_add(words, "--cpu-bind=none");

    add_resources(words, job, spread.per_node);
}

void slurm_request_job(const struct launch *launch, struct buffer *words)
{
    open_srun(words, launch->job);
    add_job(words, launch->job);
    close_srun(words, launch);
}

void slurm_request_trial(const struct launch *launch, struct buffer *words)
{
    open_srun(words, launch->job);
    command_line_add(words, "--test-only");
    add_job(words, launch->job);
    close_srun(words, launch);
}

void slurm_request_holder(const struct job *job, struct buffer *words)
{
    struct spread spread = spread_of(job);

    command_line_add(words, "salloc");
    command_line_add(words, "--job-name=%s", job->name);
    add_node_range(words, job, spread);
    add_resources(words, job, spread.per_node);
    command_line_add(words, "cat");
}

/* Steps share CPUs, but wait for each other's GPUs. That would be for ever if ptflow itself is a
 * step, as under `srun --pty bash`. Slurm numbers its special steps, which hold nothing, from the
 * top. */
static bool may_overlap(const struct job *job)
{
    const char *step = getenv("SLURM_STEP_ID");
    int64_t number;

    return job->gpus.count == 0 || (step != NULL && text_to_integer(step, 0, INT_MAX, &number));
}

int slurm_request_spare_ranks(const struct job *job, const struct slurm_place *place)
{
    struct spread spread = spread_of(job);
    int64_t room = smaller((int64_t)place->node_count * spread.per_node, spread.most_ranks);

    return room < job->least_ranks ? 0 : (int)room - slurm_request_ranks_on(job, place->node_count);
}

/* All of them if they are too few, and otherwise no more than the ranks need. */
static int count_step_nodes(const struct job *job, const struct slurm_place *place)
{
    int ranks = (int)larger(slurm_request_ranks_on(job, place->node_count), job->least_ranks);

    return (int)smaller(place->node_count, share_out(ranks, spread_of(job).per_node));
}

size_t slurm_request_step_nodes(const struct job *job, const struct slurm_place *place)
{
    int nodes = count_step_nodes(job, place);
    size_t length = strcspn(place->nodes, ",");

    for (int i = 1; i < nodes && place->nodes[length] == ','; i++)
        length += 1 + strcspn(place->nodes + length + 1, ",");
    return length;
}

/* A step that is silent on GPUs asks for what its job did, such as a total that its own nodes do
 * not have, or one for each task, which hides a rank's neighbours from NCCL. */
static void add_share_of_allocation(struct buffer *words, const struct job *job, int per_node)
{
    if (job->gpus.count > 0)
        command_line_add(words, "--gpus-per-node=%d", per_node);
    else
        command_line_add(words, "--gres=none");
    add_flags(words, job);
}

int slurm_request_step(const struct launch *launch, const struct slurm_place *place,
                       struct buffer *words, struct pt_error *err)
{
    const struct job *job = launch->job;
    int nodes = count_step_nodes(job, place);
    int ranks = slurm_request_ranks_on(job, nodes);

    /* On the CPU, ranks can move closer together. */
    if (ranks < job->least_ranks && (nodes == 0 || job->gpus.count > 0))
        return pt_fail(err, "only %d of its nodes can be used, which is too few for %d rank%s",
                       nodes, job->least_ranks, job->least_ranks == 1 ? "" : "s");

    open_srun(words, job);
    command_line_add(words, "--jobid=%s", place->job);
    command_line_add(words, "--nodelist=%.*s", (int)slurm_request_step_nodes(job, place),
                     place->nodes);
    add_layout(words, nodes, (int)larger(ranks, job->least_ranks));
    command_line_add(words, "--cpu-bind=none");
    command_line_add(words, "--overcommit");
    if (may_overlap(job))
        command_line_add(words, "--overlap");

    /* A holder has asked for just what its step needs. */
    if (job->allocation[0] != '\0')
        add_share_of_allocation(words, job, share_out(ranks, nodes));

    close_srun(words, launch);
    return 0;
}
