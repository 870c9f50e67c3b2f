/* tests/fuzz/settings.h - the options under which a harness reads its files. */
#pragma once

#include "base/options.h"

/* Fills config from the input's options.json, which may be missing, with data for the option of
 * that name unless it is NULL. No other path can be set. Returns what the strings point into, or
 * NULL for options that are refused. */
cJSON *settings_load(const struct option *table, const char *data, void *config);
