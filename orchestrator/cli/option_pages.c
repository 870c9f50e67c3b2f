#include "orchestrator/cli/option_pages.h"

#include <stdio.h>
#include <string.h>

#include "orchestrator/cli/command.h"
#include "pipeline/recipe.h"

#define NAME_SIZE 128

#define RECIPE_HELP "A recipe is a JSON object that names stages and joins them."
#define SETTINGS_HELP "Every stage takes these beside its type's options."
#define SITE_HELP                                                                                  \
    "A site file holds one cluster's defaults for resources. Name it with --site or "              \
    "$" RESOURCES_SITE_VARIABLE                                                                    \
    ". Each section takes what a stage's resources take. A stage's own overrule those for its "    \
    "kind, which overrule those for all; flags add up."

struct topic {
    const struct option_variant *variant;
    char role[NAME_SIZE]; /* "stage", or the option that it is first found to be a type of */
};

struct topics {
    struct buffer list;
    size_t count;
};

/* Calls visit for each option of a table, and for those of the objects inside it. */
typedef void row_visitor(void *context, const char *name, const struct option *option);

static const char *step_to_element(const struct option *option)
{
    if (option->type == OPTION_LIST)
        return "N.";
    return option->element ? "NAME." : "";
}

static void visit_rows(const struct option *table, const char *prefix, bool is_unkeyed,
                       row_visitor *visit, void *context)
{
    for (const struct option *row = table; row && row->key; row++) {
        const struct option *inner = row->element ? row->element : row;
        struct option option = *row;
        char name[NAME_SIZE];

        snprintf(name, sizeof name, "%s%s", prefix, row->key);
        option.omit_from_cache_key = is_unkeyed || row->omit_from_cache_key;
        visit(context, name, &option);

        snprintf(name, sizeof name, "%s%s.%s", prefix, row->key, step_to_element(row));
        visit_rows(inner->fields, name, option.omit_from_cache_key, visit, context);
    }
}

static const struct topic *topic_at(const struct topics *topics, size_t index)
{
    return (const struct topic *)topics->list.data + index;
}

static void add_topics(struct topics *topics, const struct option_variant *const *variants,
                       const char *role)
{
    for (size_t i = 0; variants && variants[i]; i++) {
        struct topic topic = {.variant = variants[i]};
        bool is_new = true;

        for (size_t j = 0; j < topics->count; j++)
            is_new = is_new && topic_at(topics, j)->variant != topic.variant;

        if (is_new) {
            snprintf(topic.role, sizeof topic.role, "%.*s", (int)strcspn(role, "."), role);
            buffer_append(&topics->list, &topic, sizeof topic);
            topics->count = topics->list.size / sizeof topic;
        }
    }
}

static void add_topics_of_row(void *topics, const char *name, const struct option *option)
{
    add_topics(topics, option->element ? option->element->variants : option->variants, name);
}

/* The stages, then the types that their options choose among, and so on. */
static struct topics find_topics(const struct option_variant *const *stage_types)
{
    struct topics topics = {0};

    add_topics(&topics, stage_types, "stage");
    for (size_t i = 0; i < topics.count; i++)
        visit_rows(topic_at(&topics, i)->variant->options, "", false, add_topics_of_row, &topics);
    return topics;
}

void option_pages_print_use(const struct option *option, struct buffer *out)
{
    options_describe(option, out);
    if (option->preset)
        buffer_print(out, "; %s by default", option->preset);
    if (option->required)
        buffer_print(out, "; required");
}

void option_pages_print_meaning(const struct option *option, struct buffer *out)
{
    buffer_print(out, "%s", option->help ? option->help : "");
    if (option->omit_from_cache_key)
        buffer_print(out, " Not keyed.");
}

static void open_terminal_page(struct buffer *out, const char *title, const char *help,
                               bool has_rows)
{
    buffer_print(out, "%s%s\n\n", out->size ? "\n" : "", title);
    command_print_wrapped(out, help, 0);
    buffer_print(out, "\n%s", has_rows ? "" : "It has no options.\n");
}

static void print_terminal_row(struct buffer *out, const char *name, const struct option *option)
{
    struct buffer text = {0};

    buffer_print(&text, "%s: ", name);
    option_pages_print_use(option, &text);

    buffer_print(out, "  ");
    command_print_wrapped(out, buffer_text(&text), 2);

    buffer_truncate(&text, 0);
    option_pages_print_meaning(option, &text);
    buffer_print(out, "      ");
    command_print_wrapped(out, buffer_text(&text), 6);

    out->failed = out->failed || text.failed;
    buffer_free(&text);
}

