#include "orchestrator/launchers/slurm_release.h"

#include <stdio.h>
#include <string.h>

static struct report release(enum release_cause cause, const char *format, ...) PT_PRINTF(2, 3);

static struct report release(enum release_cause cause, const char *format, ...)
{
    struct report report = {.kind = REPORT_RELEASED, .cause = cause};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(report.text, sizeof report.text, format, arguments);
    va_end(arguments);
    return report;
}

/* hosts is a list, of which the first is named. */
static struct report at_host(struct report report, const char *hosts)
{
    snprintf(report.host, sizeof report.host, "%.*s", (int)strcspn(hosts, ","), hosts);
    return report;
}

static bool is_in_state(const struct slurm_job *job, const char *state)
{
    return strcmp(job->state, state) == 0;
}

/* A launch that times out is the fault of a node. */
bool slurm_was_put_off(const struct slurm_output *output)
{
    const char *complaints = output->complaints.text;

    return output->started == 0 && output->death.host[0] == '\0' &&
           slurm_trouble_will_pass(complaints) && strstr(complaints, "launch") == NULL &&
           strstr(complaints, "waiting for job step") == NULL;
}

static bool is_refused(const struct slurm_ending *ending)
{
    const char *complaints = ending->output->complaints.text;

    if (slurm_trouble_will_pass(complaints))
        return false;
    if (complaints[0] == '\0' || ending->output->started > 0 || ending->was_recalled)
        return false;

    /* A job that we had to cancel was accepted. */
    if (!ending->was_granted)
        return ending->job->id[0] == '\0' || !ending->ended_by_us;
    return strstr(complaints, "Unable to create step") != NULL ||
           strstr(complaints, "Invalid MPI") != NULL || strstr(complaints, "option") != NULL;
}

/* At first that is a mistake of the user's. Later it is a node that has lost a mount. */
static struct report release_of_blind_node(const struct slurm_ending *ending)
{
    const struct slurm_output *output = ending->output;
    const char *host = output->death.host;
    enum release_cause cause = ending->launch->job->is_restart ? RELEASE_NONE : RELEASE_REFUSED;

    if (output->unstartable[0] != '\0')
        return at_host(release(cause,
                               "node %s cannot run ptflow (%s); install it, with its libraries, on "
                               "a file system that all nodes share",
                               host, output->unstartable),
                       host);

    return at_host(release(cause,
                           "node %s cannot see the run's folder, %.700s; choose a --run on a file "
                           "system that all nodes share",
                           host, ending->launch->folder),
                   host);
}

/* An allocation of the user's cannot be had again, so its end stops the run. */
static struct report release_by_slurm(const struct slurm_ending *ending, enum release_cause cause,
                                      const char *what)
{
    if (ending->launch->job->allocation[0] != '\0')
        return release(RELEASE_CANCELLED, "the allocation %s", what);
    return release(cause, "%s", "");
}

static struct report judge(const struct slurm_ending *ending)
{
    const struct slurm_output *output = ending->output;
    const struct slurm_job *job = ending->job;
    const char *lost = ending->lost_nodes;
    bool is_allocation = ending->launch->job->allocation[0] != '\0';

    if (slurm_output_all_are_done(output))
        return release(RELEASE_NONE, "%s", "");
    if (output->unstartable[0] != '\0' || output->death.status == JOB_STATUS_UNSEEN)
        return release_of_blind_node(ending);

    if (job->preempted || is_in_state(job, "PREEMPTED"))
        return release_by_slurm(ending, RELEASE_PREEMPTED, "was preempted");
    if (ending->out_of_time || is_in_state(job, "TIMEOUT") || is_in_state(job, "DEADLINE"))
        return release_by_slurm(ending, RELEASE_TIMED_OUT, "has reached its time limit");
    if (is_allocation && !slurm_job_is_alive(job))
        return release(RELEASE_CANCELLED, "the allocation has ended");

    if (lost[0] != '\0')
        return at_host(release(RELEASE_NODE_LOST, "%s", strchr(lost, ',') != NULL ? lost : ""),
                       lost);
    if (is_in_state(job, "NODE_FAIL") || is_in_state(job, "BOOT_FAIL"))
        return release(RELEASE_NODE_LOST, "%s", job->state);
    if (is_in_state(job, "CANCELLED") && !ending->ended_by_us)
        return release(RELEASE_CANCELLED, "%s", "");

    if (is_refused(ending))
        return release(RELEASE_REFUSED, "Slurm refuses the job: %s; " SLURM_REFUSAL_REMEDY,
                       output->complaints.text);

    /* Ranks that have started speak for themselves. */
    if (output->started == 0 && (!ending->was_recalled || output->death.host[0] != '\0'))
        return at_host(release(RELEASE_NONE, "%s", output->complaints.text), output->death.host);
    return release(RELEASE_NONE, "%s", "");
}

struct report slurm_release_of(const struct slurm_ending *ending)
{
    struct report report = judge(ending);

    memcpy(report.job, ending->job->id, sizeof report.job);
    return report;
}
