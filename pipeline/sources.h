/* pipeline/sources.h - digest what a stage reads outside the store, for its key.
 *
 * A plan reads a file once, and again only when the file system shows that it was written to. */
#pragma once

#include "pipeline/plan.h"

/* Adds a member to listed for each source that the stage's type lists (pipeline/stage.h). */
int sources_list(const struct plan *plan, const struct recipe_stage *stage, cJSON *listed,
                 struct pt_error *err);
