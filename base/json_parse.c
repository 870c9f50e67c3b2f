/* The part of base/json.h that turns text into trees.
 *
 * A scan holds the text to RFC 8259 and explains the first fault. cJSON sees only text that has
 * passed. Repeated keys are looked for last, in the tree, where their escapes have been decoded. */
#include "base/json.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum {
    END = -1,
    LONGEST_NUMBER = 63, /* cJSON reads no further */
};

struct scan {
    const char *name;
    const char *start;
    const char *end;
    const char *next;
    struct buffer key_places; /* a const char * for each key, in the order of the text */
    size_t keys_checked;
    struct pt_error *err;
};

struct position {
    size_t line;
    size_t column; /* in characters, as an editor counts */
};

static struct position position_of(const struct scan *scan, const char *place)
{
    struct position position = {1, 1};

    for (const char *byte = scan->start; byte < place; byte++) {
        if (*byte == '\n')
            position = (struct position){position.line + 1, 1};
        else if ((*byte & 0xc0) != 0x80)
            position.column++;
    }
    return position;
}

static int locate_error(const struct scan *scan, const char *place)
{
    struct position position = position_of(scan, place);

    return pt_wrap(scan->err, "%s:%zu:%zu", scan->name, position.line, position.column);
}

#define reject_at(scan, place, ...) (pt_reject((scan)->err, __VA_ARGS__), locate_error(scan, place))

static int peek(const struct scan *scan)
{
    return scan->next < scan->end ? (unsigned char)*scan->next : END;
}

static bool looks_at(const struct scan *scan, const char *text)
{
    size_t length = strlen(text);

    return (size_t)(scan->end - scan->next) >= length && memcmp(scan->next, text, length) == 0;
}

static bool take(struct scan *scan, const char *text)
{
    if (!looks_at(scan, text))
        return false;

    scan->next += strlen(text);
    return true;
}

static bool take_any(struct scan *scan, const char *characters)
{
    if (peek(scan) <= 0 || strchr(characters, peek(scan)) == NULL)
        return false;

    scan->next++;
    return true;
}

static size_t take_all(struct scan *scan, const char *characters)
{
    size_t count = 0;

    while (take_any(scan, characters))
        count++;
    return count;
}

static void skip_blanks(struct scan *scan)
{
    take_all(scan, " \t\r\n");
}

/* What people bring along from Python, JavaScript and word processors. */
static const struct {
    const char *starts[6];
    const char *explanation;
} habits[] = {
    {{"//", "/*", "#"}, "JSON has no comments; remove this one"},
    {{"'"}, "JSON has no single quotes; use double quotes"},
    {{"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"},
     "this is a typographic quote; use a plain double quote"},
    {{"\u00a0", "\u202f"}, "this is a no-break space; use a plain one"},
    {{"\u200b", "\ufeff"}, "here is an invisible character, U+200B or U+FEFF; remove it"},
    {{"```"}, "this is a Markdown code fence; remove its line"},
    {{"True", "False", "None"}, "JSON spells its words true, false and null"},
    {{"NaN", "Infinity"}, "JSON has only finite numbers"},
};

int json_reject_unexpected(const char *text, size_t size, const char *expected,
                           struct pt_error *err)
{
    const struct scan scan = {.next = text, .end = text + size};
    uint32_t code;

    for (size_t i = 0; i < COUNT_OF(habits); i++) {
        for (const char *const *start = habits[i].starts; *start != NULL; start++) {
            if (looks_at(&scan, *start))
                return pt_reject(err, "%s", habits[i].explanation);
        }
    }

    if (size == 0)
        return pt_reject(err, "expected %s, but the text ends; is it cut short?", expected);
    if (text_decode(text, size, &code) == 0)
        return pt_reject(err, "the byte 0x%02x is not UTF-8; save the file as UTF-8", peek(&scan));
    if (code < 0x80 && isprint((int)code))
        return pt_reject(err, "expected %s, but found '%c'", expected, (int)code);
    return pt_reject(err, "expected %s, but found the character U+%04X", expected, code);
}

static int reject_unexpected(const struct scan *scan, const char *expected)
{
    json_reject_unexpected(scan->next, (size_t)(scan->end - scan->next), expected, scan->err);
    return locate_error(scan, scan->next);
}

/* Takes "\uXXXX" and returns its value; -1 if that is not what follows. */
static long take_code_unit(struct scan *scan)
{
    char digits[5] = "";

    if (!take(scan, "\\u"))
        return -1;

    for (int i = 0; i < 4; i++) {
        if (!isxdigit(peek(scan)))
            return -1;
        digits[i] = *scan->next++;
    }
    return strtol(digits, NULL, 16);
}

