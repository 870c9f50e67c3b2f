#include "orchestrator/report/html.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "orchestrator/describe.h"

#define DIGITS 4
#define END_OF_9999_S 253402300799.0

static const char *entity_of(char byte)
{
    switch (byte) {
    case '&':
        return "&amp;";
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '"':
        return "&quot;";
    case '\'':
        return "&#39;";
    default:
        return NULL;
    }
}

static void append_escaped(struct buffer *out, const char *text, size_t size)
{
    size_t start = 0;

    for (size_t i = 0; i < size; i++) {
        const char *entity = entity_of(text[i]);

        if (entity != NULL) {
            text_append_printable(out, text + start, i - start);
            buffer_append(out, entity, strlen(entity));
            start = i + 1;
        }
    }
    text_append_printable(out, text + start, size - start);
}

static void append_excerpt(struct buffer *out, const char *text, int characters)
{
    size_t size = strlen(text);
    size_t kept = 0;
    size_t before_last = 0;

    for (int i = 0; i < characters && kept < size; i++) {
        size_t length = text_decode(text + kept, size - kept, &(uint32_t){0});

        before_last = kept;
        kept += length > 0 ? length : 1;
    }

    append_escaped(out, text, kept < size ? before_last : size);
    if (kept < size)
        buffer_print(out, "…");
}

static void append_exponential(struct buffer *out, double number, int digits)
{
    char text[40];

    snprintf(text, sizeof text, "%.*e", digits - 1, number);

    char *exponent = strchr(text, 'e');

    *exponent = '\0';
    buffer_print(out, "%.*ge%ld", digits, strtod(text, NULL), strtol(exponent + 1, NULL, 10));
}

void html_abbreviate(struct buffer *out, double number, int digits)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    double size = fabs(number);
    int prefix = 0;

    if (size >= 1e18 || (size > 0 && size < 1e-4)) {
        append_exponential(out, number, digits);
        return;
    }

    for (; fabs(number) >= 1000; prefix++)
        number /= 1000;
    buffer_print(out, "%.*g%s", digits, number == 0 ? 0 : number, prefixes[prefix]);
}

static void append_grouped(struct buffer *out, int64_t number)
{
    if (number > -1000 && number < 1000) {
        buffer_print(out, "%" PRId64, number);
        return;
    }

    append_grouped(out, number / 1000);
    buffer_print(out, ",%03d", abs((int)(number % 1000)));
}

static void append_number(struct buffer *out, double number)
{
    double most_in_full = number == floor(number) ? 1e8 : 1e6;

    if (!isfinite(number))
        buffer_print(out, "–");
    else if (fabs(number) >= 1000 && fabs(number) < most_in_full)
        append_grouped(out, llround(number));
    else
        html_abbreviate(out, number, DIGITS);
}

static bool take(const char **format, const char *conversion)
{
    if (!text_starts_with(*format, conversion))
        return false;

    *format += strlen(conversion);
    return true;
}

static void convert(struct buffer *out, const char **format, va_list *arguments)
{
    if (take(format, "%s")) {
        const char *text = va_arg(*arguments, const char *);

        append_escaped(out, text, strlen(text));
    } else if (take(format, "%.*s")) {
        int characters = va_arg(*arguments, int);

        append_excerpt(out, va_arg(*arguments, const char *), characters);
    } else if (take(format, "%g")) {
        append_number(out, va_arg(*arguments, double));
    } else if (take(format, "%d")) {
        buffer_print(out, "%d", va_arg(*arguments, int));
    } else if (take(format, "%.1f")) {
        buffer_print(out, "%.1f", va_arg(*arguments, double));
    } else if (take(format, "%.2f")) {
        buffer_print(out, "%.2f", va_arg(*arguments, double));
    } else {
        assert(text_starts_with(*format, "%%"));
        *format += strlen("%%");
        buffer_print(out, "%%");
    }
}

void html_print(struct buffer *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    while (*format != '\0') {
        size_t markup = strcspn(format, "%");

        buffer_append(out, format, markup);
        format += markup;
        if (*format == '%')
            convert(out, &format, &arguments);
    }
    va_end(arguments);
}

void html_take_text(struct buffer *out, struct buffer *text)
{
    append_escaped(out, buffer_text(text), text->size);
    out->failed |= text->failed;
    buffer_free(text);
}

void html_take_markup(struct buffer *out, struct buffer *markup)
{
    buffer_append(out, buffer_text(markup), markup->size);
    out->failed |= markup->failed;
    buffer_free(markup);
}

void html_note(struct buffer *out, const char *text)
{
    html_print(out, "<p class='note'>%s</p>\n", text);
}

void html_note_left_out(struct buffer *out, int64_t count, const char *things)
{
    if (count > 0)
        html_print(out, "<p class='note'>Left out, for lack of room: %g of the %s.</p>\n",
                   (double)count, things);
}

void html_duration(struct buffer *out, double seconds)
{
    if (seconds >= 0 && seconds < 0.095)
        buffer_print(out, "%.0f ms", 1000 * seconds);
    else
        describe_duration(out, fmax(seconds, 0));
}

void html_date(struct buffer *out, double since_1970_s)
{
    time_t moment = (time_t)fmin(fmax(since_1970_s, 0), END_OF_9999_S);
    struct tm parts;
    char text[64];

    if (localtime_r(&moment, &parts) != NULL &&
        strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S %Z", &parts) > 0)
        html_print(out, "%s", text);
}
