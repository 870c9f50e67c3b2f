/* orchestrator/cli/manual.h - the man page, written from the tables of commands and options. */
#pragma once

#include "base/buffer.h"
#include "base/options.h"

void manual_print(const struct option_variant *const *stage_types, struct buffer *out);
