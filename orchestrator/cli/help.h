/* orchestrator/cli/help.h - what `ptflow help` and --help show. */
#pragma once

#include "orchestrator/cli/cli.h"
#include "orchestrator/cli/option_pages.h"

#define HELP_PURPOSE "takes raw files to a trained, evaluated model"

void help_print_overview(const struct product *product, struct buffer *out);

/* Writes to standard output. topic is NULL for the overview, and an unknown one is bad input. */
int help_show(const char *topic, const struct product *product, struct pt_error *err);

/* Visits every topic but the commands. */
int help_list_topics(const struct product *product, topic_visitor *visit, void *context,
                     struct pt_error *err);
