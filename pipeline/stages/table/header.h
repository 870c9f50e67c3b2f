/* pipeline/stages/table/header.h - find the header of a CSV or TSV file, and with it the separator.
 *
 * The header is the first record that names the required columns. Looking for known names, where
 * others count commas, is what makes a title or a text full of commas harmless. */
#pragma once

#include "pipeline/stages/table/records.h"

/* Opens records, and reads up to and including the header; failing that, the record that is most
 * like one, for the caller to say what it lacks. Close records whether or not this succeeds. */
int header_find(struct records *records, const char *path, const struct table_column *columns,
                size_t column_count, struct pt_error *err);