static int scan_escape(struct scan *scan)
{
    const char *start = scan->next;

    if (!looks_at(scan, "\\u")) {
        scan->next++;
        if (!take_any(scan, "\"\\/bfnrt"))
            return reject_at(scan, start, "unknown escape; write a backslash as \\\\");
        return 0;
    }

    long unit = take_code_unit(scan);
    bool opens_pair = unit >= 0xd800 && unit < 0xdc00;
    long last = opens_pair ? take_code_unit(scan) : unit;
    bool closes_pair = last >= 0xdc00 && last < 0xe000;

    if (unit < 0)
        return reject_at(scan, start, "\\u needs four hex digits; write a backslash as \\\\");
    if (unit == 0)
        return reject_at(scan, start, "a string cannot hold \\u0000; remove it");
    if (opens_pair != closes_pair)
        return reject_at(scan, start, "\\u%04lx is half of a surrogate pair; add the other", unit);
    return 0;
}

static int scan_character(struct scan *scan)
{
    uint32_t code;
    size_t length = text_decode(scan->next, (size_t)(scan->end - scan->next), &code);

    if (length == 0)
        return reject_unexpected(scan, "a character");
    if (code == '\\')
        return scan_escape(scan);
    if (code < 0x20)
        return reject_at(scan, scan->next, "a string holds the control character U+%04X; escape it",
                         code);

    scan->next += length;
    return 0;
}

static int scan_string(struct scan *scan)
{
    const char *start = scan->next++;

    while (!take(scan, "\"")) {
        if (peek(scan) == END || peek(scan) == '\n' || peek(scan) == '\r')
            return reject_at(scan, start,
                             "this string does not end on its line; close it with a plain double "
                             "quote, and write a line break as \\n");
        if (scan_character(scan) < 0)
            return -1;
    }
    return 0;
}

/* Checks that a double can stand for the number that has just been taken. */
static int check_range(const struct scan *scan, const char *start)
{
    char text[LONGEST_NUMBER + 1];
    char rounded[LONGEST_NUMBER + 2];
    ptrdiff_t length = scan->next - start;

    if (length > LONGEST_NUMBER)
        return reject_at(scan, start, "a number may have at most %d characters", LONGEST_NUMBER);

    snprintf(text, sizeof text, "%.*s", (int)length, start);
    double value = strtod(text, NULL);

    if (!isfinite(value))
        return reject_at(scan, start, "the number %s is too large", text);
    if (strpbrk(text, ".eE") != NULL || fabs(value) < 0x1p53)
        return 0;

    if (snprintf(rounded, sizeof rounded, "%.0f", value) != length || strcmp(rounded, text) != 0)
        return reject_at(scan, start, "the integer %s would be rounded; keep it below 2^53", text);
    return 0;
}

static int scan_number(struct scan *scan)
{
    static const char digits[] = "0123456789";
    const char *start = scan->next;

    take(scan, "-");
    bool starts_with_zero = peek(scan) == '0';
    size_t whole_digits = take_all(scan, digits);

    if (whole_digits == 0 && peek(scan) == '.')
        return reject_at(scan, start, "a number needs a digit before its point, as in 0.5");
    if (whole_digits == 0)
        return reject_unexpected(scan, "a digit");
    if (starts_with_zero && whole_digits > 1)
        return reject_at(scan, start, "a number cannot have a leading zero; remove it");

    if (take(scan, ".") && take_all(scan, digits) == 0)
        return reject_at(scan, start, "a number needs a digit after its point, as in 1.0");

    if (take_any(scan, "eE")) {
        take_any(scan, "+-");
        if (take_all(scan, digits) == 0)
            return reject_unexpected(scan, "the digits of an exponent");
    }
    return check_range(scan, start);
}

static int scan_key(struct scan *scan)
{
    if (peek(scan) != '"')
        return reject_unexpected(scan, "a key in double quotes");

    buffer_append(&scan->key_places, &scan->next, sizeof scan->next);
    if (scan_string(scan) < 0)
        return -1;

    skip_blanks(scan);
    return take(scan, ":") ? 0 : reject_unexpected(scan, "':' after the key");
}

static int scan_value(struct scan *scan, int depth);

