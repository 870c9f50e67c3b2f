/* The command stage's options, and what of the user's goes into its key. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "worker/command/executable.h"
#include "worker/command/program.h"
#include "worker/command/words.h"
#include "worker/stages.h"

static const struct option word_option = {.type = OPTION_STRING, .is_word = true};
static const struct option input_option = {.type = OPTION_INPUT};

#define FIELD(f) OPTION_FIELD(struct command_config, f)
static const struct option command_options[] = {
    {FIELD(argv), .type = OPTION_LIST, .element = &word_option, .required = true,
     .help = "The program and its arguments. No shell reads them; only ptflow's own variables, "
             "such as $(PTFLOW_OUT), are replaced. A script named here is keyed by its content."},
    {FIELD(inputs), .type = OPTION_MAP, .element = &input_option,
     .help = "The files, folders and stages that it reads, keyed by their content. The program "
             "finds each one's path in $PTFLOW_INPUT_<NAME>."},
    {FIELD(env), .type = OPTION_MAP, .element = &word_option,
     .help = "Environment variables to set, by name."},
    {FIELD(directory), .type = OPTION_INPUT, .preset = "\".\"",
     .help = "Where the program starts; the recipe's folder unless given. Its content is not "
             "keyed, unless it is a stage's."},
    {FIELD(leave_signal), .type = OPTION_STRING, .choices = program_leave_signals,
     .preset = "\"SIGTERM\"", .omit_from_cache_key = true,
     .help = "What asks the program to save and leave."},
    {0},
};

static int check_word(const cJSON *variables, const cJSON *word, struct pt_error *err)
{
    struct buffer unused = {0};
    int result = words_expand(variables, word->valuestring, &unused, err);

    buffer_free(&unused);
    return result;
}

static int check_argv(const cJSON *argv, const cJSON *variables, struct pt_error *err)
{
    const cJSON *word;
    int index = 0;

    if (argv->child == NULL || argv->child->valuestring[0] == '\0')
        return pt_reject(err, "argv: names no program; write a list such as "
                              "[\"python3\", \"mine.py\"]");

    cJSON_ArrayForEach(word, argv) {
        if (check_word(variables, word, err) < 0)
            return pt_wrap(err, "argv.%d", index);
        index++;
    }
    return 0;
}

static int check_env(const cJSON *env, const cJSON *variables, struct pt_error *err)
{
    const cJSON *entry;

    cJSON_ArrayForEach(entry, env) {
        if (!words_is_name(entry->string))
            return pt_reject(err,
                             "env: '%.100s' cannot name a variable; use letters, digits and '_'",
                             entry->string);
        if (json_member(variables, entry->string) != NULL)
            return pt_reject(err, "env.%s: ptflow sets this variable; remove it", entry->string);
        if (check_word(variables, entry, err) < 0)
            return pt_wrap(err, "env.%s", entry->string);
    }
    return 0;
}

static int check(const cJSON *options, struct pt_error *err)
{
    struct command_config config;

    options_fill(command_options, options, &config);

    cJSON *variables = words_define(&config, &(struct word_values){"", "", "", ""}, err);
    bool is_sound = variables != NULL && check_argv(config.argv, variables, err) == 0 &&
                    check_env(config.env, variables, err) == 0;

    cJSON_Delete(variables);
    return is_sound ? 0 : -1;
}

static int add_input(const cJSON *input, struct stage_sources *sources, struct pt_error *err)
{
    const char *path = input->valuestring;
    char name[128];

    if (input_is_stage(path))
        return 0;

    snprintf(name, sizeof name, "inputs.%s", input->string);
    if (path_is_folder(path))
        return stage_sources_add_folder(sources, name, path, err);
    return stage_sources_add_file(sources, name, path, err);
}

/* One that is named by an absolute path, or found in $PATH, may be on the nodes alone. */
static int add_program(const char *word, const char *directory, struct stage_sources *sources,
                       struct pt_error *err)
{
    char path[PATH_MAX];

    if (strchr(word, '/') == NULL || strstr(word, "$(" WORDS_PREFIX) != NULL ||
        (word[0] == '/' && !path_exists(word)))
        return 0;

    if (executable_find(path, word, directory, NULL, err) < 0)
        return -1;
    return stage_sources_add_file(sources, word, path, err);
}

/* Any other file that an argument names may as well be one that the program writes. */
static int add_if_script(const char *word, const char *directory, struct stage_sources *sources,
                         struct pt_error *err)
{
    char path[PATH_MAX];
    struct pt_error too_long;

    if (path_absolute(path, directory, word, &too_long) < 0 || !executable_is_script(path))
        return 0;
    return stage_sources_add_file(sources, word, path, err);
}

static int add_code(const struct command_config *config, struct stage_sources *sources,
                    struct pt_error *err)
{
    const char *directory = config->directory;
    bool is_in_stage = input_is_stage(directory);

    if (!is_in_stage && !path_is_folder(directory))
        return pt_reject(err, "directory: %s is not a folder; name one", directory);

    for (const cJSON *word = config->argv->child; word != NULL; word = word->next) {
        const char *text = word->valuestring;

        if (is_in_stage && text[0] != '/')
            continue;
        if (word == config->argv->child ? add_program(text, directory, sources, err) < 0
                                        : add_if_script(text, directory, sources, err) < 0)
            return -1;
    }
    return 0;
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct command_config config;
    const cJSON *input;

    options_fill(command_options, options, &config);

    cJSON_ArrayForEach(input, config.inputs)
        if (add_input(input, sources, err) < 0)
            return pt_wrap(err, "inputs.%s", input->string);
    return add_code(&config, sources, err);
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct command_config config;

    options_fill(command_options, job->options, &config);
    return program_execute(job, &config, err);
}

const struct stage_type command_stage = {
    .variant = {"command",
                "Runs a program of your own on each rank. It writes into $PTFLOW_OUT, and gets "
                "PMIx and torchrun's variables.",
                command_options},
    .version = 1,
    .ranks = STAGE_DEVICE_RANKS,
    .is_foreign = true,
    .check = check,
    .list_sources = list_sources,
    .run = run,
};
