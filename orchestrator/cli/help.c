#include "orchestrator/cli/help.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "orchestrator/cli/command.h"
#include "orchestrator/cli/manual.h"
#include "pipeline/schema.h"

#define SYNOPSIS_COLUMNS 22
#define TOPIC_COLUMNS 16

static void print_reference(const struct option_variant *const *stage_types, struct buffer *out)
{
    buffer_print(out, "# Options\n\n"
                      "`ptflow help reference` writes this page from the option tables, and "
                      "`ptflow help TOPIC` shows one section.\n"
                      "Changing an option starts its stage afresh, unless the option is marked "
                      "\"Not keyed\".\n"
                      "[Recipes](recipes.md) describes the language and the cache.\n");
    option_pages_print(stage_types, NULL, &markdown_pages, out);
}

/* The topics that are whole files. */
static const struct {
    const char *name;
    const char *help;
    void (*print)(const struct option_variant *const *stage_types, struct buffer *out);
} documents[] = {
    {"reference", "All options, as one Markdown page.", print_reference},
    {"manual", "All commands and options, as a man page.", manual_print},
    {"schema", "The JSON Schema of recipes, for editors.", schema_print},
};

int help_list_topics(const struct product *product, topic_visitor *visit, void *context,
                     struct pt_error *err)
{
    if (option_pages_list(product->stage_types, visit, context, err) < 0)
        return -1;

    for (size_t i = 0; i < COUNT_OF(documents); i++)
        visit(context, documents[i].name, documents[i].help);
    return 0;
}

/* The name, and the first sentence of the help. */
static void print_topic_line(void *out, const char *name, const char *help)
{
    const char *stop = strstr(help, ". ");
    char sentence[512];

    snprintf(sentence, sizeof sentence, "%.*s", (int)(stop ? stop + 1 - help : 511), help);
    buffer_print(out, "  %-*s ", TOPIC_COLUMNS, name);
    command_print_wrapped(out, sentence, TOPIC_COLUMNS + 3);
}

void help_print_overview(const struct product *product, struct buffer *out)
{
    struct pt_error out_of_memory;

    buffer_print(out, "ptflow " HELP_PURPOSE ".\n\n"
                      "usage: ptflow COMMAND [ARGUMENT]...\n"
                      "       ptflow --version\n\nCommands:\n");

    for (const struct command *const *command = commands; *command != NULL; command++) {
        size_t start = out->size;

        buffer_print(out, "  ");
        command_print_synopsis(*command, out);
        buffer_print(out, "%*s%s\n", SYNOPSIS_COLUMNS - (int)(out->size - start), "",
                     (*command)->summary);
    }

    buffer_print(out, "\n'ptflow help TOPIC' explains a command, or one of these:\n");
    if (help_list_topics(product, print_topic_line, out, &out_of_memory) < 0)
        out->failed = true;
}

/* Appends nothing for an unknown topic. */
static void print_topic(const char *topic, const struct product *product, struct buffer *out)
{
    const struct command *command = command_find(topic);

    if (command != NULL) {
        command_print_usage(command, out);
        return;
    }

    for (size_t i = 0; i < COUNT_OF(documents); i++)
        if (strcmp(topic, documents[i].name) == 0)
            documents[i].print(product->stage_types, out);

    option_pages_print(product->stage_types, topic, &terminal_pages, out);
}

static void suggest_topic(void *suggestion, const char *name, const char *help)
{
    (void)help;
    suggestion_offer(suggestion, name);
}

static int refuse_topic(const char *topic, const struct product *product, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = topic};

    command_suggest(&suggestion);
    if (help_list_topics(product, suggest_topic, &suggestion, err) < 0)
        return -1;
    return pt_reject(err, "there is no help on '%.100s'; %s", topic, suggestion_text(&suggestion));
}

int help_show(const char *topic, const struct product *product, struct pt_error *err)
{
    struct buffer out = {0};

    if (topic == NULL)
        help_print_overview(product, &out);
    else
        print_topic(topic, product, &out);

    if (out.size == 0 && !out.failed)
        return refuse_topic(topic, product, err);
    return command_output(&out, err);
}

static int run_help(const struct arguments *arguments, const struct product *product,
                    struct pt_error *err)
{
    return help_show(arguments->operands[0], product, err);
}

const struct command help_command = {
    .name = "help",
    .operands = {"[TOPIC]"},
    .summary = "Explain a command, the recipe format, or a type's options.",
    .details = "Without a topic, it lists them all.",
    .run = run_help,
};
