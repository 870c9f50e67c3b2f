#include "orchestrator/cli/manual.h"

#include <string.h>

#include "orchestrator/cli/command.h"
#include "orchestrator/cli/help.h"
#include "pipeline/resources.h"

#define DESCRIPTION                                                                                \
    "A JSON recipe names the stages. Finished stages are cached, and training resumes on any "     \
    "number of ranks. Submitting again always continues. Results go to standard output, and "      \
    "progress to standard error."

struct entry {
    const char *term;
    const char *meaning;
};

static const struct entry statuses[] = {
    {"0", "Done."},
    {"1", "A stage failed."},
    {"2", "Bad usage, recipe or input."},
    {"75", "Stopped or preempted, with the work saved."},
    {0},
};

static const struct entry variables[] = {
    {"PTFLOW_STORE", "The store of stages' outputs, instead of .store beside the run."},
    {RESOURCES_SITE_VARIABLE, "The site file, unless --site names one."},
    {"PTFLOW_CPU", "Caps the instruction set: baseline, avx2 or avx512."},
    {"PTFLOW_CUDA_MODULE, PTFLOW_VIDEO_MODULE", "A module to load instead of the installed one."},
    {"HF_ENDPOINT, HF_HOME, HF_HUB_OFFLINE, HF_TOKEN", "As for Hugging Face's own tools."},
    {"NO_COLOR", "Unless it is empty, progress is shown without colour."},
    {0},
};

static const struct entry files[] = {
    {"runs/NAME", "A run: its recipe, events and logs, and a link to each stage's output."},
    {"PREFIX/share/ptflow", "The templates, their data, and the JSON Schema of recipes."},
    {"PREFIX/share/doc/ptflow", "The whole manual. Start at README.md."},
    {0},
};

/* For a character that roff would take as a command, or print as a look-alike. */
static const char *escape_of(char character)
{
    switch (character) {
    case '\\':
        return "\\e";
    case '-':
        return "\\-";
    case '\'':
        return "\\(aq";
    case '"':
        return "\\(dq";
    default:
        return NULL;
    }
}

static void print_escaped(struct buffer *out, const char *text, size_t size)
{
    if (size > 0 && text[0] == '.')
        buffer_print(out, "\\&");

    for (size_t i = 0; i < size; i++) {
        const char *escape = escape_of(text[i]);

        if (escape != NULL)
            buffer_print(out, "%s", escape);
        else
            buffer_append(out, &text[i], 1);
    }
}

/* Text whose paragraphs are parted by empty lines. */
static void print_lines(struct buffer *out, const char *text)
{
    while (*text != '\0') {
        size_t length = strcspn(text, "\n");

        if (length == 0)
            buffer_print(out, ".PP");
        print_escaped(out, text, length);
        buffer_print(out, "\n");
        text += length + (text[length] == '\n');
    }
}

/* Prints text that was put together in a buffer, and frees that. */
static void print_draft(struct buffer *out, struct buffer *draft)
{
    print_lines(out, buffer_text(draft));
    out->failed |= draft->failed;
    buffer_free(draft);
}

static void print_entries(struct buffer *out, const char *section, const struct entry *entries)
{
    buffer_print(out, ".SH %s\n", section);

    for (const struct entry *entry = entries; entry->term != NULL; entry++) {
        buffer_print(out, ".TP\n.B ");
        print_lines(out, entry->term);
        print_lines(out, entry->meaning);
    }
}

static void print_command(struct buffer *out, const struct command *command)
{
    struct buffer draft = {0};

    buffer_print(out, ".SS ptflow ");
    command_print_synopsis(command, &draft);
    print_draft(out, &draft);

    print_lines(out, command->summary);
    buffer_print(out, ".PP\n");
    print_lines(out, command->details);

    for (const struct flag *flag = command->flags; flag->name != NULL; flag++) {
        buffer_print(out, ".TP\n.B ");
        flag_print_synopsis(flag, &draft);
        print_draft(out, &draft);

        flag_print_meaning(flag, &draft);
        print_draft(out, &draft);
    }
}

static void open_page(struct buffer *out, const char *title, const char *help, bool has_rows)
{
    buffer_print(out, ".SS ");
    print_lines(out, title);
    print_lines(out, help);
    buffer_print(out, "%s", has_rows ? "" : "It has no options.\n");
}

static void print_row(struct buffer *out, const char *name, const struct option *option)
{
    struct buffer draft = {0};

    buffer_print(out, ".TP\n\\fB");
    print_escaped(out, name, strlen(name));
    buffer_print(out, "\\fR: ");
    option_pages_print_use(option, &draft);
    print_draft(out, &draft);

    option_pages_print_meaning(option, &draft);
    print_draft(out, &draft);
}

void manual_print(const struct option_variant *const *stage_types, struct buffer *out)
{
    static const struct page_style style = {open_page, print_row};

    buffer_print(out, ".TH PTFLOW 1 \"\" \"ptflow " PTFLOW_VERSION "\"\n.nh\n.ad l\n"
                      ".SH NAME\nptflow \\- " HELP_PURPOSE "\n"
                      ".SH SYNOPSIS\n.B ptflow\n.I COMMAND\n.RI [ ARGUMENT ]...\n"
                      ".br\n.B ptflow \\-\\-help\n.RI [ TOPIC ]\n"
                      ".br\n.B ptflow \\-\\-version\n"
                      ".SH DESCRIPTION\n" DESCRIPTION "\n"
                      ".SH COMMANDS\n");
    for (const struct command *const *command = commands; *command != NULL; command++)
        print_command(out, *command);

    print_entries(out, "EXIT STATUS", statuses);
    print_entries(out, "ENVIRONMENT", variables);
    print_entries(out, "FILES", files);

    buffer_print(out, ".SH RECIPES\n");
    option_pages_print(stage_types, NULL, &style, out);
}
