#include "pipeline/stages/corpus/cleaning.h"

#include <utf8proc.h>

#include "base/encoding.h"
#include "base/text.h"
#include "pipeline/stages/text/unicode.h"
#include "pipeline/stages/wordpiece/character.h"

#define DROPPED ",.'!?\"()*#:;~"
#define PARTING "-/"
#define PERSON "person"

static bool is_among(int32_t code, const char *characters)
{
    return code < 0x80 && strchr(characters, code) != NULL;
}

static bool parts_words(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);

    return is_among(code, PARTING "\t\n\v\f\r") || category == UTF8PROC_CATEGORY_ZS ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

/* From the end of out, if it has them after start. */
static void drop_brackets(struct buffer *out, size_t start)
{
    if (!text_ends_with(buffer_text(out) + start, "<" PERSON ">"))
        return;

    buffer_truncate(out, out->size - strlen("<" PERSON ">"));
    buffer_print(out, PERSON);
}

static void append_lowered(struct buffer *out, int32_t code)
{
    int32_t parts[CHARACTER_MOST_PARTS];
    int count = character_lower(code, parts);

    for (int i = 0; i < count; i++)
        encoding_append_character(out, (uint32_t)parts[i]);
}

void caption_clean(const char *caption, struct buffer *out)
{
    size_t unsearched = out->size;
    bool is_in_word = false;
    int words = 0;

    for (; *caption != '\0'; caption += character_size(*caption)) {
        int32_t code = character_code(caption);

        if (parts_words(code))
            is_in_word = false;
        if (parts_words(code) || is_among(code, DROPPED))
            continue;

        if (!is_in_word) {
            if (words == CLEANING_MOST_WORDS)
                return;
            if (words++ > 0)
                buffer_append(out, " ", 1);
            is_in_word = true;
        }

        append_lowered(out, code);
        if (code == '>') {
            drop_brackets(out, unsearched);
            unsearched = out->size;
        }
    }
}
