#include "orchestrator/launchers/slurm_client.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

#define ANSWER_DEADLINE_S 30
#define LAST_ANSWER_DEADLINE_S 300
#define LOOK_EVERY_US 5000
#define SHORTEST_PAUSE_S 0.25
#define LONGEST_PAUSE_S 30.0

/* Slurm's programs take defaults from the environment, where a user's profile and an enclosing job
 * or step leave theirs. */
static const char *const unwanted_variables[] = {
    /* These would hide jobs, or garble reports. */
    "SQUEUE_*",
    "SINFO_*",
    "SCANCEL_*",
    "SLURM_TIME_FORMAT",
    "SLURM_LABELIO",
    "SLURM_STD*MODE",
    "SLURM_UNBUFFEREDIO",
    "SRUN_*PUT",
    "SRUN_ERROR",

    /* These would change how a job waits or ends, or which one it is. */
    "SLURM_NO_KILL",
    "SALLOC_NO_KILL",
    "SLURM_IMMEDIATE",
    "SALLOC_IMMEDIATE",
    "SLURM_USE_MIN_NODES",
    "SALLOC_USE_MIN_NODES",
    "SLURM_JOBID",

    /* These would misplace the ranks, or clash with our flags and with each other. */
    "SLURM_NPROCS",
    "SLURM_NTASKS*",
    "SLURM_NNODES",
    "SLURM_JOB_NUM_NODES",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_CPU_BIND*",
    "SLURM_TRES_*",
    "SLURM_GPU_BIND",
    "SLURM_GPUS*",
    "SLURM_*GRES",
    "SLURM_CPUS_PER_*",
    "SLURM_MEM_PER_*",
    "SRUN_CPUS_PER_TASK",
    "SALLOC_GPU_BIND",
    "SALLOC_GPUS*",
    "SALLOC_GRES",
    "SALLOC_*_PER_GPU",
    "SALLOC_MEM_PER_*",
    "PMIX_NAMESPACE",
    "PMIX_RANK",
    "PMIX_SERVER_*",
};

int slurm_find_program(char path[PATH_MAX], const char *name, struct pt_error *err)
{
    const char *folders = getenv("PATH");

    while (folders != NULL && *folders != '\0') {
        int length = (int)strcspn(folders, ":");

        if (length > 0 && path_format(path, err, "%.*s/%s", length, folders, name) == 0 &&
            access(path, X_OK) == 0 && !path_is_folder(path))
            return 0;
        folders += length + (folders[length] == ':');
    }
    return pt_reject(
        err, "%s is not on $PATH; submit from a login node, with Slurm's module loaded", name);
}

static bool is_wanted(const char *variable)
{
    char name[64];

    snprintf(name, sizeof name, "%.*s", (int)strcspn(variable, "="), variable);
    for (size_t i = 0; i < COUNT_OF(unwanted_variables); i++)
        if (fnmatch(unwanted_variables[i], name, 0) == 0)
            return false;
    return true;
}

/* The result points into environ. */
static char **filter_environment(struct pt_error *err)
{
    size_t count = 0;
    size_t kept = 0;

    while (environ[count] != NULL)
        count++;

    char **variables = memory_allocate(count + 1, sizeof *variables, err);

    for (size_t i = 0; variables != NULL && i < count; i++)
        if (is_wanted(environ[i]))
            variables[kept++] = environ[i];
    return variables;
}

/* Between fork and exec. */
static bool ready_child(const int streams[3], pid_t parent)
{
    sigset_t none;

    for (int i = 0; i < 3; i++)
        if (dup2(streams[i] >= 0 ? streams[i] : open("/dev/null", O_RDWR | O_CLOEXEC), i) < 0)
            return false;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent;
}

pid_t slurm_start(const char *const *arguments, const int streams[3], struct pt_error *err)
{
    char path[PATH_MAX];
    pid_t self = getpid();
    char **variables =
        slurm_find_program(path, arguments[0], err) < 0 ? NULL : filter_environment(err);

    if (variables == NULL)
        return -1;

    pid_t child = fork();

    if (child == 0) {
        if (ready_child(streams, self))
            execve(path, (char *const *)arguments, variables);
        _exit(127);
    }

    if (child < 0)
        pt_fail_errno(err, "cannot start %s", path);
    free(variables);
    return child;
}

static void wait_a_moment(const struct slurm_client *client)
{
    if (client != NULL && client->attend != NULL)
        client->attend(client->context);
    else
        usleep(LOOK_EVERY_US);
}

/* A controller that is always slow would never be heard if every try were cut short. */
static bool has_waited_enough(const struct slurm_client *client, double waited_s)
{
    if (waited_s < ANSWER_DEADLINE_S)
        return false;
    return waited_s > LAST_ANSWER_DEADLINE_S || client == NULL || client->insists == NULL ||
           !client->insists(client->context, "the controller is slow to answer");
}

