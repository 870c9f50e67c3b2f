#include "worker/command/program.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/memory.h"
#include "worker/command/environment.h"
#include "worker/command/executable.h"
#include "worker/command/keeper.h"
#include "worker/command/progress_feed.h"
#include "worker/command/words.h"

#define STATE_NAME ".state"
#define STATUS_SAVED 75
#define STATUS_NOT_FOUND 127                      /* from the env of a "#!/usr/bin/env" line */
#define STATUS_OF_SIGNAL(number) (128 + (number)) /* as a shell gives it */
#define LOOK_MS 50
#define SIGNAL_LAG_US 100000
#define SHORT_PROGRAM_S 1.0

struct program {
    const struct stage_job *job;
    struct progress_feed feed;
    cJSON *variables;
    cJSON *environment;

    char path[PATH_MAX];
    struct buffer arguments; /* each with its NUL, as are the assignments */
    struct buffer assignments;
    struct invocation invocation;
    double started_s;
};

const char *const program_leave_signals[] = {"SIGTERM", "SIGINT", "SIGUSR1", "SIGUSR2", NULL};
static const int leave_signal_numbers[] = {SIGTERM, SIGINT, SIGUSR1, SIGUSR2};

/* The result ends with NULL, and points into words. */
static char **point_at_words(const struct buffer *words, const cJSON *counted, struct pt_error *err)
{
    size_t count = (size_t)cJSON_GetArraySize(counted);
    char **list =
        buffer_check(words, err) < 0 ? NULL : memory_allocate(count + 1, sizeof *list, err);
    char *word = words->data;

    for (size_t i = 0; list != NULL && i < count; i++, word += strlen(word) + 1)
        list[i] = word;
    return list;
}

static int list_arguments(struct program *program, const cJSON *argv, struct pt_error *err)
{
    const cJSON *word;

    cJSON_ArrayForEach(word, argv) {
        if (words_expand(program->variables, word->valuestring, &program->arguments, err) < 0)
            return -1;
        buffer_append(&program->arguments, "", 1);
    }

    program->invocation.arguments = point_at_words(&program->arguments, argv, err);
    return program->invocation.arguments == NULL ? -1 : 0;
}

static int list_environment(struct program *program, const struct command_config *config,
                            struct pt_error *err)
{
    const cJSON *entry;

    program->environment = environment_create(program->job, config, program->variables, err);
    if (program->environment == NULL)
        return -1;

    cJSON_ArrayForEach(entry, program->environment)
        buffer_print(&program->assignments, "%s=%s%c", entry->string, entry->valuestring, '\0');

    program->invocation.environment =
        point_at_words(&program->assignments, program->environment, err);
    return program->invocation.environment == NULL ? -1 : 0;
}

static int define_variables(struct program *program, const struct command_config *config,
                            struct pt_error *err)
{
    char state[PATH_MAX];
    char attempt[16];
    struct word_values values = {program->job->output, state, program->feed.path, attempt};

    snprintf(attempt, sizeof attempt, "%d", program->job->attempt);
    if (path_format(state, err, "%s/" STATE_NAME, program->job->output) < 0 ||
        folder_create_unsynced(state, err) < 0)
        return -1;

    program->variables = words_define(config, &values, err);
    return program->variables == NULL ? -1 : 0;
}

static int prepare(struct program *program, const struct command_config *config,
                   struct pt_error *err)
{
    struct invocation *invocation = &program->invocation;

    invocation->path = program->path;
    invocation->directory = config->directory;
    invocation->leave_signal =
        leave_signal_numbers[options_index(program_leave_signals, config->leave_signal)];

    if (define_variables(program, config, err) < 0 ||
        list_arguments(program, config->argv, err) < 0 ||
        list_environment(program, config, err) < 0)
        return -1;

    if (!path_is_folder(config->directory) || access(config->directory, X_OK) < 0)
        return pt_reject(err,
                         "this node cannot enter %s; keep the recipe where all nodes see it, or "
                         "set the stage's directory",
                         config->directory);

    return executable_find(program->path, invocation->arguments[0], config->directory,
                           cJSON_GetStringValue(json_member(program->environment, "PATH")), err);
}

static void log_invocation(const struct invocation *invocation)
{
    struct buffer line = {0};

    for (char **word = invocation->arguments + 1; *word != NULL; word++) {
        buffer_print(&line, " ");
        json_print_string(&line, *word);
    }

    printf("in %s, running %s%s\n", invocation->directory, invocation->path, buffer_text(&line));
    buffer_free(&line);
}

