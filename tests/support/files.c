#include "tests/support/files.h"

#include <stdlib.h>

#include "tests/support/test.h"

void assert_file_is(const char *path, const char *content)
{
    char *found = test_read_file(path, NULL);

    ck_assert_str_eq(found, content);
    free(found);
}

void assert_file_has(const char *path, const char *part)
{
    char *found = test_read_file(path, NULL);

    assert_contains(found, part);
    free(found);
}

cJSON *load_json_lines(const char *path)
{
    struct pt_error err;
    char *text = test_read_file(path, NULL);
    cJSON *lines = cJSON_CreateArray();

    for (const char *line = text; *line != '\0'; line = strchr(line, '\n') + 1) {
        cJSON *parsed = json_parse(line, strcspn(line, "\n"), path, &err);

        assert_made(parsed);
        cJSON_AddItemToArray(lines, parsed);
    }

    free(text);
    return lines;
}
