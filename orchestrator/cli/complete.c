/* What an operand or a flag's value takes follows from what its command's table calls it. */
#include "orchestrator/cli/complete.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "orchestrator/cli/command.h"
#include "orchestrator/cli/find_run.h"
#include "orchestrator/cli/help.h"
#include "orchestrator/cli/shell_line.h"
#include "orchestrator/cli/templates.h"
#include "orchestrator/run_folder.h"
#include "pipeline/recipe.h"

struct completion {
    const struct product *product;
    struct shell_line line;
    struct arguments arguments; /* those before the last word */
    const char *typed;          /* the last word, less any "--flag=" */
    struct buffer replaced;
    struct buffer offers;
    const char *fallback;
    struct pt_error ignored; /* what cannot be read is not offered */
};

static void offer_part(struct completion *completion, const char *word, size_t size)
{
    struct buffer *offers = &completion->offers;
    size_t typed = strlen(completion->typed);
    size_t start = offers->size;

    if (size < typed || !text_starts_with(word, completion->typed))
        return;

    buffer_print(offers, "%s", buffer_text(&completion->replaced));
    if (shell_line_spell(&completion->line, word + typed, size - typed, offers))
        buffer_print(offers, "\n");
    else
        buffer_truncate(offers, start);
}

static void offer(struct completion *completion, const char *word)
{
    offer_part(completion, word, strlen(word));
}

static void offer_all(struct completion *completion, const char *const *words)
{
    for (size_t i = 0; words != NULL && words[i] != NULL; i++)
        offer(completion, words[i]);
}

static void offer_commands(struct completion *completion)
{
    for (size_t i = 0; commands[i] != NULL; i++)
        offer(completion, commands[i]->name);
}

static void offer_topic(void *completion, const char *name, const char *help)
{
    (void)help;
    offer(completion, name);
}

static void offer_topics(struct completion *completion)
{
    offer_commands(completion);
    help_list_topics(completion->product, offer_topic, completion, &completion->ignored);
}

static void offer_template(void *completion, const struct template_file *file)
{
    offer(completion, file->name);
}

static void offer_templates(struct completion *completion)
{
    templates_visit(offer_template, completion, &completion->ignored);
}

static void offer_runs(struct completion *completion)
{
    struct buffer names = {0};

    find_run_list(&names, &completion->ignored);
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1)
        offer(completion, names.data + at);
    buffer_free(&names);
}

/* The recipe that the first operand names, itself or as a run's. May be NULL. */
static struct recipe *load_recipe(struct completion *completion)
{
    const char *operand = completion->arguments.operands[0];
    char run[PATH_MAX];
    char path[PATH_MAX];
    struct recipe_request request = {.path = operand, .types = completion->product->stage_types};

    if (operand == NULL)
        return NULL;

    if (strcmp(completion->arguments.command->operands[0], "RECIPE") != 0) {
        if (find_run(run, operand, &completion->ignored) < 0 ||
            path_format(path, &completion->ignored, "%s/" RUN_RECIPE_NAME, run) < 0)
            return NULL;
        request.path = path;
    }
    return recipe_load(&request, &completion->ignored);
}

static void offer_stages(struct completion *completion)
{
    struct recipe *recipe = load_recipe(completion);

    for (size_t i = 0; recipe != NULL && i < recipe->stage_count; i++)
        offer(completion, recipe->stages[i].name);
    recipe_destroy(recipe);
}

/* Offers "path=" one step at a time, or what may follow it. */
static void offer_key(struct completion *completion, const char *path, const struct option *option)
{
    static const char *const booleans[] = {"true", "false", NULL};
    const char *typed = completion->typed;
    size_t length = strlen(path);

    if (text_starts_with(typed, path) && typed[length] == '=') {
        completion->typed += length + 1;
        offer_all(completion, option->type == OPTION_BOOLEAN ? booleans : option->choices);
        for (size_t i = 0; option->variants != NULL && option->variants[i] != NULL; i++)
            offer(completion, option->variants[i]->name);
        completion->typed = typed;
        return;
    }

    char key[PATH_MAX];

    if (text_starts_with(path, typed) && path_format(key, &completion->ignored, "%s=", path) == 0)
        offer_part(completion, key, strlen(typed) + strcspn(key + strlen(typed), ".=") + 1);
}

static void offer_option(struct completion *completion, const char *outer, const char *name,
                         const struct option *option, const cJSON *value);

static void offer_table(struct completion *completion, const char *path, const struct option *table,
                        const cJSON *value)
{
    for (const struct option *row = table; row != NULL && row->key != NULL; row++)
        offer_option(completion, path, row->key, row, json_member(value, row->key));
}

/* value is the recipe's, if it has one. It says which type's options there are. */
static void offer_option(struct completion *completion, const char *outer, const char *name,
                         const struct option *option, const cJSON *value)
{
    char path[PATH_MAX];
    const cJSON *member;

    if (path_format(path, &completion->ignored, "%s%s%s", outer, *outer ? "." : "", name) < 0)
        return;

    if (option->type == OPTION_VARIANT) {
        const struct option type = {.type = OPTION_STRING, .variants = option->variants};
        const struct option_variant *variant = options_choice(option->variants, value).variant;

        offer_option(completion, path, "type", &type, NULL);
        offer_table(completion, path, variant != NULL ? variant->options : NULL, value);
        offer_table(completion, path, option->fields, value);
    } else if (option->type == OPTION_OBJECT) {
        offer_table(completion, path, option->fields, value);
    } else if (option->type == OPTION_MAP && option->element != NULL && value != NULL) {
        cJSON_ArrayForEach(member, value)
            offer_option(completion, path, member->string, option->element, member);
    } else {
        offer_key(completion, path, option);
    }
}

