/* base/options.h - an option is declared once.
 *
 * A table of options, ended by a zeroed row, yields validation, defaults, the C struct, help, the
 * reference page and the cache key. A new option is one field and one row:
 *
 *     #define FIELD(f) OPTION_FIELD(struct train_config, f)
 *     {FIELD(epochs), .type = OPTION_INTEGER, .preset = "1", .min = 1, .max = 1e6, .help = "..."},
 *
 * options_resolve checks what a user wrote, once. The other functions take its result, and so
 * have nothing left to refuse. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/json.h"

/* Each with the type of its field. */
enum option_type {
    OPTION_BOOLEAN, /* bool */
    OPTION_INTEGER, /* int64_t */
    OPTION_REAL,    /* double */
    OPTION_STRING,  /* const char * */
    OPTION_RANGE,   /* struct option_range: an integer, or {"min": a, "max": b} */
    OPTION_INPUT,   /* const char *: a path or "@stage"; a running stage always sees a path */
    OPTION_OBJECT,  /* a nested struct, described by .fields */
    OPTION_VARIANT, /* struct option_choice: an object whose "type" picks one of .variants */
    OPTION_MAP,     /* const cJSON *: an object with names of the user's choice, each an .element */
    OPTION_LIST,    /* const cJSON *: an array, each an .element; a path counts them from 0 */
};

struct option_variant;

struct option {
    const char *key;
    size_t offset;
    const char *help; /* whole sentences */
    /* All that a string may be; ends with NULL. */
    const char *const *choices;
    enum option_type type;

    bool required;
    /* For what may change without changing the result. Covers all that is nested inside. */
    bool omit_from_cache_key;
    /* An input that has to be a stage's output, not a path. */
    bool stage_only;
    /* An input whose path may be a pattern, so that its stage has to say whether it exists. */
    bool is_pattern;
    /* A string that may also be given as a number or a boolean, as a program's argument may. */
    bool is_word;
    /* A string that may also be given as a list, which it then spells in JSON. */
    bool may_be_list;

    /* Integers, reals and ranges; inclusive unless below_max. Both zero for no bounds. */
    bool below_max;
    double min;
    double max;

    /* The default, as JSON. An option with none that is not required leaves its field zeroed,
     * except that an absent object stands for {}. A default is never changed, which is why a key
     * leaves out options that have it, and a new option keeps old keys valid. A variant that is
     * given without a "type" adjusts its default instead of replacing it. */
    const char *preset;
    /* When absent, take this option's value from the stage that the named input refers to. */
    const char *inherit_from;

    const struct option *fields; /* of an object; of a variant, those that all its types share */
    const struct option_variant *const *variants; /* ends with NULL */
    const struct option *element; /* of a map or a list; NULL for any JSON, unchecked and unkeyed */
};

#define OPTION_FIELD(config, field) .key = #field, .offset = offsetof(config, field)

/* The first member of each registered type (of stage, model, optimizer, schedule), so that a
 * pointer to one is a pointer to the other. */
struct option_variant {
    const char *name;
    const char *help;
    const struct option *options;
};

struct option_range {
    int64_t min;
    int64_t max;
};

/* The chosen type's own code calls options_fill on options. */
struct option_choice {
    const struct option_variant *variant;
    const cJSON *options;
};

/* Checks value, and returns a copy with defaults filled in and members in the table's order, or
 * for a map in order of name. A null member counts as absent. A cJSON_Raw node is a word from a
 * command line, such as 2024: text if the option takes text, and otherwise JSON.
 *
 * Errors are bad input. They start with the option's dotted path from `path` on, then ": "
 * ("train.model.type: "), and end with the remedy. */
cJSON *options_resolve(const struct option *option, const cJSON *value, const char *path,
                       struct pt_error *err);

/* Sets every field of config that table names. Strings and choices point into resolved. */
void options_fill(const struct option *table, const cJSON *resolved, void *config);

/* The type that a resolved variant names. */
struct option_choice options_choice(const struct option_variant *const *variants,
                                    const cJSON *resolved);

/* The place of a resolved string among its option's choices. */
size_t options_index(const char *const *choices, const char *resolved);

/* The value at a dotted path ("model.layers", "argv.0"), or NULL. */
cJSON *options_find(const cJSON *resolved, const char *path);

/* Puts an object's members in order of name. */
void options_sort(cJSON *object);

/* Appends what the option takes: "an integer from 1 to 512". */
void options_describe(const struct option *option, struct buffer *out);

/* A value that has no options inside it. A variant's "type" counts as a string. */
struct option_leaf {
    const struct option *option;
    const char *path; /* dotted, from below the walk's root */
    cJSON *value;     /* a visitor may change a string in place */
    bool keyed;       /* not omitted from the cache key, and an input or not its default */
};

/* Visits the leaves that have a value, in order, until a visit fails. */
typedef int option_visitor(void *context, const struct option_leaf *leaf, struct pt_error *err);
int options_walk(const struct option *option, cJSON *resolved, option_visitor *visit, void *context,
                 struct pt_error *err);
