/* orchestrator/cli/templates.h - the shipped recipes, as `ptflow init` offers them. */
#pragma once

#include "base/error.h"

struct template_file {
    const char *name; /* its path among the recipes, less ".json": "xc_bert", "command/ddp" */
    const char *path; /* absolute */
    const char *description;
};

/* In order of name. The texts last for one visit. */
typedef void template_visitor(void *context, const struct template_file *file);
int templates_visit(template_visitor *visit, void *context, struct pt_error *err);
