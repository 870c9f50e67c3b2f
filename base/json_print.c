/* The part of base/json.h that turns trees into text. */
#include "base/json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static void print_character(struct buffer *out, uint32_t code, const char *bytes, size_t length)
{
    static const char *const escapes[] = {
        ['\t'] = "\\t", ['\n'] = "\\n", ['\r'] = "\\r", ['"'] = "\\\"", ['\\'] = "\\\\",
    };

    if (code <= '\\' && escapes[code] != NULL)
        buffer_print(out, "%s", escapes[code]);
    else if (text_is_control(code))
        buffer_print(out, "\\u%04x", code);
    else
        buffer_append(out, bytes, length);
}

/* Appends the ASCII that needs no escape, and returns what follows it. */
static const char *print_plain(struct buffer *out, const char *text)
{
    const char *end = text;

    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;

    buffer_append(out, text, (size_t)(end - text));
    return end;
}

void json_print_string(struct buffer *out, const char *text)
{
    const char *end = text + strlen(text);

    buffer_print(out, "\"");
    for (text = print_plain(out, text); text < end; text = print_plain(out, text)) {
        uint32_t code;
        size_t length = text_decode(text, (size_t)(end - text), &code);

        if (length > 0)
            print_character(out, code, text, length);
        else
            buffer_print(out, "\ufffd");
        text += length > 0 ? length : 1;
    }
    buffer_print(out, "\"");
}

void json_print_number(struct buffer *out, double number)
{
    char text[32];

    if (!isfinite(number)) {
        buffer_print(out, "null");
        return;
    }

    /* A count reads better as 1000 than as 1e+03, and Python keeps it an integer. */
    if (number == trunc(number) && fabs(number) <= 0x1p53) {
        buffer_print(out, "%s%" PRId64, signbit(number) ? "-" : "", (int64_t)fabs(number));
        return;
    }

    /* If fewer digits will do for a normal number, DBL_DIG gives those and zeros, which %g drops.
     */
    for (int digits = isnormal(number) ? DBL_DIG : 1; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    buffer_print(out, "%s", text);
}

/* A list of plain values, such as a shape, stays on its line. */
static bool needs_lines(const cJSON *container)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, container) {
        if (cJSON_IsObject(container) || cJSON_IsObject(item) || cJSON_IsArray(item))
            return true;
    }
    return false;
}

static void start_line(struct buffer *out, int depth)
{
    buffer_print(out, "\n");
    for (int i = 0; i < depth; i++)
        buffer_print(out, "  ");
}

static void print_value(struct buffer *out, const cJSON *value, enum json_layout layout, int depth);

static void print_container(struct buffer *out, const cJSON *container, enum json_layout layout,
                            int depth)
{
    bool is_object = cJSON_IsObject(container);
    bool in_lines = layout == JSON_INDENTED && needs_lines(container);
    bool has_blanks = layout == JSON_INDENTED;
    const cJSON *item;

    buffer_print(out, is_object ? "{" : "[");
    cJSON_ArrayForEach(item, container) {
        if (item != container->child)
            buffer_print(out, has_blanks && !in_lines ? ", " : ",");
        if (in_lines)
            start_line(out, depth + 1);

        if (is_object) {
            json_print_string(out, item->string);
            buffer_print(out, has_blanks ? ": " : ":");
        }
        print_value(out, item, layout, depth + 1);
    }

    if (in_lines)
        start_line(out, depth);
    buffer_print(out, is_object ? "}" : "]");
}

static void print_value(struct buffer *out, const cJSON *value, enum json_layout layout, int depth)
{
    if (cJSON_IsObject(value) || cJSON_IsArray(value))
        print_container(out, value, layout, depth);
    else if (cJSON_IsString(value))
        json_print_string(out, value->valuestring);
    else if (cJSON_IsNumber(value))
        json_print_number(out, value->valuedouble);
    else if (cJSON_IsBool(value))
        buffer_print(out, cJSON_IsTrue(value) ? "true" : "false");
    else if (cJSON_IsRaw(value))
        buffer_print(out, "%s", value->valuestring);
    else
        buffer_print(out, "null");
}

void json_print(struct buffer *out, const cJSON *value, enum json_layout layout)
{
    struct pt_error ignored;

    if (json_check_memory(&ignored) < 0)
        out->failed = true;
    else
        print_value(out, value, layout, 0);
}
