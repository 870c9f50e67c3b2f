#include "orchestrator/demand.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "orchestrator/schedule.h"

static bool is_in_allocation(const struct submission *submission)
{
    return submission->allocation.id[0] != '\0';
}

/* Whether it is one of ours that computes, and so takes what the site and the command line give. */
static bool is_elastic(const struct recipe_stage *stage)
{
    return stage->type->ranks == STAGE_DEVICE_RANKS && !stage->type->is_foreign;
}

static const cJSON *own_resources(const struct recipe_stage *stage)
{
    return json_member(stage->options, "resources");
}

static int64_t gpus_of_site(const cJSON *site)
{
    const cJSON *gpus = options_find(site, "gpu.gpus");

    if (gpus == NULL)
        gpus = options_find(site, "all.gpus");
    return gpus != NULL ? (int64_t)gpus->valuedouble : 0;
}

/* On each node. */
static int64_t count_gpus(const struct submission *submission, const struct recipe_stage *stage)
{
    int64_t own = stage->settings.resources.gpus;
    bool is_silent = json_member(own_resources(stage), "gpus") == NULL;
    bool is_forced = submission->device == DEVICE_CUDA && is_elastic(stage);

    if (submission->device == DEVICE_CPU ||
        (own == 0 && !is_forced && !(is_silent && is_elastic(stage))))
        return 0;

    if (is_in_allocation(submission))
        return smaller(own > 0 ? own : INT_MAX, submission->allocation.gpus_per_node);
    return own > 0 ? own : larger(gpus_of_site(submission->site), is_forced);
}

/* A site's nodes would have a user's program, or work that does not divide, run several times. */
static struct option_range choose_nodes(const struct submission *submission,
                                        const struct recipe_stage *stage,
                                        const struct resources *resources)
{
    struct option_range own = stage->settings.resources.nodes;

    return is_elastic(stage) && !is_in_allocation(submission) ? resources->nodes : own;
}

/* --ranks overrules the recipe as a resize does. Zero when both are silent. */
static struct option_range choose_ranks(const struct submission *submission,
                                        const struct recipe_stage *stage)
{
    struct option_range ranks = stage->settings.ranks;

    if (!is_elastic(stage) || submission->ranks == 0)
        return ranks;

    int64_t least = ranks.min > 0 ? smaller(ranks.min, submission->ranks) : submission->ranks;

    return (struct option_range){least, submission->ranks};
}

/* Whether one rank for each GPU, or each node, is too few for the layout, and more can be had. */
static bool layout_needs_more(const struct demand *demand, struct option_range nodes,
                              int64_t multiple)
{
    if (demand->gpus_per_node > 0)
        return nodes.max == 0 && demand->gpus_per_node < multiple;
    return larger(nodes.max, 1) < multiple;
}

static int fit_ranks(struct demand *demand, const struct recipe_stage *stage,
                     struct option_range ranks, struct option_range nodes, struct pt_error *err)
{
    int64_t per_node = larger(demand->gpus_per_node, 1);
    int64_t multiple = recipe_rank_multiple(stage);

    assert(multiple >= 1);
    if (ranks.max == 0 && layout_needs_more(demand, nodes, multiple))
        ranks = (struct option_range){multiple, multiple};

    if (ranks.max == 0)
        ranks =
            (struct option_range){larger(nodes.min, 1) * per_node, larger(nodes.max, 1) * per_node};
    else if (nodes.max > 0 && demand->gpus_per_node == 0)
        per_node = divide_up(ranks.max, nodes.max);

    if (nodes.max > 0 && ranks.min > nodes.max * per_node)
        return pt_reject(err,
                         "%" PRId64 " ranks need a GPU each, and %" PRId64 " node%s of %" PRId64
                         " GPUs cannot hold them; ask for more nodes, or fewer ranks",
                         ranks.min, nodes.max, nodes.max == 1 ? "" : "s", per_node);

    if (nodes.max > 0) {
        ranks.max = smaller(ranks.max, nodes.max * per_node);
        ranks.min = smaller(larger(ranks.min, nodes.min * per_node), ranks.max);
    }
    if (ranks.max > STATE_MOST_RANKS)
        return pt_reject(err, "%" PRId64 " ranks are too many; use at most %d", ranks.max,
                         STATE_MOST_RANKS);
    if (schedule_check_layout(stage, ranks.max, err) < 0)
        return -1;

