#include "tests/fuzz/mutation.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"

// clang-format off
static const char *const edge_numbers[] = {
    "0", "1", "2", "3", "7", "-1", "-0", "0.5", "64", "65", "255", "256", "65535", "65536",
    "262145", "2147483647", "2147483648", "-2147483648", "4294967296", "281474976710656",
    "9007199254740992", "4611686018427387904", "-4611686018427387904", "9223372036854775807",
    "9223372036854775808", "99999999999999999999", "1e15", "1e308", "-1e308", "1e999", "1e-320",
};
static const char *const odd_values[] = {
    "null", "true", "false", "[]", "{}", "\"\"", "[[]]", "[null]", "[0]", "[\"\"]", "{\"\":0}",
    "0", "-1", "\"..\"", "\"/\"", "\"%s%n\"", "\"\\u001b\"", "NaN",
};
static const char *const odd_texts[] = {
    "\"", "'", "\\", ",", ";", ":", "|", " ", "\t", "\n", "\r", "\r\n", "[", "]", "{", "}", "#",
    "\\u0000", "\\ud83d", "\\ud83d\\ude00", "\xef\xbb\xbf", "\xff\xfe", "\xc3", "\xc3\xa9",
    "\xe2\x80\x9c", "\xe4\xb8\xad", "\xf0\x9f\x98\x80", "\x1b", "${", "@",
};
// clang-format on

struct piece {
    const char *data;
    size_t size;
};

/* Finds the piece of some kind that starts at a place of the text, or soon after. */
typedef struct piece piece_finder(const struct buffer *text, size_t place);

static size_t draw(uint64_t *key, size_t count)
{
    *key = random_derive(*key, 0);
    return count > 0 ? *key % count : 0;
}

#define draw_text(key, texts) piece_of((texts)[draw(key, COUNT_OF(texts))])

static struct piece piece_of(const char *text)
{
    return (struct piece){text, strlen(text)};
}

static struct piece between(const struct buffer *text, size_t start, size_t end)
{
    return (struct piece){buffer_text(text) + start, end - start};
}

static struct piece find_run(const struct buffer *text, size_t start, int (*belongs)(int))
{
    while (start < text->size && !belongs((unsigned char)text->data[start]))
        start++;
    while (start > 0 && start < text->size && belongs((unsigned char)text->data[start - 1]))
        start--;

    size_t end = start;

    while (end < text->size && belongs((unsigned char)text->data[end]))
        end++;
    return between(text, start, end);
}

static int is_in_word(int character)
{
    return isalnum(character) || character == '_';
}

static int is_in_line(int character)
{
    return character != '\n';
}

static struct piece find_number(const struct buffer *text, size_t place)
{
    return find_run(text, place, isdigit);
}

static struct piece find_word(const struct buffer *text, size_t place)
{
    return find_run(text, place, is_in_word);
}

/* With its newline. */
static struct piece find_line(const struct buffer *text, size_t place)
{
    struct piece line = find_run(text, place, is_in_line);

    line.size += line.data[line.size] == '\n';
    return line;
}

/* From after the next opener to the comma or bracket that ends it, as JSON nests them. */
static struct piece find_after(const struct buffer *text, size_t place, const char *openers)
{
    size_t start = place + strcspn(buffer_text(text) + place, openers);
    size_t end = start += start < text->size;
    bool is_quoted = false;

    for (int depth = 0; end < text->size; end++) {
        char character = text->data[end];

        is_quoted ^= character == '"';
        if (is_quoted)
            continue;

        depth += (character == '[' || character == '{') - (character == ']' || character == '}');
        if (depth < 0 || (depth == 0 && character == ','))
            break;
    }
    return between(text, start, end);
}

static struct piece find_value(const struct buffer *text, size_t place)
{
    return find_after(text, place, ":[");
}

/* Of an object or a list, with the comma after it. */
static struct piece find_member(const struct buffer *text, size_t place)
{
    struct piece member = find_after(text, place, ",{[");

    member.size += member.data[member.size] == ',';
    return member;
}

static struct piece find_byte(const struct buffer *text, size_t place)
{
    return between(text, place, place + (place < text->size));
}

static struct piece find_rest(const struct buffer *text, size_t place)
{
    return between(text, place, text->size);
}

static struct piece pick(piece_finder *find, const struct buffer *text, uint64_t *key)
{
    return find(text, draw(key, text->size));
}

static void replace(struct buffer *input, struct piece old, struct piece new)
{
    size_t start = (size_t)(old.data - buffer_text(input));
    struct buffer result = {0};

    buffer_append(&result, buffer_text(input), start);
    buffer_append(&result, new.data, new.size);
    buffer_append(&result, old.data + old.size, input->size - start - old.size);
    buffer_free(input);
    *input = result;
}

/* Drops a piece, or puts another of its kind in its place or before it. */
static void rearrange(struct buffer *input, const struct buffer *other, uint64_t *key)
{
    static piece_finder *const finders[] = {find_number, find_word,   find_line, find_value,
                                            find_member, find_member, find_byte, find_rest};
    piece_finder *find = finders[draw(key, COUNT_OF(finders))];
    struct piece old = pick(find, input, key);
    struct piece new = pick(find, draw(key, 2) == 0 ? input : other, key);
    size_t choice = draw(key, 3);

    if (choice == 0)
        new.size = 0;
    if (choice == 1)
        old.size = 0;
    replace(input, old, new);
}

void mutate(struct buffer *input, const struct buffer *other, uint64_t key)
{
    struct piece old = pick(find_byte, input, &key);
    const char bytes[] = {0, 1, 0x7f, (char)0xff, (char)(*old.data ^ 1 << draw(&key, 8))};

    switch (draw(&key, 8)) {
    case 0:
        replace(input, old, (struct piece){&bytes[draw(&key, sizeof bytes)], 1});
        break;
    case 1:
        replace(input, (struct piece){old.data, 0}, draw_text(&key, odd_texts));
        break;
    case 2:
        old = pick(find_value, input, &key);
        replace(input, old, draw_text(&key, odd_values));
        break;
    case 3:
    case 4:
        old = pick(find_number, input, &key);
        replace(input, old, draw_text(&key, edge_numbers));
        break;
    default:
        rearrange(input, other, &key);
    }
}
