/* tests/support/quoted.h - JSON that is written with ' for ", which is easier on the eye in C. */
#pragma once

#include "base/json.h"

/* For the caller to delete. */
cJSON *parse_quoted_json(const char *text);

/* The text need not be valid. */
void write_quoted_json(const char *path, const char *text);