static int scan_container(struct scan *scan, int depth)
{
    bool is_object = peek(scan) == '{';
    const char *closer = is_object ? "}" : "]";

    if (depth > JSON_DEEPEST_NESTING)
        return reject_at(scan, scan->next, "values nest more than %d deep", JSON_DEEPEST_NESTING);

    scan->next++;
    skip_blanks(scan);
    if (take(scan, closer))
        return 0;

    for (;;) {
        if ((is_object && scan_key(scan) < 0) || scan_value(scan, depth) < 0)
            return -1;
        if (take(scan, closer))
            return 0;

        const char *comma = scan->next;

        if (!take(scan, ","))
            return reject_unexpected(scan, is_object ? "',' or '}'" : "',' or ']'");

        skip_blanks(scan);
        if (looks_at(scan, closer))
            return reject_at(scan, comma, "JSON allows no trailing comma before '%s'; remove it",
                             closer);
    }
}

/* Takes a value and the blanks around it. */
static int scan_value(struct scan *scan, int depth)
{
    int result = 0;

    skip_blanks(scan);
    int first = peek(scan);

    if (first == '{' || first == '[')
        result = scan_container(scan, depth + 1);
    else if (first == '"')
        result = scan_string(scan);
    else if (first == '-' || first == '.' || isdigit(first))
        result = scan_number(scan);
    else if (!take(scan, "true") && !take(scan, "false") && !take(scan, "null"))
        result = reject_unexpected(scan, isalpha(first) ? "a value (text needs double quotes)"
                                                        : "a value");

    skip_blanks(scan);
    return result;
}

/* An ASCII character that takes more than one byte. */
static bool is_wide(const struct scan *scan)
{
    return scan->end - scan->next >= 4 && memchr(scan->next, '\0', 2) != NULL &&
           memcmp(scan->next, "\0\0\0\0", 4) != 0;
}

static int scan_document(struct scan *scan)
{
    if (is_wide(scan))
        return reject_at(scan, scan->start,
                         "the text is UTF-16 without a byte-order mark, or UTF-32; save it as "
                         "UTF-8");

    take(scan, "\ufeff");
    scan->start = scan->next;

    skip_blanks(scan);
    if (peek(scan) == END)
        return reject_at(scan, scan->start, "the text is empty; it needs a JSON value, such as {}");

    if (scan_value(scan, 0) < 0)
        return -1;
    if (peek(scan) != END)
        return reject_unexpected(scan, "nothing more after the value");
    return buffer_check(&scan->key_places, scan->err);
}

struct key {
    const char *name;
    const char *place;
};

static int compare_keys(const void *left, const void *right)
{
    const struct key *a = left;
    const struct key *b = right;
    int order = strcmp(a->name, b->name);

    return order != 0 ? order : (a->place > b->place) - (a->place < b->place);
}

static int check_distinct(const struct scan *scan, struct key *keys, size_t count)
{
    qsort(keys, count, sizeof *keys, compare_keys);

    for (size_t i = 1; i < count; i++) {
        if (strcmp(keys[i].name, keys[i - 1].name) == 0)
            return reject_at(scan, keys[i].place,
                             "duplicate key '%.200s', first given on line %zu; keep only one",
                             keys[i].name, position_of(scan, keys[i - 1].place).line);
    }
    return 0;
}

/* Meets the keys in the order in which the scan noted their places. */
static int check_keys(struct scan *scan, const cJSON *value)
{
    const char *const *places = (const void *)scan->key_places.data;
    struct buffer keys = {0};
    int result = 0;

    for (const cJSON *item = value->child; item != NULL && result == 0; item = item->next) {
        if (cJSON_IsObject(value)) {
            struct key key = {item->string, places[scan->keys_checked++]};

            buffer_append(&keys, &key, sizeof key);
        }
        result = check_keys(scan, item);
    }

    if (result == 0)
        result = buffer_check(&keys, scan->err);
    if (result == 0 && keys.size > 0)
        result = check_distinct(scan, (void *)keys.data, keys.size / sizeof(struct key));

    buffer_free(&keys);
    return result;
}

static cJSON *build_tree(struct scan *scan)
{
    cJSON *tree = cJSON_ParseWithLength(scan->start, (size_t)(scan->end - scan->start));

    if (tree == NULL) {
        pt_fail(scan->err, "%s: out of memory", scan->name);
        return NULL;
    }

    if (scan->key_places.data != NULL && check_keys(scan, tree) < 0) {
        cJSON_Delete(tree);
        return NULL;
    }
    return tree;
}

cJSON *json_parse(const char *text, size_t size, const char *name, struct pt_error *err)
{
    struct scan scan = {.name = name, .start = text, .end = text + size, .next = text, .err = err};
    cJSON *tree = scan_document(&scan) == 0 ? build_tree(&scan) : NULL;

    buffer_free(&scan.key_places);
    return tree;
}
