#include "pipeline/stages/wordpiece/character.h"

#include <utf8proc.h>

#include "base/memory.h"
#include "pipeline/stages/text/unicode.h"

#define CAPITAL_I_WITH_DOT 0x130
#define COMBINING_DOT_ABOVE 0x307
/* Newer than Hugging Face's table of decompositions. */
#define DIVES_AKURU_VOWEL_O 0x11938

/* Any other code is a letter. */
static const struct code_range roles[] = {
#include "pipeline/stages/wordpiece/roles.inc"
};

/* The capitals of Unicode 16 and 17, which utf8proc 2.8 lacks, and the first one's small letter. */
static const struct code_range new_capitals[] = {
    {0x01C89, 0x01C89, 0x01C8A}, {0x0A7CB, 0x0A7CB, 0x00264}, {0x0A7CC, 0x0A7CC, 0x0A7CD},
    {0x0A7CE, 0x0A7CE, 0x0A7CF}, {0x0A7D2, 0x0A7D2, 0x0A7D3}, {0x0A7D4, 0x0A7D4, 0x0A7D5},
    {0x0A7DA, 0x0A7DA, 0x0A7DB}, {0x0A7DC, 0x0A7DC, 0x0019B}, {0x10D50, 0x10D65, 0x10D70},
    {0x16EA0, 0x16EB8, 0x16EBB},
};

enum character_role character_role(int32_t code)
{
    const struct code_range *range = code_range_find(roles, COUNT_OF(roles), code);

    return range != NULL ? (enum character_role)range->value : CHARACTER_LETTER;
}

int character_combining_class(int32_t code)
{
    int combining_class = utf8proc_get_property(code)->combining_class;

    /* A mark that is too new for Hugging Face is a letter to it. */
    return combining_class == 0 || character_role(code) == CHARACTER_LETTER ? 0 : combining_class;
}

int character_decompose(int32_t code, int32_t parts[CHARACTER_MOST_PARTS])
{
    parts[0] = code;
    if (code == DIVES_AKURU_VOWEL_O)
        return 1;
    return (int)utf8proc_decompose_char(code, parts, CHARACTER_MOST_PARTS, UTF8PROC_DECOMPOSE,
                                        NULL);
}

int character_lower(int32_t code, int32_t parts[CHARACTER_MOST_PARTS])
{
    const struct code_range *range = code_range_find(new_capitals, COUNT_OF(new_capitals), code);

    parts[0] = range != NULL ? range->value + code - range->first : utf8proc_tolower(code);
    if (code != CAPITAL_I_WITH_DOT)
        return 1;

    parts[1] = COMBINING_DOT_ABOVE;
    return 2;
}
