#include "orchestrator/launchers/slurm_children.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/memory.h"
#include "base/text.h"
#include "orchestrator/command_line.h"

#define ATTEND_MS 100
#define TERMINATION_S 10.0

/* SIGCONT on the orchestrator's death, because it also reaches a process that has been stopped. */
static int catch_signals(struct slurm_children *children, const char *parent_pid,
                         struct pt_error *err)
{
    static const int caught[] = {SIGUSR1, SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGCONT, SIGPIPE};
    sigset_t signals;
    int64_t parent = 0;

    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&signals, caught[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    children->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    if (children->signals < 0)
        return pt_fail_errno(err, "cannot wait for signals");

    if (text_to_integer(parent_pid, 1, INT_MAX, &parent))
        children->parent = (pid_t)parent;
    if (prctl(PR_SET_PDEATHSIG, SIGCONT) < 0 || getppid() != children->parent)
        return pt_fail(err, "the orchestrator is gone");
    return 0;
}

int slurm_children_open(struct slurm_children *children, const char *parent_pid, int attempt,
                        struct pt_error *err)
{
    children->holder_input = -1;
    children->leave_s = INFINITY;
    if (catch_signals(children, parent_pid, err) < 0)
        return -1;
    return slurm_output_open(&children->output, attempt, err);
}

static int start(const struct slurm_output *output, const struct buffer *words, int input,
                 pid_t *pid, struct pt_error *err)
{
    const int streams[] = {input, output->reports.ends[1], output->remarks.ends[1]};
    char **arguments = command_line_split(words, err);
    struct buffer line = {0};

    command_line_print(words, &line);
    fputs(buffer_text(&line), stderr);

    pid_t child = arguments == NULL ? -1 : slurm_start((const char **)arguments, streams, err);

    *pid = child < 0 ? 0 : child;
    free(arguments);
    buffer_free(&line);
    return child < 0 ? -1 : 0;
}

int slurm_children_start_srun(struct slurm_children *children, const struct buffer *words,
                              struct pt_error *err)
{
    return start(&children->output, words, -1, &children->srun, err);
}

int slurm_children_start_holder(struct slurm_children *children, const struct buffer *words,
                                struct pt_error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return pt_fail_errno(err, "cannot create a pipe for salloc");

    int result = start(&children->output, words, ends[0], &children->holder, err);

    close(ends[0]);
    if (result < 0)
        close(ends[1]);
    else
        children->holder_input = ends[1];
    return result;
}

bool slurm_children_are_orphans(const struct slurm_children *children)
{
    return getppid() != children->parent;
}

static void take_signal(struct slurm_children *children)
{
    struct signalfd_siginfo signal;

    if (read(children->signals, &signal, sizeof signal) != sizeof signal)
        return;

    int number = (int)signal.ssi_signo;

    if (number == SIGHUP || slurm_children_are_orphans(children)) {
        children->must_kill = true;
    } else if (number == SIGUSR1 || number == SIGTERM || number == SIGINT) {
        children->must_leave = true;
        children->is_dismissed |= children->output.left == 0;
    }
}

static void release_holder(struct slurm_children *children)
{
    if (children->holder_input >= 0)
        close(children->holder_input);
    children->holder_input = -1;
}

static void reap(struct slurm_children *children)
{
    int status = 0;

    if (children->srun != 0 && waitpid(children->srun, &status, WNOHANG) > 0) {
        children->srun = 0;
        children->srun_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    if (children->holder != 0 && waitpid(children->holder, &status, WNOHANG) > 0)
        children->holder = 0;
}

static bool wants_to_leave(const struct slurm_children *children)
{
    return children->must_leave || children->out_of_time;
}

/* The signal would kill a rank that has yet to set its handlers. */
static void ask_ranks_when_ready(struct slurm_children *children)
{
    const struct slurm_output *output = &children->output;

    if (machine_time_s() >= children->leave_s)
        children->out_of_time = true;

    if (wants_to_leave(children) && !children->ranks_are_asked && children->srun != 0 &&
        output->started > 0 && output->started >= output->ranks) {
        children->ranks_are_asked = true;
        kill(children->srun, SIGUSR1);
    }
}

void slurm_children_attend(struct slurm_children *children)
{
    struct slurm_output *output = &children->output;
    struct pollfd sources[] = {
        {.fd = children->reports_wait ? -1 : output->reports.ends[0], .events = POLLIN},
        {.fd = output->remarks.ends[0], .events = POLLIN},
        {.fd = children->signals, .events = POLLIN},
    };

    poll(sources, COUNT_OF(sources), ATTEND_MS);
    if (sources[0].revents != 0 && !children->was_granted)
        children->reports_wait = true;
    else if (sources[0].revents != 0)
        slurm_output_read_reports(output);
    if (sources[1].revents != 0)
        slurm_output_read_remarks(output);
    if (sources[2].revents != 0)
        take_signal(children);

    reap(children);
    ask_ranks_when_ready(children);
}

/* Ranks that have not started have nothing to save. */
bool slurm_children_must_end(const struct slurm_children *children)
{
    return children->must_kill ||
           (wants_to_leave(children) && !children->reports_wait && children->output.started == 0);
}

static void terminate(struct slurm_children *children, const pid_t *pid, int signal_number)
{
    double until_s = machine_time_s() + TERMINATION_S;

    if (*pid != 0 && signal_number != 0)
        kill(*pid, signal_number);

    while (*pid != 0) {
        if (machine_time_s() > until_s)
            kill(*pid, SIGKILL);
        slurm_children_attend(children);
    }
}

void slurm_children_end(struct slurm_children *children)
{
    terminate(children, &children->srun, SIGTERM);

    /* A holder that still waits for its nodes has nothing that reads its input. */
    release_holder(children);
    terminate(children, &children->holder, children->was_granted ? 0 : SIGTERM);
    slurm_children_attend(children);
}
