#include "orchestrator/cli/shell_line.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define BLANKS " \t\n"
#define PLAIN_PUNCTUATION "_-+./=,"
#define SPECIAL_IN_QUOTES "\"'\\$`!"

static bool escapes_next(const struct shell_line *line, const char *cursor)
{
    if (*cursor != '\\' || line->quote == '\'')
        return false;
    return line->quote == '\0' || strchr("\"\\$`", cursor[1]) != NULL;
}

/* Returns where the word ends. */
static const char *read_word(struct shell_line *line, const char *cursor)
{
    const char *home = getenv("HOME");

    if (text_starts_with(cursor, "~/") && home != NULL) {
        buffer_print(&line->text, "%s", home);
        cursor++;
    }

    for (; *cursor != '\0' && (line->quote != '\0' || strchr(BLANKS, *cursor) == NULL); cursor++) {
        if (escapes_next(line, cursor) && cursor[1] == '\0')
            line->is_cut = true;
        else if (escapes_next(line, cursor))
            buffer_append(&line->text, ++cursor, 1);
        else if (*cursor == line->quote)
            line->quote = '\0';
        else if (line->quote == '\0' && (*cursor == '\'' || *cursor == '"'))
            line->quote = *cursor;
        else
            buffer_append(&line->text, cursor, 1);
    }

    buffer_append(&line->text, "", 1);
    return cursor;
}

int shell_line_split(struct shell_line *line, const char *typed, struct pt_error *err)
{
    *line = (struct shell_line){0};

    do
        typed = read_word(line, typed + strspn(typed, BLANKS));
    while (*typed != '\0');

    if (buffer_check(&line->text, err) < 0)
        return -1;

    for (size_t at = 0; at < line->text.size; at += strlen(line->text.data + at) + 1) {
        buffer_append(&line->list, &(char *){line->text.data + at}, sizeof(char *));
        line->count++;
    }

    line->words = (char **)line->list.data;
    return buffer_check(&line->list, err);
}

void shell_line_free(struct shell_line *line)
{
    buffer_free(&line->text);
    buffer_free(&line->list);
}

bool shell_line_spell(const struct shell_line *line, const char *text, size_t size,
                      struct buffer *out)
{
    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t length = text_decode(text + at, size - at, &code);

        if (length == 0 || text_is_control(code) || code < ' ')
            return false;

        bool is_plain = length > 1 || isalnum((int)code) || strchr(PLAIN_PUNCTUATION, text[at]);

        if (line->quote != '\0' && strchr(SPECIAL_IN_QUOTES, text[at]) != NULL)
            return false;
        if (line->quote == '\0' && !is_plain)
            buffer_append(out, "\\", 1);

        buffer_append(out, text + at, length);
        at += length;
    }
    return true;
}
