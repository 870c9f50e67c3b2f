#include "orchestrator/submission.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/number.h"
#include "orchestrator/demand.h"
#include "orchestrator/event_log.h"
#include "orchestrator/request.h"
#include "orchestrator/run_folder.h"
#include "orchestrator/schedule.h"
#include "pipeline/store.h"

bool submission_wants_gpus(const struct recipe_stage *stage)
{
    return stage->type->ranks == STAGE_DEVICE_RANKS &&
           (!stage->type->is_foreign || stage->settings.resources.gpus > 0);
}

/* A user's program gets the GPUs that it names, or else as many of its ranks as there are cores.
 * Zero leaves the choice to the schedule. */
static int ranks_of_foreign(const struct stage_settings *settings, int cores, int gpus)
{
    struct option_range range = settings->ranks;

    if (range.max == 0)
        return (int)smaller(settings->resources.gpus, gpus);
    if (gpus > 0)
        return 0;
    return (int)smaller(larger(cores / larger(settings->threads, 1), range.min), range.max);
}

static int size_for_machine(const struct submission *submission, const struct recipe_stage *stage,
                            struct stage_facts *facts, struct pt_error *err)
{
    int gpus = facts->on_device ? submission->gpus : 0;
    int wanted = stage->type->is_foreign
                     ? ranks_of_foreign(&stage->settings, submission->cores, gpus)
                     : submission->ranks;

    facts->least_ranks = (int)stage->settings.ranks.min;
    facts->ranks = schedule_count_ranks(stage, wanted, submission->cores, gpus, err);
    return facts->ranks < 0 ? -1 : 0;
}

static int size_for_scheduler(const struct submission *submission, const struct recipe_stage *stage,
                              struct stage_facts *facts, struct pt_error *err)
{
    struct demand demand;

    if (demand_of(submission, stage, &demand, err) < 0)
        return -1;

    facts->least_ranks = demand.least_ranks;
    facts->ranks = demand.most_ranks;

    /* Where the layout cannot use every count of whole nodes, they need not be full. */
    if (demand.least_ranks < demand.most_ranks &&
        demand.gpus_per_node % recipe_rank_multiple(stage) == 0)
        facts->rank_step = demand.gpus_per_node;

    cJSON_Delete(demand.resources);
    return 0;
}

static int describe(const struct submission *submission, const struct plan_stage *planned,
                    struct stage_facts *facts, struct pt_error *err)
{
    const struct recipe_stage *stage = planned->stage;

    *facts = (struct stage_facts){.verdict = planned->verdict};
    snprintf(facts->reason, sizeof facts->reason, "%s", planned->reason);
    snprintf(facts->key, sizeof facts->key, "%s", planned->key);

    /* Even without work, for those who draw the graph. */
    for (size_t i = 0; i < stage->need_count && i < RECORD_LIST_CAPACITY; i++)
        facts->needs.items[facts->needs.count++] = (int)stage->needs[i];
    if (!plan_has_work(planned))
        return 0;

    if (stage->need_count > RECORD_LIST_CAPACITY)
        return pt_reject(err, "stage '%s' reads %zu stages; at most %d are possible", stage->name,
                         stage->need_count, RECORD_LIST_CAPACITY);

    facts->on_device = submission_wants_gpus(stage);
    facts->keeps_ranks = stage->type->is_foreign;
    facts->is_threaded = stage->type->is_threaded;
    facts->may_be_quiet = stage->type->is_foreign;
    facts->threads = (int)stage->settings.threads;
    facts->max_restarts = (int)stage->settings.max_restarts;
    facts->hang_timeout_s = stage->settings.hang_timeout_s;
    facts->grace_s = stage->settings.grace_s;

    int result = submission->launcher->scheduled ? size_for_scheduler(submission, stage, facts, err)
                                                 : size_for_machine(submission, stage, facts, err);

    if (result < 0)
        return pt_wrap(err, "stage '%s'", stage->name);

    facts->rank_multiple = (int)recipe_rank_multiple(stage);
    return 0;
}

int submission_check(const struct submission *submission, struct pt_error *err)
{
    const struct plan *plan = submission->plan;
    struct stage_facts facts;

    if (event_log_check_version(plan->run, err) < 0)
        return -1;

    for (size_t i = 0; i < plan->recipe->stage_count; i++)
        if (describe(submission, &plan->stages[i], &facts, err) < 0)
            return -1;
    return 0;
}

/* The stage's first launch, as it is going to be. */
struct preview {
    char program[PATH_MAX];
    char folder[PATH_MAX];
    struct job job; /* its options are to be deleted, even after a failure */
    struct launch launch;
};

static int foresee(const struct submission *submission, size_t index, struct preview *preview,
                   struct pt_error *err)
{
    const struct plan *plan = submission->plan;
    const struct recipe_stage *stage = plan->stages[index].stage;
    int last = run_folder_last_attempt(plan->run, stage->name, err);
    struct stage_facts facts;

