#include "tests/support/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/support/test.h"

static int create_capture(void)
{
    int descriptor = memfd_create("capture", MFD_CLOEXEC);

    /* The program's children write here too. */
    ck_assert_int_ge(descriptor, 0);
    ck_assert_int_eq(fcntl(descriptor, F_SETFL, O_APPEND), 0);
    return descriptor;
}

static char *read_capture(int descriptor)
{
    struct stat status;
    struct pt_error err;

    ck_assert_int_eq(fstat(descriptor, &status), 0);
    char *text = memory_allocate((size_t)status.st_size + 1, 1, &err);

    assert_made(text);
    assert_ok(file_read_at(descriptor, "the output", text, (size_t)status.st_size, 0, &err));
    return text;
}

/* A shell ignores SIGINT in what it runs in the background, and the program would inherit that. */
static void reset_signals(posix_spawnattr_t *attributes)
{
    sigset_t signals;

    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
}

struct program program_start_between(const char *const *arguments, int input, int output)
{
    struct program program = {
        .out_descriptor = create_capture(),
        .log_descriptor = create_capture(),
    };
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, program.out_descriptor, STDOUT_FILENO);
    if (input >= 0)
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (output >= 0)
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, program.log_descriptor, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    reset_signals(&attributes);

    int error = posix_spawnp(&program.pid, arguments[0], &actions, &attributes,
                             (char *const *)arguments, environ);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    ck_assert_msg(error == 0, "cannot start %s: %s", arguments[0], strerror(error));
    return program;
}

struct program program_start(const char *const *arguments)
{
    return program_start_between(arguments, -1, -1);
}

void program_kill(const struct program *program, int signal_number)
{
    ck_assert_int_gt(program->pid, 0);
    ck_assert_int_eq(kill(program->pid, signal_number), 0);
}

bool program_has_ended(const struct program *program)
{
    siginfo_t change = {0};

    return waitid(P_PID, (id_t)program->pid, &change, WEXITED | WNOHANG | WNOWAIT) < 0 ||
           change.si_pid != 0;
}

void program_wait(struct program *program)
{
    int status;

    ck_assert_int_eq(TEMP_FAILURE_RETRY(waitpid(program->pid, &status, 0)), program->pid);

    program->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    program->out = read_capture(program->out_descriptor);
    program->log = read_capture(program->log_descriptor);
}

struct program program_run(const char *const *arguments)
{
    struct program program = program_start(arguments);

    program_wait(&program);
    return program;
}

void program_free(struct program *program)
{
    if (program->pid == 0)
        return;

    if (program->out == NULL) {
        program_kill(program, SIGKILL);
        program_wait(program);
    }

    close(program->out_descriptor);
    close(program->log_descriptor);
    free(program->out);
    free(program->log);
    *program = (struct program){0};
}

void assert_ends(struct program program, int status, const char *const *parts)
{
    if (program.out == NULL)
        program_wait(&program);

    assert_exit(program, status);
    for (; parts != NULL && *parts != NULL; parts++)
        ck_assert_msg(strstr(program.log, *parts) != NULL || strstr(program.out, *parts) != NULL,
                      "\"%s\" is not in:\n%.2500s%.700s", *parts, program.log, program.out);
    program_free(&program);
}

void assert_ends_saying(struct program program, int status, const char *part)
{
    assert_ends(program, status, ARGUMENTS(part));
}
