/* The part of table.h that reads a cell as a list. */
#include "pipeline/stages/table/table.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "pipeline/stages/table/literal.h"
#include "pipeline/stages/text/unicode.h"

#define ITEM_LIMIT 1000000
#define PYTHON_EMPTY_SET "set()"

struct splitter {
    const struct cell *cell;
    struct cell_list *list;
    const char *separator; /* NULL for none */
    const char *next;
    size_t finished_size; /* of the list's text */
};

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

/* Text from a web page has no-break spaces between items. */
static const char *skip_gap(const char *text)
{
    while (text_starts_with(text = skip_white_space(text), NO_BREAK_SPACE))
        text += strlen(NO_BREAK_SPACE);
    return text;
}

static char closer_of(char opener)
{
    return (char)(opener == '[' ? ']' : opener == '{' ? '}' : ')');
}

/* Not "[a]|[b]" or "(none)", which are names. */
bool cell_is_list(const struct cell *cell)
{
    const char *text = cell->text;

    if (cell->kind == CELL_ARRAY)
        return true;
    if (cell->kind != CELL_TEXT || cell->size == 0 || strchr("[{(", *text) == NULL)
        return false;

    const char *first = skip_white_space(text + 1);
    const char *closer = strchr(first, closer_of(*text));

    if (is_quote(*first) || *first == '[' || text_starts_with(first, "np."))
        return true;
    if (*text == '(' && first != closer && !isdigit((unsigned char)*first))
        return false;
    return closer == NULL || closer[1] == '\0';
}

/* Makes an item of the text that was appended last. Texts may still move, so they are kept end to
 * end, and pointed at later. */
static int finish_item(struct splitter *splitter, enum cell_kind kind, struct pt_error *err)
{
    struct buffer *text = &splitter->list->text_storage;
    struct cell item = *splitter->cell;
    size_t offset = splitter->finished_size;

    item.kind = kind;
    item.size = literal_finish(text, &offset);
    if (buffer_check(text, err) < 0)
        return -1;

    if (item.size > 0) {
        memmove(text->data + splitter->finished_size, text->data + offset, item.size + 1);
        splitter->finished_size += item.size + 1;
        buffer_append(&splitter->list->item_storage, &item, sizeof item);
        splitter->list->count++;
    }
    buffer_truncate(text, splitter->finished_size);

    if (splitter->list->count > ITEM_LIMIT)
        return pt_reject(err, "the list passes the limit of %d items; shorten it", ITEM_LIMIT);
    return buffer_check(&splitter->list->item_storage, err);
}

static int take_plain(struct splitter *splitter, size_t size, enum cell_kind kind,
                      struct pt_error *err)
{
    buffer_append(&splitter->list->text_storage, splitter->next, size);
    splitter->next += size;
    return finish_item(splitter, kind, err);
}

static size_t measure_item(const char *text, size_t size, const char *separator)
{
    size_t item_size = 0;

    if (strcmp(separator, " ") != 0) {
        const char *end = memmem(text, size, separator, strlen(separator));

        return end != NULL ? (size_t)(end - text) : size;
    }

    while (item_size < size && !is_white_space(text[item_size]))
        item_size++;
    return item_size;
}

/* Takes the next size bytes. */
static int split_at_separators(struct splitter *splitter, size_t size, enum cell_kind kind,
                               struct pt_error *err)
{
    const char *end = splitter->next + size;
    const char *separator = splitter->separator;

    if (separator == NULL)
        return take_plain(splitter, size, kind, err);

    for (;;) {
        size = measure_item(splitter->next, (size_t)(end - splitter->next), separator);
        if (take_plain(splitter, size, kind, err) < 0)
            return -1;
        if (splitter->next == end)
            return 0;
        splitter->next += strlen(separator);
    }
}

static int take_word(struct splitter *splitter, const char *stops, struct pt_error *err)
{
    static const char *const gaps[] = {"null", "None", "nan", "NaN", "..."};
    const char *word = splitter->next;
    size_t size = strcspn(word, stops);

    if (*word == '[' || *word == '{' || *word == '(')
        return pt_reject(err, "the list holds another list or an object; make it flat");
    if (size == 0)
        return pt_reject(err, "the list lacks an item at '%.20s'; fill it in", word);

    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        if (size == strlen(gaps[i]) && text_starts_with(word, gaps[i]))
            return pt_reject(err, "the list has %s for an item; fill it in or remove it", gaps[i]);
    }
    return split_at_separators(splitter, size, CELL_WORD, err);
}

