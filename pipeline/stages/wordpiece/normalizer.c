#include "pipeline/stages/wordpiece/normalizer.h"

#include <limits.h>
#include <utf8proc.h>

#include "pipeline/stages/wordpiece/character.h"

static void write_character(struct normalizer *normalizer, int32_t code)
{
    int32_t parts[CHARACTER_MOST_PARTS] = {code};
    int count = normalizer->lower_case ? character_lower(code, parts) : 1;
    uint8_t bytes[UTF8_MOST_BYTES];

    for (int i = 0; i < count; i++)
        buffer_append(&normalizer->text, bytes, (size_t)utf8proc_encode_char(parts[i], bytes));
}

/* Writes the waiting marks of one class, and returns the next class among them, or INT_MAX. */
static int write_marks_of_class(struct normalizer *normalizer, int wanted)
{
    const int32_t *marks = (const int32_t *)normalizer->marks.data;
    int next = INT_MAX;

    for (size_t i = 0; i < normalizer->marks.size / sizeof *marks; i++) {
        int combining_class = character_combining_class(marks[i]);

        if (combining_class == wanted)
            write_character(normalizer, marks[i]);
        else if (combining_class > wanted && combining_class < next)
            next = combining_class;
    }
    return next;
}

/* There are few classes, so a pass for each is a stable sort that no long run can slow down. */
static void write_marks(struct normalizer *normalizer)
{
    if (normalizer->marks.size == 0)
        return;

    for (int combining_class = 0; combining_class != INT_MAX;)
        combining_class = write_marks_of_class(normalizer, combining_class);
    buffer_truncate(&normalizer->marks, 0);
}

static void add_without_accents(struct normalizer *normalizer, int32_t code)
{
    int32_t parts[CHARACTER_MOST_PARTS];
    int count = character_decompose(code, parts);

    for (int i = 0; i < count; i++) {
        enum character_role role = character_role(parts[i]);

        if (character_combining_class(parts[i]) == 0)
            write_marks(normalizer);

        if (role == CHARACTER_COMBINING)
            buffer_append(&normalizer->marks, &parts[i], sizeof parts[i]);
        else if (role != CHARACTER_ACCENT)
            write_character(normalizer, parts[i]);
    }
}

static void add_blank(struct normalizer *normalizer)
{
    write_marks(normalizer);
    buffer_append(&normalizer->text, " ", 1);
}

static void add_character(struct normalizer *normalizer, int32_t code)
{
    enum character_role role = character_role(code);
    bool stands_apart = role == CHARACTER_IDEOGRAPH && normalizer->split_ideographs;

    if (role == CHARACTER_DROPPED)
        return;
    if (role == CHARACTER_BLANK) {
        add_blank(normalizer);
        return;
    }

    if (stands_apart)
        add_blank(normalizer);
    if (normalizer->strip_accents)
        add_without_accents(normalizer, code);
    else
        write_character(normalizer, code);
    if (stands_apart)
        add_blank(normalizer);
}

static bool is_printable_ascii(char byte)
{
    return byte >= ' ' && byte <= '~';
}

/* The fast path, which most of most text takes. Returns the end of the run. */
static const char *add_ascii_run(struct normalizer *normalizer, struct text_span text)
{
    int shift = normalizer->lower_case ? 'a' - 'A' : 0;
    size_t size = 0;

    while (size < text_span_size(text) && is_printable_ascii(text.start[size]))
        size++;

    write_marks(normalizer);

    char *copy = buffer_extend(&normalizer->text, size);

    for (size_t i = 0; copy != NULL && i < size; i++) {
        char byte = text.start[i];

        copy[i] = (char)(byte >= 'A' && byte <= 'Z' ? byte + shift : byte);
    }
    return text.start + size;
}

int normalizer_apply(struct normalizer *normalizer, struct text_span *text, struct pt_error *err)
{
    buffer_truncate(&normalizer->text, 0);

    while (text->start < text->end) {
        if (is_printable_ascii(*text->start)) {
            text->start = add_ascii_run(normalizer, *text);
        } else {
            add_character(normalizer, character_code(text->start));
            text->start += character_size(*text->start);
        }
    }
    write_marks(normalizer);

    text->start = buffer_text(&normalizer->text);
    text->end = text->start + normalizer->text.size;
    return buffer_check(&normalizer->marks, err) < 0 ? -1 : buffer_check(&normalizer->text, err);
}

void normalizer_free(struct normalizer *normalizer)
{
    buffer_free(&normalizer->text);
    buffer_free(&normalizer->marks);
}
