#include "pipeline/stages/wordpiece/alphabet.h"

#include <stdlib.h>
#include <string.h>

struct letter {
    char token[sizeof(uint64_t)]; /* padded with NULs, so that it also serves as a key */
    int64_t count;
};

struct tally {
    struct map by_token;
    struct buffer letters; /* struct letter */
};

static struct letter letter_at(const char *text, bool continues)
{
    struct letter letter = {0};
    char *end = stpcpy(letter.token, continues ? CONTINUATION : "");

    memcpy(end, text, character_size(*text));
    return letter;
}

static int tally_letter(struct tally *tally, struct letter letter, int64_t count,
                        struct pt_error *err)
{
    uint64_t key;

    memcpy(&key, letter.token, sizeof key);

    int32_t index = map_intern(&tally->by_token, key, err);

    if (index < 0)
        return -1;
    if ((size_t)index == tally->letters.size / sizeof letter)
        buffer_append(&tally->letters, &letter, sizeof letter);
    if (buffer_check(&tally->letters, err) < 0)
        return -1;

    ((struct letter *)tally->letters.data)[index].count += count;
    return 0;
}

/* A character seen only inside words may yet start one, so it counts in both forms. */
static int tally_word(struct tally *tally, const char *word, size_t size, int64_t count,
                      struct pt_error *err)
{
    for (size_t at = 0; at < size; at += character_size(word[at])) {
        if (tally_letter(tally, letter_at(word + at, false), count, err) < 0)
            return -1;
        if (at > 0 && tally_letter(tally, letter_at(word + at, true), count, err) < 0)
            return -1;
    }
    return 0;
}

static int compare_letters(const void *first, const void *second)
{
    const struct letter *one = first;
    const struct letter *other = second;

    if (one->count != other->count)
        return one->count > other->count ? -1 : 1;
    return strcmp(one->token, other->token);
}

static int add_commonest(struct vocabulary *vocabulary, struct tally *tally, int32_t size,
                         struct pt_error *err)
{
    struct letter *letters = (struct letter *)tally->letters.data;
    size_t count = tally->letters.size / sizeof *letters;

    if (count > 0)
        qsort(letters, count, sizeof *letters, compare_letters);

    for (size_t i = 0; i < count && vocabulary->size < size; i++)
        if (vocabulary_add(vocabulary, letters[i].token, strlen(letters[i].token), err) < 0)
            return -1;
    return 0;
}

int alphabet_add(struct vocabulary *vocabulary, const struct census *census, int32_t size,
                 struct pt_error *err)
{
    const struct census_word *words = census_words(census);
    struct tally tally = {0};
    int result = 0;

    for (size_t i = 0; result == 0 && i < census_size(census); i++)
        result = tally_word(&tally, census->text.data + words[i].start, words[i].size,
                            words[i].count, err);
    if (result == 0)
        result = add_commonest(vocabulary, &tally, size, err);

    map_free(&tally.by_token);
    buffer_free(&tally.letters);
    return result;
}

int alphabet_spell(const struct vocabulary *vocabulary, const char *word, size_t size,
                   int32_t ids[WORD_MOST_CHARACTERS])
{
    int count = 0;

    for (size_t at = 0; at < size; at += character_size(word[at])) {
        struct letter letter = letter_at(word + at, at > 0);

        ids[count] = vocabulary_find(vocabulary, letter.token, strlen(letter.token));
        if (ids[count++] < 0)
            return 0;
    }
    return count;
}
