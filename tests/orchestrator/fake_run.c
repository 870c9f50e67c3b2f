#include "tests/orchestrator/fake_run.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"

const char fake_ptflow[] = PTFLOW_BINARY_DIR "/tests/orchestrator/fake_ptflow";

void write_recipe(const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;

    buffer_print(&text, "{'version': 1, 'name': 'r', 'stages': {");
    va_start(arguments, format);
    buffer_print_list(&text, format, arguments);
    va_end(arguments);
    buffer_print(&text, "}}");

    write_quoted_json("r.json", buffer_text(&text));
    buffer_free(&text);
}

void expect(const char *const *arguments, int status, const char *part)
{
    assert_ends_saying(program_start(arguments), status, part);
}

static void nap(void)
{
    const struct timespec pause = {.tv_nsec = 20000000};

    nanosleep(&pause, NULL);
}

/* For the caller to free. */
static struct program status_with(const char *run, const char *part)
{
    for (;; nap()) {
        struct program status = program_run(PTFLOW("status", run));
        struct program json = program_run(PTFLOW("status", run, "--json"));
        bool found = strstr(status.out, part) != NULL || strstr(json.out, part) != NULL;

        program_free(&status);
        if (found)
            return json;
        program_free(&json);
    }
}

void await_status(const char *run, const char *part)
{
    struct program status = status_with(run, part);

    program_free(&status);
}

pid_t rank_pid(int rank)
{
    char part[32];

    snprintf(part, sizeof part, "{\"rank\":%d,", rank);

    struct program status = status_with("r", part);
    long pid = strtol(strstr(strstr(status.out, part), "\"pid\":") + strlen("\"pid\":"), NULL, 10);

    program_free(&status);
    ck_assert_int_gt(pid, 1);
    return (pid_t)pid;
}

/* An orphan stays a zombie where nothing reaps it, but it has no executable then. */
void await_death(pid_t pid)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    while (access(path, F_OK) == 0)
        nap();
}
