#include "pipeline/stages/wordpiece/learn.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "pipeline/stages/wordpiece/alphabet.h"
#include "pipeline/stages/wordpiece/pairs.h"

struct learner {
    struct vocabulary *vocabulary;
    const struct census *census;
    struct pairs pairs;

    /* Each word as tokens. It has no more of them than bytes, so it starts where its text does. */
    int32_t *ids;
    uint8_t *lengths;
};

static int spell_words(struct learner *learner, struct pt_error *err)
{
    const struct census *census = learner->census;

    learner->ids = memory_allocate(census->text.size, sizeof *learner->ids, err);
    learner->lengths = memory_allocate(census_size(census), sizeof *learner->lengths, err);
    if (learner->ids == NULL || learner->lengths == NULL)
        return -1;

    for (int32_t index = 0; (size_t)index < census_size(census); index++) {
        struct census_word word = census_words(census)[index];
        int32_t *ids = learner->ids + word.start;
        int length =
            alphabet_spell(learner->vocabulary, census->text.data + word.start, word.size, ids);

        learner->lengths[index] = (uint8_t)length;
        for (int i = 1; i < length; i++)
            if (pairs_gain(&learner->pairs, ids[i - 1], ids[i], index, word.count, err) < 0)
                return -1;
    }
    return 0;
}

/* The id of the pair's two tokens as one, which other merges may have reached already. */
static int32_t join_tokens(struct vocabulary *vocabulary, const struct pair *pair,
                           struct pt_error *err)
{
    char token[sizeof CONTINUATION + WORD_MOST_BYTES];
    size_t left_size;
    size_t right_size;
    const char *left = vocabulary_token(vocabulary, pair->left, &left_size);
    const char *right = vocabulary_token(vocabulary, pair->right, &right_size);
    size_t size = left_size + right_size - strlen(CONTINUATION);

    memcpy(token, left, left_size);
    memcpy(token + left_size, right + strlen(CONTINUATION), size - left_size);

    int32_t id = vocabulary_find(vocabulary, token, size);

    return id >= 0 ? id : vocabulary_add(vocabulary, token, size, err);
}

/* Replaces the word's tokens at `at` and after it by one, which inherits their neighbours. */
static int merge_at(struct learner *learner, int32_t index, int at, int32_t joined,
                    struct pt_error *err)
{
    struct pairs *pairs = &learner->pairs;
    struct census_word word = census_words(learner->census)[index];
    int32_t *ids = learner->ids + word.start;
    int following = learner->lengths[index] - at - 2;

    pairs_lose(pairs, ids[at], ids[at + 1], word.count);
    if (at > 0) {
        pairs_lose(pairs, ids[at - 1], ids[at], word.count);
        if (pairs_gain(pairs, ids[at - 1], joined, index, word.count, err) < 0)
            return -1;
    }
    if (following > 0) {
        pairs_lose(pairs, ids[at + 1], ids[at + 2], word.count);
        if (pairs_gain(pairs, joined, ids[at + 2], index, word.count, err) < 0)
            return -1;
    }

    ids[at] = joined;
    memmove(ids + at + 1, ids + at + 2, following * sizeof *ids);
    learner->lengths[index]--;
    return 0;
}

static int merge_in_word(struct learner *learner, int32_t index, const struct pair *pair,
                         int32_t joined, struct pt_error *err)
{
    const int32_t *ids = learner->ids + census_words(learner->census)[index].start;

    for (int at = 0; at + 1 < learner->lengths[index]; at++)
        if (ids[at] == pair->left && ids[at + 1] == pair->right &&
            merge_at(learner, index, at, joined, err) < 0)
            return -1;
    return 0;
}

/* Returns 1, 0 when no pair is left, or -1. */
static int merge_commonest(struct learner *learner, struct pt_error *err)
{
    struct pair pair;
    int found = pairs_take_commonest(&learner->pairs, &pair, err);

    if (found <= 0)
        return found;

    int32_t joined = join_tokens(learner->vocabulary, &pair, err);

    if (joined < 0)
        return -1;

    for (int32_t next = pair.last_sighting; next != NO_SIGHTING;) {
        struct sighting sighting = pairs_sighting(&learner->pairs, next);

        if (merge_in_word(learner, sighting.word, &pair, joined, err) < 0)
            return -1;
        next = sighting.previous;
    }
    return 1;
}

static int learn(struct learner *learner, int32_t size, struct reporter *reporter,
                 struct pt_error *err)
{
    struct vocabulary *vocabulary = learner->vocabulary;

    for (int token = 0; token < RESERVED_TOKENS; token++) {
        const char *name = reserved_tokens[token];

        if (vocabulary_add(vocabulary, name, strlen(name), err) < 0)
            return -1;
    }
    if (alphabet_add(vocabulary, learner->census, size, err) < 0 || spell_words(learner, err) < 0)
        return -1;

    int merged = 1;

    while (merged > 0 && vocabulary->size < size && !reporter_asked_to_leave(reporter)) {
        merged = merge_commonest(learner, err);
        reporter_progress(reporter, vocabulary->size, size, "tokens");
    }
    return merged < 0 ? -1 : 0;
}

int vocabulary_learn(struct vocabulary *vocabulary, const struct census *census, int32_t size,
                     struct reporter *reporter, struct pt_error *err)
{
    struct learner learner = {.vocabulary = vocabulary, .census = census};
    int result = learn(&learner, size, reporter, err);

    pairs_free(&learner.pairs);
    free(learner.ids);
    free(learner.lengths);
    return result;
}