static void offer_assignments(struct completion *completion)
{
    const struct option stage = stage_option(completion->product->stage_types);
    struct recipe *recipe = load_recipe(completion);
    const cJSON *variable;

    if (strchr(completion->typed, '=') != NULL)
        completion->fallback = "files";
    if (recipe == NULL)
        return;

    cJSON_ArrayForEach(variable, json_member(recipe->draft, "vars"))
        offer_key(completion, variable->string, &(struct option){.type = OPTION_STRING});

    for (size_t i = 0; i < recipe->stage_count; i++)
        offer_option(completion, "", recipe->stages[i].name, &stage, recipe->stages[i].options);
    recipe_destroy(recipe);
}

static const struct {
    const char *name;
    void (*offer)(struct completion *completion);
    const char *fallback;
} kinds[] = {
    {"RUN", offer_runs, "folders"},
    {"STAGE", offer_stages, "nothing"},
    {"KEY=VALUE", offer_assignments, "nothing"},
    {"TEMPLATE", offer_templates, "nothing"},
    {"TOPIC", offer_topics, "nothing"},
    {"RECIPE", NULL, "files"},
    {"FILE", NULL, "files"},
    {"PATH", NULL, "files"},
    {"DIR", NULL, "folders"},
    {"STORE", NULL, "folders"},
};

/* placeholder is as a table has it: "DIR", "[RUN]", "[FILE]...". */
static void offer_kind(struct completion *completion, const char *placeholder)
{
    const char *name = placeholder + (*placeholder == '[');
    size_t length = strcspn(name, "].");

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strlen(kinds[i].name) != length || !text_starts_with(name, kinds[i].name))
            continue;

        completion->fallback = kinds[i].fallback;
        if (kinds[i].offer != NULL)
            kinds[i].offer(completion);
    }
}

static void offer_value(struct completion *completion, const struct flag *flag)
{
    offer_all(completion, flag->choices);
    if (flag->value != NULL)
        offer_kind(completion, flag->value);
}

static void offer_flags(struct completion *completion, const struct command *command)
{
    for (const struct flag *flag = command->flags; flag->name != NULL; flag++)
        offer(completion, flag->name);
    offer(completion, "--help");
}

/* The operand whose turn it is, or NULL. One that repeats is never taken. */
static const char *next_operand(const struct arguments *arguments)
{
    for (int i = 0; i < COMMAND_MOST_OPERANDS; i++)
        if (arguments->operands[i] == NULL)
            return arguments->command->operands[i];
    return NULL;
}

/* The flag that word names, if that takes a value. word may go on with "=value". */
static const struct flag *find_valued_flag(const struct command *command, const char *word)
{
    struct pt_error ignored;
    int index = command_find_flag(command, word, &ignored);

    return index >= 0 && flag_takes_value(&command->flags[index]) ? &command->flags[index] : NULL;
}

static void offer_argument(struct completion *completion, const struct command *command)
{
    const struct shell_line *line = &completion->line;
    const char *previous = line->words[line->count - 2];
    const char *equals = strchr(completion->typed, '=');
    const struct flag *before = strchr(previous, '=') ? NULL : find_valued_flag(command, previous);
    const struct flag *within = equals ? find_valued_flag(command, completion->typed) : NULL;

    /* The line is unfinished, so this often fails, but it keeps all that came before. */
    command_parse(command, line->count - 3, line->words + 2, &completion->arguments,
                  &completion->ignored);

    const char *operand = next_operand(&completion->arguments);

    if (before != NULL) {
        offer_value(completion, before);
    } else if (within != NULL) {
        completion->typed = equals + 1;
        offer_value(completion, within);
    } else if (completion->typed[0] == '-' || operand == NULL) {
        offer_flags(completion, command);
    } else {
        offer_kind(completion, operand);
    }
}

static void offer_word(struct completion *completion)
{
    static const char *const lone_flags[] = {"--help", "--version", NULL};
    const struct shell_line *line = &completion->line;
    const struct command *command = line->count > 2 ? command_find(line->words[1]) : NULL;

    completion->typed = line->words[line->count - 1];

    if (command != NULL)
        offer_argument(completion, command);
    else if (line->count == 2 && completion->typed[0] == '-')
        offer_all(completion, lone_flags);
    else if (line->count == 2)
        offer_commands(completion);
}

int complete_main(const char *line, const char *replaced, const struct product *product,
                  struct pt_error *err)
{
    struct completion completion = {.product = product, .fallback = "nothing"};
    struct buffer out = {0};
    int result = shell_line_split(&completion.line, line, err);

    if (result == 0) {
        bool drops_backslash = completion.line.is_cut && text_ends_with(replaced, "\\");

        buffer_append(&completion.replaced, replaced, strlen(replaced) - drops_backslash);
        offer_word(&completion);

        buffer_print(&out, "%s\n%s", completion.fallback, buffer_text(&completion.offers));
        out.failed |= completion.offers.failed || completion.replaced.failed;
        result = command_output(&out, err);
    }

    arguments_free(&completion.arguments);
    shell_line_free(&completion.line);
    buffer_free(&completion.replaced);
    buffer_free(&completion.offers);
    return result;
}
