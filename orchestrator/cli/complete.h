/* orchestrator/cli/complete.h - what Tab offers, for scripts/completion.bash.
 *
 * The answer's first line says what bash should complete if nothing is offered: "files", "folders"
 * or "nothing". Each other line is a replacement, already quoted for the shell. */
#pragma once

#include "orchestrator/cli/cli.h"

#define COMPLETE_COMMAND "_complete"

/* line goes up to the cursor, and replaced is its end, which bash will replace. */
int complete_main(const char *line, const char *replaced, const struct product *product,
                  struct pt_error *err);
