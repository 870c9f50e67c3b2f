#include "orchestrator/cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define FLAG_COLUMNS 31
#define TERMINAL_WIDTH 80

bool flag_takes_value(const struct flag *flag)
{
    return flag->value != NULL || flag->choices != NULL;
}

int command_find_flag(const struct command *command, const char *word, struct pt_error *err)
{
    char name[128];
    struct suggestion suggestion = {.wrong = name};

    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    for (int i = 0; command->flags[i].name != NULL; i++) {
        if (strcmp(command->flags[i].name, name) == 0)
            return i;
        suggestion_offer(&suggestion, command->flags[i].name);
    }

    suggestion_offer(&suggestion, "--help");
    return pt_reject(err, "%s has no flag '%s'; %s", command->name, name,
                     suggestion_text(&suggestion));
}

static int check_choice(const struct flag *flag, const char *value, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = value};

    for (const char *const *choice = flag->choices; *choice != NULL; choice++) {
        if (strcmp(*choice, value) == 0)
            return 0;
        suggestion_offer(&suggestion, *choice);
    }
    return pt_reject(err, "%s cannot be '%s'; %s", flag->name, value, suggestion_text(&suggestion));
}

/* next is the word after this one, or NULL. Returns how many words it took, or -1. */
static int take_flag(struct arguments *arguments, const char *word, const char *next,
                     struct pt_error *err)
{
    int index = command_find_flag(arguments->command, word, err);

    if (index < 0)
        return -1;

    const struct flag *flag = &arguments->command->flags[index];
    const char *equals = strchr(word, '=');
    const char *value = equals != NULL ? equals + 1 : next;
    bool takes_value = flag_takes_value(flag);

    if (!takes_value && equals != NULL)
        return pt_reject(err, "%s takes no value", flag->name);
    if (takes_value &&
        (value == NULL || value[0] == '\0' || (equals == NULL && text_starts_with(value, "--"))))
        return pt_reject(err, "%s needs a value; see 'ptflow help %s'", flag->name,
                         arguments->command->name);
    if (flag->choices != NULL && check_choice(flag, value, err) < 0)
        return -1;

    buffer_append(&arguments->values[index], takes_value ? &value : &word, sizeof value);
    if (buffer_check(&arguments->values[index], err) < 0)
        return -1;
    return takes_value && equals == NULL ? 2 : 1;
}

static int take_operand(struct arguments *arguments, const char *word, struct pt_error *err)
{
    const struct command *command = arguments->command;

    for (int i = 0; i < COMMAND_MOST_OPERANDS && command->operands[i] != NULL; i++) {
        if (strstr(command->operands[i], "...") != NULL) {
            buffer_append(&arguments->repeated, &word, sizeof word);
            return buffer_check(&arguments->repeated, err) < 0 ? -1 : 1;
        }
        if (arguments->operands[i] == NULL) {
            arguments->operands[i] = word;
            return 1;
        }
    }
    return pt_reject(err, "'%s' is one argument too many; see 'ptflow help %s'", word,
                     command->name);
}

static int check_operands(const struct arguments *arguments, struct pt_error *err)
{
    const struct command *command = arguments->command;

    for (int i = 0; i < COMMAND_MOST_OPERANDS && command->operands[i] != NULL; i++)
        if (arguments->operands[i] == NULL && command->operands[i][0] != '[')
            return pt_reject(err, "%s is missing its %s; see 'ptflow help %s'", command->name,
                             command->operands[i], command->name);
    return 0;
}

int command_parse(const struct command *command, int count, char **words,
                  struct arguments *arguments, struct pt_error *err)
{
    bool flags_are_over = false;

    *arguments = (struct arguments){.command = command};
    for (int at = 0; at < count;) {
        const char *word = words[at];
        int taken = 1;

        if (flags_are_over || word[0] != '-' || strcmp(word, "-") == 0)
            taken = take_operand(arguments, word, err);
        else if (strcmp(word, "--") == 0)
            flags_are_over = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            arguments->wants_help = true;
        else
            taken = take_flag(arguments, word, at + 1 < count ? words[at + 1] : NULL, err);

        if (taken < 0)
            return -1;
        at += taken;
    }
    return arguments->wants_help ? 0 : check_operands(arguments, err);
}

