#include "pipeline/stages/table/columns.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#include "base/text.h"
#include "pipeline/stages/text/unicode.h"

/* Takes a character, as it counts in a name. At the end it stays, and returns 0. */
static uint32_t take_folded(const char **text)
{
    uint32_t code = (unsigned char)**text;

    if (code < 0x80) {
        *text += code != 0;
        return (uint32_t)tolower((int)code);
    }

    size_t size = text_decode(*text, UTF8_MOST_BYTES, &code);

    *text += size > 0 ? size : 1;
    if (code == 0xa0 || code == 0x200b || code == 0xfeff)
        return ' ';
    return (uint32_t)utf8proc_tolower((utf8proc_int32_t)code);
}

static const char *skip_spaces(const char *text)
{
    for (const char *next = text; take_folded(&next) == ' ';)
        text = next;
    return text;
}

static bool is_joint(uint32_t code)
{
    return code == ' ' || code == '_' || code == '-';
}

static const char *skip_joints(const char *text)
{
    for (const char *next = text; is_joint(take_folded(&next));)
        text = next;
    return text;
}

bool names_agree(const char *first, const char *second)
{
    first = skip_spaces(first);
    second = skip_spaces(second);

    while (*first != '\0' && *second != '\0') {
        if (take_folded(&first) != take_folded(&second))
            return false;

        first = skip_joints(first);
        second = skip_joints(second);
    }
    return *first == '\0' && *second == '\0';
}

static struct match match_name(const char *name, const struct fields *names)
{
    struct match match = {0};
    bool match_is_exact = false;

    for (size_t i = 0; i < names->count; i++) {
        if (!names_agree(name, fields_text(names, i)))
            continue;

        bool is_exact = strcmp(name, fields_text(names, i)) == 0;

        if (match.name == NULL || (is_exact && !match_is_exact)) {
            match = (struct match){name, i, i};
            match_is_exact = is_exact;
        } else if (is_exact == match_is_exact) {
            match.twin = i;
        }
    }
    return match;
}

struct match column_match(const struct table_column *column, const struct fields *names)
{
    struct match match = match_name(column->name, names);

    for (size_t i = 0; i < TABLE_FALLBACK_LIMIT && match.name == NULL; i++) {
        if (column->fallbacks[i] != NULL)
            match = match_name(column->fallbacks[i], names);
    }
    return match;
}

static int reject_missing(const struct table_column *column, const struct fields *names,
                          struct pt_error *err)
{
    struct suggestion found = {.wrong = column->name};
    struct buffer text = {0};

    for (size_t i = 0; i < names->count && !text_ends_with(found.names, "..."); i++) {
        if (fields_at(names, i)->size > 0)
            suggestion_offer(&found, fields_text(names, i));
    }

    buffer_print(&text, "there is no column '%s'", column->name);
    for (size_t i = 0; i < TABLE_FALLBACK_LIMIT && column->fallbacks[i] != NULL; i++)
        buffer_print(&text, " or '%s'", column->fallbacks[i]);

    buffer_print(&text, " (found: %s); ", found.names[0] != '\0' ? found.names : "none");
    if (found.nearest != NULL)
        buffer_print(&text, "%s ", suggestion_text(&found));

    buffer_print(&text, "give a column that name");
    if (column->option != NULL)
        buffer_print(&text, ", or set '%s'", column->option);

    pt_reject(err, "%s", buffer_text(&text));
    buffer_free(&text);
    return -1;
}

int column_check(const struct table_column *column, struct match match, const struct fields *names,
                 struct pt_error *err)
{
    if (match.name == NULL && !column->is_optional)
        return reject_missing(column, names, err);
    if (match.twin != match.field)
        return pt_reject(err, "columns %zu and %zu are both named '%s'; rename or remove one",
                         match.field + 1, match.twin + 1, match.name);
    return 0;
}
