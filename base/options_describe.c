/* What an option takes, in the words that errors, help and the reference page share. */
#include <math.h>

#include "base/options.h"

static void describe_number(const struct option *option, const char *noun, struct buffer *out)
{
    if (option->min != 0 && option->min == option->max) {
        json_print_number(out, option->min);
        return;
    }

    buffer_print(out, "%s", noun);
    if (option->min == 0 && option->max == 0)
        return;

    buffer_print(out, " from ");
    json_print_number(out, option->min);

    if (isinf(option->max)) {
        buffer_print(out, " up");
        return;
    }
    buffer_print(out, " to %s", option->below_max ? "below " : "");
    json_print_number(out, option->max);
}

static const char *separator_before(size_t index, bool is_last)
{
    if (index == 0)
        return "";
    return is_last ? " or " : ", ";
}

static void describe_string(const struct option *option, struct buffer *out)
{
    const char *const *choices = option->choices;

    if (!choices) {
        buffer_print(out, "a string%s%s", option->is_word ? " or a number" : "",
                     option->may_be_list ? " or a list" : "");
        return;
    }

    for (size_t i = 0; choices[i]; i++)
        buffer_print(out, "%s\"%s\"", separator_before(i, !choices[i + 1]), choices[i]);
}

static void describe_variant(const struct option *option, struct buffer *out)
{
    buffer_print(out, "an object whose type is ");

    for (size_t i = 0; option->variants[i]; i++)
        buffer_print(out, "%s%s", separator_before(i, !option->variants[i + 1]),
                     option->variants[i]->name);
}

void options_describe(const struct option *option, struct buffer *out)
{
    switch (option->type) {
    case OPTION_BOOLEAN:
        buffer_print(out, "true or false");
        break;
    case OPTION_INTEGER:
        describe_number(option, "an integer", out);
        break;
    case OPTION_REAL:
        describe_number(option, "a number", out);
        break;
    case OPTION_STRING:
        describe_string(option, out);
        break;
    case OPTION_RANGE:
        describe_number(option, "an integer", out);
        buffer_print(out, ", or {\"min\": a, \"max\": b}");
        break;
    case OPTION_INPUT:
        buffer_print(out, "%s\"@stage\"", option->stage_only ? "" : "a path or ");
        break;
    case OPTION_VARIANT:
        describe_variant(option, out);
        break;
    case OPTION_OBJECT:
    case OPTION_MAP:
    case OPTION_LIST:
        buffer_print(out, "%s", option->type == OPTION_LIST ? "a list" : "an object");
        if (option->element) {
            buffer_print(out, " in which each member is ");
            options_describe(option->element, out);
        }
        break;
    }
}
