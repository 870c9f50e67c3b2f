#include "orchestrator/report/readings.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/number.h"

/* Functions here return the place after what they have taken, or NULL if that is not there. */

static const char *skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n')
        at++;
    return at;
}

static const char *skip_string(const char *at)
{
    if (*at++ != '"')
        return NULL;

    for (; *at != '"'; at++) {
        at += *at == '\\';
        if (*at == '\0')
            return NULL;
    }
    return at + 1;
}

/* An array or an object, whose content is not checked. */
static const char *skip_nested(const char *at)
{
    size_t depth = 0;

    do {
        depth += *at == '[' || *at == '{';
        depth -= *at == ']' || *at == '}';
        if (*at == '\0')
            return NULL;
        at = *at == '"' ? skip_string(at) : at + 1;
    } while (at != NULL && depth > 0);
    return at;
}

static const char *skip_word(const char *at, const char *word)
{
    return strncmp(at, word, strlen(word)) == 0 ? at + strlen(word) : NULL;
}

static const char *take_name(const char *at, char name[READING_NAME_BYTES])
{
    const char *end = skip_string(at);

    if (end == NULL)
        return NULL;

    size_t quoted = (size_t)(end - at);

    if (memchr(at, '\\', quoted) == NULL) {
        size_t size = (size_t)smaller((int64_t)quoted - 2, READING_NAME_BYTES - 1);

        memcpy(name, at + 1, size);
        name[size] = '\0';
        return end;
    }

    struct pt_error ignored;
    cJSON *decoded = json_parse(at, quoted, "name", &ignored);

    if (decoded == NULL)
        return NULL;

    snprintf(name, READING_NAME_BYTES, "%s", decoded->valuestring);
    cJSON_Delete(decoded);
    return end;
}

static const char *take_number(const char *at, double *value)
{
    char *end = NULL;

    *value = strtod(at, &end);
    if (end > at)
        return end;

    *value = NAN;
    return skip_word(at, "null");
}

static const char *take_value(const char *at, struct reading *reading, struct readings *readings)
{
    switch (*at) {
    case '"':
        return skip_string(at);
    case '[':
    case '{':
        return skip_nested(at);
    case 't':
        return skip_word(at, "true");
    case 'f':
        return skip_word(at, "false");
    default:
        break;
    }

    at = take_number(at, &reading->value);
    if (strcmp(reading->name, "step") == 0)
        readings->step = reading->value;
    else if (readings->count < READINGS_CAPACITY)
        readings->list[readings->count++] = *reading;
    return at;
}

static const char *take_member(const char *at, struct readings *readings)
{
    struct reading reading;

    at = take_name(skip_blanks(at), reading.name);
    if (at != NULL)
        at = skip_word(skip_blanks(at), ":");
    if (at != NULL)
        at = take_value(skip_blanks(at), &reading, readings);
    return at != NULL ? skip_blanks(at) : NULL;
}

bool readings_parse(struct readings *readings, const char *line)
{
    const char *at = skip_word(skip_blanks(line), "{");

    readings->step = NAN;
    readings->count = 0;
    if (at == NULL)
        return false;

    at = skip_blanks(at);
    if (*at != '}')
        at = take_member(at, readings);
    while (at != NULL && *at == ',')
        at = take_member(at + 1, readings);
    return at != NULL && *at == '}' && *skip_blanks(at + 1) == '\0';
}
