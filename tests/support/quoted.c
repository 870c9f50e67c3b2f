#include "tests/support/quoted.h"

#include <stdlib.h>

#include "tests/support/test.h"

/* For the caller to free. */
static char *with_double_quotes(const char *text)
{
    char *json = strdup(text);

    ck_assert_ptr_nonnull(json);
    for (char *quote = json; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    return json;
}

cJSON *parse_quoted_json(const char *text)
{
    struct pt_error err;
    char *json = with_double_quotes(text);
    cJSON *value = json_parse(json, strlen(json), "test", &err);

    assert_made(value);
    free(json);
    return value;
}

void write_quoted_json(const char *path, const char *text)
{
    char *json = with_double_quotes(text);

    test_write_text(path, json);
    free(json);
}