void arguments_free(struct arguments *arguments)
{
    buffer_free(&arguments->repeated);
    for (int i = 0; i < COMMAND_MOST_FLAGS; i++)
        buffer_free(&arguments->values[i]);
}

size_t arguments_count(const struct arguments *arguments, int flag)
{
    return arguments->values[flag].size / sizeof(const char *);
}

const char *const *arguments_all(const struct arguments *arguments, int flag)
{
    return (const char *const *)arguments->values[flag].data;
}

const char *arguments_text(const struct arguments *arguments, int flag, const char *fallback)
{
    size_t count = arguments_count(arguments, flag);

    return count > 0 ? arguments_all(arguments, flag)[count - 1] : fallback;
}

int arguments_integer(const struct arguments *arguments, int flag, int min, int max, int *value,
                      struct pt_error *err)
{
    const char *text = arguments_text(arguments, flag, NULL);
    int64_t number = *value;

    if (text != NULL && !text_to_integer(text, min, max, &number))
        return pt_reject(err, "%s takes an integer from %d to %d, not '%s'",
                         arguments->command->flags[flag].name, min, max, text);
    *value = (int)number;
    return 0;
}

void command_print_synopsis(const struct command *command, struct buffer *out)
{
    buffer_print(out, "%s", command->name);
    for (int i = 0; i < COMMAND_MOST_OPERANDS && command->operands[i] != NULL; i++)
        buffer_print(out, " %s", command->operands[i]);
}

void flag_print_synopsis(const struct flag *flag, struct buffer *out)
{
    buffer_print(out, "%s", flag->name);
    if (flag->value != NULL)
        buffer_print(out, " %s", flag->value);
    for (int i = 0; flag->choices != NULL && flag->choices[i] != NULL; i++)
        buffer_print(out, "%s%s", i == 0 ? " " : "|", flag->choices[i]);
}

void flag_print_meaning(const struct flag *flag, struct buffer *out)
{
    buffer_print(out, "%s%s", flag->help, flag->repeats ? " (repeatable)" : "");
}

static void print_flag(const struct flag *flag, struct buffer *out)
{
    size_t start = out->size;

    buffer_print(out, "  ");
    flag_print_synopsis(flag, out);

    int room = FLAG_COLUMNS - (int)(out->size - start);

    buffer_print(out, "%s%*s", room < 2 ? "\n" : "", room < 2 ? FLAG_COLUMNS : room, "");
    flag_print_meaning(flag, out);
    buffer_print(out, "\n");
}

void command_print_usage(const struct command *command, struct buffer *out)
{
    bool has_flags = command->flags[0].name != NULL;

    buffer_print(out, "usage: ptflow ");
    command_print_synopsis(command, out);
    buffer_print(out, "%s\n\n%s\n%s\n%s", has_flags ? " [FLAG]..." : "", command->summary,
                 command->details, has_flags ? "\n" : "");

    for (const struct flag *flag = command->flags; flag->name != NULL; flag++)
        print_flag(flag, out);
}

void command_print_wrapped(struct buffer *out, const char *text, int column)
{
    int used = column;

    while (*text) {
        int length = (int)strcspn(text, " ");

        if (used > column && used + 1 + length > TERMINAL_WIDTH) {
            buffer_print(out, "\n%*s", column, "");
            used = column;
        }
        buffer_print(out, "%s%.*s", used > column ? " " : "", length, text);
        used += (used > column) + length;
        text += length + (text[length] == ' ');
    }
    buffer_print(out, "\n");
}

int command_output(struct buffer *text, struct pt_error *err)
{
    int result = buffer_check(text, err);

    if (result == 0 && (fputs(buffer_text(text), stdout) < 0 || fflush(stdout) != 0) &&
        errno != EPIPE)
        result = pt_fail_errno(err, "cannot write to standard output");

    buffer_free(text);
    return result;
}

void command_tell(struct buffer *text)
{
    struct buffer printable = {0};

    text_append_printable(&printable, buffer_text(text), text->size);
    fputs(buffer_text(&printable), stderr);
    buffer_free(&printable);
    buffer_free(text);
}
