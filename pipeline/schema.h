/* pipeline/schema.h - the JSON Schema (draft 7) of recipes, written from the option tables.
 *
 * It passes every recipe that ptflow takes as written. It cannot see through variables, and knows
 * nothing of how options and stages have to fit each other. */
#pragma once

#include "base/buffer.h"
#include "base/options.h"

/* The name of the copy that is shipped. */
#define SCHEMA_FILE "recipe.schema.json"

void schema_print(const struct option_variant *const *stage_types, struct buffer *out);
