#include "pipeline/stages/tokenizer/byte_words.h"

#include "base/memory.h"

enum character_class {
    OTHER,
    LETTER,
    NUMBER,
    SPACE,
};

static const struct code_range classes[] = {
#include "pipeline/stages/tokenizer/classes.inc"
};

static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};

static enum character_class look_up_class(int32_t code)
{
    const struct code_range *range = code_range_find(classes, COUNT_OF(classes), code);

    return range != NULL ? (enum character_class)range->value : OTHER;
}

static inline enum character_class class_of(const char *character)
{
    unsigned byte = (unsigned char)*character;

    if (is_ascii_letter(byte))
        return LETTER;
    if (byte == ' ')
        return SPACE;
    if (byte > ' ' && byte <= '~')
        return byte - '0' < 10 ? NUMBER : OTHER;
    return look_up_class(character_code(character));
}

bool character_is_space(const char *character)
{
    return class_of(character) == SPACE;
}

/* 0 if text starts with none. */
static size_t contraction_size(struct text_span text)
{
    for (size_t i = 0; *text.start == '\'' && i < COUNT_OF(contractions); i++) {
        size_t size = strlen(contractions[i]);

        if (size <= text_span_size(text) && memcmp(text.start, contractions[i], size) == 0)
            return size;
    }
    return 0;
}

static const char *end_of_run(struct text_span text)
{
    const char *next = text.start + (*text.start == ' ' && text_span_size(text) > 1);
    enum character_class run = class_of(next);

    next += character_size(*next);
    if (run == LETTER)
        next = skip_ascii_letters((struct text_span){next, text.end});
    while (next < text.end && class_of(next) == run)
        next += character_size(*next);

    if (run != SPACE || next == text.end)
        return next;

    /* White space leaves its last character to what follows, unless it has no other. */
    const char *last = character_before(next);

    return last > text.start ? last : next;
}

struct text_span byte_word_first(struct text_span text)
{
    if (text.start == text.end)
        return text;

    size_t size = contraction_size(text);

    return (struct text_span){text.start, size > 0 ? text.start + size : end_of_run(text)};
}