static int take_item(struct splitter *splitter, const char *stops, struct pt_error *err)
{
    if (!is_quote(*splitter->next))
        return take_word(splitter, stops, err);
    if (literal_take_string(&splitter->next, &splitter->list->text_storage, err) < 0)
        return -1;
    return finish_item(splitter, CELL_TEXT, err);
}

/* NumPy 2 prints the items of a list as np.str_('a') or np.int64(1). */
static int take_wrapped_item(struct splitter *splitter, const char *stops, struct pt_error *err)
{
    const char *start = splitter->next;

    if (!text_starts_with(start, "np."))
        return take_item(splitter, stops, err);

    const char *opener = start + strcspn(start, "(,");

    if (*opener != '(')
        return take_item(splitter, stops, err);

    splitter->next = opener + 1;
    if (take_item(splitter, ")", err) < 0)
        return -1;

    splitter->next += *splitter->next == ')';
    return 0;
}

/* NumPy prints an array without commas: [1 2], or ['a' 'b']. Other words may hold spaces. */
static int split_in_brackets(struct splitter *splitter, struct pt_error *err)
{
    char closer = closer_of(*splitter->next++);
    const char *after_numbers = splitter->next + strspn(splitter->next, "0123456789+-.eE \n");
    const char at_commas[] = {closer, ',', '\0'};
    const char at_spaces[] = {closer, ' ', '\n', '\0'};
    const char *stops = *after_numbers == closer ? at_spaces : at_commas;

    while (*(splitter->next = skip_gap(splitter->next)) != closer) {
        if (*splitter->next == '\0')
            return pt_reject(err, "the list is cut short; end it with '%c'", closer);
        if (take_wrapped_item(splitter, stops, err) < 0)
            return -1;

        const char *after = skip_gap(splitter->next);
        bool is_parted = after > splitter->next && (stops == at_spaces || is_quote(*after));

        if (*after != ',' && *after != closer && *after != '\0' && !is_parted)
            return pt_reject(err,
                             "the list needs a comma before '%.20s', or a backslash before the "
                             "quote there",
                             after);
        splitter->next = after + (*after == ',');
    }

    if (splitter->next[1] != '\0')
        return pt_reject(err, "'%.20s' follows the end of the list; remove it", splitter->next + 1);
    return 0;
}

static int split(struct splitter *splitter, const char *separator, struct pt_error *err)
{
    const struct cell *cell = splitter->cell;

    if (cell->kind == CELL_OBJECT)
        return pt_reject(err, "holds a JSON object, where a list is needed; write an array");
    if (cell->kind == CELL_ARRAY)
        return split_in_brackets(splitter, err);
    if (cell->kind != CELL_TEXT || (separator != NULL && *separator == '\0'))
        return take_plain(splitter, cell->size, cell->kind, err);
    if (strcmp(cell->text, PYTHON_EMPTY_SET) == 0)
        return 0;

    splitter->separator = separator;
    if (cell_is_list(cell))
        return split_in_brackets(splitter, err);
    return split_at_separators(splitter, cell->size, CELL_TEXT, err);
}

int cell_list(const struct cell *cell, const char *separator, struct cell_list *list,
              struct pt_error *err)
{
    struct splitter splitter = {.cell = cell, .list = list, .next = cell->text};

    list->count = 0;
    buffer_truncate(&list->item_storage, 0);
    buffer_truncate(&list->text_storage, 0);
    if (split(&splitter, separator, err) < 0) {
        list->count = 0;
        return cell_wrap(cell, err);
    }

    const char *text = list->text_storage.data;

    list->items = (struct cell *)list->item_storage.data;
    for (size_t i = 0; i < list->count; i++) {
        list->items[i].text = text;
        text += list->items[i].size + 1;
    }
    return 0;
}

void cell_list_free(struct cell_list *list)
{
    buffer_free(&list->item_storage);
    buffer_free(&list->text_storage);
    *list = (struct cell_list){0};
}
