#include "tests/end_to_end/command_runs.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/support/files.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"

static struct pt_error err;

void write_stages(const char *format, ...)
{
    struct buffer recipe = {0};
    va_list arguments;

    buffer_print(&recipe, "{'version': 1, 'stages': {");
    va_start(arguments, format);
    buffer_print_list(&recipe, format, arguments);
    va_end(arguments);
    buffer_print(&recipe, "}}");
    assert_ok(buffer_check(&recipe, &err));

    write_quoted_json(COMMAND_RECIPE, recipe.data);
    buffer_free(&recipe);
}

void write_script_stage(const char *script, const char *options)
{
    test_write_text("s.sh", script);
    write_stages("'s': {'type': 'command', 'argv': ['sh', 's.sh']%s%s}", *options ? ", " : "",
                 options);
}

struct program start_commands(const char *const *arguments)
{
    const char *const *command =
        ARGUMENTS(PTFLOW_PROGRAM, "submit", COMMAND_RECIPE, "--run", in_run(COMMAND_RUN, ""));

    return program_start(join_arguments(command, arguments).items);
}

struct program submit_commands(const char *const *arguments)
{
    struct program submit = start_commands(arguments);

    program_wait(&submit);
    return submit;
}

void await_file(const char *path, const struct program *submit)
{
    while (!path_exists(path) && !program_has_ended(submit))
        usleep(5000);
    ck_assert_msg(path_exists(path), "the submit ended before %s appeared", path);
}

void assert_mpi_sum(const char *folder, int ranks)
{
    int sum = ranks * (ranks + 1) / 2;
    char text[128];
    char log[128];

    snprintf(text, sizeof text, "{\"ranks\": %d, \"sum\": %d}\n", ranks, sum);
    assert_file_is(in_run(folder, "sum/metrics.json"), text);

    for (int rank = 0; rank < ranks; rank++) {
        snprintf(log, sizeof log, "logs/sum/attempt-1/rank-%d.log", rank);
        snprintf(text, sizeof text, "rank %d of %d has the sum %d\n", rank, ranks, sum);
        assert_file_has(in_run(folder, log), text);
    }
}

/* As written in the recipe, and as it arrives if that differs. */
static const struct {
    const char *written;
    const char *arrived;
} words[] = {
    {AWKWARD, NULL},
    {"", NULL},
    {"  two  blanks ", NULL},
    {"a\nnewline and a \\", NULL},
    {"$(date) $PTFLOW_OUT $$ %% {out} ~/", NULL},
    {"@echo", NULL},
    {"--na\xc3\xafve=\xe6\x97\xa5", NULL},
    {"$${HOME}", "${HOME}"},
    {"$$(PTFLOW_OUT)", "$(PTFLOW_OUT)"},
    {"<$(PTFLOW_ATTEMPT)>", "<1>"},
};

static const char echo_script[] = "exec >\"$1/echo-$RANK\"\n"
                                  "cat \"$2\" \"$PTFLOW_INPUT_MY_TEXT\"\n"
                                  "shift 2\n"
                                  "printf '[%s]' \"$WORD\" \"$@\"\n";

void write_echo_recipe(void)
{
    cJSON *recipe = cJSON_CreateObject();
    cJSON *stage = cJSON_AddObjectToObject(cJSON_AddObjectToObject(recipe, "stages"), "echo");
    cJSON *argv = cJSON_CreateStringArray(
        ARGUMENTS("sh", (AWKWARD ".sh"), "$(PTFLOW_OUT)", "$(PTFLOW_INPUT_MY_TEXT)"), 4);

    for (size_t i = 0; i < COUNT_OF(words); i++)
        cJSON_AddItemToArray(argv, cJSON_CreateString(words[i].written));

    cJSON_AddNumberToObject(recipe, "version", 1);
    cJSON_AddStringToObject(stage, "type", "command");
    cJSON_AddItemToObject(stage, "argv", argv);
    cJSON_AddNumberToObject(stage, "ranks", 2);
    cJSON_AddStringToObject(cJSON_AddObjectToObject(stage, "env"), "WORD", AWKWARD);
    cJSON_AddStringToObject(cJSON_AddObjectToObject(stage, "inputs"), "my-text", AWKWARD ".txt");

    test_write_text("from " AWKWARD "/" AWKWARD ".sh", echo_script);
    test_write_text("from " AWKWARD "/" AWKWARD ".txt", "text;");
    assert_ok(json_save(ECHO_RECIPE, recipe, &err));
    cJSON_Delete(recipe);
}

void assert_echoed(void)
{
    struct buffer expected = {0};

    buffer_print(&expected, "text;text;[%s]", AWKWARD);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        buffer_print(&expected, "[%s]", words[i].arrived ? words[i].arrived : words[i].written);

    assert_file_is(in_run(ECHO_RUN, "echo/echo-0"), buffer_text(&expected));
    assert_file_is(in_run(ECHO_RUN, "echo/echo-1"), buffer_text(&expected));
    buffer_free(&expected);
}
