#include "tests/slurm/bed.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

#define SCRIPT (PTFLOW_SOURCE_DIR "/tests/slurm/testbed.sh")
#define LOOK_EVERY_US 100000
#define MOST_LOOKS 2400
#define SHOWN_BYTES 3000

static struct pt_error err;
/* Slurm's sockets need a short path. */
static char folder[] = "/dev/shm/bed-XXXXXX";

static void require(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        _exit(EXIT_FAILURE);
    }
}

/* Returns only in the child. The parent reaps all that comes to it, and ends as the child does. */
static void go_on_as_child(void)
{
    pid_t child = fork();
    int status = 0;

    require(child >= 0, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return;
    }

    for (pid_t ended = 0; ended != child; ended = wait(&status))
        require(ended >= 0, "wait");
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

/* When the first process of a PID namespace ends, the kernel ends all the others in it. */
static void isolate(void)
{
    if (unshare(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET) < 0)
        test_skip_suite("it needs to create namespaces, which this machine does not allow");

    go_on_as_child();
    require(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0, "/");
    require(mount("proc", "/proc", "proc", 0, NULL) == 0, "/proc");
    require(mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL) == 0, "/dev/shm");
    go_on_as_child();
}

/* The tests may themselves run in a job, or beside a site's settings. */
static void forget_other_clusters(void)
{
    static const char *const prefixes[] = {"SLURM",  "SBATCH_",  "SALLOC_", "SRUN_",      "SQUEUE_",
                                           "SINFO_", "SCANCEL_", "PMIX_",   "PTFLOW_SITE"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        for (char **each = environ; *each != NULL;) {
            char name[256];

            snprintf(name, sizeof name, "%.*s", (int)strcspn(*each, "="), *each);
            if (text_starts_with(name, prefixes[i]) && unsetenv(name) == 0)
                each = environ;
            else
                each++;
        }
    }
}

const char *bed_run(const char *const *arguments)
{
    static struct program last;

    program_free(&last);
    last = program_run(arguments);
    ck_assert_msg(last.status == 0, "%s exited with %d: %.1500s", arguments[0], last.status,
                  last.log);

    if (text_ends_with(last.out, "\n"))
        last.out[strlen(last.out) - 1] = '\0';
    return last.out;
}

static void enter_network(void)
{
    char path[PATH_MAX];

    assert_ok(path_format(path, &err, "%s/pid/munged", folder));

    char *pid = test_read_file(path, NULL);

    assert_ok(path_format(path, &err, "/proc/%ld/ns/net", strtol(pid, NULL, 10)));
    free(pid);

    int network = open(path, O_RDONLY | O_CLOEXEC);

    ck_assert_int_eq(setns(network, CLONE_NEWNET), 0);
    close(network);
}

/* The script prints lines of "export NAME=VALUE...", with no quotes. */
static void take_settings(void)
{
    char *text = memory_copy_string(bed_run(ARGUMENTS(SCRIPT, "env", folder)), &err);

    assert_made(text);
    for (char *rest = text, *word; (word = strsep(&rest, " \n")) != NULL;) {
        const char *name = strsep(&word, "=");

        if (word != NULL)
            ck_assert_int_eq(setenv(name, word, 1), 0);
    }
    free(text);
}

static void set_up(void)
{
    ck_assert_ptr_nonnull(mkdtemp(folder));
    bed_run(ARGUMENTS(SCRIPT, "up", folder));
    enter_network();
    take_settings();
    trial_set_up();

    /* Orphans are the namespace's to reap: Slurm would take a zombie for a process that stays. */
    prctl(PR_SET_CHILD_SUBREAPER, 0);
}

static void tear_down(void)
{
    await(*bed_jobs() == '\0', NULL);
    bed_run(ARGUMENTS(SCRIPT, "down", folder));
}

void bed_add_to(TCase *cases)
{
    if (geteuid() != 0)
        test_skip_suite("it needs root, to start a Slurm of its own");
    if (!path_exists("/usr/sbin/slurmctld") || !path_exists("/usr/sbin/munged"))
        test_skip_suite("it needs Slurm; run scripts/install-packages slurm");

    isolate();
    forget_other_clusters();
    tcase_add_checked_fixture(cases, set_up, tear_down);
}

static struct job_id job_id_of(const char *text)
{
    struct job_id job;

    ck_assert_msg(text[0] != '\0' && text[strspn(text, "0123456789")] == '\0',
                  "\"%s\" is not one job", text);
    snprintf(job.text, sizeof job.text, "%s", text);
    return job;
}

struct job_id bed_occupy(const char *nodes)
{
    return job_id_of(slurm("sbatch", "--parsable", "--partition=high", "--exclusive", "--nodelist",
                           nodes, "--output=/dev/null", "--wrap=exec sleep infinity"));
}

bool bed_is_running(struct job_id job)
{
    return strcmp(slurm("squeue", "--noheader", "--jobs", job.text, "--format=%T"), "RUNNING") == 0;
}

const char *bed_jobs(void)
{
    return slurm("squeue", "--noheader", "--partition=low", "--format=%i");
}

struct job_id bed_only_job(void)
{
    return job_id_of(bed_jobs());
}

void bed_set_node(const char *node, const char *state)
{
    char which[80];
    char change[32];

    snprintf(which, sizeof which, "nodename=%s", node);
    snprintf(change, sizeof change, "state=%s", state);
    slurm("scontrol", "update", which, change, "reason=test");
}

void bed_become_host(const char *name)
{
    ck_assert_int_eq(unshare(CLONE_NEWUTS), 0);
    ck_assert_int_eq(sethostname(name, strlen(name)), 0);
}

static void give_up(struct program *program, const char *condition)
{
    ck_assert_msg(program != NULL, "never: %s", condition);
    program_kill(program, SIGKILL);
    program_wait(program);

    int64_t skipped = larger((int64_t)strlen(program->log) - SHOWN_BYTES, 0);

    ck_abort_msg("never: %s; exit status %d after:\n%s", condition, program->status,
                 program->log + skipped);
}

/* The condition gets one more look after the program's end. */
void bed_wait(struct patience *patience, struct program *program, const char *condition)
{
    if (patience->has_ended || ++patience->looks > MOST_LOOKS)
        give_up(program, condition);

    patience->has_ended = program != NULL && program_has_ended(program);
    usleep(LOOK_EVERY_US);
}
