/* tests/support/files.h - check what a text file holds. */
#pragma once

#include "base/json.h"

void assert_file_is(const char *path, const char *content);
void assert_file_has(const char *path, const char *part);

/* A document from each line, as an array for the caller to delete. */
cJSON *load_json_lines(const char *path);