static void print_markdown_text(struct buffer *out, const char *text)
{
    for (const char *cursor = text; *cursor; cursor++)
        buffer_print(out, "%s%c", strchr("\\|<*$", *cursor) ? "\\" : "", *cursor);
}

static void open_markdown_page(struct buffer *out, const char *title, const char *help,
                               bool has_rows)
{
    buffer_print(out, "\n## %s\n\n", title);
    print_markdown_text(out, help);

    if (has_rows)
        buffer_print(out, "\n\n| Option | Takes | Default | Meaning |\n|---|---|---|---|\n");
    else
        buffer_print(out, "\n\nIt has no options.\n");
}

static void print_markdown_row(struct buffer *out, const char *name, const struct option *option)
{
    struct buffer meaning = {0};

    buffer_print(out, "| `%s` | ", name);
    options_describe(option, out);

    if (option->preset)
        buffer_print(out, " | `%s` | ", option->preset);
    else
        buffer_print(out, " | %s| ", option->required ? "required " : "");

    option_pages_print_meaning(option, &meaning);
    print_markdown_text(out, buffer_text(&meaning));
    buffer_print(out, " |\n");

    out->failed = out->failed || meaning.failed;
    buffer_free(&meaning);
}

const struct page_style terminal_pages = {open_terminal_page, print_terminal_row};
const struct page_style markdown_pages = {open_markdown_page, print_markdown_row};

struct printer {
    const struct page_style *style;
    struct buffer *out;
};

static void print_row(void *context, const char *name, const struct option *option)
{
    const struct printer *printer = context;

    printer->style->print_row(printer->out, name, option);
}

static void print_page(struct printer printer, const char *title, const char *help,
                       const struct option *table)
{
    printer.style->open_page(printer.out, title, help ? help : "", table && table->key);
    visit_rows(table, "", false, print_row, &printer);
}

static void print_recipe(struct printer printer)
{
    print_page(printer, "The recipe", RECIPE_HELP, recipe_options);
    print_page(printer, "Settings of every stage", SETTINGS_HELP, stage_settings_options);
}

/* The sections' own rows would only repeat the stage's settings three times. */
static void print_site(struct printer printer)
{
    printer.style->open_page(printer.out, "The site file", SITE_HELP, true);
    for (const struct option *row = resources_site_options; row->key; row++)
        printer.style->print_row(printer.out, row->key, row);
}

static void print_topic(struct printer printer, const struct topic *topic)
{
    char title[2 * NAME_SIZE];

    snprintf(title, sizeof title, "%s (%s)", topic->variant->name, topic->role);
    print_page(printer, title, topic->variant->help, topic->variant->options);
}

static bool is_wanted(const char *wanted, const char *name)
{
    return wanted == NULL || strcmp(wanted, name) == 0;
}

void option_pages_print(const struct option_variant *const *stage_types, const char *topic,
                        const struct page_style *style, struct buffer *out)
{
    struct printer printer = {style, out};
    struct topics topics = find_topics(stage_types);

    if (is_wanted(topic, "recipe"))
        print_recipe(printer);
    if (is_wanted(topic, "site"))
        print_site(printer);

    /* A model and a schedule, say, may share a name; then both are shown. */
    for (size_t i = 0; i < topics.count; i++)
        if (is_wanted(topic, topic_at(&topics, i)->variant->name))
            print_topic(printer, topic_at(&topics, i));

    out->failed = out->failed || topics.list.failed;
    buffer_free(&topics.list);
}

int option_pages_list(const struct option_variant *const *stage_types, topic_visitor *visit,
                      void *context, struct pt_error *err)
{
    struct topics topics = find_topics(stage_types);

    visit(context, "recipe", RECIPE_HELP);
    visit(context, "site", SITE_HELP);
    for (size_t i = 0; i < topics.count; i++) {
        const struct option_variant *variant = topic_at(&topics, i)->variant;

        visit(context, variant->name, variant->help ? variant->help : "");
    }

    int result = buffer_check(&topics.list, err);

    buffer_free(&topics.list);
    return result;
}
