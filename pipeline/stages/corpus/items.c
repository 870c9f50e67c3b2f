#include "pipeline/stages/corpus/items.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/stages/text/digits.h"

#define COMMENT '#'
#define EXACT_DIGITS 15

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static const char *skip_blanks(const char *text)
{
    while (is_blank(*text))
        text++;
    return text;
}

static const char *skip_sign(const char *text)
{
    return text + (*text == '+' || *text == '-');
}

bool item_next(const char **text, struct item *item)
{
    const char *start = skip_blanks(*text);
    const char *end = start;

    while (*end != '\0' && *end != COMMENT && !is_blank(*end))
        end++;

    *item = (struct item){start, (size_t)(end - start)};
    *text = end;
    return end > start;
}

/* By hand, since strtod would take most of the time that a label file does. What follows an item
 * is never part of a number, so its end needs no watching. */
bool item_to_truth(struct item item, bool *is_nonzero)
{
    const char *next = skip_sign(item.text);
    size_t digits = 0;
    size_t points = 0;

    *is_nonzero = false;
    for (; is_digit(*next) || *next == '.'; next++) {
        points += *next == '.';
        digits += *next != '.';
        *is_nonzero |= *next > '0';
    }

    if ((*next == 'e' || *next == 'E') && is_digit(*skip_sign(next + 1))) {
        next = skip_sign(next + 1);
        while (is_digit(*next))
            next++;
    }
    return digits > 0 && points <= 1 && next == item.text + item.size;
}

bool item_to_integer(struct item item, int64_t *value)
{
    size_t digits = 0;
    bool is_nonzero;

    for (*value = 0; digits < EXACT_DIGITS && is_digit(item.text[digits]); digits++)
        *value = *value * 10 + item.text[digits] - '0';
    if (digits == item.size)
        return digits > 0;

    if (!item_to_truth(item, &is_nonzero) || digits_may_group_thousands(item.text, item.size))
        return false;

    double number = fmax(-DIGITS_EXACT_LIMIT, fmin(strtod(item.text, NULL), DIGITS_EXACT_LIMIT));

    *value = (int64_t)number;
    return (double)*value == number;
}

bool line_is_comment(const struct line *line)
{
    return *skip_blanks(line->text) == COMMENT;
}

bool line_has_items(const struct line *line)
{
    return line->size > 0 && !line_is_comment(line);
}

bool line_to_two_integers(const struct line *line, struct item items[2], int64_t values[2])
{
    const char *text = line->text;
    struct item surplus;

    for (int i = 0; i < 2; i++)
        if (!item_next(&text, &items[i]) || !item_to_integer(items[i], &values[i]))
            return false;
    return !item_next(&text, &surplus);
}
