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