/* Returns false if it had to be killed. */
static bool await_end(const struct slurm_client *client, pid_t child, int *ending)
{
    double since_s = machine_time_s();

    while (waitpid(child, ending, WNOHANG) == 0) {
        if (has_waited_enough(client, machine_time_s() - since_s)) {
            kill(child, SIGKILL);
            waitpid(child, ending, 0);
            return false;
        }

        wait_a_moment(client);
    }
    return true;
}

static void read_back(int file, struct buffer *text)
{
    char block[4096];

    lseek(file, 0, SEEK_SET);
    for (ssize_t size; (size = read(file, block, sizeof block)) > 0;)
        buffer_append(text, block, (size_t)size);
}

const char *slurm_skip_prefixes(const char *line)
{
    static const char *const prefixes[] = {"srun: ", "salloc: ", "squeue: ", "sinfo: ", "error: "};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(line, prefixes[i]))
            line += strlen(prefixes[i]);
    return line;
}

void slurm_note_complaint(struct slurm_complaints *complaints, const char *line)
{
    static const char *const small_talk[] = {
        "queued and waiting", "has been allocated",
        "ob allocation",      "lacks support for cpu binding",
        "Terminat",           "--help",
    };
    const char *text = slurm_skip_prefixes(line);
    size_t used = strlen(complaints->text);

    for (size_t i = 0; i < COUNT_OF(small_talk); i++)
        if (strstr(text, small_talk[i]) != NULL)
            return;

    if (strstr(complaints->text, text) == NULL)
        snprintf(complaints->text + used, sizeof complaints->text - used, "%s%s",
                 used > 0 ? "; " : "", text);
}

static int fail_in_its_words(const char *program, int errors, struct pt_error *err)
{
    struct slurm_complaints complaints = {{0}};
    struct buffer text = {0};

    read_back(errors, &text);

    char *rest = text.data;

    for (char *line = slurm_next_line(&rest); line != NULL; line = slurm_next_line(&rest))
        slurm_note_complaint(&complaints, line);
    buffer_free(&text);

    if (complaints.text[0] == '\0')
        return pt_fail(err, "%s failed, and did not say why", program);
    return pt_fail(err, "%s says: %s", program, complaints.text);
}

static int converse(const struct slurm_client *client, const char *const *arguments,
                    const int streams[3], struct buffer *answer, struct pt_error *err)
{
    pid_t child = slurm_start(arguments, streams, err);
    int ending = 0;

    if (child < 0)
        return -1;
    if (!await_end(client, child, &ending))
        return pt_fail(err, "%s did not answer in time", arguments[0]);
    if (ending != 0)
        return fail_in_its_words(arguments[0], streams[2], err);

    /* Older versions print some answers as if they were complaints. */
    read_back(streams[1], answer);
    if (strcmp(arguments[0], "srun") == 0)
        read_back(streams[2], answer);
    return buffer_check(answer, err);
}

/* Files in memory, not pipes, so that the program never waits for us. */
static int ask_once(const struct slurm_client *client, const char *const *arguments,
                    struct buffer *answer, struct pt_error *err)
{
    int streams[3] = {-1, memfd_create("answer", MFD_CLOEXEC), memfd_create("errors", MFD_CLOEXEC)};
    int result = streams[1] < 0 || streams[2] < 0
                     ? pt_fail_errno(err, "cannot keep the output of %s", arguments[0])
                     : converse(client, arguments, streams, answer, err);

    for (int i = 1; i < 3; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return result;
}

bool slurm_trouble_will_pass(const char *words)
{
    static const char *const troubles[] = {
        "Unable to contact", "timed out",    "temporarily", "Zero Bytes", "connection",
        "did not answer",    "standby mode", "try again",   "MaxSubmit",  "GrpSubmit",
    };

    for (size_t i = 0; i < COUNT_OF(troubles); i++)
        if (strcasestr(words, troubles[i]) != NULL)
            return true;
    return false;
}

double slurm_next_try_s(double since_s)
{
    double now_s = machine_time_s();

    return now_s + fmin(fmax((now_s - since_s) / 2, SHORTEST_PAUSE_S), LONGEST_PAUSE_S);
}

/* Returns whether to ask again. */
static bool sit_out(const struct slurm_client *client, const char *trouble, double until_s)
{
    if (client == NULL || client->insists == NULL || !slurm_trouble_will_pass(trouble))
        return false;

    while (client->insists(client->context, trouble)) {
        if (machine_time_s() >= until_s)
            return true;
        wait_a_moment(client);
    }
    return false;
}

int slurm_ask(const struct slurm_client *client, const char *const *arguments,
              struct buffer *answer, struct pt_error *err)
{
    double since_s = machine_time_s();

    while (ask_once(client, arguments, answer, err) < 0)
        if (!sit_out(client, err->text, slurm_next_try_s(since_s)))
            return -1;
    return 0;
}

char *slurm_next_line(char **rest)
{
    char *line = strsep(rest, "\n");

    while (line != NULL && *line == '\0')
        line = strsep(rest, "\n");
    return line;
}

int slurm_leading_count(const char *text)
{
    return (int)smaller(larger(strtoll(text, NULL, 10), 0), INT_MAX);
}