/* Returns when the program has ended. */
static int attend(struct program *program, const struct keeper *keeper, struct pt_error *err)
{
    struct pollfd watched[] = {{keeper->news, POLLIN, 0}, {program->feed.reading, POLLIN, 0}};
    bool has_asked = false;

    while (watched[0].revents == 0) {
        if (!has_asked && reporter_asked_to_leave(program->job->reporter)) {
            keeper_ask_to_leave(keeper);
            has_asked = true;
        }
        if (poll(watched, COUNT_OF(watched), LOOK_MS) > 0 &&
            progress_feed_read(&program->feed, err) < 0)
            return -1;
    }
    return 0;
}

static int run_to_end(struct program *program, struct ending *ending, struct pt_error *err)
{
    struct keeper keeper;

    log_invocation(&program->invocation);
    reporter_phase(program->job->reporter, "running");
    program->started_s = machine_time_s();
    if (keeper_start(&keeper, &program->invocation, err) < 0)
        return -1;

    if (attend(program, &keeper, err) < 0) {
        keeper_abort(&keeper);
        return -1;
    }

    if (keeper_finish(&keeper, ending, err) < 0)
        return -1;
    return progress_feed_finish(&program->feed, err);
}

static bool exited_with(int status, int code)
{
    return WIFEXITED(status) && WEXITSTATUS(status) == code;
}

static int describe_end(const struct program *program, int status, struct pt_error *err)
{
    const char *name = path_name(program->path);

    if (WIFSIGNALED(status))
        return pt_fail(err, "%s was killed by signal %d (%s)", name, WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
    return pt_fail(err, "%s exited with status %d", name, WEXITSTATUS(status));
}

static void warn_unless_orderly(const struct program *program, int status)
{
    int asked_with = program->invocation.leave_signal;
    struct pt_error end;

    if (exited_with(status, 0) || exited_with(status, STATUS_SAVED) ||
        exited_with(status, STATUS_OF_SIGNAL(asked_with)) ||
        (WIFSIGNALED(status) && WTERMSIG(status) == asked_with))
        return;

    describe_end(program, status, &end);
    reporter_warn(program->job->reporter,
                  "%s after it was asked to leave, and may not have saved its work", end.text);
}

/* Programs seldom sync, and the mark of a finished output must not reach the disk before it. The
 * orchestrator sees to that on its own machine, for many stages at once. */
static int sync_output(const struct stage_job *job, struct pt_error *err)
{
    if (getenv("SLURM_JOB_ID") == NULL)
        return 0;

    reporter_phase(job->reporter, "syncing");
    return folder_sync_disk(job->output, err);
}

/* Slurm may signal a job's processes one by one, and the program before its rank. The keeper is
 * older than the program, and gets its turn first. So the wait is spared where it would show: after
 * a short program that has succeeded, and whose keeper has felt nothing. */
static void await_late_signal(const struct program *program, struct ending ending)
{
    if (ending.status != 0 || ending.was_signalled ||
        machine_time_s() - program->started_s >= SHORT_PROGRAM_S)
        usleep(SIGNAL_LAG_US);
}

static int judge(const struct program *program, struct ending ending, struct pt_error *err)
{
    const struct stage_job *job = program->job;

    if (ending.error != 0)
        return executable_explain(program->path, ending.error, err);

    await_late_signal(program, ending);
    if (reporter_asked_to_leave(job->reporter)) {
        warn_unless_orderly(program, ending.status);
        return STAGE_LEFT;
    }
    if (exited_with(ending.status, STATUS_SAVED))
        return STAGE_LEFT;
    if (exited_with(ending.status, STATUS_NOT_FOUND) &&
        executable_check_line_ends(program->path, err) < 0)
        return -1;
    if (!exited_with(ending.status, 0))
        return describe_end(program, ending.status, err);

    if (ending.had_survivors)
        reporter_warn(job->reporter,
                      "%s left processes running, which were killed; if they write its output, "
                      "have it wait for them",
                      path_name(program->path));
    return sync_output(job, err) < 0 ? -1 : STAGE_DONE;
}

static int execute(struct program *program, const struct command_config *config,
                   struct pt_error *err)
{
    struct ending ending;

    if (prepare(program, config, err) < 0)
        return -1;
    if (reporter_asked_to_leave(program->job->reporter))
        return STAGE_LEFT;
    return run_to_end(program, &ending, err) < 0 ? -1 : judge(program, ending, err);
}

int program_execute(const struct stage_job *job, const struct command_config *config,
                    struct pt_error *err)
{
    struct program program = {.job = job};

    if (progress_feed_open(&program.feed, job, err) < 0)
        return -1;

    int outcome = execute(&program, config, err);

    free(program.invocation.arguments);
    free(program.invocation.environment);
    buffer_free(&program.arguments);
    buffer_free(&program.assignments);
    cJSON_Delete(program.environment);
    cJSON_Delete(program.variables);
    progress_feed_close(&program.feed);
    return outcome;
}
