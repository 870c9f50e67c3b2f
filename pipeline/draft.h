/* pipeline/draft.h - a recipe file with its --set assignments made and its variables expanded.
 *
 * The top level and the names are checked. What the stages hold is not, yet. */
#pragma once

#include "pipeline/recipe.h"

/* What may name a stage or a variable, as a regular expression for the schema. */
#define DRAFT_NAME_PATTERN "^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$"

/* An object with "name", "stages" and perhaps "description", in which each value has its origin
 * (pipeline/origin.h). A stage that is null is left out. Errors name the recipe. */
cJSON *draft_load(const struct recipe_request *request, struct pt_error *err);

/* For an error that starts with a dotted path below root: puts the recipe's name before it, and
 * the --set that gave the value if one did. Is worth -1. */
int draft_blame(const struct recipe_request *request, const cJSON *root, struct pt_error *err);
