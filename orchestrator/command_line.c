#include "orchestrator/command_line.h"

#include <string.h>

#include "base/memory.h"

void command_line_add(struct buffer *words, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_print_list(words, format, arguments);
    va_end(arguments);
    buffer_append(words, "", 1);
}

char **command_line_split(const struct buffer *words, struct pt_error *err)
{
    if (buffer_check(words, err) < 0)
        return NULL;

    char **arguments = memory_allocate(words->size + 1, sizeof *arguments, err);
    size_t count = 0;

    for (size_t at = 0; arguments != NULL && at < words->size; at += strlen(words->data + at) + 1)
        arguments[count++] = words->data + at;
    return arguments;
}

static void print_word(const char *word, struct buffer *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "_-+=/.,:@%";

    if (word[0] != '\0' && word[strspn(word, plain)] == '\0') {
        buffer_print(text, "%s", word);
        return;
    }

    buffer_print(text, "'");
    for (; *word != '\0'; word++)
        buffer_print(text, *word == '\'' ? "'\\'%c" : "%c", *word);
    buffer_print(text, "'");
}

void command_line_print(const struct buffer *words, struct buffer *text)
{
    for (size_t at = 0; at < words->size; at += strlen(words->data + at) + 1) {
        buffer_print(text, "%s", at > 0 ? " " : "");
        print_word(words->data + at, text);
    }
    buffer_print(text, "\n");
    text->failed |= words->failed;
}
