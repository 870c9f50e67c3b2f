#include "pipeline/stages/wordpiece/words.h"

#include "pipeline/stages/wordpiece/character.h"

/* Normalized text holds no control characters, so the rest of ASCII is blank or punctuation. */
static bool is_in_word(const char *character)
{
    unsigned byte = (unsigned char)*character;

    if (byte < 0x80)
        return is_ascii_letter(byte) || byte - '0' < 10;
    return character_role(character_code(character)) != CHARACTER_PUNCTUATION;
}

struct text_span word_first(struct text_span text)
{
    while (text.start < text.end && *text.start == ' ')
        text.start++;
    if (text.start == text.end)
        return text;

    const char *next = skip_ascii_letters(text);

    while (next < text.end && is_in_word(next))
        next += character_size(*next);
    return (struct text_span){text.start, next > text.start ? next : next + character_size(*next)};
}

bool word_is_too_long(struct text_span word)
{
    if (text_span_size(word) <= WORD_MOST_CHARACTERS)
        return false;

    for (int i = 0; i < WORD_MOST_CHARACTERS && word.start < word.end; i++)
        word.start += character_size(*word.start);
    return word.start < word.end;
}

int word_cut(const struct vocabulary *vocabulary, struct text_span word,
             int32_t pieces[WORD_MOST_CHARACTERS])
{
    int count = 0;

    if (word_is_too_long(word))
        return 0;

    for (; word.start < word.end; count++) {
        pieces[count] = vocabulary_take_longest(vocabulary, count == 0 ? "" : CONTINUATION, &word);
        if (pieces[count] == NO_TOKEN)
            return 0;
    }
    return count;
}