    if (last < 0 ||
        run_folder_attempt(preview->folder, plan->run, stage->name, last + 1, err) < 0 ||
        path_of_program(preview->program, err) < 0 ||
        describe(submission, &plan->stages[index], &facts, err) < 0)
        return -1;

    preview->launch = (struct launch){preview->program, preview->folder, &preview->job};
    preview->job.ranks = (int)round_down(facts.ranks, recipe_rank_multiple(stage));
    preview->job.least_ranks = facts.least_ranks;
    preview->job.options = plan_job_options(plan, index, err);
    return preview->job.options == NULL ? -1
                                        : demand_fill_job(submission, stage, &preview->job, err);
}

int submission_show(const struct submission *submission, size_t index, struct buffer *text,
                    struct pt_error *err)
{
    struct preview preview = {0};
    int result = foresee(submission, index, &preview, err);

    if (result == 0)
        result = submission->launcher->show(&preview.launch, text, err);

    cJSON_Delete(preview.job.options);
    return result;
}

static bool starts_later(const struct plan *plan, const struct plan_stage *planned)
{
    for (size_t i = 0; plan_has_work(planned) && i < planned->stage->need_count; i++)
        if (plan_has_work(&plan->stages[planned->stage->needs[i]]))
            return true;
    return false;
}

/* A misspelt partition should not come to light only after hours of preprocessing. */
static int vet_stage(const struct submission *submission, size_t index, struct pt_error *err)
{
    struct preview preview = {0};
    int result = foresee(submission, index, &preview, err);

    if (result == 0 && submission->launcher->vet(&preview.launch, err) < 0)
        result = pt_wrap(err, "stage '%s'", submission->plan->stages[index].stage->name);

    cJSON_Delete(preview.job.options);
    return result;
}

/* Before any stage waits for its lock, which an earlier attempt holds for as long as it lasts. */
static int meet_scheduler(const struct submission *submission, struct pt_error *err)
{
    const struct plan *plan = submission->plan;
    char pattern[JOB_NAME_SIZE];

    job_name(pattern, plan->run, "*");
    if (submission->launcher->take_over(pattern, err) < 0)
        return -1;

    for (size_t i = 0; i < plan->recipe->stage_count; i++)
        if (starts_later(plan, &plan->stages[i]) && vet_stage(submission, i, err) < 0)
            return -1;
    return 0;
}

static void open_run(const struct submission *submission, struct buffer *events)
{
    const struct recipe *recipe = submission->plan->recipe;
    struct event event = event_of(EVENT_SUBMITTED, "");

    event.run = (struct run_facts){
        .version = EVENT_LOG_VERSION,
        .pid = getpid(),
        .scheduled = submission->launcher->scheduled,
        .cores = submission->cores,
        .gpus = submission->gpus,
        .stages = (int)recipe->stage_count,
    };
    snprintf(event.run.name, sizeof event.run.name, "%s", recipe->name);
    snprintf(event.run.launcher, sizeof event.run.launcher, "%s", submission->launcher->name);
    gethostname(event.run.host, sizeof event.run.host - 1);
    buffer_append(events, &event, sizeof event);
}

static int open_stage(const struct submission *submission, const struct plan_stage *stage,
                      struct buffer *events, struct pt_error *err)
{
    const char *run = submission->plan->run;
    const char *name = stage->stage->name;
    struct event event = event_of(EVENT_PLANNED, name);
    int last = run_folder_last_attempt(run, name, err);

    if (last < 0 || describe(submission, stage, &event.plan, err) < 0)
        return -1;

    event.plan.earlier_attempts = last;
    buffer_append(events, &event, sizeof event);

    /* The others are linked at their turn. Until then the old link lets a plan say what changed. */
    return stage->verdict == PLAN_CACHED ? store_link(stage->entry, run, name, err) : 0;
}

int submission_open(const struct submission *submission, struct buffer *events,
                    struct pt_error *err)
{
    const struct plan *plan = submission->plan;
    char path[PATH_MAX];

    if (plan_claim(plan, err) < 0 ||
        (submission->launcher->scheduled && meet_scheduler(submission, err) < 0) ||
        path_format(path, err, "%s/" RUN_RECIPE_NAME, plan->run) < 0 ||
        json_save(path, plan->recipe->resolved, err) < 0 || request_open(plan->run, err) < 0 ||
        plan_condemn_forced(plan, err) < 0)
        return -1;

    submission->launcher->clean_up();
    open_run(submission, events);
    for (size_t i = 0; i < plan->recipe->stage_count; i++)
        if (open_stage(submission, &plan->stages[i], events, err) < 0)
            return -1;
    return buffer_check(events, err);
}