    demand->least_ranks =
        (int)smaller(round_up(ranks.min, multiple), round_down(ranks.max, multiple));
    demand->most_ranks = (int)ranks.max;
    if (nodes.max > 0 || demand->gpus_per_node > 0 || demand->whole_nodes)
        demand->ranks_per_node = (int)per_node;
    return 0;
}

static int check_allocation(const struct submission *submission, const struct recipe_stage *stage,
                            const struct demand *demand, struct pt_error *err)
{
    const struct allocation *allocation = &submission->allocation;
    int gpus = allocation->nodes * demand->gpus_per_node;

    if (gpus == 0 && submission->device == DEVICE_CUDA && is_elastic(stage))
        return pt_reject(err, "--device cuda: job %s has no GPUs; ask for it with --gpus-per-node",
                         allocation->id);
    if (gpus > 0 && demand->least_ranks > gpus)
        return pt_reject(err,
                         "%d ranks need a GPU each, and job %s has %d for them; ask for a larger "
                         "allocation, or fewer ranks",
                         demand->least_ranks, allocation->id, gpus);
    return 0;
}

static int size_up(const struct submission *submission, const struct recipe_stage *stage,
                   struct demand *demand, struct pt_error *err)
{
    struct resources resources;

    options_fill(resources_options, demand->resources, &resources);

    struct option_range nodes = choose_nodes(submission, stage, &resources);
    struct option_range ranks = choose_ranks(submission, stage);

    if (!is_in_allocation(submission)) {
        demand->whole_nodes = is_elastic(stage) && demand->gpus_per_node == 0 &&
                              resources.cpus == 0 && stage->settings.threads == 0;
        return fit_ranks(demand, stage, ranks, nodes, err);
    }

    if (is_elastic(stage) && nodes.max == 0 && ranks.max == 0)
        nodes = (struct option_range){1, submission->allocation.nodes};
    if (fit_ranks(demand, stage, ranks, nodes, err) < 0)
        return -1;
    return check_allocation(submission, stage, demand, err);
}

int demand_of(const struct submission *submission, const struct recipe_stage *stage,
              struct demand *demand, struct pt_error *err)
{
    *demand = (struct demand){.gpus_per_node = (int)count_gpus(submission, stage)};
    demand->resources =
        resources_merge(submission->site, demand->gpus_per_node > 0, own_resources(stage), err);

    if (demand->resources != NULL && size_up(submission, stage, demand, err) == 0)
        return 0;

    cJSON_Delete(demand->resources);
    return -1;
}

/* Zero to share out the CPUs that the node turns out to grant. */
static int count_threads(const struct submission *submission, const struct recipe_stage *stage,
                         const struct job *job)
{
    int64_t cpus = is_in_allocation(submission) ? 0 : job_settings(job).resources.cpus;

    if (stage->settings.threads > 0)
        return (int)stage->settings.threads;
    if (stage->type->is_threaded)
        return (int)larger(cpus, 1);
    return stage->type->ranks == STAGE_DEVICE_RANKS ? (int)cpus : 1;
}

int demand_fill_job(const struct submission *submission, const struct recipe_stage *stage,
                    struct job *job, struct pt_error *err)
{
    struct demand demand;

    if (demand_of(submission, stage, &demand, err) < 0)
        return -1;

    if (!cJSON_ReplaceItemInObjectCaseSensitive(job->options, "resources", demand.resources))
        cJSON_Delete(demand.resources);

    job_name(job->name, submission->plan->run, stage->name);
    memcpy(job->allocation, submission->allocation.id, sizeof job->allocation);
    job->ranks_per_node = demand.ranks_per_node;
    job->rank_multiple = (int)recipe_rank_multiple(stage);
    job->whole_nodes = demand.whole_nodes;
    job->threads = count_threads(submission, stage, job);

    for (job->gpus.count = 0; job->gpus.count < demand.gpus_per_node; job->gpus.count++)
        job->gpus.items[job->gpus.count] = job->gpus.count;
    return json_check_memory(err);
}
