/* orchestrator/cli/command.h - a command is declared once.
 *
 * That yields its parsing, its usage, its part of the man page, and its completion, which goes by
 * the names of operands and values (complete.c). */
#pragma once

#include "base/buffer.h"
#include "base/text.h"
#include "orchestrator/cli/cli.h"

#define COMMAND_MOST_FLAGS 16
#define COMMAND_MOST_OPERANDS 2

struct flag {
    const char *name;           /* "--run" */
    const char *value;          /* "DIR"; NULL when it takes none, or one of choices */
    const char *const *choices; /* ends with NULL */
    bool repeats;
    const char *help;
};

struct arguments {
    const struct command *command;
    const char *operands[COMMAND_MOST_OPERANDS]; /* NULL for those left out */
    struct buffer repeated; /* of const char *: all that were given for a last one that repeats */
    struct buffer values[COMMAND_MOST_FLAGS]; /* of const char *, by the flag's index */
    bool wants_help;
};

struct command {
    const char *name;
    /* "RUN", or "[RUN]" when it may be left out, or for the last "[FILE]..." when it repeats. */
    const char *operands[COMMAND_MOST_OPERANDS];
    const char *summary;
    const char *details;
    struct flag flags[COMMAND_MOST_FLAGS + 1]; /* ends with a zeroed one */

    /* Returns the exit status, or -1 for main to print the error. */
    int (*run)(const struct arguments *arguments, const struct product *product,
               struct pt_error *err);
};

extern const struct command init_command;
extern const struct command submit_command;
extern const struct command status_command;
extern const struct command logs_command;
extern const struct command predict_command;
extern const struct command report_command;
extern const struct command inspect_command;
extern const struct command gc_command;
extern const struct command stop_command;
extern const struct command resize_command;
extern const struct command doctor_command;
extern const struct command help_command;

/* All of them; ends with NULL. */
extern const struct command *const commands[];

/* NULL when there is none. */
const struct command *command_find(const char *name);
/* Offers the name of each. */
void command_suggest(struct suggestion *suggestion);

/* The flag's index, or -1. word may go on with "=value". */
int command_find_flag(const struct command *command, const char *word, struct pt_error *err);
bool flag_takes_value(const struct flag *flag);

/* words come after the command's name. The caller frees arguments even after a failure. */
int command_parse(const struct command *command, int count, char **words,
                  struct arguments *arguments, struct pt_error *err);
void arguments_free(struct arguments *arguments);

size_t arguments_count(const struct arguments *arguments, int flag);
const char *const *arguments_all(const struct arguments *arguments, int flag);
/* The last one given, or else fallback. */
const char *arguments_text(const struct arguments *arguments, int flag, const char *fallback);
/* Leaves *value alone when the flag was not given. */
int arguments_integer(const struct arguments *arguments, int flag, int min, int max, int *value,
                      struct pt_error *err);

/* "logs RUN [STAGE]". */
void command_print_synopsis(const struct command *command, struct buffer *out);
void command_print_usage(const struct command *command, struct buffer *out);
/* "--run DIR". */
void flag_print_synopsis(const struct flag *flag, struct buffer *out);
void flag_print_meaning(const struct flag *flag, struct buffer *out);
/* Goes on from `column` of the current line, and starts further lines at that column too. */
void command_print_wrapped(struct buffer *out, const char *text, int column);

/* Writes text to standard output, and frees it. A reader that has gone away is no error. */
int command_output(struct buffer *text, struct pt_error *err);
/* Likewise to standard error, where nothing is an error. What could steer a terminal is escaped. */
void command_tell(struct buffer *text);
