/* orchestrator/cli/option_pages.h - the option tables, written out for people.
 *
 * A page is a title, a paragraph and a row for each option. Its topic is "recipe", "site", or a
 * type of stage, model, optimizer or schedule. */
#pragma once

#include "base/buffer.h"
#include "base/options.h"

struct page_style {
    void (*open_page)(struct buffer *out, const char *title, const char *help, bool has_rows);
    void (*print_row)(struct buffer *out, const char *name, const struct option *option);
};

/* For a style's rows: "an integer; 3 by default", and the option's help. */
void option_pages_print_use(const struct option *option, struct buffer *out);
void option_pages_print_meaning(const struct option *option, struct buffer *out);

extern const struct page_style terminal_pages;
extern const struct page_style markdown_pages;

/* Appends the pages of a topic, which may be none, or for NULL all. */
void option_pages_print(const struct option_variant *const *stage_types, const char *topic,
                        const struct page_style *style, struct buffer *out);

/* The texts last as long as the process. */
typedef void topic_visitor(void *context, const char *name, const char *help);
int option_pages_list(const struct option_variant *const *stage_types, topic_visitor *visit,
                      void *context, struct pt_error *err);
